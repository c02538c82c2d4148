"""What every family must do under every link, whether it is built in or a user's own."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from glmstats import InputError, families, glm, links
from glmstats.data.columns import Column
from glmstats.formula.response import Response
from validation.core.extensions import ArandaOrdaz, Geometric

KINDS = [
    kind
    for kind in (*(getattr(families, name) for name in families.__all__), Geometric)
    if inspect.isclass(kind)
    and issubclass(kind, families.BaseFamily)
    and kind not in (families.BaseFamily, families.Family)
]
# The arguments after the link, for the families that have a choice to make.
SETTINGS = {
    families.NegativeBinomial: [{"alpha": 0.7}, {"alpha": 0.0}],
    families.Tweedie: [{"var_power": 1.3}, {"var_power": 1.8}],
    families.Quasi: [{"variance": "mu^2"}, {"variance": 0.5}, {"variance": np.expm1}],
    families.Multinomial: [{}, {"reference": 2}],
}
PROBABILITY = ["logit", "probit", "cloglog", "loglog", "cauchit", ArandaOrdaz()]
POSITIVE = ["identity", "log", "sqrt", "inverse", "1/mu^2", links.Power(1 / 3)]
LINKS = {
    families.Multinomial: ["softmax"],
    families.Ordinal: [*PROBABILITY, "adjacent", links.ContinuationRatio("cloglog")],
}
CLASSES = Response("y", (Column(np.arange(4), "integer"),))
MU = np.array([0.15, 0.4, 0.8])  # inside the range of every family and link
PI = np.array([[0.1, 0.2, 0.3, 0.4], [0.6, 0.15, 0.2, 0.05], [0.05, 0.7, 0.15, 0.1]]).T

ALL = [
    kind(link, **settings).learn(CLASSES) if kind in LINKS else kind(link, **settings)
    for kind in KINDS
    for settings in SETTINGS.get(kind, [{}])
    for link in LINKS.get(kind, POSITIVE + PROBABILITY)
]
SCALAR = [family for family in ALL if family.outcomes is None]
# What does not depend on the link is tested under one.
LAWS = [f for f in ALL if f.outcomes or f.link == links.Log()]
SCALAR_LAWS = [family for family in LAWS if family.outcomes is None]


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    """Call the families as the solver does, which lets a discarded branch overflow."""
    with np.errstate(all="ignore"):
        yield


# A whole fit gets no such licence.
fit = np.errstate(divide="warn", over="warn", invalid="warn")(glm)


def each(options):
    def label(family):
        settings = (getattr(v, "__name__", v) for k, v in family.settings().items() if k != "link")
        return "-".join(map(str, [family.name, family.link.name, *filter(None, settings)]))

    return pytest.mark.parametrize("family", options, ids=label)


def with_likelihood(options):
    return each([family for family in options if family.has_likelihood])


def predictors(family):
    return family.link(PI) if family.outcomes else family.link(MU)[None]


def responses(family):
    """Return one for each row of `predictors`, with the ends of the support where allowed."""
    if family.outcomes:
        return np.array([0, 3, 1])
    zero = family.support.holds(0.0) and np.isfinite(family.unit_deviance(MU * 0, MU)).all()
    return np.array([1.0, 0.0 if zero else 0.2, 2.0 if family.support.holds(2.0) else 1.0])


def dispersion(family):
    return family.dispersion or 0.3


def is_discrete(family):
    return bool(family.outcomes) or family.dispersion == 1


def slope(f, eta):
    """Differentiate in each predictor by the five-point rule, along a new first axis."""
    h = 1e-4 * np.abs(eta).clip(0.1)
    steps = np.eye(len(eta))[..., None] * h
    rule = [8 * (f(eta + s) - f(eta - s)) - (f(eta + 2 * s) - f(eta - 2 * s)) for s in steps]
    return np.array([change / (12 * size) for change, size in zip(rule, h, strict=True)])


def information(family, y, eta, kind):
    """Return each row's full K × K matrix."""
    (k, j), W = family.pairs, np.zeros((family.K, *eta.shape))
    W[k, j] = W[j, k] = family.terms(y, eta, None, kind).weight
    return W


def expectation(family, f, eta, up_to=np.inf):
    """Return the sum or integral of f(y) times the density, over y ≤ ``up_to``, for each row."""

    def term(y):
        y = np.broadcast_to(y, eta.shape[1]).copy()
        return f(y) * np.exp(family.row_loglike(y, eta, np.ones(len(y)), dispersion(family)))

    if is_discrete(family):
        values = range(4) if family.outcomes else np.arange(min(family.support.high, 60) + 1.0)
        return sum(term(y) * (y <= up_to) for y in values)
    nodes, weights = np.polynomial.legendre.leggauss(150)

    def area(g, a, b):
        return (
            (b - a)
            / 2
            * sum(w * g(a + (b - a) * (t + 1) / 2) for t, w in zip(nodes, weights, strict=True))
        )

    def in_logs(t):  # the density can be infinite at 0
        return np.exp(t) * term(np.exp(t)) * (up_to > 0)

    if family.support.low < 0:
        return area(term, -9, np.minimum(up_to, 9))
    atom = term(0.0) if family.support.closed else 0.0
    return atom + area(in_logs, -120, -8) + area(in_logs, -8, np.log(np.clip(up_to, 0.01, 30)))


def test_the_suite_finds_the_families():
    assert {"Gaussian", "Ordinal", "Quasi", "Tweedie", "Geometric"} <= {f.name for f in ALL}


@each(ALL)
def test_score_is_the_slope_of_the_deviance(family):
    y, eta = responses(family), predictors(family)
    expected = -0.5 * slope(lambda eta: family.row_deviance(y, eta), eta)
    assert_allclose(family.terms(y, eta, None, None).score, expected, rtol=1e-7, atol=1e-9)


@each(ALL)
def test_observed_information_is_the_slope_of_the_score(family):
    y, eta = responses(family), predictors(family)
    expected = -slope(lambda eta: family.terms(y, eta, None, None).score, eta)
    assert_allclose(information(family, y, eta, "observed"), expected, rtol=1e-7, atol=1e-8)


@each(ALL)
def test_loss_changes_as_half_the_deviance(family):
    y, a, w = responses(family), predictors(family), np.array([0.5, 1.0, 3.0])
    b = a[:, ::-1].copy()
    change = family.terms(y, a, w, None).loss - family.terms(y, b, w, None).loss
    assert_allclose(2 * change, w @ (family.row_deviance(y, a) - family.row_deviance(y, b)), 1e-10)


@each(ALL)
def test_weights_multiply_score_and_information(family):
    y, eta, w = responses(family), predictors(family), np.array([0.5, 1.0, 3.0])
    for kind in ("expected", "observed"):
        plain, weighted = family.terms(y, eta, None, kind), family.terms(y, eta, w, kind)
        assert_allclose(weighted.score, w * plain.score, rtol=1e-14)
        assert_allclose(weighted.weight, w * plain.weight, rtol=1e-14)


@each(ALL)
def test_terms_leave_their_arguments_alone(family):
    y, eta = responses(family), predictors(family)
    family.terms(y, eta, None, "observed")
    assert np.array_equal(y, responses(family))
    assert np.array_equal(eta, predictors(family))


@each(ALL)
def test_expected_information_is_the_mean_of_the_observed(family):
    y, eta = responses(family), predictors(family)
    if family.outcomes:
        mean = expectation(family, lambda y: information(family, y, eta, "observed"), eta)
    else:  # it is linear in y
        mean = information(family, MU, eta, "observed")
    assert_allclose(information(family, y, eta, "expected"), mean, rtol=1e-9, atol=1e-12)


@each([family for family in ALL if family.is_canonical])
def test_a_canonical_link_has_one_information(family):
    y, eta = responses(family), predictors(family)
    curvature = -slope(lambda eta: family.terms(y, eta, None, None).score, eta)
    assert_allclose(information(family, y, eta, "expected"), curvature, rtol=1e-7, atol=1e-9)


@each(ALL)
def test_mean_and_its_derivative(family):
    eta = predictors(family)
    expected = slope(family.mean, eta).swapaxes(0, 1)
    assert_allclose(family.mean_deriv(eta), expected, rtol=1e-7, atol=1e-10)
    assert family.is_valid(eta).all()


@with_likelihood(ALL)
def test_likelihood_changes_as_the_deviance_over_the_dispersion(family):
    y, a, w, phi = responses(family), predictors(family), np.ones(3), dispersion(family)
    b = np.roll(a, 1, axis=1)
    change = family.row_loglike(y, a, w, phi) - family.row_loglike(y, b, w, phi)
    assert_allclose(-2 * phi * change, family.row_deviance(y, a) - family.row_deviance(y, b), 1e-10)


@each(SCALAR_LAWS)
def test_deviance_is_the_integral_that_the_variance_defines(family):
    y = responses(family)
    areas = [
        integrate.quad(lambda t, y=y: (y - t) / family.variance(np.array([t]))[0], mu, y)[0]
        for y, mu in zip(y, MU, strict=True)
    ]
    assert_allclose(family.unit_deviance(y, MU), 2 * np.array(areas), rtol=1e-8)
    assert_allclose(family.unit_deviance(MU.copy(), MU), 0, atol=1e-15)


@each(SCALAR_LAWS)
def test_anscombe_residuals_against_quadrature(family):
    y, V = responses(family), family.variance
    areas = [
        integrate.quad(lambda t: V(np.array([t]))[0] ** (-1 / 3), mu, y)[0]
        for y, mu in zip(y, MU, strict=True)
    ]
    expected = areas / V(MU) ** (1 / 6)
    assert_allclose(family.residuals("anscombe", y, predictors(family)), expected, rtol=1e-8)


@each(SCALAR)
def test_other_residuals_are_their_definitions(family):
    y, eta = responses(family), predictors(family)
    definitions = {
        "response": y - MU,
        "pearson": (y - MU) / np.sqrt(family.variance(MU)),
        "deviance": np.sign(y - MU) * np.sqrt(family.unit_deviance(y, MU)),
        "working": (y - MU) * family.link.deriv(MU),
    }
    for kind, expected in definitions.items():
        assert_allclose(family.residuals(kind, y, eta), expected, rtol=1e-11, err_msg=kind)


@with_likelihood(SCALAR_LAWS)
def test_density_has_total_one_and_the_stated_moments(family):
    moments = expectation(family, lambda y: np.array([y**0, y, (y - MU) ** 2]), predictors(family))
    assert_allclose(moments, [MU**0, MU, dispersion(family) * family.variance(MU)], rtol=1e-8)


@with_likelihood([f for f in LAWS if getattr(f, "reference", None) is None])
def test_cdf_bounds_accumulate_the_density(family):
    y, eta, w, phi = responses(family), predictors(family), np.ones(3), dispersion(family)
    lower, upper = family.cdf_bounds(y, eta, w, phi)
    atom = np.exp(family.row_loglike(y, eta, w, phi))
    if not is_discrete(family):
        atom *= y == family.support.low
    assert_allclose(upper, expectation(family, np.ones_like, eta, up_to=y), rtol=1e-8)
    assert_allclose(upper - lower, atom, rtol=1e-8, atol=1e-15)


@with_likelihood(LAWS)
@pytest.mark.parametrize("weight", [1.0, 4.0])
def test_draws_follow_the_distribution(family, weight):
    weight = 1.0 if isinstance(family, Geometric) else weight  # its law ignores weights
    rng, eta = np.random.default_rng(1), np.tile(predictors(family), 1000)
    w, phi = np.full(3000, weight), dispersion(family)
    y = family.sample(eta, w, phi, rng)
    assert stats.kstest(rng.uniform(*family.cdf_bounds(y, eta, w, phi)), "uniform").pvalue > 1e-3
    if family.outcomes is None:
        z = family.residuals("pearson", y, eta) * np.sqrt(w / phi)
        assert abs(z.mean()) < 4 * z.std() / np.sqrt(len(z))
        assert abs(np.mean(z**2) - 1) < 4 * np.std(z**2) / np.sqrt(len(z))


@each([family for family in LAWS if not family.has_likelihood])
def test_no_likelihood_means_no_draws(family):
    with pytest.raises(InputError, match="distribution"):
        family.sample(predictors(family), np.ones(3), 1.0, np.random.default_rng(0))


@each(LAWS)
def test_survives_pickling(family):
    twin, y, eta = pickle.loads(pickle.dumps(family)), responses(family), predictors(family)
    assert twin == family
    assert np.array_equal(twin.row_deviance(y, eta), family.row_deviance(y, eta))


def simulated(family, n=240):
    rng = np.random.default_rng(2)
    x, w = rng.uniform(-1, 1, n), rng.integers(1, 4, n).astype(float)
    mu = 0.4 + 0.08 * x
    if family.outcomes:
        y = np.digitize(x + rng.logistic(size=n), [-1, 0, 1])
    else:
        y = rng.binomial(1, mu) if is_discrete(family) else rng.beta(9 * mu, 9 * (1 - mu))
    return pd.DataFrame({"y": y, "x": x, "w": w, "shift": 0.01 * rng.uniform(-1, 1, n)})


@each(SCALAR)
def test_fit_solves_the_score_equations(family):
    d = simulated(family)
    res = fit("y ~ x", d, family, var_weights="w", offset="shift")
    X, w = np.column_stack([np.ones(len(d)), d.x]), d.w.to_numpy()
    eta = X @ res.params.to_numpy() + d["shift"].to_numpy()
    mu, dmu = family.link.inverse(eta), family.link.inverse_deriv(eta)
    score = X.T @ (w * (d.y - mu) * dmu / family.variance(mu))
    V = res.scale * np.linalg.inv((X.T * w * dmu**2 / family.variance(mu)) @ X)
    assert np.abs(V @ score / res.scale / res.bse).max() < 1e-8
    assert_allclose(res.cov_params(), V, rtol=1e-7)
    assert np.isfinite(res.aic) == family.has_likelihood


@each([family for family in ALL if family.outcomes])
def test_fit_of_classes_reaches_a_zero_score(family):
    d = simulated(family)
    res, x = fit("y ~ x", d, family, var_weights="w"), d.x.to_numpy()

    def loglike(b):
        eta = b[1:] - b[0] * x if isinstance(family, families.Ordinal) else b[::2] + b[1::2] * x
        return np.log(family.mean(eta)[d.y, d.index]) @ d.w.to_numpy()[:, None]

    b = np.ravel(res.params, order="F")[:, None]
    assert_allclose(res.llf, loglike(b), rtol=1e-12)
    assert np.abs(res.cov_params().to_numpy() @ slope(loglike, b)).max() < 1e-9


@pytest.mark.parametrize("link", POSITIVE + PROBABILITY, ids=str)
def test_an_estimated_alpha_is_a_second_predictor(link):
    family, y = families.NegativeBinomial(link), np.array([4.0])
    eta = np.array([family.link(np.array([0.4])), [0.7]])

    def loglike(eta):
        mu, size = family.link.inverse(eta[0]), 1 / eta[1]
        return stats.nbinom.logpmf(y, size, size / (size + mu))

    curvature = -slope(lambda eta: family.terms(y, eta, None, None).score, eta)
    assert_allclose(family.terms(y, eta, None, None).score, slope(loglike, eta), rtol=1e-7)
    assert_allclose(information(family, y, eta, "observed"), curvature, rtol=1e-7)


def test_a_users_family_and_link_match_their_built_in_twins():
    counts, events = simulated(Geometric()).eval("y = y * w"), simulated(families.Binomial())
    pairs = [
        (counts, Geometric(), families.NegativeBinomial(alpha=1)),
        (events, families.Binomial(ArandaOrdaz(1)), families.Binomial()),
    ]
    for data, own, built_in in pairs:
        a, b = fit("y ~ x", data, own), fit("y ~ x", data, built_in)
        for part in ("params", "bse", "aic", "null_deviance", "resid_anscombe"):
            assert_allclose(getattr(a, part), getattr(b, part), rtol=1e-8, err_msg=part)


class TextbookLogit(links.Link):
    """Written as a user would first write it, so that it is NaN where exp overflows."""

    means = (0.0, 1.0)

    def __call__(self, mu):
        return np.log(mu / (1 - mu))

    def inverse(self, eta):
        return np.exp(eta) / (1 + np.exp(eta))

    def inverse_deriv(self, eta):
        return np.exp(eta) / (1 + np.exp(eta)) ** 2


@pytest.mark.parametrize("kind", [families.Binomial, families.Ordinal])
def test_a_users_link_need_not_be_defined_at_infinity(kind):
    data = simulated(kind().learn(CLASSES))
    own, built_in = fit("y ~ x", data, kind(TextbookLogit())), fit("y ~ x", data, kind())
    assert_allclose(own.tidy(), built_in.tidy(), rtol=1e-6)


def test_nonparallel_terms_may_cross_in_any_order():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"y": rng.integers(3, size=600), "x": rng.random(600), "z": rng.random(600)})
    a, b = (glm("y ~ x * z", d, families.Ordinal(nonparallel=[t])).params for t in ("x:z", "z : x"))
    assert "x:z[0/1]" in a
    assert a.equals(b)
