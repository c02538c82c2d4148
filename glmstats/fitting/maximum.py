"""Run the solver to a maximum, watching on the way for one that is not finite or not interior."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Information
from glmstats.fitting import walls
from glmstats.fitting.newton import Curvature, Iterate, newton
from glmstats.fitting.objective import Objective, Quadratic
from glmstats.fitting.separation import Separation, nominate, separate
from glmstats.fitting.starts import valid_start
from glmstats.linalg.cholesky import Cholesky, cholesky

ILL_CONDITIONED = 1e7  # beyond this inflation, XᵀWX keeps fewer than nine digits


class Visit(NamedTuple):
    """One entry of the fit's history."""

    method: str
    theta: Array
    loss: float
    decrement: float


class StalledError(Exception):
    """The solver ran out of iterations, or could not lower the loss."""

    def __init__(self, reason: str, history: list[Visit]) -> None:
        super().__init__(reason)
        self.history = history


@dataclass(frozen=True)
class Control:
    """How far and how the solver goes."""

    tol: float = 1e-8
    maxiter: int = 200
    method: str = "irls"
    report: Information | None = None
    observe: Callable[[list[Visit]], None] | None = None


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

    def quadratic(self, kind: Information) -> Quadratic:
        """Return the objective's quadratic at the maximum."""
        return self.objective(self.x, kind)


@dataclass
class _Watch:
    """Says when steps that fail to shrink make it worth looking for separation."""

    due: int
    last: float = np.inf

    def suspects(self, f: Objective, state: Iterate, iteration: int) -> bool:
        reach = float(np.abs(state.step) @ f.x_scale) / f.unit
        steady, self.last = reach > max(0.6 * self.last, 1e-6), reach
        if state.converged or state.stuck:
            return reach > 1e-6 or state.stuck or not state.curvature.exact
        if steady and iteration >= self.due:
            self.due = iteration + max(2, iteration // 2)
            return True
        return False


def _improves(
    found: Separation, known: Separation | None, f: Objective, x: Array, loss: float
) -> bool:
    """Say whether more is separated and, as it need not be if the loss is not convex, no worse."""
    if known is not None and found.contrasts <= known.contrasts:
        return False
    limit, z = found.limit(f, x)
    return limit(z).loss <= loss + 1e-11 * abs(loss)


def maximise(
    f: Objective,
    x: Array | None,
    control: Control,
    *,
    curvature: Curvature | None = None,
    warm: bool = False,
    history: list[Visit] | None = None,
    on_singular: Callable[[], None] | None = None,
) -> Maximum:
    """Minimise ``f`` from ``x``, or from a valid point if that is not one.

    ``on_singular`` is called once, if the information is found to be ill conditioned.
    """
    history = [] if history is None else history
    g, separation, anchor = f, None, x
    watch = _Watch(len(history) + (2 if warm else 7))
    can_separate = f.penalty is None and f.family.can_separate
    first: Information = "expected" if control.method == "irls" and not warm else "observed"
    restarted = x is None
    x = valid_start(f) if x is None else x

    def in_f(z: Array, origin: Array) -> Array:
        """Express a point or a step of the limiting objective in the coordinates of ``f``."""
        if separation is None:
            return z
        full = origin.copy()
        full[separation.free] = z
        return full

    while True:
        state, found = None, None
        options = {"report": control.report, "first": first, "reuse": control.method != "newton"}
        for state in newton(g, x, control.tol, curvature=curvature, **options):  # type: ignore[arg-type]
            if not state.stuck:
                history.append(Visit(control.method, g.theta(state.x), state.loss, state.decrement))
                if control.observe is not None:
                    control.observe(history)
            if on_singular and (
                state.curvature.factor.pivot < 1 / ILL_CONDITIONED or not state.curvature.exact
            ):
                on_singular()
                on_singular = None
            spent, rising = len(history) > control.maxiter and not state.converged, False
            if can_separate and (watch.suspects(g, state, len(history) - 1) or spent):
                point = in_f(state.x, anchor)
                blind = state.stuck or spent or (not state.curvature.exact and state.converged)
                step = None if blind and g.size < 500 else in_f(state.step, 0 * point)
                marked, rising = nominate(f, point, step, separation)
                found = separate(f, point, marked)
                if found is not None and _improves(found, separation, f, point, state.loss):
                    break
                found = None
            if state.converged and not rising:
                return _finish(g, state, control, history, separation)
            if state.stuck or len(history) > control.maxiter:
                reason = "no step lowers the deviance" if state.stuck else "it reached maxiter"
                raise StalledError(reason, history)
        if state is not None and found is not None:
            anchor, separation = in_f(state.x, anchor), found
            (g, x), curvature, first = found.limit(f, anchor), None, "observed"
            watch = _Watch(len(history) + 3)
        elif restarted:
            raise StalledError("the deviance is not finite", history)
        else:
            x, curvature, first, restarted = valid_start(g), None, "expected", True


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
    if f.is_walled:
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
