"""Fit a model again under linear restrictions, from where the first fit ended.

Likelihood-ratio and score tests, deviance tables, profiles and constrained fits all rest on this.
Nothing is encoded again: a restriction only narrows the objective to a subspace.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, dense, join, product, row_squares, selection
from glmstats.caching import cached_property
from glmstats.errors import ConvergenceError, InputError
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.rivals import require_highest, with_rivals
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.linalg.rank import solution_set
from glmstats.model.hypotheses import Hypothesis
from glmstats.parallel import numerics
from glmstats.solver.ascent import Ascent
from glmstats.solver.curvature import Curvature
from glmstats.solver.firth import Firth
from glmstats.solver.maximum import Maximum, StalledError
from glmstats.solver.objective import Objective, Quadratic
from glmstats.solver.search import other_maxima
from glmstats.solver.sketch import is_large
from glmstats.solver.solution import Solution, highest
from glmstats.solver.starts import InfeasibleError, valid_start


def require_likelihood(fit: FittedModel, what: str) -> None:
    """Refuse what rests on the likelihood, where the fit was asked not to rely on it."""
    if fit.is_sampled:
        raise InputError(
            f"{what} needs a likelihood, and with sample_weights there is none. Use Wald's."
        )
    if fit.is_robust:
        why = ", the default for a response that is not counts" * (fit.options.cov_type is None)
        raise InputError(
            f"{what} trusts the model's variance, and would ignore cov_type="
            f"{fit.cov_type!r}{why}. Use Wald's, which takes the sandwich into account, or ask "
            "it of res.fit(cov_type='nonrobust')."
        )
    if not has_loss(fit):
        raise InputError(
            f"{what} needs a penalised likelihood, but with the {fit.family.link.name} link "
            "Firth's adjustment is not the gradient of one. Use Wald's, or the bootstrap."
        )


def has_loss(fit: FittedModel) -> bool:
    """Say whether the estimates minimise something, as all do but some of Firth's."""
    return not fit.options.firth or Firth.of(fit.spec.family).has_loss


def has_deviance(fit: FittedModel) -> bool:
    """Say whether there is a deviance, as there is unless a quasi family's response is negative."""
    return fit.family.has_likelihood or not np.isnan(fit.deviance)


def estimable(R: Matrix, q: Array, null: Matrix | None) -> tuple[Matrix, Array]:
    """Return the combinations of the restrictions Rθ = q that no direction in ``null`` changes.

    The others restrict nothing, since aliased columns can always make up for them.
    """
    if null is None:
        return R, q
    M = product(R, null)
    moved = row_squares(M) > 0
    if not moved.any():
        return R, q
    touched, kept = np.flatnonzero(moved), np.flatnonzero(~moved)
    M = dense(M[touched])
    M = M[:, M.any(axis=0)]
    M = M / np.abs(M).max(axis=0)
    size = np.abs(M).max(axis=1)
    C = solution_set(M.T / size, np.zeros(M.shape[1]))[1].T @ sparse.diags_array(1 / size)
    rows = [sparse.csr_array(R[kept]), sparse.csr_array(product(C, R[touched]))]
    stacked = sparse.vstack(rows, format="csr")
    return dense(stacked) if isinstance(R, np.ndarray) else stacked, np.append(
        q[kept], C @ q[touched]
    )


@dataclass(frozen=True)
class Subspace:
    """The solutions x = origin + basis · x[free] of some equations, if they are ``consistent``."""

    origin: Array
    basis: Matrix
    free: Array
    consistent: bool

    @staticmethod
    def solving(A: Matrix, b: Array, scale: Array) -> "Subspace":
        """Solve Ax = b, where x · scale is in comparable units."""
        p, (i, j) = len(scale), A.nonzero()
        if len(np.unique(i)) == len(i):  # each equation holds one coordinate
            origin, free = np.zeros(p), np.setdiff1d(np.arange(p), j)
            origin[j] = b[i] / (A @ np.ones(p))[i]
            basis = selection(p, free)
        else:
            origin, basis, free = solution_set(dense(A) / scale, b)
            origin = origin / scale
            basis = sparse.diags_array(1 / scale) @ basis @ sparse.diags_array(scale[free])
        size = abs(A) @ (np.abs(origin * scale).max(initial=0) / scale) + np.abs(b)
        return Subspace(origin, basis, free, bool((np.abs(A @ origin - b) <= 1e-8 * size).all()))


@dataclass(frozen=True, eq=False)
class Refits:
    """Makes restricted fits of one model. They share its maximum and its information there."""

    model: FittedModel

    @property
    def fit(self) -> Fit:
        """The model with its rows, which a Wald test never asks for."""
        return self.model.with_rows()

    @cached_property
    def objective(self) -> Objective:
        return self.fit.solution.objective

    @cached_property
    def x(self) -> Array:
        """The maximum, or its finite part, in the objective's coordinates."""
        return self.objective.coordinates(self.fit.solution.maximum.theta)

    @cached_property
    def quadratic(self) -> Quadratic | None:
        """The objective about the maximum, unless that is infinite or on a boundary."""
        maximum = self.fit.solution.maximum
        if maximum.separation is not None:
            return None
        with numerics():
            q = self.objective(self.x, "observed" if maximum.contact is None else "expected")
        return None if q.information is None else q

    def equations(self, R: Matrix, q: Array) -> tuple[Matrix, Array]:
        """Write Rθ = q in the objective's coordinates, with aliased parameters held at zero.

        R needs columns for the shapes only if it restricts them.
        """
        f, lift = self.objective, self.fit.solution.basis.lift
        shapes = np.zeros((R.shape[0], len(self.fit.spec.parameters) - R.shape[1]))
        A = join([[R, shapes]]) if shapes.shape[1] else R
        A = A if lift is None else product(A, lift, 1e-14)
        if f.basis is None:
            return A, q
        b = q - A @ f.origin
        return product(A, f.basis), b * (np.abs(b) > 1e-12 * np.abs(q))

    def restrict(self, R: Matrix, q: Array | float = 0.0) -> "Refit":
        """Return the fit under what is estimable of Rθ = q, in the user's parameters."""
        q = np.broadcast_to(q, R.shape[0])
        A, b = self.equations(*estimable(R, q, self.fit.location.null))
        return Refit(self, Subspace.solving(A, b, self.objective.x_scale))


@dataclass(frozen=True, eq=False)
class Refit:
    """A model under restrictions. It is fitted when its maximum is first asked for.

    Attributes
    ----------
    start : ndarray, optional
        A guess at the maximum, in the parent's coordinates.
    thorough : bool
        Whether to search from other starts too, if the likelihood may have several maxima.
    """

    parent: Refits
    subspace: Subspace
    start: Array | None = None
    thorough: bool = True

    @property
    def df(self) -> int:
        """The number of independent restrictions."""
        return self.parent.objective.size - len(self.subspace.free)

    @cached_property
    def objective(self) -> Objective:
        f = self.parent.objective
        return f.restrict(self.subspace.origin, self.subspace.basis) if self.df else f

    @cached_property
    def factor(self) -> Factorisation | None:
        """The parent's information within the subspace."""
        q, basis = self.parent.quadratic, self.subspace.basis
        return None if q is None else factorise(basis.T @ q.information @ basis)

    def _warm_start(self) -> tuple[Array | None, Curvature | None]:
        """Minimise the parent's quadratic in the subspace, and keep its curvature if it is near."""
        parent, space, g = self.parent, self.subspace, self.objective
        q, z = parent.quadratic, (parent.x if self.start is None else self.start)[space.free]
        if q is None or self.factor is None:
            return self._better(z), None
        if self.start is None:
            gap = parent.x - space.origin - space.basis @ z
            z = z + self.factor.solve(space.basis.T @ (q.information @ gap))
        if g.family.is_quadratic and g.adjustment is None:
            return z, Curvature.of(self.factor, q.mass)
        # The weights change by about as much as η does.
        move = space.origin + space.basis @ z - parent.x
        shift = np.sqrt(abs(move @ (q.information @ move)) / q.mass) / g.unit
        if not shift < 0.5:
            return self._better(z), None
        return z, Curvature.of(self.factor, q.mass, rate=float(shift) / 2)

    def _better(self, z: Array) -> Array | None:
        """Return a start from far away, unless it fits worse than a constant mean does."""
        g = self.objective
        loss = g(z).loss
        if loss <= 1.5 * abs(self.parent.fit.solution.maximum.loss):
            return z
        try:
            cold = valid_start(g)
        except InfeasibleError:
            return z
        return z if loss <= g(cold).loss else cold

    def _highest(self) -> Solution:
        """Search from other starts, unless the rows are many and the parent showed no need."""
        g, whole = self.objective, self.parent.fit.solution
        solution = Solution(g, whole.basis, Ascent(g).resume(*self._warm_start()))
        if not self.thorough or (is_large(g) and not whole.others):
            return solution

        def reach(x: Array) -> Solution:
            return replace(solution, maximum=Ascent(g).run(x, warm=True))

        return highest(solution, other_maxima(g, solution.maximum), reach)

    @cached_property
    def solution(self) -> Solution | None:
        """The restricted fit, or None if the restrictions leave no valid means."""
        if not self.subspace.consistent:
            return None
        if not self.df:
            return self.parent.fit.solution
        with numerics():
            try:
                return self._highest()
            except InfeasibleError:
                return None
            except StalledError as stalled:
                raise ConvergenceError(f"A restricted fit did not converge: {stalled}.") from None

    @property
    def maximum(self) -> Maximum | None:
        return None if self.solution is None else self.solution.maximum

    def require_below(self, big: "Refit | None" = None) -> None:
        """Refuse to go on if this fits better than the parent, or than ``big`` between the two."""
        fit = self.parent.fit
        if self.maximum is not None:
            require_highest(fit, self.loss, fit.solution.maximum.loss, self.maximum.theta)
        if big is not None and big.df:
            require_highest(fit, self.loss, big.loss)

    @property
    def loss(self) -> float:
        """Half the deviance, with any penalty or term in a shape parameter."""
        return np.inf if self.maximum is None else self.maximum.loss

    def as_fit(self) -> Fit:
        """Return the restricted model as a fit in its own right."""
        fit = self.parent.fit
        if self.solution is None:
            raise InputError(
                "No coefficients meet the constraints and give every row a valid mean."
            )
        return Fit(fit.spec, fit.options, fit.sample, self.solution)


def constrain(fit: Fit, h: Hypothesis) -> Fit:
    """Return the fit under some constraints, beside any that it already has."""
    if (old := fit.spec.constraints) is not None:
        h = Hypothesis(np.vstack([old.R, h.R]), np.append(old.q, h.q), old.labels + h.labels)
    h, null = h.independent(), fit.location.null
    if null is not None and (moved := row_squares(product(h.R, null))).any():
        raise InputError(
            f"The constraint {h.labels[moved.argmax()]!r} has no meaning, because aliased columns "
            "can make up for it. Remove them from the model first."
        )
    held = Refits(fit).restrict(h.R, h.q).as_fit()
    spec = with_rivals(replace(fit.spec, constraints=h), held.solution)
    return Fit(spec, fit.options, fit.sample, held.solution)
