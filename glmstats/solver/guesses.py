"""Starts that may lead to another maximum, where a row's log-likelihood is not concave.

A row whose loss levels off can be fitted or given up, and each such choice may make a maximum.
As in robust regression, many rough fits are drawn at once, and the best of each batch is a start.
They are drawn in terms of η, so that units and coding play no part.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glmstats.arrays import Array, Computed, dense
from glmstats.data.sources import Block
from glmstats.families.base import BaseFamily
from glmstats.solver.objective import Objective


@dataclass(frozen=True)
class Guesser:
    """Draws batches of points, one in each row, about a valid point ``cold``.

    Attributes
    ----------
    family : BaseFamily
        With any shape fixed.
    axes : ndarray
        Changes in x, as columns, whose changes in η are orthogonal, with a mean square of 1.
        ``inverse`` maps back.
    Q : ndarray
        Those changes in η, of shape (K, rows, axes). Points are in these coordinates.
    eta : ndarray
        The predictors at ``cold``; ``gap`` is the way from there to each row's own response.
    weight : ndarray
        Each row's information when it is fitted exactly, which is how much it has to lose.
    """

    family: BaseFamily
    block: Block
    cold: Array
    axes: Array
    inverse: Array
    Q: Array
    eta: Array
    gap: Array
    weight: Array
    unit: float
    rng: np.random.Generator

    @staticmethod
    def of(f: Objective, block: Block, cold: Array) -> "Guesser":
        """Prepare to draw points of ``f``, whose rows are ``block``."""
        eta = f.predictor.eta(block, f.predictor.prepare(f.theta(cold)))
        family = f.family_at(f.theta(cold))
        K, own = family.K, family.saturated(block.y, f.eta0[: family.K])
        J = np.vstack([dense(f.predictor.jacobian(block.X, c)) for c in np.eye(K)])
        J = J if f.basis is None else J @ f.basis
        U, s, Vt = np.linalg.svd(J / f.x_scale, full_matrices=False)
        kept, size = s > 1e-9 * s[0], len(J) ** 0.5
        axes, Q = size * (Vt[kept] / f.x_scale).T / s[kept], size * U[:, kept]
        W = family.weight(block.y, own, block.weights)
        W = np.nan_to_num(W[:K].sum(axis=0), posinf=0.0)
        return Guesser(
            family=family,
            block=block,
            cold=cold,
            axes=axes,
            inverse=s[kept, None] * Vt[kept] * f.x_scale / size,
            Q=Q.reshape(K, len(block), -1),
            eta=eta[:K],
            gap=own - eta[:K],
            weight=W / (W.max() or 1.0) + 1e-12,
            unit=f.unit,
            rng=np.random.default_rng(0),
        )

    @property
    def size(self) -> int:
        return int(self.Q.shape[2])

    def best(self, points: Array) -> Computed | None:
        """Return the x of the point with the least deviance, unless none has valid means."""
        eta = self.eta[:, None] + points @ self.Q.swapaxes(1, 2)
        y, w = np.tile(self.block.y, len(points)), self.block.weights
        d = self.family.row_deviance(y, eta.reshape(len(eta), -1)).reshape(len(points), -1)
        deviance = d.sum(axis=1) if w is None else d @ w
        if not (valid := np.isfinite(deviance)).any():
            return None
        return self.cold + self.axes @ points[valid][deviance[valid].argmin()]

    def _rows(self, count: int, each: int) -> Array:
        """Draw sets of distinct rows: some evenly, and some in proportion to their weights."""
        chance = np.exp(self.rng.uniform(0, 1.5, (count, 1)) * np.log(self.weight))
        waits = self.rng.standard_exponential(chance.shape) / chance
        return np.argpartition(waits, min(each, len(self.block)) - 1)[:, :each]

    def through_rows(self, count: int, each: int, point: Array) -> Array:
        """Return the points nearest to ``point`` that fit ``each`` random rows exactly."""
        rows = self._rows(count, each)
        A = np.concatenate(self.Q[:, rows], axis=1)
        b = np.concatenate((self.gap - self.Q @ point)[:, rows], axis=1)
        At = A.swapaxes(1, 2)
        return point + np.linalg.solve(At @ A + 1e-6 * np.eye(self.size), At @ b[..., None])[..., 0]

    def _levelled(self, points: Array) -> Computed:
        """Add to each point's η a constant that makes it fit one row.

        A loss may be gentle on one side and steep on the other. So the row is in turn a random
        one, the one that leaves all others below their means, and the one that leaves all above.
        """
        each = np.arange(len(points))
        misses = self.gap.mean(axis=0) - points @ self.Q.mean(axis=0).T
        rows = self._rows(len(points), 1)[:, 0], misses.argmax(axis=1), misses.argmin(axis=1)
        shift = misses[each, np.choose(each % 3, rows)]
        return points + shift[:, None] * self.Q.mean(axis=(0, 1))

    def pivoted(self, count: int, spread: float) -> Array:
        """Return points that slope away from one weighty row, to fit it and give up others."""
        away = self.Q[0, self._rows(1, 1)[0, 0]] - self.Q[0].mean(axis=0)
        noise = self.rng.normal(size=(count, self.size)) * self.rng.random((count, 1))
        slopes = away / (np.linalg.norm(away) or 1.0) + noise / self.size**0.5
        return self._levelled(slopes * self.rng.choice([-spread, spread], (count, 1)) * self.unit)

    def tilted(self, count: int, spread: float) -> Array:
        """Return points with random slopes, which give η this spread."""
        size = spread * self.unit / self.size**0.5
        return self._levelled(self.rng.normal(0, size, (count, self.size)))

    def reweighted(self, count: int) -> Array:
        """Return first steps of classical IRLS, from μ = y, under very uneven random weights."""
        w = self.weight * self.rng.standard_exponential((count, len(self.block))) ** 3
        At = np.concatenate(self.Q).T * np.tile(w / w.max(axis=1)[:, None], len(self.Q))[:, None]
        H = At @ np.concatenate(self.Q) + 1e-9 * np.eye(self.size)
        return np.linalg.solve(H, (At @ self.gap.ravel())[..., None])[..., 0]

    def jolted(self, count: int, point: Array) -> Array:
        """Return points with the slopes of ``point`` stretched and turned at random."""
        size = np.linalg.norm(point) + self.unit
        turns = self.rng.normal(0, 0.5 * size / self.size**0.5, (count, self.size))
        return self._levelled((point + turns) * self._between(0.5, 4))

    def misfits(self, x: Array) -> Computed:
        """Return each row's share of the deviance at ``x``."""
        eta, w = self.eta + self.Q @ (self.inverse @ (x - self.cold)), self.block.weights
        d = self.family.row_deviance(self.block.y, eta) * (1.0 if w is None else w)
        return np.nan_to_num(d / d.sum())

    def through_row(self, row: int, x: Array) -> Computed:
        """Return the x nearest to this one that fits a row exactly."""
        A, point = self.Q[:, row], self.inverse @ (x - self.cold)
        return x + self.axes @ np.linalg.lstsq(A, self.gap[:, row] - A @ point)[0]

    def _between(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def start(self, turn: int, batch: int, maxima: list[Array]) -> Array | None:
        """Return the best of a batch of points, of the kind whose turn it is.

        The best of many is nearly always near the same maxima, so later batches vary in size.
        """
        count = batch if turn < 3 else int(self._between(3, batch))
        p, origin = self.size, np.zeros(self.size)
        known = self.inverse @ (maxima[self.rng.integers(min(len(maxima), 3))] - self.cold)
        kinds: list[Callable[[], Array]] = [
            lambda: self.through_rows(count, p, origin),
            lambda: self.tilted(count, self._between(3, 20)),
            lambda: self.reweighted(1 + count // 8),
            lambda: self.through_rows(count, int(self.rng.integers(1, p + 1)), known),
            lambda: self.tilted(count, self._between(10, 100)),
            lambda: self.through_rows(count, p, origin) * self._between(1, 3),
            lambda: self.jolted(count, known),
            lambda: self.pivoted(batch, self._between(3, 100)),
        ]
        return self.best(kinds[turn % len(kinds)]())
