"""scikit-learn estimators that take a formula. They need the ``sklearn`` extra."""

import copy
import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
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

from glmstats.arrays import Array, Computed
from glmstats.constructors import glm
from glmstats.data.frame import Frame
from glmstats.data.table import DataTable
from glmstats.errors import DataError, FormulaError, InputError, choose, listing
from glmstats.families import BaseFamily, Binomial, Multinomial
from glmstats.formula import algebra
from glmstats.formula.response import parts_of
from glmstats.formula.scope import Scope
from glmstats.model.assembly import as_family
from glmstats.model.recipes import FormulaRecipe
from glmstats.parallel import numerics
from glmstats.results import GLMResults
from glmstats.results.base_glm import BaseGLM
from glmstats.saving import privacy
from glmstats.sklearn.folds import in_order, without_constants
from glmstats.sklearn.scoring import Scorer, require_complete

__all__ = ["GLMClassifier", "GLMRegressor"]


@dataclass(frozen=True)
class _Import:
    """Stands for a module in a pickle, and comes out of it as that module."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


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
            isinstance(name, str) for name in DataTable(X).keys.values()
        )
        if not named and not hasattr(X, "columns"):
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
            X = X.toarray() if sparse.issparse(X) else X
        # New rows are read by name, so a frame may have other columns, in any order.
        if reset or not (named and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True)
        default = [f"x{j}" for j in range(self.n_features_in_)]
        if named and hasattr(self, "feature_names_in_"):
            table = DataTable(X)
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

    def _formula(self, columns: Mapping[str, Any]) -> tuple[str, str]:
        """Return the whole formula, and the name that it gives to y."""
        formula = self.formula.strip().removeprefix("~")
        if "~" not in formula:
            names = ("y" + "_" * k for k in range(len(columns) + 1))
            formula = f"{next(name for name in names if name not in columns)} ~ {formula}"
        left, *others = parts_of(algebra.sides(formula)[0], False)
        if others or not left.is_name:
            raise FormulaError(
                f"The response is the y that fit() is given, so it cannot be {left.name!r}. "
                "Write only the terms, and transform y beforehand."
            )
        return formula, left.name

    def _options(self, w: Array | None) -> dict[str, Any]:
        """Return the keywords for `glm`."""
        choose("weights", self.weights, ("freq_weights", "var_weights", "sample_weights"))
        choose("unseen", self.unseen, ("most_frequent", "raise"))
        roles = {"offset": self.offset, "exposure": self.exposure}
        for role, given in roles.items():
            if not isinstance(given, str | None):
                raise InputError(f"{role} must name a column of X, so that it follows each fold.")
        options: dict[str, Any] = {**roles, **(self.fit_options or {})}
        if w is not None:
            is_fractional = self.weights == "freq_weights" and (w % 1).any()
            options["sample_weights" if is_fractional else self.weights] = w
        return options

    def _fit(self, X: Any, y: Any, sample_weight: Any, family: BaseFamily) -> Self:
        data, context = self._columns(X, reset=True), self.context or {}
        check_consistent_length(X, y, sample_weight)
        formula, response = self._formula(data)
        data[response] = y
        w = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
        w, table = column_or_1d(w), DataTable(data)
        options = self._options(None if sample_weight is None else w)
        offsets = [name for name in (self.offset, self.exposure) if name]
        recipe = FormulaRecipe.bind(formula, Scope(table, context), family, offsets)
        size = w if self.exposure is None else w * table[self.exposure].numbers(self.exposure)
        rows = np.flatnonzero(size)
        frame = Frame({name: table[name].take(rows) for name in recipe.variables}, len(rows))
        require_complete(frame)
        with numerics():
            formula = without_constants(recipe, frame) if len(rows) else formula
        self.results_ = glm(formula, data, family, missing="raise", context=context, **options)
        self._scorer = Scorer.of(self.results_._fit, table, rows, w[rows])
        return self

    def _means(self, X: Any) -> Array:
        check_is_fitted(self)
        data = self._columns(X, reset=False)
        return self._scorer.means(self.results_._fit, data, self.unseen)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if self.context:
            own = self.context.items()
            state["context"] = {
                k: _Import(v.__name__) if inspect.ismodule(v) else v for k, v in own
            }
        if "results_" in state:
            fit = privacy.without_rows(self.results_._fit)
            state["results_"] = GLMResults(BaseGLM(fit.spec, None), fit)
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
        if family.classes and not family.classes.binary:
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
        if (classes := family.classes) is None:
            raise InputError(f"{family.name} predicts numbers. Use GLMRegressor.")
        ordered = getattr(getattr(y, "dtype", None), "ordered", False) and not classes.binary
        y = pd.Categorical(y) if ordered else pd.Categorical(labels, self.classes_)
        return self._fit(X, y, sample_weight, in_order(labels, family))

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probabilities, in the order of ``classes_``."""
        means, classes = self._means(X), self.results_.family.classes
        assert classes is not None
        # A class of weight zero is not among the fitted ones.
        known = dict(zip(classes.labels, classes.shares(means), strict=True))
        return np.column_stack([known.get(c, np.zeros(means.shape[1])) for c in self.classes_])

    def predict(self, X: Any) -> Computed:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
