"""Names for the array types, and the few operations that dense and sparse ones spell apart."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Numbers: TypeAlias = Array | float  # one for each row, or one for all
# Only for return types, where NumPy's or SciPy's own annotations lose track of the array.
Computed: TypeAlias = Array | Any
Matrix: TypeAlias = Any  # an array, or a SciPy sparse array
Information: TypeAlias = Literal["expected", "observed"]

EPS = float(np.finfo(float).eps)
# Below this many entries, a dense product beats the overhead of a sparse one.
DENSE_ENTRIES = 2**16
_RUN = 16


def dense(A: Matrix) -> Array:
    """Return ``A`` as a NumPy array."""
    return A if isinstance(A, np.ndarray) else A.toarray()


def compact(A: Matrix) -> Matrix:
    """Store a mostly empty matrix in the form that multiplies fastest."""
    return dense(A) if A.shape[0] * A.shape[1] <= DENSE_ENTRIES else sparse.csr_array(A)


def selection(size: int, index: Array) -> Matrix:
    """Return the columns ``index`` of the identity matrix of order ``size``."""
    k = len(index)
    if size * k <= DENSE_ENTRIES:
        return (np.arange(size)[:, None] == index).astype(float)
    return sparse.csc_array((np.ones(k), index, np.arange(k + 1)), shape=(size, k))


def scale_rows(A: Matrix, s: Array) -> Matrix:
    """Return diag(s) A."""
    return A * s[:, None] if isinstance(A, np.ndarray) else sparse.diags_array(s) @ A


def row_dots(A: Matrix, B: Matrix) -> Computed:
    """Return the product of each row of A with the same row of B, which is stored alike."""
    return np.einsum("ij,ij->i", A, B) if isinstance(A, np.ndarray) else (A * B).sum(axis=1)


def row_squares(A: Matrix) -> Array:
    """Return each row's sum of squares."""
    return row_dots(A, A)


def variances(root: Matrix) -> Array:
    """Return the diagonal of root · rootᵀ. Where imaginary columns make it negative, it is NaN."""
    v = row_squares(root)
    return np.where(v.real < 0, np.nan, v.real) if np.iscomplexobj(v) else v


def square_sums(D: Array) -> Array:
    """Return each row's sum of squares, and a bound on its largest square, from one reading."""
    k, m = D.shape
    runs, rest = D[:, : m - m % 64].reshape(k, m // 64, 64), D[:, m - m % 64 :]
    sums = np.concatenate([np.vecdot(runs, runs), np.vecdot(rest, rest)[:, None]], axis=1)
    return np.array([sums.sum(axis=1), sums.max(axis=1)])


def thinned(parts: Sequence[Array], k: int) -> Array:
    """Join about one entry in ``k`` of each last axis, in runs short enough for sorted rows."""
    if parts[0] is None:
        return None
    shape, runs = parts[0].shape[:-1], list[Array]()
    for a in parts:
        count, rest = divmod(a.shape[-1], _RUN * k)
        whole = a[..., : count * _RUN * k].reshape(*shape, count, _RUN * k)
        runs += [whole[..., :_RUN], a[..., None, a.shape[-1] - rest :][..., : -(-rest // k)]]
    sizes = [run.shape[-2] * run.shape[-1] for run in runs]
    few, end = np.empty((*shape, sum(sizes)), parts[0].dtype), 0
    for run, size in zip(runs, sizes, strict=True):
        few[..., end : end + size].reshape(run.shape)[...] = run
        end += size
    return few


def row_width(A: Matrix) -> int:
    """Return about how many entries a row of a product with A has."""
    return int(A.shape[1] if isinstance(A, np.ndarray) else 4 * A.nnz / A.shape[0])


def join(blocks: Sequence[Sequence[Matrix]]) -> Matrix:
    """Assemble a grid of blocks; the result is sparse if any block is."""
    if all(isinstance(block, np.ndarray) for row in blocks for block in row):
        return np.concatenate([np.concatenate(row, axis=1) for row in blocks])
    return sparse.block_array([[sparse.coo_array(b) for b in row] for row in blocks], format="csr")


def product(A: Matrix, B: Matrix, tol: float = 1e-9) -> Matrix:
    """Return AB, with exact zeros where the terms of an entry cancel to within ``tol``."""
    AB = A @ B
    return AB * (abs(AB) > tol * (abs(A) @ abs(B)))


def add_diagonal(H: Matrix, d: Array) -> Matrix:
    """Return H + diag(d)."""
    return H + (np.diag(d) if isinstance(H, np.ndarray) else sparse.diags_array(d))
