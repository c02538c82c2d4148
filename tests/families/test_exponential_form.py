"""f(y) = h(y, φ) exp((θ T(y) − a(θ)) / φ), and what follows from it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from glmstats import InputError, families, links
from glmstats.data.columns import Column
from glmstats.formula.response import Response
from validation.core.extensions import Geometric

MU = np.array([0.1, 0.45, 0.7, 0.9])
PI = np.array([[0.1, 0.2, 0.7], [0.5, 0.3, 0.2], [0.25, 0.7, 0.05], [0.3, 0.3, 0.4]]).T
AMOUNTS, COUNTS = np.array([0.02, 0.5, 1.3, 6.0]), np.array([0.0, 1.0, 3.0, 40.0])
SUCCESSES = np.array([0.0, 1.0, 3.0, 5.0])
THREE_CLASSES = Response("y", (Column(np.arange(3), "integer"),))


def compound_poisson(y, mu, phi, p):
    """Return the log-density of a Poisson number of gamma amounts, summed term by term."""
    rate, scale = mu ** (2 - p) / (phi * (2 - p)), phi * (p - 1) * mu ** (p - 1)
    n = np.arange(1, 400)[:, None]
    terms = stats.poisson.logpmf(n, rate) + stats.gamma.logpdf(y, n * (2 - p) / (p - 1), 0, scale)
    return np.where(y == 0, -rate, special.logsumexp(terms, axis=0))


# The family, the responses, φ, and the log-density from elsewhere.
DENSITIES = {
    "normal": (families.Gaussian(), -AMOUNTS, 0.3, stats.norm.logpdf(-AMOUNTS, MU, 0.3**0.5)),
    "Bernoulli": (families.Binomial(), COUNTS % 2, 1.0, stats.bernoulli.logpmf(COUNTS % 2, MU)),
    "binomial": (families.Binomial(), SUCCESSES / 5, 1 / 5, stats.binom.logpmf(SUCCESSES, 5, MU)),
    "Poisson": (families.Poisson(), COUNTS, 1.0, stats.poisson.logpmf(COUNTS, MU)),
    "rate": (families.Poisson(), COUNTS / 8, 1 / 8, stats.poisson.logpmf(COUNTS, 8 * MU)),
    "gamma": (families.Gamma(), AMOUNTS, 0.25, stats.gamma.logpdf(AMOUNTS, 4, scale=MU / 4)),
    "inverse Gaussian": (
        families.InverseGaussian(),
        AMOUNTS,
        0.25,
        stats.invgauss.logpdf(AMOUNTS, MU / 4, scale=4),
    ),
    "negative binomial": (
        families.NegativeBinomial(alpha=0.4),
        COUNTS,
        1.0,
        stats.nbinom.logpmf(COUNTS, 2.5, 2.5 / (2.5 + MU)),
    ),
    "its limit": (families.NegativeBinomial(alpha=0), COUNTS, 1, stats.poisson.logpmf(COUNTS, MU)),
    "Tweedie": (
        families.Tweedie(var_power=1.4),
        SUCCESSES,
        0.6,
        compound_poisson(SUCCESSES, MU, 0.6, 1.4),
    ),
}
SCALAR = [
    *dict.fromkeys(family for family, *_ in DENSITIES.values()),
    families.QuasiPoisson(),
    families.QuasiBinomial(),
    families.Quasi(variance=2.5),
]


def differences(f, x, h):
    """Return the first two derivatives, by five-point rules."""
    a, b, c, d, e = (f(x + k * h) for k in range(-2, 3))
    return (a - 8 * b + 8 * d - e) / (12 * h), (16 * (b + d) - a - e - 30 * c) / (12 * h * h)


@pytest.mark.parametrize("name", DENSITIES)
def test_the_pieces_rebuild_the_density(name):
    family, y, phi, expected = DENSITIES[name]
    theta = family.natural_parameter(MU)
    exponent = (theta * family.sufficient_statistic(y) - family.log_partition(theta)) / phi
    assert_allclose(family.log_base_measure(y, phi) + exponent, expected, rtol=1e-11)
    assert_allclose(family.base_measure(y, phi) * np.exp(exponent), np.exp(expected), rtol=1e-10)
    assert_allclose(family.log_density(y, MU, phi), expected, rtol=1e-11)


@pytest.mark.parametrize("family", SCALAR, ids=repr)
def test_the_log_partition_gives_the_mean_and_the_variance(family):
    first, second = differences(family.log_partition, family.natural_parameter(MU), 2e-3)
    assert_allclose(first, MU, rtol=1e-8)
    assert_allclose(second, family.variance(MU), rtol=1e-7)


# By custom the link drops θ's constant factor, as 1/μ does for θ = −1/μ, and the gradient keeps it.
@pytest.mark.parametrize(
    ("family", "factor"),
    [
        (families.Gaussian(), 1),
        (families.Binomial(), 1),
        (families.Poisson(), 1),
        (families.QuasiPoisson(), 1),
        (families.Gamma(), -1),
        (families.InverseGaussian(), -1 / 2),
        (families.Tweedie(links.Power(-0.5), 1.5), -2),
    ],
    ids=repr,
)
def test_under_the_canonical_link_the_gradient_is_x_times_the_error(family, factor):
    rng = np.random.default_rng(0)
    X, y, beta = rng.uniform(0.5, 1, (30, 3)), rng.uniform(0.1, 0.9, 30), np.array([0.3, 0.5, 0.2])

    def loss(beta):
        return family.terms(y, (X @ beta)[None], None, None).loss

    mu = family.link.inverse(X @ beta)
    gradient = [differences(lambda t, e=e: loss(beta + t * e), 0, 1e-3)[0] for e in np.eye(3)]
    assert family.is_canonical
    assert_allclose(family.natural_parameter(mu), factor * X @ beta, rtol=1e-13)
    assert_allclose(gradient, factor * X.T @ (mu - y), rtol=1e-8)
    assert_allclose(-family.terms(y, (X @ beta)[None], None, None).score[0] @ X, gradient, 1e-8)


@pytest.mark.parametrize("kind", [families.Multinomial, families.Ordinal])
def test_classes_form_an_exponential_family(kind):
    family, y = kind().learn(THREE_CLASSES), np.array([0, 2, 1, 2])
    theta, a = family.natural_parameter(PI), family.log_partition
    exponent = (theta * family.sufficient_statistic(y)).sum(axis=0) - a(theta)
    expected = stats.multinomial.pmf(np.eye(3)[y], 1, PI.T)
    assert_allclose(family.base_measure(y) * np.exp(exponent), expected, rtol=1e-12)
    # Three directions determine a 2 × 2 covariance.
    for c in np.array([[1.0, 0.0], [0.0, 1.0], [1.0, -1.0]]):
        first, second = differences(lambda t, c=c: a(theta + t * c[:, None]), 0, 2e-3)
        assert_allclose(first, c @ PI[1:], rtol=1e-8)
        assert_allclose(second, np.einsum("k,klm,l->m", c, family.variance(PI), c), rtol=1e-7)


def test_under_softmax_the_gradient_is_x_times_the_error():
    rng, family = np.random.default_rng(0), families.Multinomial().learn(THREE_CLASSES)
    X, y, B = rng.normal(size=(30, 3)), rng.integers(3, size=30), rng.normal(size=(2, 3))
    pi = special.softmax(np.column_stack([np.zeros(30), X @ B.T]), axis=1)
    gradient = -family.terms(y, B @ X.T, None, None).score @ X
    assert_allclose(gradient.T, X.T @ (pi - np.eye(3)[y])[:, 1:], rtol=1e-12)


@pytest.mark.parametrize("piece", ["natural_parameter", "log_partition", "base_measure"])
def test_a_family_that_leaves_out_a_piece_says_so(piece):
    with pytest.raises(InputError, match="Geometric family does not define"):
        getattr(Geometric(), piece)(MU)
