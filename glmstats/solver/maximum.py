"""Run the solver to a maximum, watching on the way for one that is not finite or not interior."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Information
from glmstats.linalg.cholesky import Cholesky, cholesky
from glmstats.solver import boundaries as walls
from glmstats.solver.newton import Curvature, Iterate, newton
from glmstats.solver.objective import Objective
from glmstats.solver.separation import Separation, nominate, separate
from glmstats.solver.starts import valid_start

ILL_CONDITIONED = 1e7  # beyond this inflation, XᵀWX keeps fewer than nine digits
_PATIENCE = 40  # iterations, by which separation would have been found


class Visit(NamedTuple):
    """One entry of the fit's history."""

    method: str
    theta: Array
    loss: float
    decrement: float


class _Stride(NamedTuple):
    """A point far beyond the last iterate, to go on from."""

    f: Objective
    x: Array


class StalledError(Exception):
    """The solver ran out of iterations, or could not lower the loss.

    It is ``singular`` if better conditioned columns might help.
    """

    def __init__(self, reason: str, history: list[Visit], singular: bool = False) -> None:
        super().__init__(reason)
        self.history, self.singular = history, singular


class PoorStartError(Exception):
    """The loss at the start is above the ceiling that the caller set."""


@dataclass(frozen=True)
class Control:
    """How far and how the solver goes."""

    tol: float = 1e-8
    maxiter: int = 200
    method: str = "irls"
    report: Information | None = None
    observe: Callable[[list[Visit]], None] | None = None

    def record(self, history: list[Visit], visit: Visit) -> None:
        """Add to the history, and tell any observer."""
        history.append(visit)
        if self.observe is not None:
            self.observe(history)


@dataclass(frozen=True)
class Maximum:
    """The maximum of an objective, or the finite part of its supremum.

    Attributes
    ----------
    objective : Objective
        Under separation, the limiting one, in which ``x`` is the maximum.
    curvature : Curvature
        The last that steered, to start nearby fits with.
    """

    objective: Objective
    x: Array
    loss: float
    history: list[Visit]
    curvature: Curvature
    separation: Separation | None
    contact: walls.Contact | None
    factors: dict[str, Cholesky | None] = field(default_factory=dict, repr=False)

    @property
    def theta(self) -> Array:
        return self.objective.theta(self.x)

    def factor(self, kind: Information) -> Cholesky | None:
        """Return the factored information of the likelihood, or None if it is singular."""
        f = self.objective
        key = "observed" if f.family.is_canonical else kind
        if key not in self.factors:
            q = f.pull(f.likelihood(self.theta, kind))
            H = q.information
            if self.contact is not None and self.contact.gram is not None:
                # Any weight on the walls' rows will do: it changes only what is withheld.
                H = H + self.contact.gram * (q.mass / f.rows or f.unit**-2)
            self.factors[key] = cholesky(H)
        return self.factors[key]


@dataclass
class _Lookout:
    """Watches the iterates for separation, and keeps what it has found.

    Attributes
    ----------
    due : int
        The iteration from which steps that fail to shrink are worth a look.
    anchor : ndarray
        The point of ``f`` at which ``separation`` was found.
    """

    f: Objective
    due: int
    separation: Separation | None = None
    anchor: Array = None
    last_reach: float = np.inf

    def suspects(self, g: Objective, state: Iterate, iteration: int) -> bool:
        """Say whether the path looks like one that never ends. A sound fit pays only for this."""
        reach = float(np.abs(state.step) @ g.x_scale) / g.unit
        steady, self.last_reach = reach > max(0.6 * self.last_reach, 1e-6), reach
        if state.converged or state.stuck:
            return reach > 1e-6 or state.stuck or not state.curvature.exact
        if steady and iteration >= self.due:
            self.due = iteration + max(2, iteration // 2)
            return True
        return False

    def look(self, state: Iterate, iteration: int, last_chance: bool) -> tuple[bool, bool]:
        """Return whether more separation was found, and whether any row is still running off."""
        x, step, known = state.x, state.step, self.separation
        if known is not None:  # from the limiting objective's coordinates to those of f
            x, step = self.anchor.copy(), np.zeros(len(self.anchor))
            x[known.free], step[known.free] = state.x, state.step
        blind = last_chance or state.stuck or (state.converged and not state.curvature.exact)
        marked, rising = nominate(self.f, x, None if blind and len(x) < 500 else step, known)
        found = separate(self.f, x, marked)
        if found is None or (known is not None and found.contrasts <= known.contrasts):
            return False, rising
        limit, z = found.limit(self.f, x)
        if not limit(z).loss <= state.loss + 1e-11 * abs(state.loss):  # the loss is not convex
            return False, rising
        self.separation, self.anchor, self.due, self.last_reach = found, x, iteration + 4, np.inf
        return True, rising


def maximise(
    f: Objective,
    x: Array | None,
    control: Control,
    *,
    curvature: Curvature | None = None,
    warm: bool = False,
    ceiling: float = np.inf,
    history: list[Visit] | None = None,
    on_singular: Callable[[], None] | None = None,
) -> Maximum:
    """Minimise ``f`` from ``x``, or from a valid point if that is not one.

    ``on_singular`` is called whenever the information is found to be ill conditioned.
    """
    history = [] if history is None else history
    lookout = _Lookout(f, len(history) + (2 if warm else 7))
    can_separate = f.penalty is None and f.family.can_separate

    def climb(
        g: Objective, x: Array, curvature: Curvature | None, warm: bool
    ) -> Maximum | Separation | _Stride | None:
        """Iterate to the maximum, or to a reason for beginning anew. None if x is not valid."""
        first: Information = "expected" if control.method == "irls" and not warm else "observed"
        reuse = control.method != "newton"
        for state in newton(
            g, x, control.tol, report=control.report, curvature=curvature, first=first, reuse=reuse
        ):
            if state.loss > ceiling and not history:
                raise PoorStartError
            if not state.stuck:
                control.record(
                    history, Visit(control.method, g.theta(state.x), state.loss, state.decrement)
                )
            if on_singular is not None and _is_singular(state.curvature):
                on_singular()
            iteration, found, rising = len(history) - 1, False, False
            spent = iteration >= control.maxiter
            last_chance = spent and not state.converged
            if can_separate and (lookout.suspects(g, state, iteration) or last_chance):
                found, rising = lookout.look(state, iteration, last_chance)
            if found:
                return lookout.separation
            if state.converged and not rising and (spent or _is_settled(g, state)):
                return _finish(g, state, control, history, lookout.separation)
            crawling = state.converged and not spent and iteration > _PATIENCE
            if crawling and (further := _stride(g, state)) is not None:
                return _Stride(g, further)
            if state.stuck or spent:
                reason = "no step lowers the deviance" if state.stuck else "it reached maxiter"
                raise StalledError(reason, history, state.stuck or _is_singular(state.curvature))
        return None

    def ascend(x: Array, curvature: Curvature | None, warm: bool) -> Maximum | None:
        reached = climb(f, x, curvature, warm)
        while isinstance(reached, Separation | _Stride):  # go on in the limit, or further out
            g, x = reached if isinstance(reached, _Stride) else reached.limit(f, lookout.anchor)
            reached = climb(g, x, None, True)
        return reached

    maximum = None if x is None else ascend(x, curvature, warm)
    if maximum is None and ceiling < np.inf:
        raise PoorStartError
    maximum = maximum or ascend(valid_start(f), None, warm and x is None)
    if maximum is None:
        raise StalledError("the deviance is not finite", history)
    return maximum


def _is_settled(f: Objective, state: Iterate) -> bool:
    """Say whether η has stopped too, as it may not in a group whose weights are next to nothing."""
    return not f.family.unit or np.abs(state.step * f.x_scale).max(initial=0) < 1e-4 * (
        1 + 1e-3 * np.abs(state.x * f.x_scale).max(initial=0)
    )


def _stride(f: Objective, state: Iterate) -> Array | None:
    """Return a point much further along a step that is too short, or None if it is not.

    Far out in a tail, each of Newton's steps only divides a row's tiny loss by e. The loss as a
    whole cannot show that, but the slope along the coordinates that are still moving does.
    """
    moves = np.abs(state.step * f.x_scale)
    d, t = state.step * (moves > 1e-6 * moves.max()), 1.0
    while t < 1000:
        q = f(state.x + 2 * t * d)
        if not (q.loss <= state.loss + 1e-12 * abs(state.loss) and q.score @ d > 0):
            break
        t *= 2
    return state.x + t * d if 4 <= t < 1000 else None


def _is_singular(curvature: Curvature) -> bool:
    return curvature.factor.pivot < 1 / ILL_CONDITIONED or not curvature.exact


def _finish(
    f: Objective,
    state: Iterate,
    control: Control,
    history: list[Visit],
    separation: Separation | None,
) -> Maximum:
    """Take the last, negligible step, and note any walls that the maximum touches."""
    x, loss = state.x + state.step, state.loss
    contact = None
    # A wall on a shape alone needs no look at the rows, unless the shape is near it.
    if f.is_walled and (f.family.can_be_level or f.theta(x)[-1] < 1e-6):
        if walls.extend(None, f, state.x, x) is not None:
            x = state.x
        contact = walls.contact(f, x)
        if contact is not None:  # what a wall holds at zero is exactly zero
            x = np.where(np.abs(x) * f.x_scale < 1e-14 * f.unit, 0.0, x)
    maximum = Maximum(f, x, loss, history, state.curvature, separation, contact)
    if state.reported is not None and contact is None and f.penalty is None and control.report:
        key = "observed" if f.family.is_canonical else control.report
        return replace(maximum, factors={key: state.reported})
    return maximum
