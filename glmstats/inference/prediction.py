"""Predictions with standard errors, at their limits under separation and NaN where undetermined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Matrix, join, row_squares, row_width
from glmstats.data.new_rows import NewRows, encode, read_new
from glmstats.data.sample import Idle, labelled
from glmstats.data.sources import Block, split
from glmstats.errors import DataError, InferenceWarning, InputError, choose, count, warn
from glmstats.families.base import BaseFamily, Loadings
from glmstats.fitting.predictor import Predictor
from glmstats.fitting.separation import limit_signs
from glmstats.inference.coefficients import Coefficients, Location
from glmstats.inference.distributions import critical
from glmstats.inference.fit import Fit
from glmstats.inference.specification import Specification
from glmstats.links.categorical import send_to_infinity, signs_of_each
from glmstats.parallel import numerics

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
    loadings: Loadings
    location: Location
    coefficients: Coefficients | None = None

    @staticmethod
    def of(fit: Fit, errors: bool = False) -> "Predictions":
        return Predictions(
            fit.family, fit.spec.loadings, fit.location, fit.coefficients if errors else None
        )

    def predictor(self, block: Block) -> Predictor:
        return Predictor(block.X.layout, self.loadings, self.family.pairs)

    def eta(self, block: Block, separately: bool = False) -> Array:
        """Return an η that gives the limiting means or, if ``separately``, its own limit."""
        predictor, where, K = self.predictor(block), self.location, self.family.K
        eta = predictor.eta(block.X, predictor.bind(where.point), block.offset)[:K]
        loose = [
            N
            for N in (where.null, None if where.cone is None else where.cone.null)
            if N is not None
        ]
        if not loose:
            return eta
        sign = limit_signs(predictor, block.X, join([loose]), where.signs)
        if separately:
            return send_to_infinity(eta, signs_of_each(K, sign))
        return self.family.limit(eta, self.family.fate(sign))

    def errors(self, block: Block, gradient: Array) -> Array:
        """Return the standard errors of functions of η, given gradients (functions, K, rows)."""
        assert self.coefficients is not None
        predictor, root = self.predictor(block), self.coefficients.root
        se = np.empty((len(gradient), len(block)))
        for rows, X in block.X.chunks(row_width(root)):
            for out, c in zip(se, gradient, strict=True):
                J: Matrix = predictor.jacobian(X, c[:, rows])
                out[rows] = np.sqrt(row_squares(J @ root))
                out[rows][self.coefficients.is_withheld(J)] = np.nan
        return se

    def table(self, block: Block, which: str, alpha: float | None = None) -> tuple[Array, Array]:
        """Return the values and, with ``alpha``, their errors and limits; and the invalid rows."""
        family, linear = self.family, which == "linear"
        eta = self.eta(block, separately=linear)
        invalid = ~family.is_valid(eta) & (not linear)
        if family.outcomes is not None and invalid.any():
            eta[:, invalid] = np.nan
        value = eta if linear else family.mean(eta)
        if which == "var_unscaled":
            value = family.variance(value)  # type: ignore[attr-defined]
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


def beside_for(spec: Specification, offset: Any, exposure: Any) -> dict[str, Any]:
    """Return the offset and the exposure for new rows: as given now, or the fit's columns."""
    beside = {"offset": offset, "exposure": exposure}
    for role, given in beside.items():
        if given is None and role in spec.beside:
            if spec.beside[role] is None:
                neutral = int(role == "exposure")
                raise DataError(
                    f"The model's {role} was given as values, so new rows need theirs too. Pass "
                    f"{role}=, as a column name or values, or {role}={neutral} to leave it out."
                )
            beside[role] = spec.beside[role]
    if exposure is not None:
        require_log_link(spec.family)
    return beside


def require_log_link(family: BaseFamily) -> None:
    """Refuse an exposure where its logarithm would not multiply the mean."""
    if family.link.name != "log":
        raise InputError(
            f"An exposure multiplies the mean, which needs the log link, not {family.link.name}. "
            "To add its logarithm to the linear predictor all the same, pass that as the offset."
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
        warn(
            InferenceWarning(
                f"The prediction is NaN for {count(unknown, 'row')}. Because of {cause}, the fit "
                "does not determine it: the fitted rows hold no such combination of predictors."
            )
        )
    if invalid:
        outcome = (
            "The predicted mean is outside its possible range"
            if predictions.family.outcomes is None
            else "The prediction is NaN, because a probability would be negative,"
        )
        warn(
            InferenceWarning(
                f"{outcome} in {count(invalid, 'row')}: the model does not extend so far."
            )
        )
    return rows.scatter(np.concatenate(parts, axis=-1))


def idle_values(fit: Fit, f: Callable[[Block], Array], width: int) -> Callable[[Idle], Array]:
    """Return ``f`` of the rows of weight zero, with NaN for those that cannot be encoded."""

    def values(idle: Idle) -> Array:
        out = np.full((width, idle.variables.size), np.nan)
        with numerics():
            ok = np.flatnonzero(fit.spec.encoder.usable(idle.variables))
            if len(ok):
                offset = None if idle.offset is None else idle.offset[ok]
                out[:, ok] = f(encode(fit.spec.encoder, idle.variables.take(ok), offset))
        return out

    return values


def columns_of(family: BaseFamily, which: str, statistics: Sequence[str] | None) -> Any:
    """Return the labels of a prediction's columns, or None if it is one column."""
    outcomes = family.predictor_names if which == "linear" else family.outcomes
    if statistics is None or outcomes is None:
        return statistics or (outcomes and list(outcomes))
    return pd.MultiIndex.from_product([statistics, outcomes])


class Prediction:
    """Predictions for some rows, with their uncertainty, as `GLMResults.get_prediction` gives."""

    def __init__(self, fit: Fit, data: Any, which: str, offset: Any, exposure: Any) -> None:
        choose("which", which, ["mean", "linear", *["var_unscaled"] * (not fit.family.outcomes)])
        self._fit, self._which, self._frames = fit, which, dict[float, Any]()
        self._rows: NewRows | None = None
        if data is not None:
            table, beside = fit.spec.encoder.table(data), beside_for(fit.spec, offset, exposure)
            with numerics():
                self._rows = read_new(fit.spec.encoder, table, beside)
            self._index = None if fit.spec.formula is None and not table.labelled else table.index
        elif offset is not None or exposure is not None:
            raise InputError("To predict with another offset or exposure, pass the data as well.")

    def _table(self, columns: Any, alpha: float | None) -> Any:
        fit, which = self._fit, self._which
        predictions = Predictions.of(fit, errors=alpha is not None)
        if self._rows is not None:
            return labelled(_evaluate(predictions, self._rows, which, alpha), self._index, columns)

        def values(block: Block) -> Array:
            return predictions.table(block, which, alpha)[0]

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
        if alpha not in self._frames:
            columns = columns_of(self._fit.family, self._which, _STATISTICS[self._which])
            table = self._table(columns, alpha)
            plain = isinstance(table, np.ndarray)
            self._frames[alpha] = pd.DataFrame(table, columns=columns) if plain else table
        return self._frames[alpha].copy()

    def _part(self, i: int, alpha: float = 0.05) -> Array:
        frame = self.summary_frame(alpha)
        return np.asarray(frame[frame.columns.unique(0)[i]])

    @property
    def predicted_mean(self) -> Array:
        """The predictions."""
        return self._part(0)

    @property
    def se_mean(self) -> Array:
        """Their standard errors, by the delta method."""
        return self._part(1)

    predicted, se = predicted_mean, se_mean

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the lower and upper confidence limits, along the last axis."""
        return np.stack([self._part(2, alpha), self._part(3, alpha)], axis=-1)

    def __repr__(self) -> str:
        return repr(self.summary_frame())
