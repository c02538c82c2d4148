"""Sandwich covariances: H⁻¹MH⁻¹, where the meat M adds up outer products of scores.

They follow R's sandwich package. A row with a frequency weight counts as that many rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Matrix, dense, row_squares, scale_rows
from glmstats.data.sources import Block
from glmstats.errors import DataError, InputError, count, nearest
from glmstats.families.base import RowTerms
from glmstats.linalg.roots import NEGLIGIBLE, semidefinite_root
from glmstats.model.sample import Sample
from glmstats.uncertainty.clusters import GroupSums, groupings, labelled
from glmstats.uncertainty.scores import Contributions

KEYWORDS = {"cluster": ["groups", "use_correction"], "HAC": ["maxlags", "use_correction"]}


@dataclass(frozen=True)
class Meat:
    """The variance of the score in the fitted parameters.

    Attributes
    ----------
    df : float or None
        The degrees of freedom that it implies, if not the residual ones.
    label : str
        How a summary describes it.
    sizes : tuple of int
        The number of clusters in each way of clustering, if there are clusters.
    """

    matrix: Matrix
    label: str
    df: float | None = None
    sizes: tuple[int, ...] = ()


def _inflate(u: Array, W: Array, Q: Array, power: float) -> Array:
    """Return (I − WQ)^(−power) u for each row. Where the leverage is 1, u is 0 and stays so."""
    K = W.shape[1]
    if K == 1:
        h, left, right = (W * Q)[:, 0], W, Q
    else:
        values, vectors = np.linalg.eigh(Q)
        half = vectors * np.sqrt(np.maximum(values, 0))[:, None]
        h, vectors = np.linalg.eigh(half.mT @ W @ half)
        left, right = W @ half @ vectors, (half @ vectors).mT
    gain = np.where(np.abs(h) > 1e-30, np.expm1(-power * np.log1p(-h)) / h, power)
    gain, u = np.where(h > 1 - 1e-10, 0.0, gain), u.copy()
    u[:K] += np.einsum("mka,ma,mal,lm->km", left, gain, right, u[:K])
    return u


def _heteroskedastic(rows: Contributions, sample: Sample, kind: str, root: Matrix) -> Matrix:
    f, K = rows.objective, rows.objective.family.K
    if len(f.predictor.pairs[0]) < K * (K + 1) // 2:  # products of scores fill the whole triangle
        f = replace(f, predictor=replace(f.predictor, pairs=np.triu_indices(K)))

    def terms(block: Block) -> tuple[Block, RowTerms]:
        u = rows.score(block)
        if kind in ("HC2", "HC3"):
            Q = rows.covariance(block, root)
            is_weighted = sample.is_sampled and block.freq_weights is not None
            Q = (Q.T * block.freq_weights).T if is_weighted else Q
            u = _inflate(u, rows.weight(block), Q, 0.5 if kind == "HC2" else 1.0)
        W = f.outer(u[None])
        if block.freq_weights is not None:  # f observations of score u, or one of score fu
            W = W * block.freq_weights ** (2 if sample.is_sampled else 1)
        return block, RowTerms(0.0, None, W)

    return f.accumulate(f.source, terms).information


def _clustered(rows: Contributions, sample: Sample, groups: Any, corrected: bool) -> Meat:
    ways, f = groupings(groups), rows.objective
    subsets = [s for k in range(len(ways)) for s in combinations(range(len(ways)), k + 1)]

    def sums(item: tuple[Block, list[Array]]) -> tuple[Any, ...]:
        block, labels = item
        u = rows.score(block)
        S = f.predictor.jacobian(
            block.X, u if block.freq_weights is None else u * block.freq_weights
        )
        S = np.ascontiguousarray(S) if isinstance(S, np.ndarray) else S
        return tuple(GroupSums.of([labels[w] for w in subset], S) for subset in subsets)

    M, sizes = 0.0, []
    for subset, parts in zip(subsets, labelled(sample, f.source, groups).sum(sums), strict=True):
        S = parts.merged()[1]
        sizes.append(G := S.shape[0])
        if G < 2:
            raise DataError("Clustering needs at least two groups, but all rows are in one.")
        S = dense(S) if S.size > 0.05 * G * S.shape[1] else S
        M = M + (-1) ** (len(subset) + 1) * G / (G - corrected) * dense(S.T @ S)
    names = [f"{way} " if isinstance(way, str) else "" for way in ways]
    label = " and ".join(
        f"{name}({count(G, 'group')})" for name, G in zip(names, sizes, strict=False)
    )
    return Meat(
        M,
        f"clustered{' by' if any(names) else ''} {label}",
        min(sizes) - 1,
        tuple(sizes[: len(ways)]),
    )


def _autocorrelated(rows: Contributions, sample: Sample, lags: Any) -> Meat:
    """Newey and West's estimator, with Bartlett weights and the rows in the data's order."""
    if not isinstance(lags, Integral) or not 0 <= int(lags) < rows.objective.n:
        raise InputError(f"maxlags must be a whole number below the number of rows, not {lags!r}.")
    L, predictor = int(lags), rows.objective.predictor

    def windows(S: Array) -> Computed:
        """Return the sum of outer products of every window of L + 1 rows inside S."""
        running = S.cumsum(axis=0)
        sums = running[L:].copy(order="K")
        sums[1:] -= running[: max(len(S) - L - 1, 0)]
        return sums.T @ sums

    def sums(block: Block) -> tuple[Array, list[tuple[Array, Array]]]:
        S = dense(predictor.jacobian(block.X, rows.score(block)))
        if (f := block.freq_weights) is not None:
            S = S * f[:, None] if sample.is_sampled else np.repeat(S, f.astype(int), axis=0)
        return windows(S), [(S[:L].copy(), S[max(len(S) - L, 0) :].copy())]

    # Bartlett's weight for two rows is the share of windows that hold both.
    M, ends = rows.objective.source.sum(sums)
    before = zeros = np.zeros((L, predictor.size))
    for head, tail in [*ends, (zeros, zeros)]:
        M = M + windows(np.concatenate([before, head]))
        before = np.concatenate([before, tail])[len(tail) :]
    return Meat(M / (L + 1), f"HAC ({count(L, 'lag')})")


def meat(
    kind: str,
    keywords: Mapping[str, Any],
    rows: Contributions,
    sample: Sample,
    root: Matrix,
    df_resid: float,
    n: float | None = None,
) -> Meat:
    """Return the meat of a sandwich.

    ``root`` is that of the inverse expected information. ``df_resid`` is left of ``n``
    observations, by default all.
    """
    needed, correction = KEYWORDS.get(kind, []), (n or rows.objective.n) / df_resid
    for name in keywords:
        if name not in needed:
            raise InputError(f"cov_type={kind!r} takes no {name!r}. {nearest(name, needed)}")
    if needed and needed[0] not in keywords:
        raise InputError(f"cov_type={kind!r} needs cov_kwds={{{needed[0]!r}: ...}}.")
    if kind == "cluster":
        return _clustered(
            rows, sample, keywords["groups"], bool(keywords.get("use_correction", True))
        )
    if kind == "HAC":
        M = _autocorrelated(rows, sample, keywords["maxlags"])
        return replace(M, matrix=M.matrix * correction) if keywords.get("use_correction") else M
    matrix = _heteroskedastic(rows, sample, kind, root)
    if kind == "design":  # as in a survey whose units are the rows, drawn with replacement
        return Meat(matrix * (sample.drawn / max(sample.drawn - 1, 1)), "design-based", df_resid)
    return Meat(matrix * correction if kind == "HC1" else matrix, f"robust ({kind})")


def sandwich_root(R: Matrix, M: Matrix, to_user: Matrix) -> tuple[Array, bool]:
    """Return a root of T RᵀMR Tᵀ, where T is ``to_user``, and whether it may be singular.

    Crossed clusters can give a matrix with negative eigenvalues. Its root then has imaginary
    columns, which subtract from the variances.
    """
    C = R.T @ (M @ R)
    if not np.isfinite(C.sum()):
        return np.full(to_user.shape, np.nan), False
    # The size of the terms in each variance, which tells a small one from rounding error. Scores
    # that should cancel are left with a little more, as the maximum is not exact.
    most = abs(C.diagonal()).max(initial=0) ** 0.5 or 1.0
    size = np.minimum(abs(R).T @ abs(M.diagonal()) ** 0.5 + 0.03 * most, most)
    C, T = scale_rows(scale_rows(C, 1 / size).T, 1 / size), scale_rows(to_user.T, size).T
    if (L := semidefinite_root(C)) is None:
        values, vectors = np.linalg.eigh(dense(C))
        kept = np.flatnonzero(np.abs(values) > NEGLIGIBLE)[::-1]
        L = vectors[:, kept] * np.emath.sqrt(values[kept])
    root = T @ dense(L)
    root[row_squares(np.abs(root)) < NEGLIGIBLE * row_squares(T)] = 0
    return root, L.shape[1] < L.shape[0] or row_squares(abs(L).T).min(initial=1) < 1e-6
