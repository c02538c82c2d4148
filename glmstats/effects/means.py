"""Estimated marginal means and their pairwise comparisons, as R's emmeans defines them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.effects import tables, tukey
from glmstats.effects.averages import OUTSIDE, Averages, Gaps, Means
from glmstats.effects.exposure import posed
from glmstats.effects.linear import Linear
from glmstats.effects.populations import Population
from glmstats.effects.predictions import contrast_axis, contrast_table, mean_table
from glmstats.effects.reference_grid import WEIGHTS, ReferenceGrid, with_own_factors
from glmstats.effects.response_scale import ResponseScale, response_scale
from glmstats.effects.scenarios import Grid
from glmstats.effects.variables import as_list, as_mapping, labels_of
from glmstats.errors import InputError, LimitError, choose, nearest
from glmstats.families.base import BaseFamily
from glmstats.fitted.fit import Fit
from glmstats.inference.frames import ResultFrame
from glmstats.parallel import numerics
from glmstats.uncertainty import multiplicity
from glmstats.uncertainty.coefficients import Coefficients
from glmstats.uncertainty.distributions import critical
from glmstats.uncertainty.estimate import Estimate

_PAIRS = 10**5
_EMPTY = "Some means are NaN, because the data holds no rows in their cells."
_BEYOND = "Some means are NaN, because the transform of the response never takes such a value."


def _affine(eta: Linear, C: Array) -> Averages:
    """Write Cη as Lθ + offset, with L as the gradient and the offset as the value."""
    S = eta.shape[0]
    L = eta.gradient(np.broadcast_to(C[..., None, None], (*C.shape, S, 1)))
    offset = (C @ eta.at(np.zeros(L.shape[-1]))).T
    return Averages(offset, L, np.ones(offset.shape, dtype=bool))


def _averaged(grid: ReferenceGrid, affine: bool) -> tuple[Averages, tables.Axis]:
    """Average the linear predictors over the grid if ``affine``, and else the means themselves."""
    theta = grid.population.theta
    if affine:
        C, labels, heading = theta.family.link_contrasts(len(theta.predictor.directions()) == 1)
        parts = [None if eta is None else _affine(eta, C) for eta in grid.predictors()]
    else:
        labels, heading = theta.family.outcomes, "outcome"
        parts = [None if s is None else Means(s).total().finish() for s in grid.scenarios()]
    axis = tables.label_axis(heading, labels)
    blank = np.full((1, axis[0]), np.nan)
    gradient = np.zeros((*blank.shape, theta.predictor.size))
    empty = Averages(blank, gradient, blank > 0, notes=(_EMPTY,))
    return Averages.stack([part or empty for part in parts]), axis


def _reference_grid(
    fit: Fit, specs: Any, by: Any, at: Mapping[Any, Any], weights: str
) -> tuple[ReferenceGrid, Grid, Grid]:
    """Return the grid, and those of its groups and of the levels that are compared in each."""
    whole = Population.of(fit)
    made = [s.name for s in whole.variables.inputs if s.levels and not s.is_variable]
    asking = [v for v in as_list(specs) + as_list(by) if v not in made]
    original = posed(fit, whole, [v for v in at if v not in made], asking)
    population = with_own_factors(original, at)
    variables = population.variables
    specs, by = variables.several(specs), variables.several(by)
    if twice := set(specs) & set(by):
        raise InputError(f"{twice.pop()!r} cannot be both compared and in by.")
    grid = ReferenceGrid.of(population, [*by, *specs], variables.settings(at), weights, original)
    groups, levels = (Grid({v: grid.focal.axes[v] for v in names}) for names in (by, specs))
    return grid, groups, levels


def _adjusted(contrasts: Estimate, k: Array, adjust: Any, alpha: float) -> tuple[Array, Array]:
    """Return the p-values and critical values, given each family's number of means.

    The contrasts run by group, then pair, then outcome; ``k`` is by group and outcome.
    """
    shape, df = (len(k), -1, k.shape[1]), contrasts.df
    t, p = np.abs(contrasts.statistic).reshape(shape), contrasts.pvalue.reshape(shape)
    c = np.full(t.shape, critical(alpha, df))
    for g, m in np.ndindex(k.shape):
        tests = int(np.isfinite(t[g, :, m]).sum())
        if tests < 2 or adjust == "none":
            continue
        if adjust == "tukey":
            p[g, :, m] = tukey.tail(2**0.5 * t[g, :, m], int(k[g, m]), df)
            c[g, :, m] = tukey.quantile(alpha, int(k[g, m]), df) / 2**0.5
        else:
            p[g, :, m] = multiplicity.adjust_pvalues(p[g, :, m], adjust)
            c[g, :, m] = critical(alpha / tests, df)
    return p.ravel(), c.ravel()


def _compared(known: Array, first: Array, second: Array) -> Computed:
    """Count the means that are in some ``known`` pair, by group and outcome."""
    used = np.zeros((max(first.max(), second.max()) + 1, *known.shape[::2]), dtype=bool)
    for side in (first, second):
        np.logical_or.at(used, side, known.swapaxes(0, 1))
    return used.sum(axis=0)


def _cells(grid: Grid) -> list[Any]:
    """Name each combination of a grid's values."""
    cells = zip(*map(labels_of, grid.columns.values()), strict=True)
    return [cell[0] if len(cell) == 1 else " ".join(map(tables.text, cell)) for cell in cells]


@dataclass(frozen=True)
class GridMeans:
    """Marginal means, by group, then level, then outcome. It holds no rows.

    Attributes
    ----------
    averages : Averages
        Means or, if ``affine``, means on the link scale as `_affine` writes them.
    back : ResponseScale, optional
        Given if means on the link scale are shown on that of the response.
    scale : str
        What the means are of, before they are taken back.
    grid : sequence of str
        What they are averaged over, in words.
    """

    family: BaseFamily
    coefficients: Coefficients
    averages: Averages
    affine: bool
    back: ResponseScale | None
    by: Grid
    levels: Grid
    outcomes: tables.Axis
    scale: str
    grid: Sequence[str]
    gaps: Gaps

    def _estimate(self, averages: Averages) -> Estimate:
        if not self.affine:
            return averages.estimate(self.coefficients)
        offset = averages.value.ravel()
        L = averages.gradient.reshape(len(offset), -1)
        linear = self.coefficients.linear(L, range(len(offset)))
        return replace(linear, value=linear.value + offset, known=linear.known & (offset == offset))

    def _taken_back(
        self, back: ResponseScale, means: Estimate, alpha: float
    ) -> tuple[Array, tuple[str, ...]]:
        """Take the means, their errors and their limits back through the link and any transform."""
        family = self.family
        eta = np.broadcast_to(means.value, (family.K, len(means.value)))  # only η₁ bears on μ
        mu, se = family.mean(eta)[0], means.se * np.abs(family.mean_deriv(eta)[0, 0])
        ends = family.mean_interval(eta, critical(alpha, means.df) * se[None])
        a, b = (back(np.where(se == 0, mu, end[0]), clip=True)[0] for end in ends)
        value, slope = back(mu)
        columns = np.array([value, se * np.abs(slope), np.minimum(a, b), np.maximum(a, b)])
        beyond = np.isnan(value) & ~np.isnan(mu)
        notes = (OUTSIDE,) * (not family.is_valid(eta).all()) + (_BEYOND,) * bool(beyond.any())
        return np.where(beyond, np.nan, columns), notes

    def table(self, alpha: float) -> tuple[ResultFrame, list[str]]:
        """Return the means with their intervals, and the reasons for any NaN."""
        labels = tables.crossed(*map(tables.grid_axis, (self.by, self.levels)), self.outcomes)
        with numerics():
            means = self._estimate(self.averages)
            columns = np.array([means.value, means.se, *means.conf_int(alpha).T])
            notes: tuple[str, ...] = ()
            if self.back is not None:
                columns, notes = self._taken_back(self.back, means, alpha)
            if self.affine:
                names = ("estimate", "std_error", "conf_low", "conf_high")
                table = tables.with_statistics(labels, **dict(zip(names, columns, strict=True)))
            else:
                table = mean_table(self.family, labels, means, alpha)
        of = self.scale if self.back is None else self.back.name
        note = "" if self.back is None else self.back.note
        table.titled(f"Marginal means of {of}").noted([*self.grid, note])
        return table, self.gaps.reasons(means, self.averages.notes + notes)

    def _title(self, ratio: bool) -> str:
        """Say what `pairwise` compares."""
        if self.back is None or not ratio:
            return f"Differences between marginal means of {self.scale}"
        if self.family.link.name == "logit":
            return f"Odds ratios of {self.back.name}"
        return f"Ratios of marginal means of {self.back.name}"

    def _pairs(self, reverse: bool) -> tuple[Array, Array]:
        """Return the places of the two levels in each comparison."""
        if (size := self.levels.size) < 2:
            raise InputError(
                "There is only one mean to compare. For a numeric variable, give its values in at=."
            )
        if (pairs := len(self.averages.value) * (size - 1) // 2) > _PAIRS:
            raise LimitError(
                f"That makes {pairs:,} comparisons, and the limit is {_PAIRS:,}. Choose some "
                "levels with at=, or compare each with a reference by average_contrasts()."
            )
        return np.tril_indices(size, -1) if reverse else np.triu_indices(size, 1)

    def pairwise(self, adjust: str | None, reverse: bool, alpha: float) -> pd.DataFrame:
        """Return the table of `MarginalMeans.pairwise`."""
        adjust = _method(adjust)
        size, (first, second) = self.levels.size, self._pairs(reverse)
        starts = size * np.arange(self.by.size)[:, None]
        exponent = None if self.back is None else self.back.exponent(self.family.link.name)
        ratio = exponent is not None
        names = contrast_axis(_cells(self.levels), first, second, ratio)
        labels = tables.crossed(tables.grid_axis(self.by), names, self.outcomes)
        with numerics():
            changes = self.averages.differences((starts + first).ravel(), (starts + second).ravel())
            contrasts = self._estimate(changes)
            if exponent is not None:
                value, root = exponent * contrasts.value, exponent * contrasts.root
                contrasts = replace(contrasts, value=value, root=root)
            known = contrasts.known.reshape(self.by.size, len(first), -1)
            pvalue, c = _adjusted(contrasts, _compared(known, first, second), adjust, alpha)
            table = contrast_table(labels, contrasts, pvalue, c, ratio)
        tables.caution(self.gaps.reasons(contrasts, changes.notes))
        note = self.back.note if ratio and self.back else ""
        adjusted = _adjustment(adjust, size, self.by.size > 1 or self.outcomes[0] > 1)
        return table.titled(self._title(ratio)).noted([*self.grid, note, adjusted])


def _adjustment(adjust: str, size: int, in_groups: bool) -> str:
    """Say how `_adjusted` allows for the number of comparisons among ``size`` means."""
    if adjust == "none":
        return "Not adjusted."
    if size == 2:
        return f"Not adjusted, since there is one comparison{' in each group' * in_groups}."
    intervals = "tukey" if adjust == "tukey" else "bonferroni"
    where = " within each group" * in_groups
    return f"Adjusted{where}: p-values by {adjust}, intervals by {intervals}."


def _method(adjust: str | None) -> str:
    try:
        return "tukey" if str(adjust).lower() == "tukey" else multiplicity.method_named(adjust)
    except InputError:
        known = ("tukey", *multiplicity.METHODS)
        raise InputError(f"There is no adjustment {adjust!r}. {nearest(adjust, known)}") from None


def grid_means(fit: Fit, specs: Any, by: Any, at: Any, scale: str, weights: str) -> GridMeans:
    """Return the means of `GLMResults.marginal_means`."""
    choose("scale", scale, ("link", "response"))
    choose("weights", str(weights), WEIGHTS)
    family = fit.family
    # As in emmeans, a mean that has a link is averaged on that scale, and then taken back.
    affine = scale == "link" or family.mean_link is not None
    with numerics():
        grid, groups, levels = _reference_grid(fit, specs, by, as_mapping(at), weights)
        averages, axis = _averaged(grid, affine)
        back = response_scale(fit) if affine and scale == "response" else None
    link, of = family.link.name, fit.spec.response
    of += f", on the {link} scale" if affine and link != "identity" else ""
    words = of, grid.notes(), Gaps.of(fit)
    return GridMeans(family, fit.coefficients, averages, affine, back, groups, levels, axis, *words)
