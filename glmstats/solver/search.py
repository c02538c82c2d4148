"""Look for the other maxima of a likelihood that is not concave, by climbing from many starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array
from glmstats.data.sources import InMemory
from glmstats.solver.guesses import Guesser
from glmstats.solver.maximum import Maximum
from glmstats.solver.newton import Iterate, newton
from glmstats.solver.objective import Objective
from glmstats.solver.shape_walk import ShapeProfile, free_shape
from glmstats.solver.sketch import is_large, only_block, sketch
from glmstats.solver.starts import InfeasibleError, valid_start

CHI2 = 3.84  # a point is inside a 95% interval if twice its fall in log-likelihood is below this
WIDE = 200  # with more parameters than this, each start costs about as much as the fit


class LocalMaximum(NamedTuple):
    """Where a climb ended."""

    loss: float
    x: Array


class Effort(NamedTuple):
    """How many starts to try: ``first``, and ``more`` at each sign of trouble, up to ``most``."""

    first: int
    more: int
    most: int
    batch: int  # how many rough fits each of the first starts is the best of

    @staticmethod
    def for_(f: Objective, rows: int) -> "Effort":
        """Try many starts where a climb is cheap, and few on many rows, which seldom need them."""
        first, values = (3, 2e4) if is_large(f) else (10, 5e4)
        most = int(np.clip(1e8 / (rows * f.family.K * f.size**2), 2, 100))
        batch = int(np.clip(values / (rows * f.family.K + f.size**3 / 10), 4, 300))
        return Effort(first, 3 * first, most, batch)


def dispersion(f: Objective, loss: float) -> float:
    """Return the φ that turns a difference in loss into one in log-likelihood."""
    return f.family.dispersion or 2 * abs(loss) / f.n


def resolution(f: Objective, loss: float, tol: float = 0.0) -> float:
    """Return the least difference in loss that tells two maxima apart, if each is within tol."""
    least = max(1e-5, tol**2) * dispersion(f, loss) + 1e-9 * abs(loss)
    if f.family.dispersion is not None:
        return least
    # The loss of an exact fit is all rounding error, which goes with a typical row's weight.
    eta = f.eta0[:, None]
    W = f.family.weight(f.family.mean(eta)[0], eta, None)
    return least + 1e-14 * f.n * f.unit**2 * float(W[0, 0])


def _heads_for(f: Objective, state: Iterate, peak: LocalMaximum) -> bool:
    """Say whether the quadratic at an iterate has its minimum about at this maximum."""
    promised = (
        state.step.decrement**2 / 2 * min(dispersion(f, state.loss), 2 * abs(state.loss) / f.n)
    )
    if not 0.6 * promised < state.loss - peak.loss < 1.6 * promised:
        return False
    gap = (peak.x - state.x) * f.x_scale
    return bool(np.linalg.norm(gap - state.step.d * f.x_scale) < 0.4 * np.linalg.norm(gap))


def _climb(
    f: Objective, x: Array | None, known: Sequence[LocalMaximum] = ()
) -> LocalMaximum | None:
    """Go near enough to a maximum to tell it from the others, unless it is one of those known."""
    state = None
    for state in () if x is None else islice(newton(f, x, 5e-3), 60):
        if any(_heads_for(f, state, peak) for peak in known):
            return None
        # On a plateau the loss is level while η still moves. Only separation may do so for ever.
        moving = np.abs(state.step.d * f.x_scale).max() > 0.1 * f.unit
        if state.converged and (f.family.can_separate or not moving):
            return LocalMaximum(state.loss, state.x)
    # Only a loss that has no floor, since some deviance does not exist, can fall below the least.
    return (
        None
        if state is None or state.loss < f.family.least_deviance
        else LocalMaximum(state.loss, state.x)
    )


def _is_bent(f: Objective, x: Array) -> bool:
    """Say whether some row of a sketch is where its log-likelihood is not concave."""
    block = only_block(f)
    eta = f.eta(block, f.predictor.prepare(f.theta(x)))
    W = f.family.weight(block.y, eta, block.weights, "observed")
    return bool((W[: len(eta) - len(f.shapes)] < 0).any())


@dataclass
class _Search:
    """The distinct maxima of a sketch. The first is the one that the fit reached."""

    f: Objective
    maxima: list[LocalMaximum]

    @property
    def ranked(self) -> list[LocalMaximum]:
        return sorted(self.maxima, key=lambda peak: peak.loss)

    @property
    def highest(self) -> LocalMaximum:
        return self.ranked[0]

    @property
    def troubles(self) -> int:
        """The signs of many maxima: distinct ones near the top, and one above the first fit."""
        losses = np.array([peak.loss for peak in self.ranked])
        falls = (losses - losses[0]) / dispersion(self.f, losses[0])
        contenders = (np.diff(falls) > 0.01) & (falls[1:] < max(3, 0.03 * self.f.n))
        outdone = self.maxima[0].loss > self.highest.loss + 0.01 * dispersion(self.f, losses[0])
        return int(contenders.sum() + 5 * outdone)

    def climb_from(self, x: Array | None) -> None:
        if (new := _climb(self.f, x, self.ranked[:3])) is not None:
            gap = min(abs(new.loss - known.loss) for known in self.maxima)
            if gap > resolution(self.f, new.loss):
                self.maxima.append(new)

    def vary_shape(self, j: int, margin: float) -> None:
        highest = self.highest
        for x in ShapeProfile(self.f, j, highest.loss + margin).starts(highest.x):
            self.climb_from(x)

    def _recover_rows(self, guesser: Guesser) -> None:
        """Give a large weight in turn to each of the rows that fit worst, and climb from there."""
        block, x = guesser.block, self.highest.x
        misfits = guesser.misfits(x)
        for row in np.argsort(-misfits)[: min(4, (misfits > 0.05).sum())]:
            w = np.where(np.arange(len(block)) == row, 1e4, 1.0)
            w = w if block.var_weights is None else w * block.var_weights
            insistent = replace(self.f, source=InMemory([replace(block, var_weights=w)]))
            if (peak := _climb(insistent, guesser.through_row(row, x))) is not None:
                self.climb_from(peak.x)

    def vary_means(self, effort: Effort) -> None:
        try:
            cold = valid_start(self.f)
        except InfeasibleError:
            return
        self.climb_from(cold)
        if self.f.size > WIDE:
            return
        guesser = Guesser.of(self.f, only_block(self.f), cold)
        worst = np.sort(guesser.misfits(self.highest.x))[-min(4, self.f.size) :].sum()
        # Other maxima are likely where a few rows hold much of the deviance.
        doubts = 2 * int(worst > 0.4 and _is_bent(self.f, self.highest.x))
        for turn in range(effort.most if guesser.size else 0):
            if turn >= effort.first + effort.more * (doubts + self.troubles):
                break
            if turn % 24 == 8:
                self._recover_rows(guesser)
            batch = effort.batch if turn < effort.first else 3 * effort.batch
            self.climb_from(guesser.start(turn, batch, [x for _, x in self.ranked]))


def _may_have_several(f: Objective, maximum: Maximum) -> bool:
    """Say whether there may be other maxima, which a search could afford to look for."""
    if f.family.is_unimodal or not f.is_plain or not f.size:
        return False
    if f.predictor.layout.size <= 1 and not f.offset_size and f.basis is None and _is_constant(f):
        return False
    if not f.family.is_concave:
        return True
    return free_shape(f) is not None and (f.size <= WIDE or maximum.contact is not None)


def _is_constant(f: Objective) -> bool:
    """Say whether a lone column is the same in every row."""
    return f.peaks is not None and bool(np.isclose(f.peaks[0], f.scale[0], 1e-12, 0))


def _sketch_of(f: Objective, maximum: Maximum, thinned: Objective | None) -> Objective:
    """Draw from the thinned rows, to spare a pass, unless they lack some that matter."""
    if thinned is not None:
        g = sketch(thinned, maximum.theta, f.rows)
        if abs(g.likelihood(maximum.theta, None).loss - maximum.loss) < 0.1 * abs(maximum.loss):
            return g
    return sketch(f, maximum.theta, f.rows)


def _searched(f: Objective, g: Objective, home: LocalMaximum, margin: float) -> list[LocalMaximum]:
    """Return the maxima of ``g``, a sketch of ``f``, other than ``home``."""
    search = _Search(g, [home])
    if not f.family.is_concave:
        search.vary_means(Effort.for_(f, g.rows))
    if (j := free_shape(f)) is not None:
        search.vary_shape(j, margin)
    return [peak for peak in search.ranked if peak is not home]


def _confirmed(f: Objective, g: Objective, fit: LocalMaximum, margin: float) -> list[LocalMaximum]:
    """Search a sample ``g``, and climb on all the rows from those maxima that look competitive."""
    # A sample's maximum is off by sampling error, which costs about this much on all the rows.
    margin *= 1 + f.size * f.rows / g.rows
    home = _climb(g, fit.x) or fit
    strayed = [home] if home.loss < g(fit.x).loss - margin else []
    others = _searched(f, g, home, margin)[:5] + strayed
    hopeful = [x for _, x in others if f(x).loss < fit.loss + margin]
    found = [peak for x in hopeful if (peak := _climb(f, x, [fit])) is not None]
    return sorted(found, key=lambda peak: peak.loss)


def other_maxima(
    f: Objective, maximum: Maximum, thinned: Callable[[], Objective | None] = lambda: None
) -> list[LocalMaximum]:
    """Return the other maxima of ``f`` that several starts lead to, the highest first.

    ``maximum`` is one that is known, and ``thinned`` gives a fraction of the rows, if at hand.
    """
    if not _may_have_several(f, maximum):
        return []
    g, fit = (
        _sketch_of(f, maximum, thinned()),
        LocalMaximum(maximum.loss, f.coordinates(maximum.theta)),
    )
    margin = CHI2 / 2 * dispersion(f, maximum.loss)
    return (_confirmed if is_large(f) else _searched)(f, g, fit, margin)


def is_higher(peak: LocalMaximum, maximum: Maximum, tol: float = 0.0) -> bool:
    """Say whether one maximum is above another by more than the errors of the two."""
    return peak.loss < maximum.loss - resolution(maximum.objective, maximum.loss, tol)
