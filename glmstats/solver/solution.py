"""Fit a model to its rows: the quick way first, and the careful way if the design needs it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from glmstats.arrays import Array, Computed, Information, Matrix, selection
from glmstats.data.sources import Block
from glmstats.solver.ascent import Ascent, PoorStartError
from glmstats.solver.conditioning import Basis, Weights, condition
from glmstats.solver.descent import FIRST_ORDER, descend
from glmstats.solver.maximum import ILL_CONDITIONED, Control, Maximum, StalledError
from glmstats.solver.objective import Objective
from glmstats.solver.search import LocalMaximum, is_higher, other_maxima
from glmstats.solver.starts import across_poles, pilot, thinned, valid_start


@dataclass(frozen=True)
class Solution:
    """A maximum, with the objective that it is of and the way back to the user's parameters.

    Attributes
    ----------
    objective : Objective
        Of full rank and well conditioned, and without any limit taken: restrict this to refit.
    others : tuple of LocalMaximum
        Any lower maxima that a search found, in the user's parameters.
    """

    objective: Objective
    basis: Basis
    maximum: Maximum
    others: tuple[LocalMaximum, ...] = ()

    @property
    def theta(self) -> Computed:
        """The maximum, or its finite part, in the user's parameters."""
        return self.basis.to_user(self.maximum.theta)

    def covariance_root(self, kind: Information, rows: Array) -> Matrix:
        """Return a root of the inverse information, for just some of the user's parameters."""
        factor, f = self.maximum.factor(kind), self.maximum.objective
        if factor is None:
            return np.full((len(rows), 1), np.nan)
        if 2 * len(rows) <= f.size:  # the rest of the inverse is never formed
            T = self.basis.to_user(f.direction(selection(f.size, np.arange(f.size))))
            return factor.root_of(T[rows])
        root = self.basis.to_user(f.direction(factor.root))
        return root if len(rows) == root.shape[0] else root[rows]


class _Reconditioned(Exception):
    """The objective has been replaced by a better conditioned one, so the fit must begin again."""


class _Solver:
    """Finds the maximum that one start leads to.

    A sound design costs nothing extra. One whose information turns out to be singular or ill
    conditioned is analysed, and the fit begins again: first without weights, and then, if that
    was not enough, with those that the fit reached.
    """

    def __init__(self, user: Objective, control: Control) -> None:
        self.user, self.control, self.stages = user, control, ["unweighted", "weighted"]
        self._use(user, Basis())

    def _use(self, f: Objective, basis: Basis) -> None:
        self.f, self.basis, self.thinned = f, basis, cache(partial(thinned, f))

    def _recondition(self, theta: Array) -> None:
        weights = None if self.stages.pop(0) == "unweighted" else _weights_at(self.user, theta)
        if (better := condition(self.user, weights)) is not None:
            self._use(*better)
            raise _Reconditioned

    def _check_aliasing(self) -> None:
        if "unweighted" in self.stages:
            self._recondition(np.zeros(self.user.size))

    def _start(self, given: Array | None) -> Array:
        """Return the user's start, unless it is invalid or absurdly far out, or else our own."""
        f, theta = self.f, self.user.predictor.constant(self.user.eta0, self.user.mean_offset)
        cold = None if theta is None else self.basis.from_user(theta)
        if given is not None:
            loss = f(x := self.basis.from_user(given)).loss
            if loss < np.inf and (cold is None or not loss > 100 * abs(f(cold).loss)):
                return x
        cold = valid_start(f) if cold is None else cold
        return across_poles(f, cold) if f.family.has_pole else cold

    def _climb(self, given: Array | None) -> Maximum:
        """Run any first-order method or pilot fit, and finish with Newton's method."""
        f, control, x = self.f, self.control, self._start(given)
        ascent = Ascent(f, control, on_singular=self._check_aliasing)
        if control.method in FIRST_ORDER:
            x = descend(f, x if f(x).loss < np.inf else valid_start(f), control, ascent.history)
            ascent.control = replace(control, method="newton")
        elif given is None and (rough := pilot(f, x, self.thinned())) is not None:
            with suppress(PoorStartError):
                return ascent.run(rough.x, rough.curvature, warm=True, ceiling=rough.ceiling)
        return ascent.run(x)

    def _attempt(self, given: Array | None) -> Solution:
        if self.f.adjustment is not None:
            self._check_aliasing()  # it needs the inverse of the information from the start
        try:
            solution = Solution(self.f, self.basis, maximum := self._climb(given))
        except StalledError as stalled:
            stalled.history = self.basis.visits(stalled.history)
            while self.stages and stalled.singular:
                self._recondition(stalled.history[-1].theta)
            raise
        report = self.control.report
        factor = maximum.factor(report) if report else maximum.curvature.factor
        while self.stages and (factor is None or factor.inflation > ILL_CONDITIONED):
            self._recondition(solution.theta)
        return solution

    def __call__(self, given: Array | None) -> Solution:
        while True:
            with suppress(_Reconditioned):
                return self._attempt(given)


def _weights_at(f: Objective, theta: Array) -> Weights:
    """Return the function for each row's expected weight in an equation, at the user's θ."""
    prepared, (k, j), spans = f.predictor.prepare(theta), f.predictor.pairs, f.predictor.spans

    def weights(block: Block, equation: int) -> Array:
        own = (k == j) & (spans[equation].start <= k) & (k < spans[equation].stop)
        W = f.family.weight(block.y, f.eta(block, prepared), block.weights)
        w = W[own].sum(axis=0)
        return np.where(np.isfinite(w), w, 0.0)[None, None]

    return weights


def highest(
    first: Solution,
    others: list[LocalMaximum],
    reach: Callable[[Array], Solution],
    tol: float = 0.0,
) -> Solution:
    """Return the first solution or, if another maximum is higher, what ``reach`` makes of that."""
    basis, f, maximum = first.basis, first.objective, first.maximum
    lower = [LocalMaximum(loss, basis.to_user(f.theta(x))) for loss, x in others]
    if not others or not is_higher(others[0], maximum, tol):
        return replace(first, others=tuple(lower))
    lower[0] = LocalMaximum(maximum.loss, first.theta)
    return replace(reach(others[0].x), others=tuple(lower))


def solve(f: Objective, control: Control, start: Array | None = None) -> Solution:
    """Find the highest maximum of an objective in the user's parameters."""
    solver = _Solver(f, control)
    first = solver(start)
    others = other_maxima(first.objective, first.maximum, solver.thinned)
    return highest(
        first, others, lambda x: _Solver(f, control)(first.basis.to_user(x)), control.tol
    )
