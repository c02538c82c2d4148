"""Tests of the distribution about the mean: its variance, its zeros, its skewness, its tails."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from glmstats.arrays import Array, Matrix
from glmstats.data.sources import Block
from glmstats.diagnostics import simulation
from glmstats.diagnostics.alternatives import predictor_without_offset
from glmstats.diagnostics.observations import (
    places,
    require_interior,
    require_residuals,
)
from glmstats.errors import NotApplicableError, choose
from glmstats.families.counts import are_fractional
from glmstats.families.scalar import Family
from glmstats.fitted.fit import Fit
from glmstats.fitted.goodness import Goodness
from glmstats.fitted.overdispersion import (
    dean_score,
    estimates_variance,
    excess_squares,
    has_times_to_event,
    skewed_tail,
)
from glmstats.parallel import numerics
from glmstats.uncertainty.distributions import two_sided


@dataclass(frozen=True, repr=False)
class Excess:
    """A test of whether the data hold more of something than the model expects.

    Attributes
    ----------
    statistic : float
        A z score, which is positive for an excess.
    pvalue : float
    observed, expected : float
        The numbers of zeros; or Pearson's χ² and its degrees of freedom, which describe the
        dispersion but are not what Dean's statistic tests.
    """

    name: str
    statistic: float
    pvalue: float
    observed: float
    expected: float

    @property
    def ratio(self) -> float:
        """``observed`` over ``expected``."""
        return self.observed / self.expected

    def __repr__(self) -> str:
        p = "p < 1e-300" if self.pvalue < 1e-300 else f"p = {self.pvalue:.4g}"
        # Pearson's ratio can point the other way from Dean's test, so it is not printed beside p.
        size = "" if self.name == "Overdispersion" else f"ratio = {self.ratio:.4g}, "
        return f"{self.name} test: {size}z = {self.statistic:.5g}, {p}"


def _pvalue(z: float, skewness: float, alternative: str, step: float = 0.0) -> float:
    """Refer z, which moves by ``step``, to the χ² with its skewness or a heavier normal."""
    choose("alternative", alternative, ("greater", "less", "two-sided"))
    above, below = skewed_tail(z - step / 2, skewness), float(special.ndtr(z + step / 2))
    return {"greater": above, "less": below}.get(alternative, min(1.0, 2 * min(above, below)))


def _numeric(fit: Fit, what: str) -> Family:
    require_interior(fit, what)
    require_residuals(fit, what)
    if fit.is_sampled:
        raise NotApplicableError(
            f"{what} rests on the family's distribution, which says nothing of how a weighted "
            "sample varies. The design-based standard errors do not assume it. Use check() for "
            "the model of the mean."
        )
    return fit.family.as_exponential(what)


def refuse_times_to_event(fit: Fit, what: str) -> None:
    """Refuse rows of person-time, whose likelihood is Poisson's although their counts are not."""
    if has_times_to_event(fit):
        raise NotApplicableError(
            f"{what} takes the exposures as fixed, but no row has more than one event, as when "
            "follow-up ends at the event. A correct model of the rate then fails it."
        )


def overdispersion_test(fit: Fit, alternative: str = "greater") -> Excess:
    """Test whether counts, or shares of several trials, vary more than the family allows.

    This is Dean's (1992) adjusted score test. For Poisson it is
    z = Σ((y − μ)² − y + hμ) / √(2Σμ²). The p-value allows for the skewness of z.

    Parameters
    ----------
    alternative : {"greater", "less", "two-sided"}

    Returns
    -------
    Excess
        With ``statistic`` and ``pvalue``. Its ``ratio``, Pearson's χ² over its df, is another
        statistic, which weighs the rows differently and which ``pvalue`` does not test.
    """
    family = _numeric(fit, "The test for overdispersion")
    if estimates_variance(fit):
        raise NotApplicableError(
            f"This {family.name} model estimates its dispersion, so it cannot be overdispersed. "
            "Test the model in which the dispersion is fixed."
        )
    if fit.spec.uncounted and fit.is_robust and fit.options.scale is None:
        raise NotApplicableError(
            "The test for overdispersion needs counts, but the response times its var_weights is "
            "not whole, so its variance depends on its units. The sandwich does not assume one."
        )
    if (score := dean_score(fit)) is None:
        raise NotApplicableError(
            "Single trials cannot be overdispersed, since their mean fixes their variance. If "
            "rows share a subject or a site, use cov_type='cluster'."
        )
    p = _pvalue(*score, alternative)
    return Excess("Overdispersion", score[0], p, fit.pearson_chi2 / fit.scale, fit.df_resid)


def _require_counts(fit: Fit) -> None:
    family = _numeric(fit, "The test for excess zeros")
    counts = family.support.low == 0 and family.support.closed and family.dispersion is not None
    if not (counts and simulation.has_distribution(fit)):
        raise NotApplicableError(
            "The test for excess zeros is for counts with a likelihood and a fixed dispersion, "
            f"which this {family.name} model does not have."
        )
    if fit.goodness.rows.objective.source.sum(lambda b: int(are_fractional(b.y, b.var_weights))):
        raise NotApplicableError(
            "The test for excess zeros needs whole counts, but the response times its "
            "var_weights is not whole."
        )
    refuse_times_to_event(fit, "The test for excess zeros")
    if not fit.goodness.total(lambda y, eta, w: w * family.support.high + 0 * y > 1):
        raise NotApplicableError("In single trials, the model for the mean is that for the zeros.")


def _overfit(goodness: Goodness, root: Matrix, block: Block, p: Array) -> tuple[Array, Any]:
    """Return a block's share of the bias in Σp₀, which grows with the number of coefficients.

    One part is ½ Σ p₀″ Q, from the noise in η. The other comes from the bias of the estimates,
    which is −H⁻¹ times Firth's adjustment to the score or, for a shape, Cox and Reid's.
    """
    rows, f, zero = goodness.rows, goodness.rows.objective, np.zeros(len(block))
    eta, Q, w = rows.eta(block), rows.covariance(block, root), block.precisions
    _, u, W = goodness.family.terms(zero, eta[:1], w, "observed")
    assert u is not None
    assert W is not None
    noise = np.where(p > 0, p * (u[0] ** 2 - W[0]) * Q[:, 0, 0] / 2, 0.0)
    adjustment = [w * goodness.family.bias_score(eta[:1], Q)[0]]
    for step in 1e-6 * np.eye(len(eta))[1:, :, None]:
        low, high = (f.family.weight(block.y, z, w)[0] for z in (eta, eta + step))
        adjustment.append((low - high) / 2e-6 * Q[:, 0, 0])
    A = np.nan_to_num(adjustment) * block.frequencies
    return block.total(noise), f.predictor.score_sums(block.X, A)


def _chance_of_zero(goodness: Goodness, block: Block) -> Array:
    zero, eta = np.zeros(len(block)), goodness.eta(block)
    return np.exp(goodness.family.row_loglike(zero, eta, block.precisions, 1.0))


def _unexplained_zeros(goodness: Goodness, b: Array) -> float:
    """Return the sum of squares of 1[y = 0] − p₀, less b times each row's score."""
    rows, predictor = goodness.rows, goodness.rows.objective.predictor
    prepared = predictor.prepare(b)

    def squares(block: Block) -> Array:
        fitted = (predictor.change(block.X, prepared) * rows.score(block)).sum(axis=0)
        return block.total(((block.y == 0) - _chance_of_zero(goodness, block) - fitted) ** 2)

    return float(rows.objective.source.sum(squares))


def zero_inflation_test(fit: Fit, alternative: str = "greater") -> Excess:
    """Test whether counts hold more zeros than the model expects.

    The statistic is z = (Σ(1[y = 0] − p₀) + b) / √(Σp₀(1 − p₀) − cᵀH⁻¹c), where b and c are
    the bias and the gradient of the fitted Σp₀, and H is the information. The p-value allows
    for the skewness and discreteness of z.

    Parameters
    ----------
    alternative : {"greater", "less", "two-sided"}

    Returns
    -------
    Excess
        With ``statistic``, ``pvalue``, and the ``observed`` and ``expected`` zeros.
    """
    _require_counts(fit)
    goodness, shaped = fit.goodness, len(fit.spec.parameters.shapes) > 0
    rows, f = goodness.rows, goodness.rows.objective
    fisher = fit.inverse_root("expected")
    root = fit.inverse_root("observed") if shaped else fisher

    def sums(block: Block) -> tuple[Any, ...]:
        p = _chance_of_zero(goodness, block)
        u = f.family.terms(np.zeros(len(block)), rows.eta(block), block.weights, None).score
        counts = block.total(np.array([block.y == 0, p, p * (1 - p)]))
        slope = f.predictor.score_sums(block.X, np.where(p > 0, p * u, 0.0))
        return counts, slope, *_overfit(goodness, fisher, block, p)

    with numerics():
        (observed, expected, variance), slope, bias, adjustment = f.source.sum(sums)
        explained = root.T @ f.predictor.score(slope)
        variance -= explained @ explained
        if not fit.options.firth:
            bias -= explained @ (root.T @ f.predictor.score(adjustment))
        if shaped:  # the observed information is noisy, and may explain too much
            variance = max(variance, _unexplained_zeros(goodness, root @ explained))
        variance = max(variance, 1e-12)
    # What is left of the count moves in steps of about 1, so it is as skewed as a Poisson count.
    z = float((observed - expected + bias) / variance**0.5)
    p = _pvalue(z, variance**-0.5, alternative, step=variance**-0.5)
    return Excess("Excess zeros", z, p, float(observed), max(float(expected), 1e-300))


def variance_trend(fit: Fit) -> float:
    """Return a z score that is positive if the variance grows faster with μ than V(μ) does.

    It correlates the squared residuals with η, as Koenker's (1981) test does, and takes the
    larger of two estimates of the variance, since those squares are very skewed. As for a rate,
    η leaves out any offset.
    """
    family, goodness, phi = _numeric(fit, "The test of the variance"), fit.goodness, fit.scale
    estimated = predictor_without_offset(fit)

    def parts(block: Block) -> Array:
        eta = goodness.eta(block)
        m, V, _ = excess_squares(family, block.y, eta, block.precisions, phi)
        x = np.where(V > 0, estimated(block)[0] * np.sign(family.mean_deriv(eta)[0, 0]), 0.0)
        return np.array([V > 0, x, m])

    source = goodness.rows.objective.source
    n, *sums = source.sum(lambda block: block.total(parts(block)))

    def products(block: Block) -> Array:
        used, x, m = parts(block)
        x, m = used * (x - sums[0] / n), used * (m - sums[1] / n)
        return block.total(np.array([x * m, x * x, m * m, (x * m) ** 2]))

    xm, xx, mm, both = source.sum(products)
    if not (xx > 1e-20 * sums[0] ** 2 / n and both > 0):
        raise NotApplicableError("All rows have the same mean.")
    return float(xm / max(xx * mm / n, both) ** 0.5)


def skewness(fit: Fit) -> tuple[float, float]:
    """Return the skewness of continuous quantile residuals, and D'Agostino's (1970) p-value."""
    family, goodness, n = _numeric(fit, "The test of shape"), fit.goodness, fit.n
    atom = family.support.closed and np.isfinite(family.support[:2]).any()
    if atom or not family.has_likelihood or n < 8:
        raise NotApplicableError("The test of shape needs a continuous distribution.")
    phi = goodness.ml_dispersion

    def powers(y: Array, eta: Array, w: Array) -> Array:
        r = simulation.normal_scores(simulation.bounds(family, y, eta, w, phi), 0.5)
        return np.array([r, r * r, r * r * r])

    m1, m2, m3 = goodness.total(powers) / n
    g = float((m3 - 3 * m1 * m2 + 2 * m1**3) / (m2 - m1**2) ** 1.5)
    kurtosis = (
        3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    )
    spread = np.sqrt(2 * (kurtosis - 1)) - 1
    y = g * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)) * (spread - 1) / 2)
    return g, float(two_sided(np.arcsinh(y) / np.sqrt(np.log(spread) / 2), np.inf))


def outlier(fit: Fit) -> tuple[int, float]:
    """Return the fitted row whose response is least likely, and its Bonferroni p-value."""
    family, goodness = _numeric(fit, "The test for outliers"), fit.goodness
    if not simulation.has_distribution(fit) or family.support.high == 1:
        raise NotApplicableError("The test for outliers needs an unbounded distribution.")
    phi = goodness.ml_dispersion if simulation.maximises_dispersion(fit) else fit.scale

    def least_likely(block: Block) -> list[tuple[float, float, int]]:
        eta, w = goodness.eta(block), block.precisions
        r = family.residuals("deviance", block.y, eta) * np.sqrt(w)
        k = min(20, (len(r) - 1) // 2)
        order = np.argpartition(r, [k, -k - 1]) if len(r) else np.arange(0)
        far = np.append(order[: k + 1], order[-k - 1 :])  # the distribution function may be slow
        lower, upper, size = simulation.bounds(family, block.y[far], eta[:, far], w[far], phi)
        # Where the upper tail has lost its digits, that of the deviance residual stands in.
        above = np.where(lower < 1 - 1e-13, 1 - lower, two_sided(size, np.inf) / 2)
        tails = zip(2 * np.minimum(upper, above), -np.abs(r[far]), places(block, far), strict=True)
        return sorted(tails)[:1]

    p, _, row = min(goodness.rows.objective.source.sum(least_likely))
    return row, min(1.0, float(p * fit.n))
