"""Score tests for what the linear predictor leaves out. None of them needs another fit.

An alternative is η + Zγ. With Z̃ for the part of Z that the model's own columns do not explain,
the score for γ is U = Σ Z̃ᵀu, and its variance is φ Σ Z̃ᵀWZ̃.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block, Source
from glmstats.families.power import Gaussian
from glmstats.fitting.objective import Objective
from glmstats.fitting.predictor import Predictor
from glmstats.inference import sandwich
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
    """A probe's score statistic, by the model's variance and by the rows' own."""

    name: str
    df: int
    model: float
    empirical: float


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
    """Yield short runs of a block's rows, each with its Z and its weights, counting frequency."""
    step = max(256, 2**19 // (rows.K * sum(probe.width for probe in probes)))
    for start in range(0, len(block), step):
        part = block.take(slice(start, start + step))
        Z = np.concatenate([probe.columns(part) for probe in probes])
        yield part, Z, np.ascontiguousarray(rows.weight(part).T) * frequencies(part)


def _regress(fit: Fit, probes: Sequence[Probe]) -> tuple[Array, Array]:
    """Return the coefficients of each added column on the model's, and its sum of squares."""
    rows, root = fit.goodness.rows, fit.inverse_root("expected")
    predictor, width = rows.objective.predictor, sum(probe.width for probe in probes)
    shapes = rows.objective.family.K - rows.K  # they are orthogonal to the mean

    def sums(block: Block) -> Array:
        total = np.zeros((width, predictor.size + 1))
        for part, Z, W in _pieces(rows, probes, block):
            WZ = np.einsum("klm,rlm->rkm", W, Z)
            total[:, -1] += np.einsum("rkm,rkm->r", WZ, Z)
            WZ = np.pad(WZ, ((0, 0), (0, shapes), (0, 0))) if shapes else WZ
            total[:, :-1] += predictor.score(predictor.score_sums(part.X, WZ), (width,))
        return total

    total = rows.objective.source.sum(sums)
    return (root @ (root.T @ total[:, :-1].T)).T, total[:, -1]


def _meat(fit: Fit, scores: Source[Block], width: int) -> Array:
    """Return the fit's own kind of sandwich meat for scores that are held as the rows of X."""
    # A regression of ones on the scores has exactly those scores, at zero.
    predictor, one = Predictor.plain(Layout(np.arange(width), width)), np.ones(1)
    ones = Objective(scores, Gaussian(), predictor, fit.n, fit.sample.rows, one, np.ones(width))
    rows, options = Contributions(ones, np.zeros(width), 1), fit.options
    kind, keywords = options.cov_type, options.cov_kwds or {}
    return np.asarray(sandwich.meat(kind, keywords, rows, fit.sample, None, fit.df_resid).matrix)


def _quadratic(U: Array, M: Array) -> float:
    return float(U @ np.linalg.pinv(M, 1e-12, hermitian=True) @ U)


def score_tests(fit: Fit, probes: Sequence[Probe]) -> list[Score]:
    """Test each alternative by itself, leaving out those that the model already holds."""
    if not probes:
        return []
    rows, width = fit.goodness.rows, sum(probe.width for probe in probes)
    predictor, source, layout = (
        rows.objective.predictor,
        rows.objective.source,
        Layout(np.arange(width), width),
    )
    with numerics():
        B, squares = _regress(fit, probes)
        bound = predictor.bind(B)

        def residualised(block: Block) -> Iterator[tuple[Array, Array, Array, Array]]:
            for part, Z, W in _pieces(rows, probes, block):
                Z -= predictor.eta(part.X, bound)[:, : rows.K]
                yield (
                    Z,
                    W,
                    np.einsum("rkm,km->rm", Z, rows.score(part)[: rows.K]),
                    frequencies(part),
                )

        def sums(block: Block) -> tuple[Any, ...]:
            U, V, M = np.zeros(width), np.zeros((width, width)), np.zeros((width, width))
            for Z, W, e, f in residualised(block):
                WZ = np.einsum("klm,rlm->rkm", W, Z).reshape(width, -1)
                U, V, M = U + e @ f, V + WZ @ Z.reshape(width, -1).T, M + (e * f) @ e.T
            return U, V, M

        def as_design(block: Block) -> Block:
            e = np.hstack([np.empty((width, 0)), *(piece[2] for piece in residualised(block))])
            y, f = np.ones(len(block)), block.freq_weights
            return Block(Design(layout, e), y, freq_weights=f, rows=block.rows)

        U, V, M = source.sum(sums)
        if fit.options.cov_type in sandwich.KEYWORDS:  # the rows are not independent
            M = _meat(fit, source.map(as_design), width)
        scores, ends = [], np.cumsum([probe.width for probe in probes])
        for probe, end in zip(probes, ends, strict=True):
            own = slice(end - probe.width, end)
            size = np.where(squares[own] > 0, squares[own], np.inf) ** -0.5
            values, vectors = np.linalg.eigh(V[own, own] * size * size[:, None])
            new = values > max(1e-16, 1e-10 * values[-1])
            if new.any():
                T = vectors[:, new].T * size / np.sqrt(values[new, None])
                z = T @ U[own]
                empirical = _quadratic(z, T @ M[own, own] @ T.T)
                scores.append(Score(probe.name, len(z), float(z @ z / fit.scale), empirical))
    return scores


def link_test(fit: Fit) -> Test:
    """Test the link by the score for η²."""
    require_interior(fit, "The link test")
    require_residuals(fit, "The link test")
    scores = score_tests(fit, [squared_predictor(fit)])
    if not scores:
        raise NotApplicableError(
            "This model gives the same fit under any link, since it has a parameter for each "
            "distinct mean. There is no link to test."
        )
    statistic = scores[0].empirical if fit.is_robust else scores[0].model
    return Test.of("Link", statistic, 1, fit.coefficients.df)
