"""What a sandwich cannot see: the variance of a contrast that one cluster, or very few, determine.

In coordinates where the information is the identity, cluster g holds a share A_g of it, and the
shares add up to I. A direction with A_g v = v is fitted by that cluster alone, whose residuals then
have no part along it, whatever the response was.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from glmstats.arrays import Array, Computed, Matrix, dense, row_squares
from glmstats.data.sources import Block
from glmstats.uncertainty.clusters import GroupSums, Labelled, hashed
from glmstats.uncertainty.scores import Contributions

_ROWS = 2**13  # in a first look at the shares of single rows
_LOOKED_AGAIN = 8  # coefficients
_VALUES = 2**22  # rows times coefficients, in a first look at the clusters' shares


def _draws(labels: Array) -> Array:
    """Return two uniform numbers for each row, which the rows of a cluster share."""
    bits = hashed(labels)
    return np.array([bits >> 32, bits & 0xFFFFFFFF]) / 2.0**31 - 1


def runs(block: Block, length: int = 1) -> tuple[Block, list[Array]]:
    """Pair a block with labels that mark runs of consecutive rows."""
    assert block.rows is not None
    return block, [np.arange(block.rows.start, block.rows.stop) // length]


def _null_part(D: Callable[[Array], Array], u: Array) -> Array:
    """Project u on the null space of a semi-definite D, by conjugate gradients on uᵀDu."""
    r = d = -D(u)
    for _ in range(500):
        size, Dd = r @ r, D(d)
        # D is made from the information at the last iterate, so its zeros are not exact.
        if not (size > 1e-22 * len(u) and (curvature := d @ Dd) > 1e-6 * (d @ d)):
            break
        u, r = u + size / curvature * d, r - size / curvature * Dd
        d = r + (r @ r) / size * d
    return u


@dataclass(frozen=True)
class Shares:
    """The clusters' shares of the information.

    Attributes
    ----------
    clusters : Source, optional
        The blocks with their labels. Without it, each row is a cluster.
    repeats : bool
        Whether a row with a frequency then stands for that many clusters.
    R : matrix
        A root of the inverse expected information, in the fitted parameters.
    to_user : matrix
        The same, in the user's.
    """

    rows: Contributions
    clusters: Labelled | None
    repeats: bool
    R: Matrix
    to_user: Matrix

    def _weighted_information(self) -> list[list[Matrix]]:
        """Return Σ c_g H_g and Σ c_g² H_g, for two random c, in each way of clustering."""
        f = self.rows.objective

        def sums(item: tuple[Block, list[Array]]) -> tuple[Any, ...]:
            block, ways = item
            W = f.family.weight(block.y, self.rows.eta(block), block.weights)
            W = np.nan_to_num(W, posinf=0)  # a row on a boundary is withheld for that reason
            # The repeats of a row are clusters of their own, whose numbers vary about their mean.
            extra = self.repeats and block.freq_weights is not None and block.freq_weights > 1
            moments = ([m for c in _draws(g) for m in (c, c**2 + extra)] for g in ways)
            return tuple(
                tuple(f.predictor.information_sums(block.X, W * m) for m in own) for own in moments
            )

        labelled = f.source.map(runs) if self.clusters is None else self.clusters
        return [list(map(f.predictor.information, way)) for way in labelled.sum(sums)]

    def unseen(self) -> Array | None:
        """Return a random direction among those with leverage 1, in the user's θ, if there are any.

        For any numbers c_g, Σ c_g² A_g − (Σ c_g A_g)² is semi-definite, as a variance is. For
        random ones, it vanishes on just those directions.
        """
        R, rng = self.R, np.random.default_rng(0)
        found = np.zeros((2, R.shape[1]))
        for grams in self._weighted_information():

            def variance(v: Array, H: Sequence[Matrix] = grams) -> Computed:
                x = R @ v
                squares = sum(first @ (R @ (R.T @ (first @ x))) for first in H[::2])
                return R.T @ (sum(second @ x for second in H[1::2]) - squares)

            found += [_null_part(variance, u) for u in rng.standard_normal((2, R.shape[1]))]
        # In standard errors, an entry is standard normal times the root of its unseen share.
        moves = self.to_user @ found.T
        touched = np.abs(moves).max(axis=1) > 1e-5 * np.sqrt(row_squares(self.to_user))
        return moves[:, 0] * touched if touched.any() else None

    def _moments(self, V: Array, step: int) -> Computed:
        """Return Σ γ_g and Σ γ_g² for some contrasts in each way, from one row in ``step``."""
        rows, predictor = self.rows, self.rows.objective.predictor
        prepared = predictor.prepare(V)

        def shares(whole: Block) -> tuple[Array, Array]:
            """Return the share of each row that is looked at, and its frequency."""
            block = whole if step == 1 else whole.take(np.arange(0, len(whole), step))
            z = predictor.change(block.X, prepared)[:, : rows.K]
            W = np.nan_to_num(rows.weight(block), posinf=0) * (len(whole) / len(block))
            f = block.frequencies
            return np.einsum("jkm,mkl,jlm->mj", z, W * f[:, None, None], z), f

        def by_row(block: Block) -> Array:
            share, f = shares(block)
            return np.array([[share.sum(axis=0)], [(1 / f if self.repeats else f**0) @ share**2]])

        def by_cluster(item: tuple[Block, list[Array]]) -> tuple[GroupSums, ...]:
            share, _ = shares(item[0])
            return tuple(GroupSums.of([labels[::step]], share) for labels in item[1])

        if self.clusters is None:
            return rows.objective.source.sum(by_row)
        ways = [parts.merged()[1] for parts in self.clusters.sum(by_cluster)]
        return np.array([[(share**k).sum(axis=0) for share in ways] for k in (1, 2)])

    def effective_clusters(self, parameters: Sequence[int]) -> Computed:
        """Return 1 / Σ γ_g² for each way and parameter, with γ_g a cluster's share of its variance.

        Some of the rows show most parameters to rest on many clusters, and only the rest need all.
        """
        roots = dense(self.to_user[parameters])
        V = (self.R @ (roots / np.sqrt(row_squares(roots))[:, None]).T).T
        n = self.rows.objective.rows
        step = 1 + (n // _ROWS if self.clusters is None else n * len(V) // _VALUES)
        total, squares = self._moments(V, step)
        found = total**2 / squares
        # A parameter is in doubt if those rows miss much of its variance, or hold it in few.
        doubt = np.maximum(4 * np.abs(total[0] - 1), 30 / found.min(axis=0))
        if step > 1 and (in_doubt := np.count_nonzero(~(doubt < 1))):
            again = np.argsort(-np.nan_to_num(doubt, nan=np.inf))[: min(in_doubt, _LOOKED_AGAIN)]
            total, squares = self._moments(V[again], 1)
            found[:] = np.inf
            found[:, again] = total**2 / squares
        return found


def coverage(effective: Array, G: int, df: float) -> Computed:
    """Return about how often a 95% interval on ``df`` covers, with G* effective clusters of G.

    The variance is then too small by the factor 1 − 1/G*, before its correction, and has G* − 1
    degrees of freedom.
    """
    own = np.clip(effective, 1.01, G)
    c = special.stdtrit(min(df, 1e9), 0.975) * np.sqrt((1 - 1 / own) * G / (G - 1))
    return 2 * special.stdtr(own - 1, c) - 1
