"""Weighted averages of means and of their slopes, with their gradients in θ."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.caching import cached_property
from glmstats.data.sources import Block
from glmstats.effects.linear import Linear
from glmstats.effects.scenarios import Scenarios
from glmstats.fitted.fitted_model import FittedModel
from glmstats.inference.wald import causes
from glmstats.uncertainty.coefficients import Coefficients, Location
from glmstats.uncertainty.estimate import Estimate

OUTSIDE = "Some predicted means are outside their possible range: the model does not extend so far."
NO_LOGARITHM = "A relative change is not defined where the predicted mean is zero or negative."
NO_SLOPE = "A transform has no finite derivative in some rows, as sqrt(x) has none at 0."


@dataclass(frozen=True)
class Averages:
    """Sums over rows, which add up across blocks, or the averages that `finish` makes of them.

    Attributes
    ----------
    value : ndarray
        Of shape (quantities, outcomes).
    gradient : ndarray
        Of shape (quantities, outcomes, parameters).
    free : ndarray
        Non-zero where some row is not at its limit under separation.
    notes : tuple of str
        What is doubtful in them.
    """

    value: Array
    gradient: Array
    free: Array
    weight: float = 1.0
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Averages") -> "Averages":
        return Averages(
            self.value + other.value,
            self.gradient + other.gradient,
            self.free | other.free,
            self.weight + other.weight,
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    @staticmethod
    def stack(parts: Sequence["Averages"]) -> "Averages":
        """Put quantities end to end."""
        return Averages(
            np.concatenate([part.value for part in parts]),
            np.concatenate([part.gradient for part in parts]),
            np.concatenate([part.free for part in parts]),
            parts[0].weight,
            tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        )

    def finish(self) -> "Averages":
        w = self.weight
        return Averages(self.value / w, self.gradient / w, self.free, 1.0, self.notes)

    def take(self, rows: Array) -> "Averages":
        return Averages(
            self.value[rows], self.gradient[rows], self.free[rows], self.weight, self.notes
        )

    def transformed(self, value: Array, slope: Array) -> "Averages":
        """Return a function of each quantity, given its values and its derivatives."""
        return replace(self, value=value, gradient=self.gradient * slope[..., None])

    def differences(self, first: Array, second: Array) -> "Averages":
        """Return the quantities ``first`` less the quantities ``second``, where −1 stands for 0."""
        a, b, none = self.take(first), self.take(second), second < 0
        b.value[none], b.gradient[none], b.free[none] = 0.0, 0.0, True
        gradient = a.gradient - b.gradient
        gradient[np.abs(gradient) < 1e-12 * np.abs(a.gradient)] = 0  # what cancels must be 0
        return Averages(a.value - b.value, gradient, a.free & b.free, self.weight, self.notes)

    def estimate(self, coefficients: Coefficients) -> Estimate:
        """Apply the delta method. Aliasing and separation were settled row by row."""
        value, G = self.value.ravel(), self.gradient.reshape(self.value.size, -1)
        known = np.isfinite(value) & self.free.ravel() & np.isfinite(G).all(axis=1)
        G = G if known.all() else np.where(known[:, None], G, 0.0)
        known &= ~coefficients.is_withheld(G)
        return Estimate(value, G @ coefficients.root, known, range(len(value)), coefficients.df)


@dataclass(frozen=True)
class Gaps:
    """What, in a fit, can leave an estimate or its standard error NaN. It holds no rows."""

    location: Location
    causes: Sequence[str]
    has_errors: bool  # a penalised fit has none, so their absence needs no reason

    @staticmethod
    def of(fit: FittedModel) -> "Gaps":
        return Gaps(fit.location, causes(fit, aliasing=False), fit.options.penalty is None)

    def reasons(self, estimate: Estimate, notes: Sequence[str]) -> list[str]:
        """Say why any estimate or standard error is NaN."""
        found, location, unknown = list(notes), self.location, np.isnan(estimate.value)
        loose = {"aliased columns": location.null, "separation": location.cone}
        cause = " or ".join(name for name, present in loose.items() if present is not None)
        if unknown.any() and cause:
            found.append(
                f"Some estimates are NaN. Because of {cause}, the fit does not determine them: "
                "the fitted rows hold no such combination of predictors."
            )
        if self.has_errors and (np.isnan(estimate.se) & ~unknown).any():
            why = f". For each, {', or '.join(self.causes)}" if self.causes else ""
            if location.cone is not None and len(self.causes) == 1:
                why = ", because they are limits under separation"
            found.append(f"Some estimates have no standard error{why}.")
        return found


class Means:
    """μ, or its logarithm, in each row of some scenarios, with its derivatives in η.

    The scenarios and the rows are flattened into the last axis.
    """

    def __init__(self, scenarios: Scenarios, log: bool = False) -> None:
        self.linear, self.theta, self.log = scenarios.eta, scenarios.theta, log
        self.w = np.ones(1) if scenarios.rows.pooled else scenarios.rows.weights
        self.family, self.eta = self.theta.family, self.linear.limit()
        self.notes = (OUTSIDE,) * (not self.family.is_valid(self.eta).all())

    @cached_property
    def mu(self) -> Array:
        return self.family.mean(self.eta)

    @cached_property
    def first(self) -> Array:
        """The derivative in η, of shape (outcomes, K, ·)."""
        return (self.family.log_mean_deriv if self.log else self.family.mean_deriv)(self.eta)

    @cached_property
    def second(self) -> Callable[[Array], Array]:
        """The map from a direction in η to the derivative of `first` along it."""
        return self.family.mean_deriv2(self.eta, self.first, self.log)

    def by_row(self, a: Array) -> Array:
        """Part the scenarios from the rows again."""
        return a.reshape(*a.shape[:-1], *self.linear.shape)

    def _notes(self, value: Array) -> tuple[str, ...]:
        undefined = self.log and not np.isfinite(value).all() and bool((self.mu <= 0).any())
        return self.notes + (NO_LOGARITHM,) * undefined

    def _sums(self, value: Array, gradient: Array, notes: tuple[str, ...] = ()) -> Averages:
        value = (self.by_row(value) @ self.w).T
        free: Any = np.ones(value.shape, dtype=bool)
        if self.theta.location.cone is not None:
            free = self.by_row(self.first).any(axis=(1, 3)).T
        return Averages(value, gradient, free, float(self.w.sum()), self._notes(value) + notes)

    @property
    def values(self) -> Array:
        return np.log(self.mu) if self.log else self.mu

    def total(self) -> Averages:
        """Sum the means in each scenario."""
        return self._sums(self.values, self.linear.gradient(self.by_row(self.first) * self.w))

    def slopes(self, slope: Linear) -> Computed:
        """Return the derivative of the means in a variable, given that of η."""
        values = (self.first * slope.value).sum(axis=1)
        if (doubtful := slope.doubtful()) is None:
            return values
        rows, X = doubtful
        where, predictor = self.theta.location, self.theta.predictions.predictor(Block(X))
        jacobian = partial(predictor.jacobian, constants=False)
        signs = np.array(
            [where.signs(jacobian(X, c)) for c in np.nan_to_num(self.first[..., rows])]
        )
        if where.null is not None:  # even a mean at its limit has no slope in an aliased variable
            aliasing = replace(where, cone=None)
            signs += sum(aliasing.signs(jacobian(X, c)) for c in np.eye(len(self.eta)))
        values[:, rows] = np.where(signs == 0, values[:, rows], signs * np.inf)
        return values

    def total_slope(self, slope: Linear) -> Averages:
        """Sum `slopes` in each scenario."""
        d = slope.value
        gradient = self.linear.gradient(self.by_row(self.second(d)) * self.w)
        gradient += slope.gradient(self.by_row(self.first) * self.w)
        return self._sums(self.slopes(slope), gradient, (NO_SLOPE,) * bool(np.isnan(d).any()))

    def total_direct(self, columns: Array, x: Iterable[Array] | None) -> Averages:
        """Sum the slopes in variables that are just these columns of X, in one scenario.

        They are all combinations of the slopes in a few directions of η, so the rows are visited
        once. For elasticities, ``x`` yields the variables' values, by which each row is weighted.
        """
        predictor, w = self.theta.predictor, self.w
        directions, b = predictor.directions(), predictor.slopes(self.theta.location.point, columns)
        along = directions @ self.first  # (outcomes, directions, rows)
        bends = np.array([self.second(d[:, None]) for d in directions])
        units, gradients = [], []
        for W in [w[None]] if x is None else (values * w for values in x):
            U = (bends * W[:, None, None, None]).reshape(-1, len(self.eta), 1, len(w))
            gradients.append(self.linear.gradient(U).reshape(len(W), len(directions), -1))
            units.append((along @ W.T).transpose(2, 0, 1))
        unit = np.concatenate(units)
        gradient = predictor.slope_gradient(columns, unit)
        gradient += (b[:, None] @ np.concatenate(gradients)).reshape(gradient.shape)
        value = (unit @ b[..., None])[..., 0]
        free = np.ones(value.shape, dtype=bool)
        return Averages(value, gradient, free, float(w.sum()), self._notes(value))
