"""Fit a model to its rows: the quick way first, and the careful way if the design needs it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.families.base import BaseFamily, Loadings
from glmstats.model.sample import Sample
from glmstats.solver.conditioning import Basis, condition
from glmstats.solver.descent import descend
from glmstats.solver.maximum import (
    ILL_CONDITIONED,
    Control,
    Maximum,
    PoorStartError,
    StalledError,
    Visit,
    maximise,
)
from glmstats.solver.objective import Objective, Penalty
from glmstats.solver.predictor import Predictor
from glmstats.solver.search import Summit, is_higher, other_summits
from glmstats.solver.starts import across_poles, constant_start, pilot, thinned, valid_start

FIRST_ORDER = ("gd", "bfgs", "lbfgs")
Thinned = Callable[[], Objective | None]  # made once, when first asked for


@dataclass(frozen=True)
class Solution:
    """A maximum, with the objective that it is of and the way back to the user's parameters.

    Attributes
    ----------
    objective : Objective
        Of full rank and well conditioned, and without any limit taken: restrict this to refit.
    others : tuple of Summit
        Any lower maxima that a search found, in the user's parameters.
    """

    objective: Objective
    basis: Basis
    maximum: Maximum
    others: tuple[Summit, ...] = ()


class _Reconditioned(Exception):
    """Start again with the objective and basis in ``args``."""


def objective_for(
    sample: Sample, family: BaseFamily, loadings: Loadings
) -> tuple[Objective, float]:
    """Return the objective in the user's parameters, and the mean offset."""
    tally, offsets = sample.totals(family.tally)
    mean, square = offsets / sample.rows
    predictor = Predictor(sample.layout, loadings, family.pairs)
    scale = np.append(np.where(sample.scale > 0, sample.scale, 1.0), 1.0)[predictor.column]
    eta0 = family.start(tally)
    f = Objective(sample.source, family, predictor, sample.n, sample.rows, eta0, scale, square**0.5)
    if sample.peaks is not None:
        f = replace(f, peaks=np.append(sample.peaks, 1.0)[predictor.column])
    return f, mean


def _climb(
    f: Objective,
    few: Thinned,
    cold: Array | None,
    given: Array | None,
    control: Control,
    on_singular: Callable[[], None],
) -> Maximum:
    """Choose a start, run any first-order method, and finish with Newton's."""
    x, history = cold, list[Visit]()

    def run(x: Array | None, **start: Any) -> Maximum:
        return maximise(f, x, control, history=history, on_singular=on_singular, **start)

    if f.family.has_pole:
        x = across_poles(f, valid_start(f) if x is None else x)
    if given is not None:
        # A start that is invalid, or absurdly far out, is only a worse way to the same answer.
        loss = f(given).loss
        if loss < np.inf and (cold is None or not loss > 100 * abs(f(cold).loss)):
            x = given
    if control.method in FIRST_ORDER:
        method = control.method

        def visit(x: Array, loss: float, size: float) -> None:
            control.record(history, Visit(method, f.theta(x), loss, size))

        x = x if x is not None and f(x).loss < np.inf else valid_start(f)
        x = descend(method, f, x, min(control.maxiter, 1000), visit)
        control = replace(control, method="newton")
    elif given is None:
        x = valid_start(f) if x is None else x
        if (rough := pilot(f, x, few())) is not None:
            with suppress(PoorStartError):
                return run(rough.x, curvature=rough.curvature, warm=True, ceiling=rough.ceiling)
    return run(x)


def _working_weights(f: Objective, theta: Array) -> Callable[[Block], Array]:
    """Return a function for each row's total expected weight at the user's θ."""
    bound, (k, j) = f.predictor.bind(theta), f.predictor.pairs
    own = (k == j) & f.predictor.loadings.slopes[k].any(axis=1)

    def weights(block: Block) -> Array:
        W = f.family.terms(block.y, f.eta(block, bound), block.weights, "expected").weight
        w = np.ones(len(block)) if W is None else W[own].sum(axis=0)
        return np.where(np.isfinite(w), w, 0.0)

    return weights


def _reach(
    user: Objective,
    intercept: tuple[int, float] | None,
    mean_offset: float,
    control: Control,
    penalty: Penalty | None,
    start: Array | None,
) -> tuple[Solution, Thinned]:
    """Return the maximum that one start leads to, and the way to a fraction of its rows.

    A sound design costs nothing extra. One whose information turns out to be singular or ill
    conditioned is analysed, and the fit begins again: first without weights, and then, if that
    was not enough, with those that the fit reached.
    """
    f, basis = user, Basis()
    constant = constant_start(user, intercept, mean_offset)
    column = None if intercept is None else intercept[0]
    stages = ["unweighted", "weighted"]

    def recondition(theta: Array | None = None) -> None:
        weights = None if stages.pop(0) == "unweighted" else _working_weights(user, theta)
        if (better := condition(user, column, weights)) is not None:
            raise _Reconditioned(*better)

    def check_aliasing() -> None:
        if "unweighted" in stages:
            recondition()

    while True:
        try:
            if penalty is not None:
                check_aliasing()  # a penalty may need the information's inverse from the start
            cold, given = (None if t is None else basis.from_user(t) for t in (constant, start))
            g, few = replace(f, penalty=penalty), cache(partial(thinned, f))
            try:
                maximum = _climb(g, few, cold, given, control, check_aliasing)
            except StalledError as stalled:
                stalled.history = [
                    v._replace(theta=basis.to_user(v.theta)) for v in stalled.history
                ]
                while stages and stalled.singular:
                    recondition(stalled.history[-1].theta)
                raise
            factor = maximum.factor(control.report) if control.report else maximum.curvature.factor
            while stages and (factor is None or factor.inflation > ILL_CONDITIONED):
                recondition(basis.to_user(maximum.theta))
            return Solution(g, basis, maximum), few
        except _Reconditioned as better:
            f, basis = better.args


def highest(
    first: Solution, others: list[Summit], reach: Callable[[Array], Solution], tol: float = 0.0
) -> Solution:
    """Return the first solution or, if another summit is higher, what ``reach`` makes of that."""
    basis, f, maximum = first.basis, first.objective, first.maximum
    lower = [Summit(loss, basis.to_user(f.theta(x))) for loss, x in others]
    if not others or not is_higher(others[0], maximum, tol):
        return replace(first, others=tuple(lower))
    lower[0] = Summit(maximum.loss, basis.to_user(maximum.theta))
    return replace(reach(others[0].x), others=tuple(lower))


def solve(
    user: Objective,
    intercept: tuple[int, float] | None,
    mean_offset: float,
    control: Control,
    start: Array | None = None,
    penalty: Penalty | None = None,
) -> Solution:
    """Find the highest maximum, with a penalty that does not depend on the parametrisation."""
    reach = partial(_reach, user, intercept, mean_offset, control, penalty)
    first, few = reach(start)
    others = other_summits(first.objective, first.maximum, few)
    return highest(first, others, lambda x: reach(first.basis.to_user(x))[0], control.tol)
