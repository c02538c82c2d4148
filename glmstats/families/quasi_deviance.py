"""The quasi-deviance of any variance function, by Gauss–Legendre quadrature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from glmstats.arrays import Array

# The longest stretch that each number of nodes integrates to about rounding error.
_RULES = ((1.0, 7), (3.0, 12), (8.0, 24), (np.inf, 64))
_rule = cache(np.polynomial.legendre.leggauss)


@dataclass(frozen=True)
class Integrator:
    """∫ (y − t) / V(t) dt from μ to y, on a scale s that stretches the range to the whole line.

    A power of the distance to an end, or to infinity, is a mere exponential in s.
    """

    variance: Callable[[Array], Array]
    low: float
    high: float

    def _stretch(self, t: Array) -> Array:
        if np.isfinite(self.low):
            return np.log((t - self.low) / (self.high - t if np.isfinite(self.high) else 1.0))
        return -np.log(self.high - t) if np.isfinite(self.high) else np.arcsinh(t)

    def _shrink(self, s: Array) -> tuple[Array, Array]:
        """Return t and dt/ds."""
        if np.isfinite(self.low):
            e = np.exp(s)
            if np.isinf(self.high):
                return self.low + e, e
            above = (self.high - self.low) * e / (1 + e)
            return self.low + above, above / (1 + e)
        if np.isfinite(self.high):
            return self.high - np.exp(-s), np.exp(-s)
        return np.sinh(s), np.cosh(s)

    def _between(self, y: Array, mu: Array, stop: Array) -> Array:
        a, b = self._stretch(mu), self._stretch(stop)
        rule = np.searchsorted([reach for reach, _ in _RULES[:-1]], np.abs(b - a))
        out = np.empty(len(y))
        for r, (_, order) in enumerate(_RULES):
            if len(at := np.flatnonzero(rule == r)):
                middle, half, own, total = (a + b)[at] / 2, (b - a)[at] / 2, y[at], 0.0
                for node, weight in zip(*_rule(order), strict=True):
                    t, dt = self._shrink(middle + half * node)
                    total = total + weight * (own - t) * dt / self.variance(t)
                out[at] = total * half
        return out

    def _power_at(self, end: float, inward: float) -> float:
        """Return the p for which V is like |t − end|^p beside an end."""
        near = end + inward * max(1e-9 * abs(end), 1e-30) * np.array([1.0, 16.0])
        V, gap = self.variance(near), np.abs(near - end)
        return float(np.log(V[1] / V[0]) / np.log(gap[1] / gap[0]))

    def _ends(self) -> list[tuple[float, float, float]]:
        ends = ((self.low, 1.0), (self.high, -1.0))
        return [(end, way, self._power_at(end, way)) for end, way in ends if np.isfinite(end)]

    def diverges(self, y: Array) -> Array:
        """Mark the responses at an end where V vanishes too fast for the integral to exist."""
        return np.isin(y, [end for end, _, p in self._ends() if not p < 2 - 1e-6])

    def __call__(self, y: Array, mu: Array) -> Array:
        """Return the integral. Where it `diverges`, it stops at a fixed point."""
        shape = np.broadcast(y, mu).shape
        y, mu = (np.broadcast_to(np.asarray(a, dtype=float), shape).ravel() for a in (y, mu))
        stop, rest, diverges = y.copy(), np.zeros(len(y)), self.diverges(y)
        for end, inward, p in self._ends():
            # Over the last sliver V is a power, whose integral is known.
            at = (y == end) & ~diverges
            stop[at] = end + inward * np.maximum(1e-8 * np.abs(mu[at] - end), 1e-10 * abs(end))
            rest[at] = (stop[at] - end) ** 2 / self.variance(stop[at]) / (2 - p)
        stop[diverges] = self._shrink(np.zeros(1))[0]
        return (self._between(y, mu, stop) + rest).reshape(shape)
