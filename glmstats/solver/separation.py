"""Decide exactly whether the likelihood has a finite maximum.

It has none if some direction d raises a contrast cᵀη that may run to +∞ in some rows, lowers
none, and leaves all other contrasts as they are. The solver's path only nominates rows: d must
lie in the null space of the others, and within it linear inequalities decide.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from glmstats.arrays import Array, Matrix, compact, dense, product, row_squares, selection
from glmstats.caching import cached_property
from glmstats.data.design import Design
from glmstats.data.sources import Block, Source
from glmstats.linalg import cones, rank
from glmstats.links.link import Sign
from glmstats.solver.dependence import normal_equations
from glmstats.solver.objective import Objective
from glmstats.solver.predictor import Predictor, Prepared

_PER_BLOCK = 64
_FACETS = 4000

Marked = tuple[Block, Array]


@dataclass(frozen=True)
class Cone:
    """The directions null · z, with facets · z > 0, along which the likelihood rises to its limit.

    ``inside`` is one such z.
    """

    null: Matrix
    facets: Array
    inside: Array

    def signs(self, A: Array) -> Array:
        """Return ±1 for each row a with a · z of one sign throughout, 0 if a is 0, and else NaN."""
        signs, size = np.zeros(len(A)), np.sqrt(row_squares(A))
        rows = np.flatnonzero(size)
        if len(rows):
            guess = np.where(A[rows] @ self.inside < 0, -1.0, 1.0)
            V = A[rows] * (guess / size[rows])[:, None]
            first, copy = cones.distinct_rows(V)
            signs[rows] = np.where(
                cones.always_positive(self.facets, V[first])[copy], guess, np.nan
            )
        return signs


def touched(predictor: Predictor, X: Design, null: Matrix) -> Array:
    """Return the rows whose η changes along some column of ``null``."""
    probe = np.random.default_rng(0).uniform(1, 2, null.shape[1])
    change = np.abs(predictor.change(X, predictor.prepare(null @ probe)))
    return np.flatnonzero((change > 1e-12 * predictor.magnitude(X, abs(null) @ probe)).any(axis=0))


def limit_signs(
    predictor: Predictor, X: Design, null: Matrix, decide: Callable[[Matrix], Array]
) -> Sign:
    """Return the function from c to the limit of cᵀη, which ``decide`` finds from ∂(cᵀη)/∂θ."""
    rows = touched(predictor, X, null)
    few = X.take(rows)

    @cache
    def of_predictor(k: int) -> Array:
        return decide(predictor.jacobian(few, np.eye(k + 1)[k]))

    def sign(c: Array) -> Array:
        signs = np.zeros(len(X))
        if len(rows):
            c = c if c.ndim == 1 else c[:, rows]
            along = np.flatnonzero(c.reshape(len(c), -1).any(axis=1))
            signs[rows] = (
                np.sign(c[along[0]]) * of_predictor(int(along[0]))
                if len(along) == 1
                else decide(predictor.jacobian(few, c))
            )
        return signs

    return sign


@dataclass(frozen=True)
class Separation:
    """What is left to fit once the separated rows have gone to their limits.

    Attributes
    ----------
    cone : Cone
        In the objective's θ.
    rows : float
        How many observations are separated; ``contrasts`` counts their contrasts.
    free : ndarray
        The coordinates of x that the other rows determine, once the rest are held.
    marked : Source
        Each block, with its separated contrasts marked.
    source : Source
        The blocks, with their rows' divergence.
    """

    cone: Cone
    rows: float
    contrasts: int
    free: Array
    marked: Source[Marked]
    source: Source[Block]

    def limit(self, f: Objective, x: Array) -> tuple[Objective, Array]:
        """Return the limiting objective, and the point in it that matches ``x``."""
        origin = x.copy()
        origin[self.free] = 0
        limit = replace(f, source=self.source).restrict(origin, selection(len(x), self.free))
        return limit, x[self.free]


def _distinct(A: Array) -> Array:
    A = cones.unit_rows(A)
    return A[cones.distinct_rows(A)[0]]


def _along(A: Matrix, N: Matrix, scale: Array | float = 1.0) -> Array:
    """Return AN without rounding error that would pass for a constraint once rows are scaled."""
    AN, length = dense(product(A, N)), np.sqrt(row_squares(A / scale))
    return AN * (np.abs(AN) > 1e-12 * length[:, None])


def _worst(patterns: Source[Array], Z: Array, below: float, most: int) -> Array:
    """Gather from each block the rows a with the lowest a · z, for each column z of Z."""

    def lowest(A: Array) -> list[Array]:
        gains = A @ Z
        rows = np.argsort(gains, axis=0)[:most]
        return [A[np.unique(rows[np.take_along_axis(gains, rows, axis=0) < below])]]

    return np.vstack(patterns.sum(lowest))


def _interior(patterns: Source[Array], s: int) -> tuple[Source[Array], Matrix, Array, Array]:
    """Find the largest subspace Z in which some z makes every non-zero pattern positive.

    Returns the patterns in Z's coordinates, Z, that z, and the patterns that were looked at.
    """
    Z, pool, z = np.eye(s), np.empty((0, s)), np.zeros(s)
    while s and len(new := _worst(patterns, z[:, None], 0.5, max(_PER_BLOCK, s))):
        before, pool = len(pool), _distinct(np.vstack([pool, new]))
        found, tight = cones.shortest(pool, np.ones(len(pool)))
        if found is not None and len(pool) > before:
            z = found
            continue
        # Some patterns cancel one another, so all of them must be zero.
        basis = dense(rank.solution_set(pool[tight], np.zeros(tight.sum()), 1e-9)[1])
        patterns = patterns.map(lambda A, B=basis: _distinct(_along(A, B)))  # type: ignore[misc]
        Z, s = _along(Z, basis), basis.shape[1]
        z, pool = np.zeros(s), np.empty((0, s))
    return patterns, Z, z, pool


def _facets(patterns: Source[Array], z: Array, pool: Array, V: Array) -> Array:
    """Return all the patterns or, if they are many, enough to decide the signs of V's rows."""
    if patterns.sum(len) <= _FACETS:
        return _distinct(np.vstack(patterns.sum(lambda A: [A])))
    pool = _distinct(np.vstack([pool, _worst(patterns, z[:, None], np.inf, _PER_BLOCK)]))
    V = _distinct(V * np.where(V @ z < 0, -1.0, 1.0)[:, None])
    while D := [d for v in V if (d := cones.counterexample(pool, v)[0]) is not None]:
        wider = _distinct(np.vstack([pool, _worst(patterns, np.array(D).T, -cones.SLACK, 4)]))
        if len(wider) == len(pool):
            break
        pool = wider
    return pool


def nominate(
    f: Objective, x: Array, step: Array | None, known: Separation | None
) -> tuple[Source[Marked], bool]:
    """Mark the contrasts that are rising or far out, or all if there is no step to go by.

    Also returns whether any that is not yet known to be separated is still rising.
    """
    here = f.predictor.prepare(f.theta(x))
    along = f.predictor.prepare(f.direction(0 * x if step is None else step))

    def mark(item: tuple[Block, Any]) -> tuple[Block, Array, bool]:
        block, before = item
        eta = f.predictor.eta(block, here)
        c, free = f.family.escapes(block.y, eta)
        gain = (c * eta).sum(axis=1)
        rise = (c * f.predictor.change(block.X, along)).sum(axis=1)
        rising = free & ~before & (rise > 1e-4 * (np.abs(gain) + f.unit))
        return block, before | rising | free & ((gain > 5 * f.unit) | (step is None)), rising.any()

    items = f.source.map(lambda block: (block, np.False_)) if known is None else known.marked
    marks = items.map(mark)
    return marks.map(lambda item: item[:2]), bool(marks.sum(lambda item: int(item[2])))


@dataclass(frozen=True)
class _SeparationTest:
    """The test for separation at the point ``x``, among the marked contrasts."""

    f: Objective
    x: Array

    @cached_property
    def _prepared(self) -> Prepared:
        return self.f.predictor.prepare(self.f.theta(self.x))

    def _contrasts(self, block: Block) -> Array:
        return self.f.family.escapes(block.y, self.f.predictor.eta(block, self._prepared))[0]

    def _along(self, J: Matrix, N: Matrix) -> Array:
        """Return JN, with J in units no finer than the rounding of any residual columns."""
        scale, cancelled = self.f.scale, self.f.cancelled
        coarseness = 0.0 if cancelled is None else 1e-2 * (cancelled / scale).max(initial=0)
        return _along(J, N, scale / max(1.0, coarseness))

    def null(self, marked: Source[Marked]) -> Matrix:
        """Return the directions of x that change no contrast but the marked ones."""
        f = self.f
        others = normal_equations(
            f, marked, lambda m: (m[0], self._contrasts(m[0]) * ~m[1][:, None])
        )
        return rank.dependence(*others, error=f.column_error).null

    def patterns(self, N: Matrix, item: Marked) -> Array:
        """Return the distinct ways in which N changes a block's marked contrasts or constraints."""
        predictor, rows = self.f.predictor, touched(self.f.predictor, item[0].X, N)
        few, found = item[0].take(rows), [np.empty((0, N.shape[1]))]
        if len(rows):
            gains = list(self._contrasts(few) * item[1][:, None, rows])
            for c in gains + [boundary.c for boundary in self.f.family.boundaries(few.y)]:
                if c.any():
                    found.append(_distinct(self._along(predictor.jacobian(few.X, c), N)))
        return _distinct(np.vstack(found))

    def in_the_limit(self, N: Matrix, z: Array, item: Marked) -> Marked:
        """Return a block with its divergence along Nz, and mark the contrasts that run off."""
        f, block = self.f, item[0]
        sign = limit_signs(f.predictor, block.X, N, lambda J: np.sign(self._along(J, N) @ z))
        gone, divergence = (
            np.array([sign(c) > 0 for c in self._contrasts(block)]),
            f.family.link.divergence(f.family.K, sign),
        )
        return replace(block, divergence=divergence if divergence.any() else None), gone


def separate(f: Objective, x: Array, marked: Source[Marked]) -> Separation | None:
    """Find the largest separation among the marked contrasts, if there is one."""
    test = _SeparationTest(f, x)
    if not (null := test.null(marked)).shape[1]:
        return None
    null = compact(null / dense(abs(null * f.x_scale[:, None]).max(axis=0)))
    N = null if f.basis is None else product(f.basis, null)
    patterns, Z, z, pool = _interior(marked.map(partial(test.patterns, N)), N.shape[1])
    if not len(pool):
        return None
    null, N = (compact(product(M, compact(Z))) for M in (null, N))
    sent = marked.map(partial(test.in_the_limit, N, z))
    rows, count = sent.sum(lambda item: (item[0].total(item[1].any(axis=0)), item[1].sum()))
    if not rows:
        return None
    cone = Cone(N, _facets(patterns, z, pool, dense(N[np.flatnonzero(row_squares(N))])), z)
    free = rank.solution_set(dense(null).T * f.x_scale, np.zeros(null.shape[1]))[2]
    marks = sent.map(lambda item: (replace(item[0], divergence=None), item[1]))
    return Separation(cone, float(rows), int(count), free, marks, sent.map(lambda item: item[0]))
