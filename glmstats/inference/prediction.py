"""Predictions with standard errors, at their limits under separation and NaN where undetermined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed, Matrix, join, row_width, variances
from glmstats.data.sources import Block, is_dask, split
from glmstats.errors import DataError, InputError, choose, count
from glmstats.families.base import BaseFamily
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula.encoders import Encoder
from glmstats.formula.new_rows import NewRows, encode, read_new
from glmstats.formula.response import Response
from glmstats.inference import warn_inference
from glmstats.links import Identity
from glmstats.model.elastic_net import NoInferenceError
from glmstats.model.parameters import Parameters
from glmstats.model.sample import Idle, labelled
from glmstats.model.specification import Specification, require_log_link
from glmstats.parallel import numerics
from glmstats.solver.predictor import Predictor
from glmstats.solver.separation import limit_signs
from glmstats.uncertainty.coefficients import Coefficients, Location
from glmstats.uncertainty.distributions import critical

_STATISTICS = {
    "mean": ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"],
    "linear": ["predicted", "se", "ci_lower", "ci_upper"],
}


@dataclass(frozen=True)
class Predictions:
    """A fit as a function of rows. It holds no rows itself, so it can travel to other machines.

    ``coefficients`` is needed only for standard errors.
    """

    family: BaseFamily
    parameters: Parameters
    location: Location
    coefficients: Coefficients | None = None

    @staticmethod
    def of(fit: FittedModel, errors: bool = False) -> "Predictions":
        return Predictions(
            fit.family, fit.spec.reported, fit.location, fit.coefficients if errors else None
        )

    def predictor(self, block: Block) -> Predictor:
        return Predictor(block.X.layout, self.parameters, self.family.pairs)

    def eta(self, block: Block, separately: bool = False) -> Array:
        """Return an η that gives the limiting means or, if ``separately``, its own limit."""
        predictor, where, K = self.predictor(block), self.location, self.family.K
        eta = predictor.eta(block, predictor.prepare(where.point))
        if self.family.is_bounded:
            _onto_boundaries(self.family, eta, predictor.magnitude(block.X, where.point))
        loose = [] if where.null is None else [where.null]
        if where.cone is not None:
            loose.append(where.cone.null)
        if not loose:
            return eta
        sign = limit_signs(predictor, block.X, join([loose]), where.signs)
        link = Identity() if separately else self.family.link
        return link.limit(eta, link.divergence(K, sign))

    def errors(self, block: Block, gradient: Array) -> Array:
        """Return the standard errors of functions of η, given gradients (functions, K, rows)."""
        assert self.coefficients is not None
        predictor, root = self.predictor(block), self.coefficients.root
        se = np.empty((len(gradient), len(block)))
        for rows, X in block.X.chunks(row_width(root)):
            for out, c in zip(se, gradient, strict=True):
                J: Matrix = predictor.jacobian(X, c[:, rows])
                out[rows] = np.sqrt(variances(J @ root))
                out[rows][self.coefficients.is_withheld(J)] = np.nan
        return se

    def table(self, block: Block, which: str, alpha: float | None = None) -> tuple[Array, Array]:
        """Return the values and, with ``alpha``, their errors and limits; and the invalid rows."""
        family, linear = self.family, which == "linear"
        eta = self.eta(block, separately=linear)
        invalid = ~family.is_valid(eta) & (not linear)
        value = eta if linear else family.mean(eta)
        if which == "var_unscaled":
            value = family.row_variance(eta)[None]
        if alpha is None:
            return value, invalid
        assert self.coefficients is not None
        gradient = (
            np.eye(len(eta))[..., None] * np.ones(len(block)) if linear else family.mean_deriv(eta)
        )
        se = self.errors(block, np.nan_to_num(gradient))
        se[~np.isfinite(value)] = np.nan
        if self.location.cone is not None and not linear:
            se[~gradient.any(axis=1)] = np.nan  # a mean at its limit has no Wald interval
        margin = critical(alpha, self.coefficients.df) * se
        limits = (eta - margin, eta + margin) if linear else family.mean_interval(eta, margin)
        if not linear:
            limits = np.where(se == 0, value, limits[0]), np.where(se == 0, value, limits[1])
        return np.concatenate([value, se, *limits]), invalid


def _onto_boundaries(family: BaseFamily, eta: Array, size: Array) -> None:
    """Put on a boundary the rows that only rounding, in terms of this size, has put beyond it."""
    for c, bound, _ in family.boundaries(np.zeros(eta.shape[1])):
        k, slack = np.flatnonzero(c)[-1], c @ eta - bound
        near = (slack < 0) & (slack > -1e-10 * (np.abs(c) @ size))
        eta[k, near] = (bound - c[:k] @ eta[:k, near]) / c[k]


def offsets_for(spec: Specification, offset: Any, exposure: Any) -> dict[str, Any]:
    """Return the offset and the exposure for new rows: as given now, or the fit's columns."""
    roles = {"offset": offset, "exposure": exposure}
    for role, given in roles.items():
        if given is None and role in spec.roles:
            if spec.roles[role] is None:
                neutral = int(role == "exposure")
                raise DataError(
                    f"The model's {role} was given as values, so new rows need theirs too. Pass "
                    f"{role}=, as a column name or values, or {role}={neutral} to leave it out."
                )
            roles[role] = spec.roles[role]
    _refuse_second_offset(spec, {"offset": offset, "exposure": exposure})
    if exposure is not None:
        require_log_link(spec.family)
    return roles


def _refuse_second_offset(spec: Specification, given: dict[str, Any]) -> None:
    """Refuse what seems meant to replace the model's own offset, but would be added to it."""
    own = [repr(factor.name) for factor in spec.encoder.offsets]
    own += [f"{r}={spec.roles[r]!r}" for r in given if given[r] is None and r in spec.roles]
    for role, values in given.items():
        if own and values is not None and role not in spec.roles:
            raise InputError(
                f"The model has {own[0]} and no {role}=, so {role}= would be applied on top of "
                "that, not in its place. Set the column in the new data instead."
            )


def _evaluate(predictions: Predictions, rows: NewRows, which: str, alpha: float | None) -> Array:
    def table(block: Block) -> tuple[list[Array], int, int]:
        values, invalid = predictions.table(block, which, alpha)
        unknown = np.isnan(values[: len(values) // (1 if alpha is None else 4)]).any(axis=0)
        return [values], int(invalid.sum()), int((unknown & ~invalid).sum())

    parts, invalid, unknown = split(rows.block, predictions.family.K).sum(table)
    if unknown:
        where = predictions.location
        causes = {"aliased columns": where.null, "separation": where.cone}
        cause = " or ".join(name for name, present in causes.items() if present is not None)
        warn_inference(
            f"The prediction is NaN for {count(unknown, 'row')}. Because of {cause}, the fit "
            "does not determine it: the fitted rows hold no such combination of predictors."
        )
    if invalid:
        outcome = predictions.family.impossible_mean
        warn_inference(f"{outcome} in {count(invalid, 'row')}: the model does not extend so far.")
    return rows.scatter(np.concatenate(parts, axis=-1))


def _on_new_rows(encoder: Encoder, data: Any, roles: dict[str, Any]) -> Callable[..., Any]:
    """Return a function that applies any ``f`` to some new rows, and labels it with ``columns``."""
    if is_dask(data):
        from glmstats.dask.dask_table import DaskTable  # Dask is optional, and slow to import

        frame, given = DaskTable(data).attach(roles)
        return partial(frame.map_new_rows, encoder, given)
    table = encoder.table(data)
    with numerics():
        return partial(_in_memory, read_new(encoder, table, roles), encoder.row_labels(table))


def _in_memory(rows: NewRows, index: Any, f: Callable[[NewRows], Array], columns: Any) -> Any:
    return labelled(f(rows), index, columns)


def _encoded(family: BaseFamily, response: Response, rows: Array) -> list[tuple[Array, Array]]:
    """Return batches of those ``rows`` whose response the family accepts, each with its y."""
    try:
        return [(rows, family.encode(response.take(rows))[0])]
    except DataError:
        values = np.column_stack([part.values[rows] for part in response.parts])
        which = np.unique(values, axis=0, return_inverse=True)[1].ravel()
        lower = which <= (which.max() - 1) // 2
        halves = (rows[lower], rows[~lower]) if which.any() else ()
        return [batch for half in halves for batch in _encoded(family, response, half)]


def idle_values(
    fit: FittedModel, f: Callable[[Block], Array], width: int, with_y: bool = False
) -> Callable[[Idle], Array]:
    """Return ``f`` of the rows of weight zero, with NaN for those that cannot be encoded."""
    encoder, family = fit.spec.encoder, fit.spec.family

    def values(idle: Idle) -> Array:
        out = np.full((width, idle.variables.size), np.nan)
        with numerics():
            ok = np.flatnonzero(encoder.usable(idle.variables))
            batches: list[tuple[Array, Array]] = [(ok, np.empty(0))] if len(ok) else []
            if with_y and len(ok):
                batches = [] if idle.response is None else _encoded(family, idle.response, ok)
            for rows, y in batches:
                out[:, rows] = f(replace(encode(encoder, idle.variables.take(rows)), y=y))
        return out[0] if width == 1 else out

    return values


def columns_of(family: BaseFamily, which: str, statistics: Sequence[str] | None) -> Any:
    """Return the labels of a prediction's columns, or None if it is one column."""
    outcomes = family.predictor_names if which == "linear" else family.outcomes
    if statistics is None or outcomes is None:
        return statistics or (outcomes and list(outcomes))
    return pd.MultiIndex.from_product([statistics, outcomes])


class Prediction:
    """Predictions for some rows, with their uncertainty, as `GLMResults.get_prediction` gives."""

    def __init__(
        self,
        fit: FittedModel,
        data: Any,
        which: str,
        offset: Any,
        exposure: Any,
        transform: bool = True,
    ) -> None:
        choose("which", which, ["mean", "linear", "var_unscaled"])
        self._fit, self._which, self._frames = fit, which, dict[float, Any]()
        self._new: Callable[..., Any] | None = None
        encoder, cuts = fit.spec.encoder, fit.family.equations[0].cuts
        encoder = encoder if transform else encoder.as_matrix(cuts)
        if data is not None:
            self._new = _on_new_rows(encoder, data, offsets_for(fit.spec, offset, exposure))
        elif offset is not None or exposure is not None:
            raise InputError("To predict with another offset or exposure, pass the data as well.")

    def _table(self, columns: Any, alpha: float | None) -> Any:
        fit, which = self._fit, self._which
        predictions = Predictions.of(fit, errors=alpha is not None)
        if self._new is not None:
            return self._new(partial(_evaluate, predictions, which=which, alpha=alpha), columns)

        def values(block: Block) -> Array:
            return predictions.table(block, which, alpha)[0]

        fit = fit.with_rows()
        idle = idle_values(fit, values, 1 if columns is None else len(columns))
        if which == "mean" and alpha is None:  # the fit knows each of its own rows' limits
            source, goodness = fit.solution.maximum.objective.source, fit.goodness
            return fit.sample.per_row(source, goodness.mean, columns, idle)
        return fit.sample.per_row(fit.sample.source, values, columns, idle)

    def values(self) -> Any:
        """Return the predictions alone, as `GLMResults.predict` does."""
        return self._table(columns_of(self._fit.family, self._which, None), None)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper`` for each row.

        The limits are g⁻¹(η ± c · se(η)). For classes, each of the four has a column per class,
        and the limits are built on the logit of each probability. For the linear predictor, the
        columns are ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``.
        """
        choose("which", self._which, _STATISTICS)
        if self._fit.options.penalty is not None:
            raise NoInferenceError.about("standard errors")
        if alpha not in self._frames:
            columns = columns_of(self._fit.family, self._which, _STATISTICS[self._which])
            table = self._table(columns, alpha)
            plain = isinstance(table, np.ndarray)
            self._frames[alpha] = pd.DataFrame(table, columns=columns) if plain else table
        return self._frames[alpha].copy()

    def _part(self, i: int, alpha: float = 0.05) -> Computed:
        frame = self.summary_frame(alpha)
        return frame[frame.columns.unique(0)[i]].values

    @property
    def predicted_mean(self) -> Array:
        """The predictions."""
        return self._part(0)

    @property
    def se_mean(self) -> Array:
        """Their standard errors, by the delta method."""
        return self._part(1)

    @property
    def var_pred_mean(self) -> Array:
        """Their variances."""
        return self.se_mean**2

    predicted, se = predicted_mean, se_mean

    def conf_int(self, alpha: float = 0.05) -> Computed:
        """Return the lower and upper confidence limits, along the last axis."""
        # This stacks them, and unlike np.stack it also takes Dask arrays of unknown length.
        lower, upper = (self._part(i, alpha)[..., None] for i in (2, 3))
        return np.where(np.array([True, False]), lower, upper)

    def __repr__(self) -> str:
        return repr(self.summary_frame())
