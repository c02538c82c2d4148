"""Products of short, wide matrices, arranged to stay in cache and to release the GIL."""

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.blas import has_small_kernels

_NARROW, _RUN, _STRIP = 24, 256, 12
_CHUNK = 4096  # NumPy copies shorter rows through a buffer
CACHE_VALUES = 2**17  # a weighted copy of this size stays in a core's own cache


def by_runs(A: Array, B: Array) -> Computed:
    """Return ABᵀ, as a sum of short products if it is small.

    BLAS does those without repacking them, and NumPy would hold the GIL for one small result.
    """
    run = _RUN * (2 if len(A) == 1 else 1)  # one row leaves more of the cache free
    runs, rest = divmod(A.shape[1], run)
    if runs < 8 or len(A) * len(B) >= _NARROW**2:
        return A @ B.T
    left, right = (M[:, : runs * run].reshape(len(M), runs, run).swapaxes(0, 1) for M in (A, B))
    total = (left @ right.mT).sum(axis=0)
    return total + A[:, -rest:] @ B[:, -rest:].T if rest else total


def _shared_grams(D: Array, W: Array) -> Array:
    """Return `grams`, forming each product of two columns once for all the weights."""
    p, m = D.shape
    rows, columns = np.nonzero(np.tri(p, dtype=bool).T)
    room = min(len(rows), max(p, CACHE_VALUES // min(max(m, 1), _CHUNK)))
    products, total = np.empty((room, min(m, _CHUNK)), D.dtype), np.zeros((len(W), len(rows)))
    for start in range(0, m, _CHUNK):
        part, w = D[:, start : start + _CHUNK], np.ascontiguousarray(W[:, start : start + _CHUNK])
        some, done, at = products[:, : part.shape[1]], 0, 0
        for j in range(p):
            np.multiply(part[j:], part[j], out=some[at : at + p - j])
            at += p - j
            if j == p - 1 or at + p - j - 1 > room:
                total[:, done : done + at] += np.dot(w, some[:at].T)
                done, at = done + at, 0
    G = np.empty((len(W), p, p))
    G[:, rows, columns] = G[:, columns, rows] = total
    return G


def _square(part: Array, root: Array, rough: bool) -> Computed:
    """Return ZZᵀ for Z = part · diag(root); if ``rough``, in single precision."""
    (p, m), dtype = part.shape, np.float32 if rough else np.float64
    by_strips = p < 4 * _NARROW and not m % _RUN and has_small_kernels()
    # Rows a power of two apart would compete for the same lines of the cache.
    Z: Array = np.empty((p, m + 16 * by_strips), dtype)[:, :m]
    if rough:  # converting first beats a product of mixed types
        Z[...] = part
    np.multiply(Z if rough else part, root.astype(dtype, copy=False), out=Z)
    if not by_strips:
        return np.dot(Z, Z.T)
    # BLAS multiplies strips of the upper triangle without repacking them.
    runs, G = Z.reshape(p, -1, _RUN).swapaxes(0, 1), np.empty((p, p))
    for i in range(0, p, _STRIP):
        G[i : i + _STRIP, i:] = (runs[:, i : i + _STRIP] @ runs[:, i:].mT).sum(axis=0)
        G[i:, i : i + _STRIP] = G[i : i + _STRIP, i:].T
    return G


def grams(D: Array, W: Array, rough: bool = False) -> Array:
    """Return D diag(w) Dᵀ for each row w of W; if ``rough``, perhaps to seven digits only."""
    p, m = D.shape
    if len(W) > max(2, p / 3):
        return (
            _shared_grams(*(A.astype(np.float32) for A in (D, W))) if rough else _shared_grams(D, W)
        )
    G = np.zeros((len(W), p, p))
    step = max(_CHUNK * (1 + rough), CACHE_VALUES // max(p * _RUN, 1) * _RUN)
    for w, total in zip(W, G, strict=True):
        # A symmetric product takes half the work, but needs weights of one sign.
        sign = 0 if p < _NARROW else 1 if w.min(initial=0) >= 0 else -1 if w.max() <= 0 else 0
        w = np.sqrt(sign * w) if sign else w
        for start in range(0, m, step):
            part, own = D[:, start : start + step], w[start : start + step]
            total += sign * _square(part, own, rough) if sign else by_runs(part * own, part)
    return G
