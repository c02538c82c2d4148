"""Score tests for what the linear predictor leaves out. None of them needs another fit.

An alternative is η + Zγ. With Z̃ for the part of Z that the model's own columns do not explain,
the score for γ is U = Σ Z̃ᵀu, and its variance is φ Σ Z̃ᵀWZ̃.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glmstats.arrays import Array, Matrix
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.families.power import Gaussian
from glmstats.fitting.objective import Objective
from glmstats.fitting.predictor import Predictor
from glmstats.inference import sandwich
from glmstats.inference.diagnostics.influence import deleted_score
from glmstats.inference.diagnostics.rows import (
    NotApplicableError,
    design_columns,
    frequencies,
    require_interior,
    require_residuals,
)
from glmstats.inference.estimate import Test
from glmstats.inference.fit import Fit
from glmstats.inference.scores import Contributions
from glmstats.parallel import numerics


@dataclass(frozen=True)
class Probe:
    """An alternative. ``columns`` gives Z for a block, of shape (width, K, rows)."""

    name: str
    width: int
    columns: Callable[[Block], Array]


@dataclass(frozen=True)
class Score:
    """A probe's χ², by the model's variance, by the rows' own, and on request by the jackknife."""

    name: str
    df: int
    model: float
    empirical: float
    jackknife: Callable[[], float]


def squared_predictor(fit: Fit) -> Probe:
    """Return Pregibon's alternative to the link, η + γη²."""
    predictor, K = fit.goodness.rows.objective.predictor, fit.family.K
    bound = predictor.bind(fit.goodness.rows.theta)  # finite, even under separation
    return Probe("link", 1, lambda b: predictor.eta(b.X, bound, b.offset)[None, :K] ** 2)


def column_probe(name: str, columns: Array, power: int, directions: Array) -> Probe:
    """Return the alternative that adds a power of some columns of X along each direction of η."""

    def added(block: Block) -> Array:
        Z = design_columns(block, columns)[:, None, None] ** power * directions[:, :, None]
        return Z.reshape(-1, *Z.shape[2:])

    return Probe(name, len(columns) * len(directions), added)


def _pieces(
    rows: Contributions, probes: Sequence[Probe], block: Block
) -> Iterator[tuple[Block, Array, Array]]:
    """Yield short runs of a block's rows, each with its Z and its W, of shape (K, K, rows)."""
    step = max(256, 2**19 // (rows.K * sum(probe.width for probe in probes)))
    for start in range(0, len(block), step):
        part = block.take(slice(start, start + step))
        Z = np.concatenate([probe.columns(part) for probe in probes])
        yield part, Z, np.ascontiguousarray(rows.weight(part).T)


def _times(W: Array, Z: Array) -> Array:
    """Return WZ for each row."""
    return np.einsum("klm,rlm->rkm", W, Z)


def _regress(fit: Fit, probes: Sequence[Probe]) -> tuple[Array, Array]:
    """Return the coefficients of each added column on the model's, and its sum of squares."""
    rows, root = fit.goodness.rows, fit.inverse_root("expected")
    predictor, width = rows.objective.predictor, sum(probe.width for probe in probes)
    shapes = rows.objective.family.K - rows.K  # they are orthogonal to the mean

    def sums(block: Block) -> Array:
        total = np.zeros((width, predictor.size + 1))
        for part, Z, W in _pieces(rows, probes, block):
            WZ = _times(W * frequencies(part), Z)
            total[:, -1] += np.einsum("rkm,rkm->r", WZ, Z)
            WZ = np.pad(WZ, ((0, 0), (0, shapes), (0, 0))) if shapes else WZ
            total[:, :-1] += predictor.score(predictor.score_sums(part.X, WZ), (width,))
        return total

    total = rows.objective.source.sum(sums)
    return (root @ (root.T @ total[:, :-1].T)).T, total[:, -1]


@dataclass(frozen=True)
class _Unexplained:
    """Z̃ = Z − JB, for some probes.

    Given the ``root`` of the inverse information, variances use each row's score at the fit
    without that row, as HC3 does.
    """

    rows: Contributions
    probes: Sequence[Probe]
    B: Array
    root: Matrix | None = None

    def pieces(self, block: Block) -> Iterator[tuple[Array, ...]]:
        """Yield Z̃, W, u, the u for variances, and the frequencies."""
        rows, predictor = self.rows, self.rows.objective.predictor
        bound = predictor.bind(self.B)
        for part, Z, W in _pieces(rows, self.probes, block):
            Z -= predictor.eta(part.X, bound)[:, : rows.K]
            u = v = rows.score(part)[: rows.K]
            if self.root is not None:
                v = np.nan_to_num(deleted_score(u, W.T @ rows.covariance(part, self.root)))
            yield Z, W, u, v, frequencies(part)

    def sums(self, block: Block) -> tuple[Any, ...]:
        """Return a block's share of U, of its variance, and of the squares of its terms."""
        r = len(self.B)
        U, V, M = np.zeros(r), np.zeros((r, r)), np.zeros((r, r))
        for Z, W, u, v, f in self.pieces(block):
            e = np.einsum("rkm,km->rm", Z, v)
            U, M = U + np.tensordot(Z, u * f), M + (e * f) @ e.T
            V = V + _times(W * f, Z).reshape(r, -1) @ Z.reshape(r, -1).T
        return U, V, M

    def meat(self, fit: Fit) -> Array:
        """Return the variance of U by the fit's own kind of sandwich."""
        r, options = len(self.B), fit.options
        layout = Layout(np.arange(r), r)

        # A regression of ones on the terms of U has exactly those terms as its scores, at zero.
        def regression(block: Block) -> Block:
            terms = (np.einsum("rkm,km->rm", Z, v) for Z, _, _, v, _ in self.pieces(block))
            X, y = Design(layout, np.hstack([np.empty((r, 0)), *terms])), np.ones(len(block))
            return replace(block, X=X, y=y, var_weights=None, offset=None, fate=None)

        source, plain = self.rows.objective.source.map(regression), Predictor.plain(layout)
        ones = Objective(source, Gaussian(), plain, fit.n, fit.sample.rows, np.ones(1), np.ones(r))
        rows, keywords = Contributions(ones, np.zeros(r), 1), options.cov_kwds or {}
        meat = sandwich.meat(fit.cov_type, keywords, rows, fit.sample, None, fit.df_resid)
        return np.asarray(meat.matrix)

    def jackknife(self, T: Array, z: Array) -> float:
        """Return the Wald statistic of one step to the alternative, with HC3's variance.

        TZ̃ has the identity as its information, and z as its score.
        """

        def sums(block: Block) -> Array:
            M = np.zeros((len(z), len(z)))
            for Z, W, u, _, f in self.pieces(block):
                Z = np.tensordot(T, Z, 1)
                WZ = _times(W, Z)
                e = np.einsum("rkm,km->rm", Z, u - np.tensordot(z, WZ, 1))
                e /= np.maximum(1 - np.einsum("rkm,rkm->m", Z, WZ), 1e-8)
                M += (e * f) @ e.T
            return M

        with numerics():
            return _quadratic(z, self.rows.objective.source.sum(sums))


def _quadratic(U: Array, M: Array) -> float:
    return float(U @ np.linalg.pinv(M, 1e-12, hermitian=True) @ U)


def score_tests(fit: Fit, probes: Sequence[Probe], leverage: bool) -> list[Score]:
    """Test each alternative by itself, leaving out those that the model already holds.

    With ``leverage``, the empirical variance allows for the fit's pull towards each row.
    """
    if not probes:
        return []
    rows, scores, end = fit.goodness.rows, [], 0
    with numerics():
        B, squares = _regress(fit, probes)
        together = _Unexplained(rows, probes, B, fit.inverse_root("expected") if leverage else None)
        U, V, M = rows.objective.source.sum(together.sums)
        if fit.options.cov_type in sandwich.KEYWORDS:  # the rows are not independent
            M = together.meat(fit)
        for probe in probes:
            own = slice(end, end := end + probe.width)
            size = np.where(squares[own] > 0, squares[own], np.inf) ** -0.5
            values, vectors = np.linalg.eigh(V[own, own] * size * size[:, None])
            if (new := values > max(1e-16, 1e-10 * values[-1])).any():
                T = vectors[:, new].T * size / np.sqrt(values[new, None])
                z = T @ U[own]
                model, empirical = float(z @ z / fit.scale), _quadratic(z, T @ M[own, own] @ T.T)
                jackknife = partial(_Unexplained(rows, [probe], B[own]).jackknife, T, z)
                scores.append(Score(probe.name, len(z), model, empirical, jackknife))
    return scores


def link_test(fit: Fit) -> Test:
    """Test the link by the score for η²."""
    require_interior(fit, "The link test")
    require_residuals(fit, "The link test")
    scores = score_tests(fit, [squared_predictor(fit)], fit.options.cov_type in ("HC2", "HC3"))
    if not scores:
        raise NotApplicableError(
            "This model gives the same fit under any link, since it has a parameter for each "
            "distinct mean or separates every row. There is no link to test."
        )
    statistic = scores[0].empirical if fit.is_robust else scores[0].model
    return Test.of("Link", statistic, 1, fit.coefficients.df)
