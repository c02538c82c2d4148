"""Sandwich covariances: H⁻¹MH⁻¹, where the meat M adds up outer products of scores.

They follow R's sandwich package. A row with a frequency weight counts as that many rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Matrix, dense, join, row_squares, scale_rows, selection
from glmstats.data.sample import Sample
from glmstats.data.sources import Block
from glmstats.errors import DataError, InputError, count, nearest
from glmstats.families.base import RowTerms
from glmstats.inference.scores import Contributions
from glmstats.linalg.roots import NEGLIGIBLE, semidefinite_root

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
    """

    matrix: Matrix
    label: str
    df: float | None = None


def _inflate(u: Array, W: Array, Q: Array, power: float) -> tuple[Array, int]:
    """Return (I − WQ)^(−power) u for each row, and how many rows have leverage 1."""
    K = W.shape[1]
    if K == 1:
        h, left, right = (W * Q)[:, 0], W, Q
    else:
        values, vectors = np.linalg.eigh(Q)
        half = vectors * np.sqrt(np.maximum(values, 0))[:, None]
        h, vectors = np.linalg.eigh(half.mT @ W @ half)
        left, right = W @ half @ vectors, (half @ vectors).mT
    gain = np.where(np.abs(h) > 1e-30, np.expm1(-power * np.log1p(-h)) / h, power)
    u = u.copy()
    u[:K] += np.einsum("mka,ma,mal,lm->km", left, gain, right, u[:K])
    return u, int((h > 1 - 1e-10).any(axis=1).sum())


def _heteroskedastic(
    rows: Contributions, sample: Sample, kind: str, root: Matrix, df_resid: float
) -> Meat:
    f, K = rows.objective, rows.objective.family.K
    if len(f.predictor.pairs[0]) < K * (K + 1) // 2:  # products of scores fill the whole triangle
        f = replace(f, predictor=replace(f.predictor, pairs=np.triu_indices(K)))

    def terms(block: Block) -> tuple[Block, RowTerms]:
        u, exact = rows.score(block), 0
        if kind in ("HC2", "HC3"):
            Q = rows.covariance(block, root)
            Q = Q * block.freq_weights[:, None, None] if sample.is_sampled else Q
            u, exact = _inflate(u, rows.weight(block), Q, 0.5 if kind == "HC2" else 1.0)
        W = f.outer(u[None])
        if block.freq_weights is not None:  # f observations of score u, or one of score fu
            W = W * block.freq_weights ** (2 if sample.is_sampled else 1)
        return block, RowTerms(exact, None, W)

    exact, _, M, _ = f.accumulate(f.source, terms)
    if exact:
        raise InputError(
            f"{kind} divides by 1 − leverage, but the leverage is 1 in {count(exact, 'row')}, as "
            "it is for a level that occurs once. Merge such levels, or use HC0 or HC1."
        )
    if kind == "design":
        return Meat(M * (sample.drawn / (sample.drawn - 1)), "design-based", df_resid)
    return Meat(M * (f.n / df_resid if kind == "HC1" else 1.0), f"robust ({kind})")


def _sum_by(keys: list[Array], S: Matrix) -> tuple[list[Array], Matrix]:
    """Add up the rows of S that agree in every key, and return each sum with its keys."""
    codes, size = np.zeros(S.shape[0], dtype=np.intp), 1
    for key in keys:
        own, labels = pd.factorize(key)
        codes, size = own if size == 1 else pd.factorize(codes * len(labels) + own)[0], 2
    member = np.empty(codes.max(initial=-1) + 1, dtype=np.intp)
    member[codes] = np.arange(len(codes))
    indicator = selection(len(member), codes)
    indicator = indicator if isinstance(S, np.ndarray) else sparse.csr_array(indicator)
    return [key[member] for key in keys], indicator @ S


@dataclass(frozen=True)
class _GroupSums:
    """Scores summed by group. The parts merge as they add up, to stay near one row a group."""

    parts: list[tuple[list[Array], Matrix]]

    def merged(self) -> tuple[list[Array], Matrix]:
        if len(self.parts) == 1:
            return self.parts[0]
        keys = [np.concatenate(key) for key in zip(*(keys for keys, _ in self.parts), strict=True)]
        return _sum_by(keys, join([[S] for _, S in self.parts]))

    def __add__(self, other: "_GroupSums") -> "_GroupSums":
        both = _GroupSums(self.parts + other.parts)
        first, *rest = (S.shape[0] for _, S in both.parts)
        # Waiting until the rest outgrow the first keeps the total work linear.
        return _GroupSums([both.merged()]) if sum(rest) >= first else both


def groupings(groups: Any) -> list[Any]:
    """Return the ways of clustering, given one or several."""
    if isinstance(groups, pd.DataFrame):
        return [column for _, column in groups.items()]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    several = isinstance(groups, list | tuple) and 0 < len(groups) <= 6
    if several and all(isinstance(g, str) or np.ndim(g) == 1 for g in groups):
        return list(groups)
    return [groups]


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
        return tuple(_GroupSums([_sum_by([labels[w] for w in subset], S)]) for subset in subsets)

    M, sizes = 0.0, []
    for subset, parts in zip(
        subsets, sample.with_labels(f.source, ways, "groups").sum(sums), strict=True
    ):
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
    return Meat(M, f"clustered{' by' if any(names) else ''} {label}", min(sizes) - 1)


def _autocorrelated(rows: Contributions, sample: Sample, lags: Any) -> Meat:
    """Newey and West's estimator, with Bartlett weights and the rows in the data's order."""
    if not isinstance(lags, Integral) or not 0 <= int(lags) < rows.objective.n:
        raise InputError(f"maxlags must be a whole number below the number of rows, not {lags!r}.")
    L, predictor = int(lags), rows.objective.predictor

    def windows(S: Array) -> Array:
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
) -> Meat:
    """Return the meat of a sandwich. ``root`` is that of the inverse expected information."""
    needed = KEYWORDS.get(kind, [])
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
        correction = rows.objective.n / df_resid if keywords.get("use_correction") else 1.0
        return replace(M, matrix=M.matrix * correction)
    return _heteroskedastic(rows, sample, kind, root, df_resid)


def sandwich_root(R: Matrix, M: Matrix, to_user: Matrix, reported: int) -> Array:
    """Return a root of T RᵀMR Tᵀ, where T is ``to_user``, made positive semi-definite."""
    C = R.T @ (M @ R)
    if not np.isfinite(C.sum()):
        return np.full(to_user.shape, np.nan)
    # The size of the terms in each variance, which tells a small one from rounding error. Scores
    # that should cancel are left with a little more, as the maximum is not exact.
    most = abs(C.diagonal()).max(initial=0) ** 0.5 or 1.0
    size = np.minimum(abs(R).T @ abs(M.diagonal()) ** 0.5 + 0.03 * most, most)
    if (root := semidefinite_root(scale_rows(scale_rows(C, 1 / size).T, 1 / size))) is not None:
        T = scale_rows(to_user.T, size).T
        root = T @ dense(root)
        root[row_squares(root) < NEGLIGIBLE * row_squares(T)] = 0
        return root
    # Crossed clusters can give negative variances. As in R, clip those of the coefficients.
    T = dense(to_user)
    values, vectors = np.linalg.eigh(T[:reported] @ dense(C) @ T[:reported].T)
    root = np.zeros((len(T), (values > 0).sum()))
    root[:reported] = scale_rows(vectors[:, values > 0].T, np.sqrt(values[values > 0])).T
    return root
