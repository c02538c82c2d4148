"""Compare models that were fitted apart, once it is certain that one contains the other.

Names cannot tell: a line is within a spline, a factor is within a finer one, and an offset fixes
a coefficient. So a random predictor from the smaller model is projected on the larger one's
columns. If the smaller is not nested, almost surely something is left over.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.sources import Block
from glmstats.errors import InputError, count
from glmstats.families.base import RowTerms
from glmstats.fitting.fit import objective_for
from glmstats.fitting.objective import Objective, add_diagonal
from glmstats.inference.anova import tabulate
from glmstats.inference.comparisons import Submodel, Tester, whole
from glmstats.inference.estimate import Test
from glmstats.inference.fit import Fit
from glmstats.inference.frames import ResultFrame
from glmstats.inference.refits import Refits
from glmstats.lazy import cached_property
from glmstats.linalg.cholesky import Cholesky, cholesky
from glmstats.parallel import numerics


class NotNestedError(InputError):
    """Two models cannot be compared by a test."""


def gather(f: Objective, values: Callable[[Block], Array]) -> Array:
    """Put the blocks' values end to end."""
    return np.concatenate(f.source.sum(lambda block: [values(block)]), axis=-1)


@dataclass(frozen=True)
class _Span:
    """The values that a model's predictors can take. K of them decide the means."""

    f: Objective
    K: int

    @staticmethod
    def of(fit: Fit) -> "_Span":
        return _Span(fit.solution.objective, fit.family.K)

    @cached_property
    def origin(self) -> Array:
        """The predictors when every free coordinate is zero."""
        predictor, K = self.f.predictor, self.K
        bound = predictor.bind(self.f.theta(np.zeros(self.f.size)))
        return gather(self.f, lambda b: predictor.eta(b.X, bound, b.offset)[:K])

    def along(self, x: Array) -> Array:
        """Return the change in the predictors that a change in the coordinates makes."""
        predictor, K = self.f.predictor, self.K
        bound = predictor.bind(self.f.direction(x))
        return gather(self.f, lambda b: predictor.eta(b.X, bound)[:K])

    def random(self, rng: np.random.Generator) -> Array:
        """Return a change to which every column contributes about as much."""
        sizes = rng.uniform(1, 2, self.f.size) * rng.choice([-1, 1], self.f.size)
        return self.along(sizes / self.f.x_scale)

    def transpose(self, v: Array) -> Array:
        """Apply the transpose of `along`."""
        f, v = self.f, np.pad(v, ((0, self.f.family.K - self.K), (0, 0)))
        return f.pull(f.accumulate(f.source, lambda b: (b, RowTerms(0, v[:, b.rows], None)))).score

    @cached_property
    def _gram(self) -> Cholesky:
        f, diagonal = self.f, np.equal(*self.f.predictor.pairs)

        def identity(block: Block) -> tuple[Block, RowTerms]:
            return block, RowTerms(0.0, None, np.outer(diagonal, np.ones(len(block))))

        G = f.pull(f.accumulate(f.source, identity)).information
        factor = cholesky(add_diagonal(G, 1e-13 * G.diagonal()))
        assert factor is not None
        return factor

    def residual(self, v: Array) -> Array:
        """Return what least squares leaves of v. Repeating it removes the rounding error."""
        for _ in range(3 if self.f.size else 0):
            v = v - self.along(self._gram.solve(self.transpose(v)))
        return v

    def contains(self, v: Array, size: float) -> bool:
        """Say whether v is a possible change, to within rounding error in numbers of this size."""
        return not v.any() or bool(np.abs(self.residual(v)).max() <= 1e-8 * size)


def _same_observations(a: Fit, b: Fit) -> None:
    remedy = "Fit both to the rows that are complete in every variable, with subset= or dropna()."
    if a.sample.rows != b.sample.rows:
        raise NotNestedError(
            f"were fitted to different rows: {a.sample.rows:,} and {b.sample.rows:,}. {remedy}"
        )

    def differences(values: Callable[[Block], Array | None]) -> int:
        def filled(block: Block) -> Array:
            return np.ones(len(block)) if (v := values(block)) is None else v

        u, v = (gather(fit.solution.objective, filled) for fit in (a, b))
        return int((~np.isclose(u, v, rtol=1e-12, atol=0)).sum())

    if n := differences(lambda block: block.y):
        labels = a.sample.index, b.sample.index
        if labels[0] is not None and labels[1] is not None and not labels[0].equals(labels[1]):
            raise NotNestedError(f"were fitted to different rows, or in another order. {remedy}")
        raise NotNestedError(
            f"have different responses: {a.spec.response!r} and {b.spec.response!r} differ in "
            f"{count(n, 'row')}, so their likelihoods are of different data."
        )
    for role, values in (
        ("var_weights", lambda block: block.var_weights),
        ("freq_weights", lambda block: block.freq_weights),
    ):
        if n := differences(values):
            raise NotNestedError(f"have different weights: {role} differ in {count(n, 'row')}.")


def _fixed_shape(small: Fit, big: Fit) -> float | None:
    """Return the shape at which the larger model's family is the smaller one's, if there is one."""
    family, own = big.solution.objective.family, small.solution.objective.family
    kinds = [(f.link, f.dispersion, f.has_likelihood) for f in (family, own)]
    if not family.n_shape or own.n_shape or kinds[0] != kinds[1]:
        return None
    value, rows = small.shape.get(next(iter(big.shape)), (0.0,))[0], small.goodness.rows

    def loss(block: Block) -> float:
        eta = np.vstack([rows.eta(block), np.full(len(block), value)])
        return family.terms(block.y, eta, block.weights, None).loss

    same = np.isclose(rows.objective.source.sum(loss), small.solution.maximum.loss, 1e-9, 1e-9)
    return value if same else None


def _check(small: Fit, big: Fit) -> float | None:
    """Refuse models that are not nested. Return the shape that the smaller one fixes, if any."""
    a, b = small.spec.family, big.spec.family
    shape, same = None, a.for_null() == b.for_null()
    if same or (a.K == 1 and big.family.K == 1):
        _same_observations(small, big)
    if not same and (shape := _fixed_shape(small, big)) is None:
        raise NotNestedError(
            f"are not nested: their families or links differ, {a!r} and {b!r}. Compare their AICs."
        )
    for option in ("firth", "cov_type", "scale"):
        if (given := getattr(small.options, option)) != (other := getattr(big.options, option)):
            raise NotNestedError(f"were fitted with different {option}: {given!r} and {other!r}.")
    inner, outer = _Span.of(small), _Span.of(big)
    probe = inner.random(np.random.default_rng(0))
    if not outer.contains(probe, np.abs(probe).max()):
        raise NotNestedError(
            "are not nested: each has predictors that the other cannot reproduce. Compare their "
            "AICs, or test each against a model with the terms of both."
        )
    size = max(np.abs(inner.origin).max(), np.abs(outer.origin).max())
    if not outer.contains(inner.origin - outer.origin, size):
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
    inner, outer, rng = _Span.of(small), _Span.of(big), np.random.default_rng(0)
    f = objective_for(big.sample, outer.f.family, big.spec.loadings)[0]
    user = _Span(f, outer.K)
    R, q = np.zeros((df, f.size)), np.zeros(df)
    for i in range(df):
        v = inner.residual(outer.random(rng))
        v /= np.linalg.norm(v)
        R[i], q[i] = user.transpose(v), np.sum(v * (inner.origin - user.origin))
    R *= (np.abs(R) > 1e-12 * f.scale * f.rows**0.5).any(axis=0)
    return R[:, : len(big.spec.loadings.names)], q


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
        comparable = g.penalty is None and f.family.for_null() == g.family.for_null()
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


def _size(fit: Fit) -> int:
    return fit.solution.objective.size


def sequence(fits: Sequence[Fit], test: str | None) -> Any:
    """Return a row for each model, with its test against the one before."""
    tester = Tester.of(max(fits, key=_size), test)
    tests = {"model 0": Test.of("", np.nan, 0)}
    for i, pair in enumerate(pairwise(fits)):
        small, big = sorted(pair, key=_size)
        own = tester if tester.refits else Tester.of(big, test)
        tests[f"model {i + 1}"] = compare(own, small, big, f"Models {i} and {i + 1}")
    families = len({fit.spec.family for fit in fits}) > 1
    lines = [
        f"Model {i}: {fit.spec.formula or count(fit.rank, 'coefficient')}"
        + f"; {fit.spec.family!r}" * families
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
