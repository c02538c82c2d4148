"""Find the dependent, and the nearly dependent, columns of a matrix that is too tall to hold.

AᵀA squares the condition number, so it only nominates suspects. Each suspect is replaced by its
residual on the other columns, computed from the rows of A, and judged by that residual's size.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from glmstats.arrays import (
    Array,
    Computed,
    Matrix,
    compact,
    dense,
    row_squares,
    scale_rows,
    selection,
)
from glmstats.linalg.elimination import eliminate
from glmstats.linalg.factorisation import solve_lower

SUSPECT = 1e-3  # unexplained share of a column's sum of squares
ROUNDING = 2e-14  # residual over the terms that cancel in it: data kept to 15 digits
NEGLIGIBLE = 1e-11  # residual over the column's own spread, as in R's glm
_PANEL = 64

Products = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Dependence:
    """How the columns of A depend on one another.

    Attributes
    ----------
    null : sparse matrix
        A basis of the null space of A, by column.
    weak : ndarray
        The columns that are nearly, but not exactly, dependent on others.
    residuals : ndarray
        Coefficients U such that AU can stand in for the weak columns, and is well conditioned.
    """

    null: Matrix
    weak: Array
    residuals: Array


def _skipping_cholesky(S: Array) -> tuple[Array, Array]:
    """Factor S in place from left to right, leaving out each column with a small pivot."""
    p = len(S)
    skipped = np.zeros(p, dtype=bool)
    for a in range(0, p, _PANEL):
        b = min(a + _PANEL, p)
        S[a:, a:b] -= S[a:, :a] @ S[a:b, :a].T
        for j in range(a, b):
            S[j:, j] -= S[j:, a:j] @ S[j, a:j]
            skipped[j] = S[j, j] < SUSPECT
            S[j:, j] *= 0.0 if skipped[j] else S[j, j] ** -0.5
    return np.tril(S), skipped


def _suspects(G: Matrix) -> tuple[Array, Array]:
    """Return the suspect columns, and for each the coefficients of its residual."""
    scale, part, schur = eliminate(G)
    L, skipped = _skipping_cholesky(schur)
    kept = ~skipped
    tail = np.zeros((len(L), skipped.sum()))
    tail[skipped] = np.eye(skipped.sum())
    tail[kept] = -solve_lower(L[np.ix_(kept, kept)], L[np.ix_(skipped, kept)].T, transpose=True)
    V = np.empty((G.shape[0], tail.shape[1]))
    V[part.blocks], V[part.rest] = -part.B.T @ tail, tail
    at = part.rest[skipped]
    return at, V * scale[:, None] / scale[at]


def _replace(G: Matrix, at: Array, C: Array) -> Matrix:
    """Return the symmetric G with its columns ``at``, and the matching rows, set to C."""
    p = G.shape[0]
    others = sparse.diags_array(np.isin(np.arange(p), at, invert=True).astype(float))
    E = sparse.csr_array(selection(p, at))
    if not isinstance(G, np.ndarray):
        C = sparse.csr_array(C)
    return others @ G @ others + C @ E.T + E @ (others @ C).T


def with_rows(
    G: Matrix, products: Products, D: Matrix, weights: Array | None = None
) -> tuple[Matrix, Products]:
    """Return AᵀA and its products, for A with the rows D below it.

    Without ``weights`` only their null space matters, so each is made as long as the columns of A.
    """
    if not D.shape[0]:
        return G, products
    if weights is None:
        squares = row_squares(D / np.sqrt(np.where(G.diagonal() > 0, G.diagonal(), 1.0)))
        weights = 1 / np.where(squares > 0, squares, 1.0)
    D = scale_rows(D, np.sqrt(weights))

    def more(U: Array) -> tuple[Array, Array]:
        (C, S), DU = products(U), D @ U
        return C + D.T @ DU, S + DU.T @ DU

    return G + D.T @ D, more


def dependence(
    G: Matrix,
    products: Products,
    order: Array | None = None,
    spread: Array | None = None,
    error: Array | float = 0.0,
) -> Dependence:
    """Analyse the columns of A.

    Parameters
    ----------
    G : matrix
        AᵀA.
    products : callable
        Maps U to (AᵀAU, (AU)ᵀAU), computed from the rows of A.
    order : ndarray, optional
        The columns to consider, in the order of elimination. By default, all.
    spread : ndarray, optional
        Each column's root sum of squares about its mean, if a constant is among the columns.
    error : ndarray, optional
        For a column that was computed as a difference, the norm of the terms that cancelled.
    """
    p = G.shape[0]
    norm = np.sqrt(np.maximum(G.diagonal(), 0))
    spread = np.zeros(p) if spread is None else spread
    order = np.arange(p) if order is None else order
    is_zero = (norm <= ROUNDING * error)[order]
    null, live = [sparse.csc_array(selection(p, order[is_zero]))], order[~is_zero]
    weak, U, current = np.empty(0, dtype=np.intp), np.empty((p, 0)), G
    for _ in range(12):
        at, V = _suspects(current[live][:, live])
        if not len(at):
            break
        at, step = live[at], np.zeros((p, len(at)))
        step[live] = V
        # ``step`` is in terms of the current columns, some of which are residuals already.
        on_residuals = step[weak]
        step[weak] = 0
        stay = np.isin(weak, at, invert=True)
        weak, U = np.concatenate([weak[stay], at]), np.hstack([U[:, stay], step + U @ on_residuals])
        C, S = products(U)
        C[weak] = S
        floor = np.maximum(ROUNDING * ((norm + error) @ np.abs(U)), NEGLIGIBLE * spread[weak])
        gone = S.diagonal() <= floor**2
        null.append(sparse.csc_array(without_rounding(U[:, gone], norm)))
        live = live[np.isin(live, weak[gone], invert=True)]
        weak, U = weak[~gone], U[:, ~gone]
        current = _replace(G, weak, C[:, ~gone]) if len(weak) else G
    return Dependence(sparse.hstack(null, format="csc"), weak, U)


def without_rounding(V: Array, norm: Array) -> Computed:
    """Zero the entries of null vectors that are rounding error."""
    size = np.abs(V) * norm[:, None]
    return V * (size > 1e-11 * size.max(axis=0, initial=0))


def last_columns(null: Matrix, norm: Array) -> Array:
    """Return the columns to drop, each being the last in some dependence."""
    norm = np.where(norm > 0, norm, 1.0)
    pivots: dict[int, Matrix] = {}
    for j in range(null.shape[1]):
        column = null[:, [j]]
        while (last := int(column.indices.max())) in pivots:
            v, other = dense(column), dense(pivots[last])
            v = v - other * (v[last] / other[last])
            v[last] = 0
            column = sparse.csc_array(without_rounding(v, norm))
        pivots[last] = column
    return np.array(sorted(pivots), dtype=np.intp)


def solution_set(A: Array, b: Array, tol: float = 1e-10) -> tuple[Array, Matrix, Array]:
    """Solve Ax = b by elimination: x = origin + basis · x[free].

    The columns of A should be in comparable units. Returns the origin, the basis and the free
    coordinates. Equations that repeat others are ignored, whatever their right side.
    """
    p = A.shape[1]
    size = np.linalg.norm(A, axis=1)
    A, b = A[size > 0] / size[size > 0, None], b[size > 0] / size[size > 0]
    Q, R, order = linalg.qr(A, mode="economic", pivoting=True)
    rank = int((np.abs(R.diagonal()) > tol).sum())
    bound, sort = order[:rank], np.argsort(order[rank:])
    free = order[rank:][sort]
    lower = R[:rank, :rank].T
    origin = np.zeros(p)
    origin[bound] = solve_lower(lower, Q[:, :rank].T @ b, transpose=True)
    follow = -solve_lower(lower, R[:rank, rank:][:, sort], transpose=True)
    follow[np.abs(follow) < 1e-12] = 0
    basis = sparse.vstack([sparse.csr_array(follow), sparse.eye_array(p - rank)], format="csr")
    return origin, compact(basis[np.argsort(np.concatenate([bound, free]))]), free
