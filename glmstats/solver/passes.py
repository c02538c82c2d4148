"""Decide what each pass over the rows computes, and when no further pass is needed.

The score costs one product with X, and the information costs many. So an old factorisation steers
for as long as that is cheaper, and information that only steers may be in single precision. None
of this changes the answer, since the score is always exact.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from glmstats.arrays import Array, Information, Matrix
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.solver.curvature import Curvature
from glmstats.solver.objective import Objective, Quadratic
from glmstats.solver.steps import Step

MANY_ROWS = 150_000  # from here on, a pass costs enough to be worth saving
_NEGLIGIBLE = 1e-8  # a relative change in the weights that standard errors may ignore
# An excess is the squared decrement over its goal. These are 100, 1,000 and 10⁷ times tol.
CLOSE = 1e4  # enough, once rounding error stops all progress
_ONE_STEP = 1e6  # near enough for one step to be trusted unseen
_FAR = 1e14  # at least two passes are still to come


def _is_final(excess: float, shift: float, rate: float) -> bool:
    """Say whether one more step finishes the fit, with no need to look at the rows again.

    It does if the squared decrement is within its goal (``excess`` is their ratio). With many
    rows it does a little sooner: once the step is sure to reach the goal at the present ``rate``,
    and is judged too short to change any row's weight, and so any standard error.
    """
    return excess <= 1 or (excess <= _ONE_STEP and excess * rate**2 <= 0.1 and shift <= _NEGLIGIBLE)


def _information_cost(f: Objective) -> float:
    """Return roughly how many score-only passes one pass with the information is worth."""
    if f.source.streams:  # reading the rows outweighs any arithmetic
        return 0.0
    layout = f.predictor.layout
    return 1.5 + f.predictor.grams * (layout.n_dense / 25 + 0.6 * len(layout.codings))


def _weight_shift(f: Objective, d: Array) -> float:
    """Gauge the relative change in any row's weight that a small step makes.

    That is about the change in η, unless η has units or may come near a boundary.
    """
    if f.peaks is None or not f.family.link.unit or f.family.is_linear_at_boundary:
        return math.inf
    # One column can move a row by its own bound, but many do not peak in the same row.
    moves = np.abs(f.direction(d)) * f.peaks
    return float(max(moves.max(initial=0), moves.sum() / 6))


def _largest_change(f: Objective, d: Array) -> float:
    """Return the largest change in any row's η that a step makes, for one product with X."""
    predictor, prepared = f.predictor, f.predictor.prepare(f.direction(d))
    return float(max(f.source.sum(lambda b: [np.abs(predictor.change(b.X, prepared)).max()])))


def _allows_single(f: Objective, curvature: Curvature, excess: float) -> bool:
    """Say whether the next information will only steer, and single precision will do for that."""
    if excess < _FAR or f.rows * f.size**2 < 1e7 or f.is_bounded or f.has_l1 or f.adjustment:
        return False
    factor, layout = curvature.factor, f.predictor.layout
    # Only the products of numeric columns gain, and only if they outweigh the factorisation.
    if layout.size > 20 * layout.n_dense or f.rows < 20 * f.size:
        return False
    return curvature.exact and np.abs(np.log10(factor.scale)).max() < 10 and factor.inflation < 1e4


@dataclass(frozen=True)
class _Pace:
    """How fast the decrement is falling.

    Attributes
    ----------
    squared : float
        The last squared decrement. ``is_fresh`` says whether its information was up to date.
    ahead : float
        The factor by which the planned step is expected to shrink the decrement.
    stalls : int
        How many steps in a row have gained nothing, close to the goal.
    """

    squared: float = math.inf
    is_fresh: bool = False
    ahead: float = 1.0
    stalls: int = 0

    def after(self, step: Step, excess: float, is_fresh: bool) -> "_Pace":
        is_first = self.squared == math.inf
        rate = step.curvature.rate if is_first else math.sqrt(step.squared / self.squared)
        # A fresh factorisation squares the rate. Kept for a second step, it about doubles it.
        ahead = min(rate**2 if is_fresh else 2 * rate if self.is_fresh else rate, 1.0)
        stalls = self.stalls + 1 if is_fresh and rate > 0.9 and excess < CLOSE else 0
        return _Pace(step.squared or math.inf, is_fresh, ahead, stalls)

    def passes_left(self, excess: float) -> float:
        """Return how many score-only passes would reach the goal."""
        rate = min(max(self.ahead * (2 if self.is_fresh else 1), 1e-300), 0.999)
        return math.log(max(excess, 1)) / 2 / -math.log(rate)


class Passes:
    """The schedule of one run of the solver.

    Parameters
    ----------
    report : {"expected", "observed"}, optional
        The information that the covariance needs, to be computed in what is likely the last pass.
    first : {"expected", "observed"}
        The information for the first step. Later ones use the observed information, since
        scoring converges only linearly off the canonical link.
    inherited : Curvature, optional
        A factorisation from elsewhere, which spares the first pass its information.
    reuse : bool
        Whether to keep a factorisation for as long as score-only passes are cheaper.
    """

    def __init__(
        self,
        f: Objective,
        report: Information | None = None,
        first: Information = "observed",
        inherited: Curvature | None = None,
        reuse: bool = True,
    ) -> None:
        family, is_plain = f.family, f.adjustment is None
        self.f, self.report, self.reuse = f, report, reuse and is_plain
        self.cost = _information_cost(f)
        self.is_canonical, self.is_quadratic = family.is_canonical, family.is_quadratic and is_plain
        # Expected information that is the same everywhere is computed once, and steers first.
        self.is_fixed = report == "expected" and family.has_fixed_weights and is_plain
        self.inherited = None if self.is_fixed or f.has_l1 else inherited
        self.kind = "expected" if self.is_fixed else first if self.inherited is None else None
        self.steers, self.single = self.kind is not None, False
        self.pace, self.shift = _Pace(), math.inf  # the planned step's change in the weights
        self.anchor: Array | None = None  # where the steering information was computed
        self._reported: Factorisation | None = None
        self._spare_information: Matrix | None = None  # to be reported, and not to steer

    def evaluate(self, x: Array) -> Quadratic:
        """Make the pass that is planned. Only information that is to steer is returned."""
        q = (replace(self.f, single=True) if self.single else self.f)(x, self.kind)
        self._spare_information = None if self.steers or self.kind is None else q.information
        return q if self.steers else q._replace(information=None)

    def is_last(self, x: Array, step: Step, tol: float) -> bool:
        """Take note of the step from ``x``, and say whether it ends the fit."""
        excess = step.excess(tol)
        self.pace = self.pace.after(step, excess, self._is_fresh(self.kind))
        self.anchor = x if self.steers or self.anchor is None else self.anchor
        self._note_reported(step.curvature)
        self.shift = self._shift(step.d, excess)
        return _is_final(excess, self.shift, self.pace.ahead) or self.pace.stalls > 2

    def _is_fresh(self, kind: Information | None) -> bool:
        return kind == "observed" or (kind is not None and self.is_canonical)

    def _shift(self, d: Array, excess: float) -> float:
        """Return by how much a step changes the weights, if that could spare a pass."""
        if self.f.rows < MANY_ROWS or self.f.adjustment is not None or excess > _FAR:
            return math.inf
        shift = 0.0 if self._has_fixed_factor else _weight_shift(self.f, d)
        has_reported = self._reported is not None or self._spare_information is not None
        if has_reported and excess > 1 and _NEGLIGIBLE < shift < 30 * _NEGLIGIBLE:
            return _largest_change(self.f, d)  # cheaper than the information again
        return shift

    @property
    def _has_fixed_factor(self) -> bool:
        return self.is_fixed and self._reported is not None

    def _note_reported(self, curvature: Curvature) -> None:
        """Keep the steering factorisation, if it is also the one that the covariance needs."""
        if self._has_fixed_factor:
            return
        is_right_kind = self.kind == self.report or self.is_canonical
        is_from_this_pass = self.steers and is_right_kind and not self.single
        is_constant = self.is_quadratic and curvature.is_current
        is_unaltered = curvature.exact and not curvature.altered and self.f.adjustment is None
        self._reported = (
            curvature.factor if is_unaltered and (is_from_this_pass or is_constant) else None
        )

    def reported(self) -> Factorisation | None:
        """Return the factored information that was asked for, if the last pass gave it."""
        if self._spare_information is not None and self.f.adjustment is None:
            return factorise(self._spare_information)
        return self._reported

    def plan_next(self, x: Array, step: Step, tol: float, converged: bool) -> None:
        """Choose what the next pass computes, from how fast the decrement is expected to fall."""
        f, excess, ahead = self.f, step.excess(tol), self.pace.ahead
        left, cost = self.pace.passes_left(excess), self.cost
        is_next_last = not converged and _is_final(excess * ahead**2, self.shift * ahead, ahead)
        if self.is_quadratic and (step.curvature.is_current or left < cost):
            self._plan(None)
        elif np.abs((x + step.d - self.anchor) * f.x_scale).max(initial=0) > f.unit:
            self._plan("observed")  # some rows' weights may be nothing like they were
        elif self.report and is_next_last:
            self._plan(None if self._has_fixed_factor else self.report)
        else:
            self._plan(None if self.reuse and left < cost + 1 and not converged else "observed")
        is_steering = self.kind == "observed" and not self.is_quadratic
        self.single = is_steering and _allows_single(f, step.curvature, excess)

    def _plan(self, kind: Information | None) -> None:
        self.kind, self.steers, self.single = kind, self._is_fresh(kind), False

    def repeat(self, q: Quadratic) -> Quadratic:
        """Return the last quadratic, to take another step from it with no pass between."""
        self._plan(None)
        self.pace, self._spare_information = replace(self.pace, squared=math.inf), None
        return q._replace(information=None)

    def refresh(self, x: Array) -> Quadratic:
        """Return the quadratic at ``x`` again, with fresh information."""
        self._plan("observed")
        self.pace = replace(self.pace, squared=math.inf)
        return self.evaluate(x)
