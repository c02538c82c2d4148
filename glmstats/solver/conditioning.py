"""Drop aliased columns, and replace nearly dependent ones by their residuals for the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, dense, selection
from glmstats.data.design import widen
from glmstats.data.sources import Block
from glmstats.linalg import rank
from glmstats.linalg.cholesky import cholesky
from glmstats.solver.dependence import normal_equations
from glmstats.solver.maximum import ILL_CONDITIONED
from glmstats.solver.objective import Objective
from glmstats.solver.predictor import Predictor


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
    aliased: Array = None
    null: Matrix | None = None

    def to_user(self, theta: Matrix) -> Matrix:
        """Map fitted parameters, or several as columns, to the user's."""
        return theta if self.lift is None else self.lift @ theta

    def from_user(self, theta: Array) -> Array:
        """Return fitted parameters that give the same η as the user's θ."""
        if self.lift is None:
            return theta
        from scipy.sparse.linalg import spsolve

        parts = [self.lift] if self.null is None else [self.lift, self.null]
        square = sparse.hstack([sparse.csc_array(part) for part in parts], format="csc")
        return np.atleast_1d(spsolve(square, theta))[: self.lift.shape[1]]


def _to_parameters(predictor: Predictor, raw: Matrix) -> Matrix:
    """Turn columns that hold the entries of B and a into columns of θ that give the same η."""
    index, grid, (L, A) = predictor.loadings.entries, predictor.grid, predictor.loadings[:2]
    values, first = np.unique(index, return_index=True)
    raw = sparse.csr_array(raw)
    theta = raw[first[values >= 0]]
    if grid.size and grid[0, 0] < 0:  # the cut points take over what falls on the intercept
        moved = sparse.csr_array(np.linalg.pinv(A) @ L) @ raw[np.arange(len(grid)) * grid.shape[1]]
        theta = theta + sparse.csr_array(selection(predictor.size, index[grid.size :])) @ moved
    return theta


def _spread_over(predictor: Predictor, M: Matrix, like: Predictor) -> Matrix:
    """Apply a map of columns to each row of B, for the parameters of ``like``."""
    E = predictor.loadings.constants.shape[1]
    blocks = [sparse.csr_array(M)] * len(predictor.grid) + [sparse.eye_array(E)]
    raw = sparse.block_diag(blocks, format="csr")
    return _to_parameters(predictor, raw if like.tie is None else raw @ sparse.csr_array(like.tie))


def condition(
    f: Objective, intercept: int | None, weights: Callable[[Block], Array] | None = None
) -> tuple[Objective, Basis] | None:
    """Return an equivalent, well-conditioned objective of full rank, or None if ``f`` is one.

    Aliasing is decided without weights, once, and the later column goes. ``weights`` then gives
    the rows' weights under which the remaining columns should be well conditioned.
    """
    predictor, layout, p = f.predictor, f.predictor.layout, f.predictor.layout.size
    columns = replace(f, predictor=Predictor.plain(layout))
    G, products = normal_equations(columns, f.source, lambda b: (b, np.ones((1, 1, len(b)))))
    norm = spread = np.sqrt(G.diagonal())
    if intercept is not None:
        spread = np.sqrt(np.abs(norm**2 - dense(G[[intercept]])[0] ** 2 / norm[intercept] ** 2))
    # A column may be replaced only by its residual on columns that are at least as free.
    shared = (predictor.grid == predictor.grid[0]).all(axis=0) & (predictor.grid[0] >= 0)
    order = np.argsort(shared, kind="stable")
    if (len(predictor.grid) > 1 and shared.any()) or ((predictor.grid < 0).any() and p < 2000):
        G = dense(G)
    found = rank.dependence(G, products, order, spread)
    dropped = order[rank.last_columns(sparse.csc_array(found.null[order]), norm[order])]
    null, order = found.null, order[np.isin(order, dropped, invert=True)]
    if weights is not None:
        G, products = normal_equations(
            columns, f.source, lambda b: (b, np.sqrt(weights(b))[None, None])
        )
    weak, U = order[:0], np.empty((p, 0))
    factor = cholesky(G[order][:, order])
    if factor is None or factor.inflation > ILL_CONDITIONED / 100:
        if weights is not None or len(dropped):
            found = rank.dependence(G, products, order)
        weak, U = found.weak, found.residuals
        if weights is not None:  # dust would tie finite parameters to infinite ones
            U = rank.without_dust(U, norm)
    if not len(dropped) and not len(weak):
        return None

    wide, spread_U = widen(layout, len(weak)), layout.spread(U.T)
    source = f.source
    if len(weak):
        source = source.map(lambda b: replace(b, X=b.X.with_columns(b.X.dot(spread_U), wide)))
    grid = np.hstack([predictor.grid, predictor.grid[:, weak]])
    grid[:, np.concatenate([dropped, weak])] = -1
    fitted, kept = predictor.with_grid(wide, grid)
    scale, cancelled = f.scale[kept], None
    peaks = None if len(weak) or f.peaks is None else f.peaks[kept]
    if len(weak):
        sizes = np.sqrt(source.sum(lambda b: b.X.sizes()) / f.rows)
        scale = np.where(fitted.column >= p, sizes[fitted.column], scale)
        cancelled = np.r_[np.zeros(p), norm @ np.abs(U) / f.rows**0.5, 0.0][fitted.column]
    lift = _spread_over(
        predictor, sparse.hstack([sparse.eye_array(p), sparse.csr_array(U)]), fitted
    )
    basis = Basis(compact(lift), np.setdiff1d(np.arange(predictor.size), kept))
    if len(dropped):
        basis = replace(basis, null=_null_parameters(predictor, null, dropped, norm))
    return replace(
        f, source=source, predictor=fitted, scale=scale, cancelled=cancelled, peaks=peaks
    ), basis


def _null_parameters(predictor: Predictor, null: Matrix, dropped: Array, norm: Array) -> Matrix:
    """Return a direction of θ for each dropped parameter, from the null space of X."""
    from scipy.sparse.linalg import spsolve

    # Arrange that each null vector holds one dropped column, which says who shares it.
    square = sparse.csc_array(null[dropped])
    if square.nnz > len(dropped):
        null = sparse.csc_array(
            spsolve(square.T.tocsc(), null.T.tocsc()).reshape(len(dropped), -1).T
        )
        null = sparse.csc_array(rank.without_dust(dense(null), np.where(norm > 0, norm, 1.0)))
    else:
        dropped = dropped[square.indices]
    grid = predictor.grid[:, dropped]
    index = np.append(
        np.searchsorted(np.unique(grid), grid), [-1] * predictor.loadings.constants.shape[1]
    )
    layout = replace(predictor.layout, position=np.arange(len(dropped)))
    like = replace(
        predictor, layout=layout, loadings=predictor.loadings._replace(entries=index.astype(int))
    )
    return compact(_spread_over(predictor, null, like))
