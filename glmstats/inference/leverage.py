"""What a sandwich cannot see: the variance of a contrast that one cluster, or very few, determine.

In coordinates where the information is the identity, cluster g holds a share A_g of it, and the
shares add up to I. A direction with A_g v = v is fitted by that cluster alone, whose residuals then
have no part along it, whatever the response was.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from glmstats.arrays import Array, Matrix, dense, row_squares
from glmstats.data.sources import Block
from glmstats.inference.clusters import GroupSums, Labelled, hashed
from glmstats.inference.scores import Contributions

LEAST_COVERAGE = 0.9  # of a 95% interval, below which it gets a warning
_VALUES = 2**22  # rows times coefficients, in a first look at the clusters' shares


def _draws(labels: Array) -> Array:
    """Return two uniform numbers for each row, which the rows of a cluster share."""
    bits = hashed(labels)
    return np.array([bits >> 32, bits & 0xFFFFFFFF]) / 2.0**31 - 1


def _null_part(D: Callable[[Array], Array], u: Array) -> Array:
    """Project u on the null space of a semi-definite D, by conjugate gradients on uᵀDu."""
    r = d = -D(u)
    for _ in range(500):
        size, Dd = r @ r, D(d)
        if not (size > 1e-22 * len(u) and (curvature := d @ Dd) > 1e-9 * (d @ d)):
            break
        u, r = u + size / curvature * d, r - size / curvature * Dd
        d = r + (r @ r) / size * d
    return u


@dataclass(frozen=True)
class Shares:
    """The clusters' shares of the information.

    Attributes
    ----------
    R : matrix
        A root of the inverse expected information, in the fitted parameters.
    to_user : matrix
        The same, in the user's.
    """

    rows: Contributions
    labelled: Labelled
    R: Matrix
    to_user: Matrix

    def _weighted_information(self, repeats: bool) -> list[list[Matrix]]:
        """Return Σ c_g H_g and Σ c_g² H_g, for two random c, in each way of clustering."""
        f = self.rows.objective

        def sums(item: tuple[Block, list[Array]]) -> tuple[tuple[Array, ...], ...]:
            block, ways = item
            W = f.family.terms(block.y, self.rows.eta(block), block.weights, "expected").weight
            W = np.nan_to_num(W, posinf=0)  # a row on a boundary is withheld for that reason
            # The repeats of a row are clusters of their own, whose numbers vary about their mean.
            extra = (block.freq_weights > 1) if repeats and block.freq_weights is not None else 0
            moments = ([m for c in _draws(g) for m in (c, c**2 + extra)] for g in ways)
            return tuple(
                tuple(f.predictor.information_sums(block.X, W * m) for m in own) for own in moments
            )

        return [list(map(f.predictor.information, way)) for way in self.labelled.sum(sums)]

    def unseen(self, repeats: bool) -> Array | None:
        """Return a random direction among those with leverage 1, in the user's θ, if there are any.

        For any numbers c_g, Σ c_g² A_g − (Σ c_g A_g)² is semi-definite, as a variance is. For
        random ones, it vanishes on just those directions. With ``repeats``, a row stands for
        several units.
        """
        R, rng = self.R, np.random.default_rng(0)
        found = np.zeros((2, R.shape[1]))
        for grams in self._weighted_information(repeats):

            def variance(v: Array, H: Sequence[Matrix] = grams) -> Array:
                x = R @ v
                squares = sum(first @ (R @ (R.T @ (first @ x))) for first in H[::2])
                return R.T @ (sum(second @ x for second in H[1::2]) - squares)

            found += [_null_part(variance, u) for u in rng.normal(size=found.shape)]
        # In standard errors, an entry is standard normal times the root of its unseen share.
        moves = self.to_user @ found.T
        touched = np.abs(moves).max(axis=1) > 1e-5 * np.sqrt(row_squares(self.to_user))
        return moves[:, 0] * touched if touched.any() else None

    def _squares(self, V: Array, step: int) -> list[Array]:
        """Return each cluster's share of some contrasts' variance, from one row in ``step``."""
        rows, predictor = self.rows, self.rows.objective.predictor
        bound = predictor.bind(V)

        def sums(item: tuple[Block, list[Array]]) -> tuple[GroupSums, ...]:
            at = np.arange(0, len(item[0]), step)
            block = item[0] if step == 1 else item[0].take(at)
            z = predictor.eta(block.X, bound)[:, : rows.K]
            W = np.nan_to_num(rows.weight(block), posinf=0)
            W = W if block.freq_weights is None else W * block.freq_weights[:, None, None]
            terms = np.einsum("jkm,mkl,jlm->mj", z, W, z) * (len(item[0]) / len(at))
            return tuple(GroupSums.of([labels[at]], terms) for labels in item[1])

        return [parts.merged()[1] for parts in self.labelled.sum(sums)]

    def effective_clusters(self, parameters: Sequence[int]) -> Array:
        """Return 1 / Σ γ_g² for each way and parameter, with γ_g a cluster's share of its variance.

        Some of the rows show most parameters to rest on many clusters, and only the rest need all.
        """
        roots = dense(self.to_user[parameters])
        V = (self.R @ (roots / np.sqrt(row_squares(roots))[:, None]).T).T

        def counts(shares: list[Array]) -> Array:
            return np.array([g.sum(axis=0) ** 2 / (g**2).sum(axis=0) for g in shares])

        step = 1 + self.rows.objective.rows * len(V) // _VALUES
        found = counts(shares := self._squares(V, step))
        complete = np.abs(shares[0].sum(axis=0) - 1) < 0.25
        if step > 1 and len(again := np.flatnonzero(~(complete & (found.min(axis=0) > 30)))):
            again = again[: max(4, 8 * len(V) // step)]
            found[:] = np.inf
            found[:, again] = counts(self._squares(V[again], 1))
        return found


def coverage(effective: Array, G: int, df: float) -> Array:
    """Return about how often a 95% interval on ``df`` covers, with G* effective clusters of G.

    The variance is then too small by the factor 1 − 1/G*, before its correction, and has G* − 1
    degrees of freedom.
    """
    own = np.clip(effective, 1.01, G)
    c = special.stdtrit(min(df, 1e9), 0.975) * np.sqrt((1 - 1 / own) * G / (G - 1))
    return 2 * special.stdtr(own - 1, c) - 1
