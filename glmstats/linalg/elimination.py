"""Eliminate the block-diagonal part of a sparse symmetric matrix.

The levels of a factor share no rows, so their part of XᵀWX is block diagonal: a level's block
holds its effect and its slopes, in each linear predictor. With those columns first, and each block
whitened by M, the matrix is [[I, Bᵀ], [B, C]]. Only the Schur complement C − BBᵀ is left.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, dense


class Elimination(NamedTuple):
    """The columns in the blocks and the rest, with the M and B of the module's description."""

    blocks: Array
    rest: Array
    M: Matrix
    B: Array


def _find_blocks(H: Matrix, largest: int) -> tuple[Array, Array]:
    """Return columns that form a block-diagonal matrix, block by block, and each one's block."""
    p, starts = H.shape[0], H.indptr[:-1]
    # Columns with the same neighbours make a block, and a sum of random integers tells which do.
    keys = np.random.default_rng(0).integers(2**62, size=p, dtype=np.uint64)
    signatures = np.add.reduceat(keys[H.indices], starts)
    _, first, group, sizes = np.unique(signatures, True, True, True)
    block = np.where(sizes[group] <= largest, first[group], np.arange(p))
    # Blocks that have fewer neighbours than each of their neighbours are never adjacent.
    rank = np.diff(H.indptr).astype(np.intp) * p + block
    columns = np.flatnonzero(np.minimum.reduceat(rank[H.indices], starts) == rank)
    columns = columns[np.argsort(block[columns], kind="stable")]
    return columns, block[columns]


def _whitening(D: Matrix, block: Array) -> Matrix:
    """Return the inverse of the Cholesky factor of a block-diagonal D."""
    _, starts, sizes = np.unique(block, return_index=True, return_counts=True)
    M = sparse.csr_array(D.shape)
    for size in np.unique(sizes):
        at = starts[sizes == size, None] + np.arange(size)
        i, j = np.repeat(at, size, axis=1).ravel(), np.tile(at, size).ravel()
        inverses = np.linalg.inv(np.linalg.cholesky(D[i, j].reshape(-1, size, size)))
        M = M + sparse.csr_array((np.tril(inverses).ravel(), (i, j)), D.shape)
    return M


def eliminate(H: Matrix, largest: int = 1) -> tuple[Array, Elimination, Array]:
    """Scale ``H`` to a unit diagonal, and eliminate blocks of up to ``largest`` columns.

    Returns the scale, the elimination and the Schur complement. A block that is not positive
    definite raises ``LinAlgError``, which one of a single column cannot.
    """
    s, every = H.diagonal() ** -0.5, np.arange(H.shape[0])
    if isinstance(H, np.ndarray) or not len(s):
        S = dense(H) * s
        S *= s[:, None]
        return s, Elimination(every[:0], every, S[:0, :0], S[:, :0]), S
    H = sparse.csr_array(H)
    scaled = H.data * s[H.indices] * np.repeat(s, np.diff(H.indptr))
    H = sparse.csr_array((scaled, H.indices, H.indptr), H.shape)
    blocks, block = _find_blocks(H, largest)
    rest = np.delete(every, blocks)
    M, rows = _whitening(H[blocks][:, blocks], block), H[rest].toarray()
    B = (M @ rows[:, blocks].T).T
    return s, Elimination(blocks, rest, M, B), rows[:, rest] - B @ B.T
