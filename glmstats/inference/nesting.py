"""Compare models that were fitted apart, once it is certain that one contains the other.

Names cannot tell: a line is within a spline, a factor is within a finer one, and an offset fixes
a coefficient. So a random predictor from the smaller model is projected on the larger one's
columns. If the smaller is not nested, almost surely something is left over.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, add_diagonal
from glmstats.caching import cached_property
from glmstats.data.sources import Block, Source
from glmstats.errors import InputError, count
from glmstats.families.base import RowTerms
from glmstats.fitted.fit import Fit
from glmstats.fitted.refits import Refits
from glmstats.inference.anova import tabulate
from glmstats.inference.comparisons import Submodel, Tester, whole
from glmstats.inference.frames import ResultFrame
from glmstats.linalg.factorisation import Factorisation, factorise
from glmstats.parallel import numerics
from glmstats.solver.objective import Objective, objective_for
from glmstats.uncertainty.estimate import Test


class NotNestedError(InputError):
    """Two models cannot be compared by a test."""


# The same rows in each model, and a vector over all the rows, which is never gathered.
Blocks = tuple[Block, ...]
Vector = Callable[[Blocks], Array]


def _minus(u: Vector, v: Vector) -> Vector:
    return lambda blocks: u(blocks) - v(blocks)


@dataclass(frozen=True)
class _Span:
    """The values that a model's predictors can take. K of them decide the means.

    Its own blocks are those at place ``side`` in ``rows``.
    """

    f: Objective
    K: int
    rows: Source[Blocks]
    side: int

    @staticmethod
    def each(K: int, *objectives: Objective) -> list["_Span"]:
        rows = objectives[0].source.alongside(*(f.source for f in objectives[1:]))
        return [_Span(f, K, rows, side) for side, f in enumerate(objectives)]

    @property
    def origin(self) -> Vector:
        """The predictors when every free coordinate is zero."""
        predictor, K, i = self.f.predictor, self.K, self.side
        prepared = predictor.prepare(self.f.theta(np.zeros(self.f.size)))
        return lambda b: predictor.eta(b[i], prepared)[:K]

    def along(self, x: Array) -> Vector:
        """Return the change in the predictors that a change in the coordinates makes."""
        predictor, K, i = self.f.predictor, self.K, self.side
        prepared = predictor.prepare(self.f.direction(x))
        return lambda b: predictor.change(b[i].X, prepared)[:K]

    def random(self, rng: np.random.Generator) -> Vector:
        """Return a change to which every column contributes about as much."""
        sizes = rng.uniform(1, 2, self.f.size) * rng.choice([-1, 1], self.f.size)
        return self.along(sizes / self.f.x_scale)

    def transpose(self, v: Vector) -> Array:
        """Apply the transpose of `along`."""
        f, i, rest = self.f, self.side, ((0, self.f.family.K - self.K), (0, 0))
        q = f.accumulate(self.rows, lambda b: (b[i], RowTerms(0, np.pad(v(b), rest), None)))
        return f.pull(q).score

    def largest(self, *vectors: Vector) -> float:
        """Return the largest size of an entry."""
        return float(np.max(self.rows.sum(lambda b: [np.abs(v(b)).max() for v in vectors])))

    def inner(self, u: Vector, v: Vector) -> float:
        """Return the inner product."""
        return float(self.rows.sum(lambda b: np.vdot(u(b), v(b))))

    @cached_property
    def _gram(self) -> Factorisation:
        f, diagonal = self.f, np.equal(*self.f.predictor.pairs)

        def identity(block: Block) -> tuple[Block, RowTerms]:
            return block, RowTerms(0.0, None, np.outer(diagonal, np.ones(len(block))))

        G = f.pull(f.accumulate(f.source, identity)).information
        factor = factorise(add_diagonal(G, 1e-13 * G.diagonal()))
        assert factor is not None
        return factor

    def residual(self, v: Vector) -> Vector:
        """Return what least squares leaves of v. Repeating it removes the rounding error."""
        for _ in range(3 if self.f.size else 0):
            v = _minus(v, self.along(self._gram.solve(self.transpose(v))))
        return v

    def contains(self, v: Vector, size: float) -> bool:
        """Say whether v is a possible change, to within rounding error in numbers of this size."""
        return not size or self.largest(self.residual(v)) <= 1e-8 * size


def _same_observations(a: Fit, b: Fit) -> None:
    remedy = "Fit both to the rows that are complete in every variable, with subset= or dropna()."
    if a.sample.rows != b.sample.rows:
        raise NotNestedError(
            f"were fitted to different rows: {a.sample.rows:,} and {b.sample.rows:,}. {remedy}"
        )

    both = a.sample.source.alongside(b.sample.source)

    def differences(name: str) -> int:
        values = attrgetter(name)
        return int(
            both.sum(lambda two: (~np.isclose(values(two[0]), values(two[1]), 1e-12, 0)).sum())
        )

    if n := differences("y"):
        some = np.linspace(0, a.sample.rows - 1, min(a.sample.rows, 10_000)).astype(int)
        labelled = not (a.spec.plain or b.spec.plain)
        if labelled and a.sample.labels(some) != b.sample.labels(some):
            raise NotNestedError(f"were fitted to different rows, or in another order. {remedy}")
        raise NotNestedError(
            f"have different responses: {a.spec.response!r} and {b.spec.response!r} differ in "
            f"{count(n, 'row')}, so their likelihoods are of different data."
        )
    for role, name in (("var_weights", "precisions"), ("freq_weights", "frequencies")):
        if n := differences(name):
            raise NotNestedError(f"have different weights: {role} differ in {count(n, 'row')}.")


def _same_loss(small: Fit, big: Fit, shape: float | None) -> bool:
    """Say whether the larger model's family, at this shape, is the smaller one's."""
    family, own = big.solution.objective.family, small.solution.objective.family
    kinds = [(f.link, f.dispersion, f.has_likelihood) for f in (family, own)]
    if kinds[0] != kinds[1] or own.K + (shape is not None) != family.K:
        return False
    rows = small.goodness.rows

    def loss(block: Block) -> float:
        eta = rows.eta(block)
        eta = eta if shape is None else np.vstack([eta, np.full(len(block), shape)])
        return family.terms(block.y, eta, block.weights, None).loss

    return bool(np.isclose(rows.objective.source.sum(loss), small.solution.maximum.loss, 1e-9))


def _check(small: Fit, big: Fit) -> float | None:
    """Refuse models that are not nested. Return the shape that the smaller one fixes, if any."""
    a, b, shape = small.spec.family, big.spec.family, None
    if len(big.spec.parameters.shapes) > len(small.spec.parameters.shapes):
        shape = small.shape.get(next(iter(big.shape)), (0.0,))[0]  # a family without it has it at 0
    if a.link == b.link:
        _same_observations(small, big)
    if a.for_null() != b.for_null() and not _same_loss(small, big, shape):
        raise NotNestedError(
            f"are not nested: their families or links differ, {a!r} and {b!r}. Compare their AICs."
        )
    for option, given, other in [
        ("firth", small.options.firth, big.options.firth),
        ("cov_type", small.cov_type, big.cov_type),
        ("scale", small.options.scale, big.options.scale),
    ]:
        if given != other:
            raise NotNestedError(f"were fitted with different {option}: {given!r} and {other!r}.")
    inner, outer = _Span.each(big.family.K, small.solution.objective, big.solution.objective)
    probe = inner.random(np.random.default_rng(0))
    if not outer.contains(probe, inner.largest(probe)):
        raise NotNestedError(
            "are not nested: each has predictors that the other cannot reproduce. Compare their "
            "AICs, or test each against a model with the terms of both."
        )
    size = inner.largest(inner.origin, outer.origin)
    if not outer.contains(_minus(inner.origin, outer.origin), size):
        raise NotNestedError(
            "are not nested: their offsets or constraints differ, and the larger model has no term "
            "that makes up the difference."
        )
    return shape


def _as_restrictions(small: Fit, big: Fit, df: int) -> tuple[Array, Array]:
    """Return the Rθ = q that make the larger model the smaller one.

    They say that η, less the smaller model's offset, is orthogonal to df vectors which lie in the
    larger model and are orthogonal to the smaller.
    """
    g, rng = big.solution.objective, np.random.default_rng(0)
    f = objective_for(big.sample, g.family, big.spec.parameters)
    inner, outer, user = _Span.each(big.family.K, small.solution.objective, g, f)
    R, q = np.zeros((df, f.size)), np.zeros(df)
    for i in range(df):
        v = inner.residual(outer.random(rng))
        norm = inner.inner(v, v) ** 0.5
        R[i] = user.transpose(v) / norm
        q[i] = inner.inner(v, _minus(inner.origin, user.origin)) / norm
    R *= (np.abs(R) > 1e-12 * f.scale * f.rows**0.5).any(axis=0)
    return R[:, : len(big.spec.reported)], q


def compare(tester: Tester, small: Fit, big: Fit, subject: str) -> Test:
    """Test one model against a larger one. ``subject`` names the two in an error."""
    f, g = small.solution.objective, big.solution.objective
    with numerics():
        try:
            shape = _check(small, big)
        except NotNestedError as error:
            raise NotNestedError(f"{subject} {error}") from None
        df, by_loss = g.size - f.size, tester.kind in ("lr", "f")
        # A penalty or an outer shape parameter makes the two losses incomparable, so the smaller
        # model is then fitted again with the larger one's.
        comparable = g.is_plain and f.family.for_null() == g.family.for_null()
        if shape is None and not (by_loss and comparable):
            refits = Refits(big)
            return tester(Submodel(refits, *_as_restrictions(small, big, df)), whole(refits))
    if not by_loss:
        raise InputError(
            f"{subject} differ in whether {next(iter(big.shape))} is estimated, and only the "
            "likelihood ratio tests that. Use test='lr', without a sandwich."
        )
    losses = small.solution.maximum.loss, big.solution.maximum.loss
    test = tester.of_losses(*losses, df)
    if shape == 0:  # Self and Liang (1987): half the time, the estimate is on the boundary too
        fewer = tester.of_losses(*losses, df - 1).pvalue if df > 1 else float(not test.statistic)
        test = replace(test, name="mixture", pvalue=(test.pvalue + fewer) / 2)
    return test


def sequence(fits: Sequence[Fit], test: str | None) -> Any:
    """Return a row for each model, with its test against the one before."""
    size = attrgetter("solution.objective.size")
    tester = Tester.of(max(fits, key=size), test)
    tests = {"model 0": Test.of("", np.nan, 0)}
    for i, pair in enumerate(pairwise(fits)):
        small, big = sorted(pair, key=size)
        own = tester if tester.refits else Tester.of(big, test)
        tests[f"model {i + 1}"] = compare(own, small, big, f"Models {i} and {i + 1}")
    families = len({fit.spec.family for fit in fits}) > 1
    lines = [
        f"Model {i}: {fit.spec.formula or count(fit.rank, 'coefficient')}"
        + f"; {fit.spec.family.name}" * families
        for i, fit in enumerate(fits)
    ]
    columns = {
        name: [getattr(fit, name) for fit in fits] for name in ("df_resid", "deviance", "aic")
    }
    table: ResultFrame = tabulate(tester, tests, "\n".join(lines), **columns)
    if any(t.name == "mixture" for t in tests.values()):
        table.attrs["title"] += "; boundary value, so an equal mixture of df − 1 and df"
    table.index = pd.RangeIndex(len(fits), name="model")
    table["df"] = table["df"].where(table.index > 0)
    return table
