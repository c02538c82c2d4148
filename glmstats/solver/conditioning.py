"""Drop aliased columns, and replace nearly dependent ones by their residuals for the fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, dense, product, selection
from glmstats.data.design import widen
from glmstats.data.sources import Block
from glmstats.formula.structure import RightSide
from glmstats.linalg import rank
from glmstats.linalg.factorisation import factorise
from glmstats.model.parameters import ALL, Parameters
from glmstats.solver.dependence import normal_equations
from glmstats.solver.maximum import ILL_CONDITIONED, Visit
from glmstats.solver.objective import Objective
from glmstats.solver.predictor import Predictor

# Gives the weight of each row of a block in one equation, of shape (1, 1, rows).
Weights = Callable[[Block, int], Array]


@dataclass(frozen=True)
class Basis:
    """How the parameters that are fitted give those of the user's model.

    Attributes
    ----------
    lift : matrix, optional
        θ = lift · (fitted parameters); None for the identity.
    aliased : ndarray
        The parameters that were dropped, and so are 0 in θ.
    null : matrix, optional
        The directions of θ that change no row's η.
    """

    lift: Matrix | None = None
    aliased: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    null: Matrix | None = None

    def to_user(self, theta: Matrix) -> Matrix:
        """Map fitted parameters, or several as columns, to the user's."""
        return theta if self.lift is None else self.lift @ theta

    def direction(self, d: Matrix, tol: float = 1e-9) -> Matrix:
        """Map changes in the fitted parameters to the user's, with 0 where terms cancel."""
        return d if self.lift is None else product(self.lift, d, tol)

    def visits(self, history: list[Visit]) -> list[Visit]:
        """Return a path in the user's parameters."""
        return [visit._replace(theta=self.to_user(visit.theta)) for visit in history]

    def from_user(self, theta: Array) -> Array:
        """Return fitted parameters that give the same η as the user's θ."""
        if self.lift is None:
            return theta
        from scipy.sparse.linalg import spsolve

        parts = [self.lift] if self.null is None else [self.lift, self.null]
        square = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
        return np.atleast_1d(spsolve(square, theta))[: self.lift.shape[1]]


@dataclass(frozen=True)
class _Repairs:
    """What one equation's columns need.

    Attributes
    ----------
    dropped : ndarray
        The aliased columns. Each has its own column in ``null``, the null space of X.
    weak : ndarray
        The nearly dependent columns, which give way to the columns of XU.
    """

    dropped: Array
    null: Matrix
    weak: Array
    U: Array


def _order(table: Parameters, e: int, side: RightSide) -> Array:
    """Order the columns so that each may be replaced by its residual on those before it.

    Those must be at least as free as it is: one that is shared by all cuts cannot absorb a change
    in a column that has a slope at each.
    """
    is_shared = np.isin(
        side.columns, table.column[(table.equation == e) & (table.predictor == ALL)]
    )
    return side.columns[np.argsort(is_shared, kind="stable")]


def _one_each(null: Matrix, dropped: Array, norm: Array) -> Matrix:
    """Change the basis of a null space so that vector j holds just the j-th dropped column."""
    from scipy.sparse.linalg import spsolve

    square = sparse.csc_array(null[dropped])
    if square.nnz == len(dropped):
        return null[:, np.argsort(square.indices)]
    null = spsolve(square.T.tocsc(), null.T.tocsc()).reshape(len(dropped), -1).T
    return sparse.csc_array(rank.without_rounding(dense(null), np.where(norm > 0, norm, 1.0)))


def _centring(G: Matrix, columns: Array, intercept: int) -> tuple[Array, Array]:
    """Return those of some columns that are far from zero, and the U that centres them."""
    cross = dense(G[[intercept]])[0]
    far = columns[cross[columns] ** 2 > 0.999 * cross[intercept] * G.diagonal()[columns]]
    U = dense(selection(len(cross), far))
    U[intercept] = -cross[far] / cross[intercept]
    return far, U


def _analyse(f: Objective, e: int, side: RightSide, weights: Weights | None) -> _Repairs:
    """Find one equation's aliased columns without weights, and its weak ones with any given."""
    table, p = f.predictor.parameters, f.predictor.layout.size
    plain = replace(f, predictor=Predictor.plain(f.predictor.layout), penalty=None)
    G, products = normal_equations(plain, f.source, lambda b: (b, np.ones((1, 1, len(b)))))
    order, norm = _order(table, e, side), np.sqrt(G.diagonal())
    spread, intercept = norm, None if side.intercept is None else side.intercept[0]
    if intercept is not None:
        spread = np.sqrt(np.abs(norm**2 - dense(G[[intercept]])[0] ** 2 / norm[intercept] ** 2))
    if table.equations[e].cuts and (p < 2000 or table.equations[e].nonparallel):
        G = dense(G)  # so that the columns are taken in order, and not as sparsity suggests
    D, lam, far, centring = np.empty((0, p)), np.empty(0), order[:0], np.empty((p, 0))
    if f.penalty is not None:
        # An L1 part is not a quadratic form, so its columns may be centred but never mixed.
        T = f.predictor.along_columns(sparse.eye_array(p), e)
        D, lam, is_held = f.penalty.D @ T, f.penalty.lam, (f.penalty.l1 @ abs(T))[order] > 0
        held, order = order[is_held], order[~is_held]
        if intercept is not None and intercept in order:
            far, centring = _centring(G, held, intercept)
    found = rank.dependence(*rank.with_rows(G, products, D[np.flatnonzero(lam)]), order, spread)
    dropped = order[rank.last_columns(sparse.csc_array(found.null[order]), norm[order])]
    null = _one_each(found.null, dropped, norm)
    order = order[np.isin(order, dropped, invert=True)]
    if weights is not None:
        G, products = normal_equations(plain, f.source, lambda b: (b, weights(b, e) ** 0.5))
    G, products = rank.with_rows(G, products, D, lam * (f.unit**2 if weights is None else 1))
    factor = factorise(G[order][:, order])
    if factor is not None and factor.inflation <= ILL_CONDITIONED / 100:
        return _Repairs(dropped, null, far, centring)
    if weights is not None or len(dropped) or len(lam):
        found = rank.dependence(G, products, order)
    # Under weights, rounding error would tie finite parameters to infinite ones.
    U = found.residuals if weights is None else rank.without_rounding(found.residuals, norm)
    return _Repairs(dropped, null, np.append(found.weak, far), np.hstack([U, centring]))


def _directions(f: Objective, e: int, columns: Array, V: Matrix) -> tuple[Array, Array, Matrix]:
    """Return the parameters of some columns, each one's place among those, and its change in θ.

    That change adds the matching column of XV where the parameter's own column stands.
    """
    table = f.predictor.parameters
    own, order = table.of_columns(columns, e), np.argsort(columns)
    place = order[np.searchsorted(columns[order], table.column[own])]
    return own, place, f.predictor.along_columns(V[:, place], e, table.predictor[own])


def _reparametrised(f: Objective, repairs: dict[int, _Repairs]) -> tuple[Parameters, Basis]:
    """Return the parameters to fit, with the residual columns after X, and the way back."""
    table, size, p = f.predictor.parameters, f.predictor.size, f.predictor.layout.size
    column, lift = table.column.copy(), sparse.eye_array(size, format="csc")
    aliased, null = [], []
    for e, repair in repairs.items():
        own, place, moves = _directions(f, e, repair.weak, repair.U)
        E = sparse.csc_array(selection(size, own))
        column[own], lift, p = p + place, lift + (moves - E) @ E.T, p + len(repair.weak)
        own, _, moves = _directions(f, e, repair.dropped, repair.null)
        aliased.append(own)
        null.append(moves)
    dropped = np.concatenate(aliased)
    kept = np.delete(np.arange(size), dropped)
    directions = compact(sparse.hstack(null)) if len(dropped) else None
    basis = Basis(compact(lift[:, kept]), dropped, directions)
    return replace(table, column=column).take(kept), basis


def _with_residuals(f: Objective, table: Parameters, kept: Array, U: Array) -> Objective:
    """Return the objective in the parameters of ``table``, with the columns XU after X."""
    layout, peaks = f.predictor.layout, None if f.peaks is None else f.peaks[kept]
    wide, spread, p = widen(layout, U.shape[1]), layout.spread(U.T), layout.size
    g = replace(f, predictor=replace(f.predictor, layout=wide, parameters=table))
    if not U.size:
        return replace(g, scale=f.scale[kept], peaks=peaks)
    norm = np.sqrt(f.source.sum(lambda b: b.X.sizes()) / f.rows)
    source = f.source.map(lambda b: replace(b, X=b.X.with_columns(b.X.dot(spread), wide)))
    sizes = np.sqrt(source.sum(lambda b: b.X.sizes()) / f.rows)[table.column]
    scale = np.where((table.column >= p) & (sizes > 0), sizes, f.scale[kept])
    cancelled = np.r_[np.zeros(p), norm @ np.abs(U), 0.0][table.column]
    return replace(g, source=source, scale=scale, cancelled=cancelled, peaks=None)


def condition(f: Objective, weights: Weights | None = None) -> tuple[Objective, Basis] | None:
    """Return an equivalent, well-conditioned objective of full rank, or None if ``f`` is one.

    Aliasing is decided in each equation, with any penalty but without weights, and the later
    column goes. ``weights`` then gives those under which the rest should be well conditioned.
    """
    sides = enumerate(f.predictor.parameters.sides)
    repairs = {e: _analyse(f, e, s, weights) for e, s in sides if s is not None and len(s.columns)}
    if not any(len(repair.dropped) or len(repair.weak) for repair in repairs.values()):
        return None
    table, basis = _reparametrised(f, repairs)
    kept = np.delete(np.arange(f.predictor.size), basis.aliased)
    g = _with_residuals(f, table, kept, np.hstack([repair.U for repair in repairs.values()]))
    return replace(g, penalty=f.penalty and f.penalty.in_terms_of(basis.lift)), basis
