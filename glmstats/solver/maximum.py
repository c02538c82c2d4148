"""What a run of the solver is asked for, and what it ends in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Information, Matrix
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.solver import boundaries
from glmstats.solver.curvature import Curvature
from glmstats.solver.objective import Objective
from glmstats.solver.separation import Separation

ILL_CONDITIONED = 1e7  # beyond this inflation, XᵀWX keeps fewer than nine digits


class Visit(NamedTuple):
    """One entry of the fit's history."""

    method: str
    theta: Array
    loss: float
    decrement: float


class StalledError(Exception):
    """The solver ran out of iterations, or could not lower the loss.

    It is ``singular`` if better conditioned columns might help.
    """

    def __init__(self, reason: str, history: list[Visit], singular: bool = False) -> None:
        super().__init__(reason)
        self.history, self.singular = history, singular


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
    contact: boundaries.Contact | None
    factors: dict[str, Factorisation | None] = field(default_factory=dict, repr=False)

    @property
    def theta(self) -> Array:
        return self.objective.theta(self.x)

    def key(self, kind: Information) -> Information:
        """Return one name for the two kinds of information where they are the same."""
        return "observed" if self.objective.family.is_canonical else kind

    def information(self, kind: Information, stiffness: float = 1.0) -> Matrix:
        """Return the information in x, with any quadratic penalty.

        Each row on a boundary counts as ``stiffness`` typical rows. That changes only the variances
        that are withheld.
        """
        f = self.objective
        q = f.pull(f.penalised(f.likelihood(self.theta, kind), self.theta))
        if self.contact is None or self.contact.gram is None:
            return q.information
        return q.information + self.contact.gram * stiffness * (q.mass / f.rows or f.unit**-2)

    def factor(self, kind: Information) -> Factorisation | None:
        """Return the factored `information`, or None if it is singular."""
        if (key := self.key(kind)) not in self.factors:
            self.factors[key] = factorise(self.information(kind))
        return self.factors[key]

    def displacement(self) -> Array:
        """Return a direction in which the active constraints have moved θ. It is H⁻¹a."""
        f, contact, factor = self.objective, self.contact, self.factor("expected")
        if contact is None or factor is None:
            return np.ones(f.predictor.size)
        move = factor.solve(contact.normal)
        move = move / (np.abs(move * f.x_scale).max() or 1)
        move = move if contact.flat is None else move + contact.flat
        size = np.abs(move) * f.x_scale
        return f.direction(move * (size > 1e-8 * size.max()))
