"""Estimated marginal means and their pairwise comparisons, as R's emmeans defines them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.effects import tables, tukey
from glmstats.effects.averages import OUTSIDE, Averages, Gaps, Means
from glmstats.effects.exposure import posed
from glmstats.effects.linear import Linear, Slopes
from glmstats.effects.populations import Population
from glmstats.effects.predictions import contrast_names, contrast_table, mean_table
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


def _link_scale(theta: Slopes) -> tuple[Array, Sequence[Any] | None]:
    """Return the combinations of η that emmeans reports, and their labels if they are several."""
    family = theta.family
    if family.outcomes is None:
        return np.eye(1), None
    if not family.link.ordered:  # each class's log-probability, less the mean of them all
        own = np.array([[a == b for b in family.predictor_names or ()] for a in family.outcomes])
        return own - own.mean(axis=0), family.outcomes
    if len(theta.B) == 1:  # the latent variable, xβ less the mean cut point
        return np.full((1, family.K), -1 / family.K), None
    return np.eye(family.K), family.predictor_names


def _affine(eta: Linear, C: Array) -> Averages:
    """Write Cη as Lθ + offset, with L as the gradient and the offset as the value."""
    S = eta.shape[0]
    L = eta.gradient(np.broadcast_to(C[..., None, None], (*C.shape, S, 1)))
    offset = np.broadcast_to(0.0 if eta.offset is None else eta.offset, (S, 1)) * (C @ eta.theta.o)
    return Averages(offset, L, np.ones(offset.shape, dtype=bool))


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


@dataclass(frozen=True)
class GridMeans:
    """Marginal means, by group, then level, then outcome. It holds no rows.

    Attributes
    ----------
    averages : Averages
        Probabilities or, if ``affine``, means on the link scale as `_affine` writes them.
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
        family, eta = self.family, means.value[None]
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

    def pairwise(self, adjust: str | None, reverse: bool, alpha: float) -> pd.DataFrame:
        """Return the table of `MarginalMeans.pairwise`."""
        adjust = "tukey" if str(adjust).lower() == "tukey" else _method(adjust)
        if (size := self.levels.size) < 2:
            raise InputError(
                "There is only one mean to compare. For a numeric variable, give its values in at=."
            )
        if (pairs := len(self.averages.value) * (size - 1) // 2) > _PAIRS:
            raise LimitError(
                f"That makes {pairs:,} comparisons, and the limit is {_PAIRS:,}. Choose some "
                "levels with at=, or compare each with a reference by average_contrasts()."
            )
        first, second = np.tril_indices(size, -1) if reverse else np.triu_indices(size, 1)
        starts = size * np.arange(self.by.size)[:, None]
        exponent = None if self.back is None else self.back.exponent(self.family.link.name)
        ratio = exponent is not None
        cells = zip(*map(labels_of, self.levels.columns.values()), strict=True)
        levels = [cell[0] if len(cell) == 1 else " ".join(map(tables.text, cell)) for cell in cells]
        names = tables.label_axis("contrast", contrast_names(levels, first, second, ratio))
        labels = tables.crossed(tables.grid_axis(self.by), names, self.outcomes)
        with numerics():
            changes = self.averages.differences((starts + first).ravel(), (starts + second).ravel())
            contrasts = self._estimate(changes)
            if exponent is not None:
                value, root = exponent * contrasts.value, exponent * contrasts.root
                contrasts = replace(contrasts, value=value, root=root)
            known = contrasts.known.reshape(self.by.size, len(first), -1)
            compared = np.zeros((self.by.size, size, known.shape[2]), dtype=bool)
            for side in (first, second):
                np.logical_or.at(compared.swapaxes(0, 1), side, known.swapaxes(0, 1))
            pvalue, c = _adjusted(contrasts, compared.sum(axis=1), adjust, alpha)
            table = contrast_table(labels, contrasts, pvalue, c, ratio)
        tables.caution(self.gaps.reasons(contrasts, changes.notes))
        note = self.back.note if ratio and self.back else ""
        adjusted = _adjustment(
            adjust, size, len(self.averages.value) > size or self.outcomes[0] > 1
        )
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
        return multiplicity.method_named(adjust)
    except InputError:
        known = ("tukey", *multiplicity.METHODS)
        raise InputError(f"There is no adjustment {adjust!r}. {nearest(adjust, known)}") from None


def grid_means(fit: Fit, specs: Any, by: Any, at: Any, scale: str, weights: str) -> GridMeans:
    """Return the means of `GLMResults.marginal_means`."""
    choose("scale", scale, ("link", "response"))
    choose("weights", str(weights), WEIGHTS)
    with numerics():
        whole, at = Population.of(fit), as_mapping(at)
        made = [s.name for s in whole.variables.inputs if s.levels and not s.is_variable]
        setting, asking = (
            [v for v in vs if v not in made] for vs in (at, as_list(specs) + as_list(by))
        )
        original = posed(fit, whole, setting, asking)
        population = with_own_factors(original, at)
        variables, theta, family = population.variables, population.theta, fit.family
        specs, by = variables.several(specs), variables.several(by)
        if twice := set(specs) & set(by):
            raise InputError(f"{twice.pop()!r} cannot be both compared and in by.")
        grid = ReferenceGrid.of(
            population, [*by, *specs], variables.settings(at), weights, original
        )
        affine, parts = scale == "link" or family.outcomes is None, list[Averages | None]()
        if affine:
            C, outcomes = _link_scale(theta)
            parts += [None if eta is None else _affine(eta, C) for eta in grid.predictors()]
        else:
            outcomes = family.outcomes
            parts += [None if s is None else Means(s).total().finish() for s in grid.scenarios()]
        column = "cut" if affine and outcomes and family.link.ordered else "outcome"
        axis = tables.label_axis(column, outcomes)
        blank = np.full((1, axis[0]), np.nan)
        empty = Averages(
            blank, np.zeros((*blank.shape, theta.predictor.size)), blank > 0, notes=(_EMPTY,)
        )
        averages = Averages.stack([part or empty for part in parts])
        back = response_scale(fit) if affine and scale == "response" else None
    groups, levels = (Grid({v: grid.focal.axes[v] for v in names}) for names in (by, specs))
    link, of = family.link.name, fit.spec.response
    of += f", on the {link} scale" if affine and link != "identity" else ""
    words = of, grid.notes(), Gaps.of(fit)
    return GridMeans(family, fit.coefficients, averages, affine, back, groups, levels, axis, *words)
