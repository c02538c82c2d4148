"""Run the solver to a maximum, watching on the way for one that is not finite or not interior."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Information
from glmstats.solver import boundaries
from glmstats.solver.curvature import Curvature
from glmstats.solver.maximum import ILL_CONDITIONED, Control, Maximum, StalledError, Visit
from glmstats.solver.newton import Iterate, newton
from glmstats.solver.objective import Objective
from glmstats.solver.passes import MANY_ROWS, Passes
from glmstats.solver.separation import Separation, nominate, separate
from glmstats.solver.starts import valid_start

_PATIENCE = 40  # iterations, by which separation would have been found


class PoorStartError(Exception):
    """The loss at the start is above the ceiling that the caller set."""


class _Restart(NamedTuple):
    """Where to go on from: in the limit under separation, or far along a slow step."""

    f: Objective
    x: Array


@dataclass
class _SeparationWatch:
    """Watches the iterates for separation, and keeps what it has found.

    Attributes
    ----------
    due : int
        The iteration from which steps that fail to shrink are worth a look.
    anchor : ndarray
        The point of ``f`` at which ``separation`` was found.
    is_rising : bool
        Whether, at the last iterate, some row that is not known to be separated was running off.
    """

    f: Objective
    due: int
    anchor: Array
    separation: Separation | None = None
    last_reach: float = np.inf
    is_rising: bool = False

    def _suspects(self, g: Objective, state: Iterate, iteration: int) -> bool:
        """Say whether the path looks like one that never ends. A sound fit pays only for this."""
        reach = float(np.abs(state.step.d) @ g.x_scale) / g.unit
        steady, self.last_reach = reach > max(0.6 * self.last_reach, 1e-6), reach
        if state.converged or state.stuck:
            return reach > 1e-6 or state.stuck or not state.step.curvature.exact
        if steady and iteration >= self.due:
            self.due = iteration + max(2, iteration // 2)
            return True
        return False

    def look(self, g: Objective, state: Iterate, iteration: int, is_last: bool) -> _Restart | None:
        """Return the limiting objective and a point in it, if more separation is found."""
        self.is_rising = False
        if not (self.f.can_separate and (self._suspects(g, state, iteration) or is_last)):
            return None
        x, d, known = state.x, state.step.d, self.separation
        if known is not None:  # from the limiting objective's coordinates to those of f
            x, d = self.anchor.copy(), np.zeros(len(self.anchor))
            x[known.free], d[known.free] = state.x, state.step.d
        # A step that is damped or has failed says nothing of which rows are running off.
        is_uninformed = (
            is_last or state.stuck or (state.converged and not state.step.curvature.exact)
        )
        marked, self.is_rising = nominate(
            self.f, x, None if is_uninformed and len(x) < 500 else d, known
        )
        found = separate(self.f, x, marked)
        if found is None or (known is not None and found.contrasts <= known.contrasts):
            return None
        limit, z = found.limit(self.f, x)
        if not limit(z).loss <= state.loss + 1e-11 * abs(state.loss):  # the loss is not convex
            return None
        self.separation, self.anchor, self.due, self.last_reach = found, x, iteration + 4, np.inf
        return _Restart(limit, z)


@dataclass
class Ascent:
    """One run to the maximum of ``f``.

    Attributes
    ----------
    on_singular : callable
        Called whenever the information is found to be ill conditioned.
    """

    f: Objective
    control: Control = field(default_factory=Control)
    history: list[Visit] = field(default_factory=list)
    on_singular: Callable[[], None] = lambda: None

    def run(
        self,
        x: Array | None,
        curvature: Curvature | None = None,
        warm: bool = False,
        ceiling: float = np.inf,
    ) -> Maximum:
        """Climb from ``x``, or from a valid point if that is not one.

        A ``warm`` start is near the maximum. One with a loss above ``ceiling`` is refused.
        """
        maximum = None if x is None else self._from(x, curvature, warm, ceiling)
        if maximum is None and ceiling < np.inf:
            raise PoorStartError
        maximum = maximum or self._from(valid_start(self.f), None, warm and x is None, np.inf)
        if maximum is None:
            raise StalledError("the deviance is not finite", self.history)
        return maximum

    def resume(self, x: Array | None, curvature: Curvature | None = None) -> Maximum:
        """Climb from where a related fit ended or, if that stalls, from a point of our own."""
        try:
            return self.run(x, curvature, warm=True)
        except StalledError:
            return Ascent(self.f, self.control).run(None)

    def _from(
        self, x: Array, curvature: Curvature | None, warm: bool, ceiling: float
    ) -> Maximum | None:
        """Return the maximum that ``x`` leads to, or None if its loss is not under the ceiling."""
        control, here = self.control, _Restart(self.f, x)
        watch = _SeparationWatch(self.f, len(self.history) + (2 if warm else 7), x)
        first: Information = "expected" if control.method == "irls" and not warm else "observed"
        # Without a last pass for the covariance, the last step needs fresh information.
        reuse = control.method != "newton" and (self.f.penalty is None or self.f.rows >= MANY_ROWS)
        while True:
            g, outcome = here.f, None
            passes = Passes(g, control.report, first, curvature, reuse)
            for state in newton(g, here.x, control.tol, passes):
                if state.loss > ceiling and not self.history:
                    return None
                if (outcome := self._judge(g, state, watch, passes)) is not None:
                    break
            if not isinstance(outcome, _Restart):
                return outcome
            here, first, curvature = outcome, "observed", None

    def _judge(
        self, g: Objective, state: Iterate, watch: _SeparationWatch, passes: Passes
    ) -> Maximum | _Restart | None:
        """Record an iterate, and return what ends this run of the solver, if anything does."""
        control, curvature = self.control, state.step.curvature
        if not state.stuck:
            visit = Visit(control.method, g.theta(state.x), state.loss, state.step.decrement)
            control.record(self.history, visit)
        if is_singular := curvature.factor.pivot < 1 / ILL_CONDITIONED or not curvature.exact:
            self.on_singular()
        iteration = len(self.history) - 1
        is_spent = iteration >= control.maxiter
        if restart := watch.look(g, state, iteration, is_spent and not state.converged):
            return restart
        if state.converged and not watch.is_rising and (is_spent or _is_settled(g, state)):
            return self._finish(g, state, watch.separation, passes)
        is_crawling = state.converged and not is_spent and iteration > _PATIENCE
        if is_crawling and (further := _stride(g, state)) is not None:
            return _Restart(g, further)
        if state.stuck or is_spent:
            reason = "no step lowers the deviance" if state.stuck else "it reached maxiter"
            raise StalledError(reason, self.history, state.stuck or is_singular)
        return None

    def _finish(
        self, f: Objective, state: Iterate, separation: Separation | None, passes: Passes
    ) -> Maximum:
        """Take the last, negligible step, and note any boundaries that the maximum touches."""
        x, contact, report = state.x + state.step.d, None, self.control.report
        # A boundary on a shape alone needs no look at the rows, unless the shape is near it.
        if f.is_bounded and (f.family.is_linear_at_boundary or (f.theta(x)[f.shapes] < 1e-6).any()):
            if boundaries.extend(None, f, state.x, x) is not None:
                x = state.x
            if (contact := boundaries.contact(f, x)) is not None:
                x = np.where(np.abs(x) * f.x_scale < 1e-14 * f.unit, 0.0, x)  # held at exactly 0
        maximum = Maximum(f, x, state.loss, self.history, state.step.curvature, separation, contact)
        if report and contact is None and not state.stuck and (factor := passes.reported()):
            maximum.factors[maximum.key(report)] = factor
        return maximum


def _is_settled(f: Objective, state: Iterate) -> bool:
    """Say whether η has stopped too, as it may not in a group whose weights are next to nothing."""
    return not f.family.link.unit or np.abs(state.step.d * f.x_scale).max(initial=0) < 1e-4 * (
        1 + 1e-3 * np.abs(state.x * f.x_scale).max(initial=0)
    )


def _stride(f: Objective, state: Iterate) -> Array | None:
    """Return a point much further along a step that is too short, or None if it is not.

    Far out in a tail, each of Newton's steps only divides a row's tiny loss by e. The loss as a
    whole cannot show that, but the slope along the coordinates that are still moving does.
    """
    moves = np.abs(state.step.d * f.x_scale)
    d, t = state.step.d * (moves > 1e-6 * moves.max()), 1.0
    while t < 1000:
        q = f(state.x + 2 * t * d)
        if not (q.loss <= state.loss + 1e-12 * abs(state.loss) and q.score @ d > 0):
            break
        t *= 2
    return state.x + t * d if 4 <= t < 1000 else None
