"""Score tests for what the linear predictor leaves out. None of them needs another fit.

An alternative is η + Zγ. With Z̃ for the part of Z that the model's own columns do not explain,
the score for γ is U = Σ Z̃ᵀu, and its variance is φ Σ Z̃ᵀWZ̃. The columns explain Z whatever
constraints their coefficients are under, so that a false constraint does not pass for a curve.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from glmstats.arrays import Array, Computed, Matrix, dense, row_squares
from glmstats.data.design import Design, Layout
from glmstats.data.sources import Block
from glmstats.diagnostics.influence import deleted_score
from glmstats.diagnostics.observations import sampling_weights
from glmstats.errors import NotApplicableError
from glmstats.families.power_variance import Gaussian
from glmstats.fitted.fit import Fit
from glmstats.parallel import numerics
from glmstats.solver.objective import Objective
from glmstats.solver.predictor import Predictor
from glmstats.uncertainty import sandwich
from glmstats.uncertainty.estimate import Test
from glmstats.uncertainty.scores import Contributions

_HELD = 1e-10  # the model holds a probe if it leaves less than this share of it unexplained
_ROUNDING = 1e-13  # a share below this is rounding error in a sum of squares


@dataclass(frozen=True)
class Probe:
    """An alternative. ``columns`` gives Z for a block, of shape (width, K, rows)."""

    name: str
    width: int
    columns: Callable[[Block], Array]


@dataclass(frozen=True)
class Score:
    """A probe's χ², by the model's variance, by the rows' own, and on request by the jackknife.

    If the model already holds the probe, ``df`` is 0 and ``held_by`` has the columns that make it.
    """

    name: str
    df: int
    model: float = np.nan
    empirical: float = np.nan
    jackknife: Callable[[], float] = lambda: np.nan
    held_by: frozenset[int] = frozenset()


def _pieces(
    rows: Contributions, probes: Sequence[Probe], block: Block
) -> Iterator[tuple[Block, Array, Array]]:
    """Yield short runs of a block's rows, each with its Z and its W, of shape (K, K, rows)."""
    step = max(256, 2**19 // (rows.K * sum(probe.width for probe in probes)))
    for start in range(0, len(block), step):
        part = block.take(slice(start, start + step))
        Z = np.concatenate([probe.columns(part) for probe in probes])
        yield part, Z, np.ascontiguousarray(rows.weight(part).T)


def _times(W: Array, Z: Array) -> Computed:
    """Return WZ for each row."""
    return np.einsum("klm,rlm->rkm", W, Z)


def _unconstrained_root(fit: Fit) -> Matrix:
    """Return a root of the inverse information, as if no constraint tied the coefficients."""
    if fit.spec.constraints is None:
        return fit.inverse_root("expected")
    rows = fit.goodness.rows
    H = dense(rows.objective.likelihood(rows.theta, "expected").information)
    return _whitening(H, H.diagonal()).T


def _whitening(V: Array, squares: Array) -> Computed:
    """Return T with TVTᵀ = I, without the directions in which V is nothing beside ``squares``."""
    size = np.where(squares > 0, squares, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(V * size * size[:, None])
    kept = (values > _ROUNDING * max(1.0, values[-1])) & (values[-1] > _HELD)
    return vectors[:, kept].T * size / np.sqrt(values[kept, None])


def _regress(fit: Fit, probes: Sequence[Probe], root: Matrix) -> tuple[Array, Array]:
    """Return the coefficients of each added column on the model's, and its sum of squares."""
    rows = fit.goodness.rows
    predictor, width = rows.objective.predictor, sum(probe.width for probe in probes)
    shapes = rows.objective.family.K - rows.K  # they are orthogonal to the mean

    def sums(block: Block) -> Array:
        total = np.zeros((width, predictor.size + 1))
        for part, Z, W in _pieces(rows, probes, block):
            WZ = _times(W * part.frequencies, Z)
            total[:, -1] += np.einsum("rkm,rkm->r", WZ, Z)
            WZ = np.pad(WZ, ((0, 0), (0, shapes), (0, 0))) if shapes else WZ
            total[:, :-1] += predictor.score(predictor.score_sums(part.X, WZ), (width,))
        return total

    total = rows.objective.source.sum(sums)
    return (root @ (root.T @ total[:, :-1].T)).T, total[:, -1]


def nearest_parameters(fit: Fit, probe: Probe) -> Computed:
    """Return, for each added column, the user's parameters that come closest to making it."""
    return fit.report(_regress(fit, [probe], _unconstrained_root(fit))[0].T).T


@dataclass(frozen=True)
class _Unexplained:
    """Z̃ = Z − JB, for some probes.

    Given the ``root`` of the inverse information, variances use each row's score at the fit
    without that row, as HC3 does. If ``sampled``, a row is one observation whatever its weight.
    """

    rows: Contributions
    probes: Sequence[Probe]
    B: Array
    root: Matrix | None = None
    sampled: bool = False

    def pieces(self, block: Block) -> Iterator[tuple[Array, ...]]:
        """Yield Z̃, W, u, the u for variances, and the frequencies."""
        rows, predictor = self.rows, self.rows.objective.predictor
        prepared = predictor.prepare(self.B)
        for part, Z, W in _pieces(rows, self.probes, block):
            Z -= predictor.change(part.X, prepared)[:, : rows.K]
            u = v = rows.score(part)[: rows.K]
            if self.root is not None:
                own = W * sampling_weights(part, self.sampled)
                v = np.nan_to_num(deleted_score(u, own.T @ rows.covariance(part, self.root)))
            yield Z, W, u, v, part.frequencies

    def sums(self, block: Block) -> tuple[Any, ...]:
        """Return a block's share of U, of its variance, and of the squares of its terms."""
        r = len(self.B)
        U, V, M = np.zeros(r), np.zeros((r, r)), np.zeros((r, r))
        for Z, W, u, v, f in self.pieces(block):
            e = np.einsum("rkm,km->rm", Z, v)
            U, M = U + np.tensordot(Z, u * f), M + (e * (f * f if self.sampled else f)) @ e.T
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
            return replace(block, X=X, y=y, var_weights=None, offset=None, divergence=None)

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
    """Return UᵀM⁻¹U, or NaN if M is no variance, as can happen with crossed clusters."""
    values = np.linalg.eigvalsh(M)
    if values[0] < -1e-8 * values[-1]:
        return np.nan
    return float(U @ np.linalg.pinv(M, 1e-12, hermitian=True) @ U)


def _holders(fit: Fit, root: Matrix, B: Array, squares: Array) -> Computed:
    """Mark, for each added column, the user's parameters that it cannot be made without."""
    supplied = fit.report(B.T).T ** 2  # over its variance, a coefficient's own share of the squares
    return supplied > 1e-8 * np.outer(squares, row_squares(fit.report(root)))


def score_tests(fit: Fit, probes: Sequence[Probe], leverage: bool) -> list[Score]:
    """Test each alternative by itself.

    With ``leverage``, the empirical variance allows for the fit's pull towards each row.
    """
    rows, column, scores, end = fit.goodness.rows, fit.spec.reported.column, [], 0
    with numerics():
        root = _unconstrained_root(fit)
        B, squares = _regress(fit, probes, root)
        pull = fit.inverse_root("expected") if leverage else None
        together = _Unexplained(rows, probes, B, pull, fit.is_sampled)
        U, V, M = rows.objective.source.sum(together.sums)
        if fit.cov_type in sandwich.KEYWORDS:  # the rows are not independent
            M = together.meat(fit)
        holders = _holders(fit, root, B, squares)
        for probe in probes:
            own = slice(end, end := end + probe.width)
            if not len(T := _whitening(V[own, own], squares[own])):
                held_by = frozenset(column[holders[own].any(axis=0)].tolist())
                scores.append(Score(probe.name, 0, held_by=held_by))
                continue
            z = T @ U[own]
            model, empirical = float(z @ z / fit.scale), _quadratic(z, T @ M[own, own] @ T.T)
            jackknife = partial(_Unexplained(rows, [probe], B[own]).jackknife, T, z)
            scores.append(Score(probe.name, len(z), model, empirical, jackknife))
    return scores


def single_test(fit: Fit, name: str, probe: Probe) -> Test | None:
    """Test one alternative by the fit's own kind of variance; None if the model holds it."""
    (score,) = score_tests(fit, [probe], fit.cov_type in ("HC2", "HC3"))
    statistic = score.empirical if fit.is_robust else score.model
    if score.df and np.isnan(statistic):
        raise NotApplicableError(
            "The crossed clusters give this test's score a variance that is not positive. "
            "Cluster in one way."
        )
    return Test.of(name, statistic, score.df, fit.coefficients.df) if score.df else None
