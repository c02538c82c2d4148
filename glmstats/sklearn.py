"""scikit-learn estimators that take a formula. They need the ``sklearn`` extra."""

import copy
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from glmstats.arrays import Array, Computed, product
from glmstats.constructors import glm
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.labels import places
from glmstats.data.sources import Block, split
from glmstats.data.table import Table
from glmstats.errors import (
    DataError,
    DataWarning,
    FormulaError,
    InferenceWarning,
    InputError,
    choose,
    count,
    listing,
    warn,
)
from glmstats.families import BaseFamily, Binomial, Multinomial
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula import algebra
from glmstats.formula.factors import learn
from glmstats.formula.new_rows import read_new
from glmstats.formula.response import parts_of
from glmstats.formula.scope import Scope
from glmstats.inference.prediction import Predictions, offsets_for
from glmstats.model.assembly import as_family
from glmstats.model.recipes import FormulaRecipe
from glmstats.parallel import numerics
from glmstats.results import GLMResults
from glmstats.results.model import Model
from glmstats.saving import privacy
from glmstats.solver.separation import Cone
from glmstats.uncertainty.coefficients import Location

__all__ = ["GLMClassifier", "GLMRegressor"]


def _without_constants(recipe: FormulaRecipe, frame: Frame) -> str:
    """Return the formula without any factor that has one level, as a training fold may leave it."""
    constant = set()
    for expression in {e.code: e for term in recipe.terms for e in term}.values():
        if not (expression.is_column and frame[expression.columns[0]].is_numeric):
            levels = learn(expression, frame, None)[0].levels
            if levels is not None and len(levels) == 1:
                constant.add(expression.code)
    if not constant:
        return recipe.formula
    names = sorted(code.name for code in constant)
    warn(DataWarning(f"Left out {listing(names)}, with a single level in the training rows."))
    terms = [
        ":".join(e.code.source for e in term if e.code not in constant) or "1"
        for term in recipe.terms
    ]
    terms += [e.code.source for e in recipe.offsets]
    return f"`{recipe.name}` ~ {' + '.join(dict.fromkeys(['0', *terms]))}"


@dataclass(frozen=True)
class _Import:
    """Stands for a module in a pickle, and comes out of it as that module."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


def _scoring_location(fit: FittedModel) -> Location:
    """Return where the maximum is, in a form that holds no rows.

    A separation along measurements is bounded by the rows at its edge, so one direction within it
    stands for it. That gives the same limit to every row that the fit determines.
    """
    location = fit.location
    with numerics():
        if location.cone is None or not privacy.separating_measurements(fit):
            return location
    direction = product(location.cone.null, location.cone.inside[:, None])
    return replace(location, cone=Cone(direction, np.ones((1, 1)), np.ones(1)))


def _encoder_of_labels() -> tuple[bool, Any]:
    """Say whether scikit-learn has numbered the labels on their way here, and give them if seen.

    ``cross_val_predict`` does so for probabilities, and so do the ensembles. Their numbers follow
    the alphabet, and nothing but the callers tells them from numbers that the user chose.
    """
    frame, encoded, classes = inspect.currentframe(), False, None
    while frame := frame and frame.f_back:
        module, holder = frame.f_globals.get("__name__", ""), None
        if module.startswith(("sklearn.ensemble", "sklearn.multiclass")):
            encoded, holder = True, frame.f_locals.get("self")
        elif module.startswith("sklearn.model_selection"):
            holder = frame.f_locals.get("le")
            if frame.f_code.co_name == "_fit_and_predict":
                encoded |= frame.f_locals["method"] != "predict"
        classes = getattr(holder, "classes_", classes)  # the outermost saw the user's own labels
    return encoded, classes


def _in_order(labels: Array, family: BaseFamily) -> BaseFamily:
    """Return an ordinal family for labels that may have been replaced by their ranks as text."""
    if not getattr(family.link, "ordered", False) or labels.dtype.kind not in "iu":
        return family
    (encoded, classes), levels = _encoder_of_labels(), getattr(family, "levels", None)
    if not encoded or (levels is None and classes is not None and classes.dtype.kind in "biuf"):
        return family
    if levels is None or (classes is None and len(np.unique(labels)) != len(levels)):
        raise InputError(
            "scikit-learn has replaced the classes by their places in the alphabet, which need not "
            "be their order. Give it as Ordinal(levels=[lowest, ..., highest]), with only classes "
            "that occur in every training fold."
        )
    ranks = places(levels, sorted(levels) if classes is None else classes.tolist())
    return family.evolve(levels=tuple(rank for rank in ranks if rank >= 0))


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    def __init__(
        self,
        formula: str = ".",
        family: Any = None,
        *,
        offset: str | None = None,
        exposure: str | None = None,
        weights: str = "freq_weights",
        unseen: str = "most_frequent",
        context: Mapping[str, Any] | None = None,
        fit_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.family, self.offset, self.exposure = formula, family, offset, exposure
        self.weights, self.unseen = weights, unseen
        self.context, self.fit_options = context, fit_options

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """Return the columns by name. Those of an array are x0, x1, and so on."""
        named = hasattr(X, "columns") and all(
            isinstance(name, str) for name in Table(X).keys.values()
        )
        if not named and not hasattr(X, "columns"):
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
            X = X.toarray() if sparse.issparse(X) else X
        # New rows are read by name, so a frame may have other columns, in any order.
        if reset or not (named and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True)
        default = [f"x{j}" for j in range(self.n_features_in_)]
        if named and hasattr(self, "feature_names_in_"):
            table = Table(X)
            names, columns = table.names, [X[name] for name in table.names]
        else:
            names = getattr(self, "feature_names_in_", default)
            columns = [column for _, column in pd.DataFrame(X).items()]
        # scikit-learn matches rows by position, not by label.
        return {
            name: column.array if isinstance(column, pd.Series) else column
            for name, column in zip(names, columns, strict=True)
        }

    def _target(self, y: Any) -> Computed:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        return y

    def _fit(self, X: Any, y: Any, sample_weight: Any, family: BaseFamily) -> Self:
        choose("weights", self.weights, ("freq_weights", "var_weights", "sample_weights"))
        choose("unseen", self.unseen, ("most_frequent", "raise"))
        data = self._columns(X, reset=True)
        check_consistent_length(X, y, sample_weight)
        formula = self.formula.strip().removeprefix("~")
        if "~" not in formula:
            name = next(name for k in range(len(data) + 1) if (name := "y" + "_" * k) not in data)
            formula = f"{name} ~ {formula}"
        left, *others = parts_of(algebra.sides(formula)[0], False)
        if others or not left.is_name:
            raise FormulaError(
                f"The response is the y that fit() is given, so it cannot be {left.name!r}. "
                "Write only the terms, and transform y beforehand."
            )
        data[left.name] = y
        roles = {"offset": self.offset, "exposure": self.exposure}
        for role, given in roles.items():
            if not isinstance(given, str | None):
                raise InputError(f"{role} must name a column of X, so that it follows each fold.")
        w = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        w = column_or_1d(w)
        table, context = Table(data), self.context or {}
        recipe = FormulaRecipe.bind(
            formula, Scope(table, context), family, list(filter(None, roles.values()))
        )
        rows = np.flatnonzero(
            w if self.exposure is None else w * table[self.exposure].numbers(self.exposure)
        )
        frame = Frame({name: table[name].take(rows) for name in recipe.variables}, len(rows))
        self._require_complete(frame)
        with numerics():
            formula = _without_constants(recipe, frame) if len(rows) else formula
        options = {**roles, **(self.fit_options or {})}
        if sample_weight is not None:
            is_fractional = self.weights == "freq_weights" and (w % 1).any()
            options["sample_weights" if is_fractional else self.weights] = w
        self.results_ = glm(formula, data, family, missing="raise", context=context, **options)
        encoder = self.results_._fit.spec.encoder
        self._levels, self._location = {}, _scoring_location(self.results_._fit)
        for name in filter(encoder.levelled.__contains__, encoder.schema):
            column = frame[name].labels()
            self._levels[name] = column.levels, int(np.bincount(column.values, w[rows]).argmax())
        return self

    @staticmethod
    def _require_complete(columns: Mapping[str, Column]) -> None:
        for name, column in columns.items():
            if gaps := column.gaps().sum():
                raise DataError(
                    f"{name!r} is missing (NaN) in {count(gaps, 'row')}. Impute it first, as "
                    "SimpleImputer does, or drop those rows."
                )

    def _seen(self, column: Column, name: str) -> Any:
        """Return a factor's values, with the most frequent level for any that the fit never saw."""
        levels, common = self._levels[name]
        labels = column.labels()
        codes = labels.with_levels(levels).values
        if (new := codes < 0).any():
            problem = (
                f"{name!r} holds {listing(labels.take(new).labels().levels)} in "
                f"{count(new.sum(), 'row')}, which the training rows do not."
            )
            if self.unseen == "raise":
                raise DataError(f"{problem} Merge rare levels, or use unseen='most_frequent'.")
            warn(
                DataWarning(
                    f"{problem} They are predicted as the most frequent, {levels[common]!r}."
                )
            )
        return pd.Series(levels).array.take(np.where(new, common, codes))

    def _means(self, X: Any) -> Array:
        """Return the means, of shape (outcomes, rows), with a number for every row."""
        check_is_fitted(self)
        data, fit = self._columns(X, reset=False), self.results_._fit
        table, roles = Table(data), offsets_for(fit.spec, None, None)
        columns = {
            name: table[name] for name in (*fit.spec.encoder.schema, *roles.values()) if name
        }
        self._require_complete(columns)
        data |= {name: self._seen(columns[name], name) for name in self._levels}
        exact = replace(Predictions.of(fit), location=self._location)
        loose = replace(exact, location=Location(fit.location.point, fit.location.aliased))

        def means(block: Block) -> tuple[list[Array], int]:
            mu = exact.table(block, "mean")[0]
            if (unknown := np.isnan(mu).any(axis=0)).any():
                mu[:, unknown] = loose.table(block, "mean")[0][:, unknown]
            return [mu], int(unknown.sum())

        with numerics():
            block = read_new(fit.spec.encoder, Table(data), roles).block
            parts, unknown = split(block, fit.family.K).sum(means)
        if unknown:
            warn(
                InferenceWarning(
                    f"The training rows do not determine the prediction for {count(unknown, 'row')}"
                    ", as they hold no such combination of predictors. What they leave "
                    "undetermined is taken as zero."
                )
            )
        return np.concatenate(parts, axis=-1)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.context:
            own = self.context.items()
            state["context"] = {
                k: _Import(v.__name__) if inspect.ismodule(v) else v for k, v in own
            }
        if "results_" in state:
            fit = privacy.without_rows(self.results_._fit)
            state["results_"] = GLMResults(Model(fit.spec, None), fit)
        return state

    def __sklearn_clone__(self) -> Self:
        """Clone all but the context, which may hold modules, and which no fit changes."""
        bare = copy.copy(self)
        bare.context = None
        twin: Self = BaseEstimator.__sklearn_clone__(bare)
        twin.context = self.context and dict(self.context)
        return twin

    def __copy__(self) -> Self:
        twin: Self = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class GLMRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A generalized linear model for a numeric response, without a penalty.

    Parameters
    ----------
    formula : str, default "."
        The terms, as in ``"age + C(region)"``; "." is every column. A left side only names y.
        The columns of an array are x0, x1, and so on.
    family : Family or str, default Gaussian()
    offset, exposure : str, optional
        A column of X.
    weights : {"freq_weights", "var_weights", "sample_weights"}
        What ``sample_weight`` means: repeated rows, precisions or sampling weights. Frequencies
        that are not whole are taken as sampling weights.
    unseen : {"most_frequent", "raise"}
        What to do with a level that the training rows lack: predict it as the most frequent
        level, with a warning, or raise an error.
    context : dict, optional
        Functions and constants that the formula uses.
    fit_options : dict, optional
        Those of `GLM.fit`, such as ``{"firth": True}``.

    Attributes
    ----------
    results_ : GLMResults
        The fit, with its tests, intervals and summary.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to the columns of X and the response y."""
        family = as_family(self.family)
        if family.outcomes is not None:
            raise InputError(f"{family.name} predicts classes. Use GLMClassifier.")
        return self._fit(X, self._target(y), sample_weight, family)

    def predict(self, X: Any) -> Computed:
        """Return the means, g⁻¹(Xβ + offset)."""
        return self._means(X)[0]


class GLMClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A binomial, multinomial or ordinal model, without a penalty.

    The parameters are those of `GLMRegressor`. The default family is `Binomial` for two classes
    and `Multinomial` for more.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted as scikit-learn expects, even where they have an order of their own.
    results_ : GLMResults
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to the columns of X and the labels y."""
        labels = self._target(y)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise DataError(f"y has only one class, {listing(self.classes_)}.")
        default = Binomial() if len(self.classes_) == 2 else Multinomial()
        family = default if self.family is None else as_family(self.family)
        if family.outcomes is None and not family.takes_pairs:
            raise InputError(f"{family.name} predicts numbers. Use GLMRegressor.")
        ordered = getattr(getattr(y, "dtype", None), "ordered", False) and not family.takes_pairs
        y = pd.Categorical(y) if ordered else pd.Categorical(labels, self.classes_)
        return self._fit(X, y, sample_weight, _in_order(labels, family))

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities, in the order of ``classes_``."""
        means, outcomes = self._means(X), self.results_.family.outcomes
        if outcomes is None:
            return np.column_stack([1 - means[0], means[0]])
        known = dict(zip(outcomes, means, strict=True))  # a class of weight zero is not among them
        return np.column_stack([known.get(c, np.zeros(means.shape[1])) for c in self.classes_])

    def predict(self, X: Any) -> Computed:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
