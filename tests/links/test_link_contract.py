"""What every link must do, whether it is built in or a user's own."""

import pickle

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from glmstats import Binomial, Gaussian, InputError, Ordinal, Poisson, links
from validation.core.exact import INVERSE
from validation.core.extensions import ArandaOrdaz

EXPORTED = [getattr(links, name) for name in links.__all__]
SCALAR = [
    *(kind() for kind in EXPORTED if links.Link in kind.__mro__[1:]),
    links.Power(1 / 3),
    links.Power(-0.5),
    links.Power(2),
    ArandaOrdaz(),
]
PROBABILITY = [link for link in SCALAR if link.means == (0, 1)]
CATEGORICAL = [
    *(kind() for kind in EXPORTED if links.CategoricalLink in kind.__mro__[1:]),
    *(links.Cumulative(link) for link in PROBABILITY if link.name != "logit"),
    *(links.ContinuationRatio(link) for link in PROBABILITY if link.name != "logit"),
]
MU = np.array([0.003, 0.1, 0.35, 0.5, 0.8, 0.97])
PI = np.array([[0.1, 0.2, 0.3, 0.4], [0.7, 0.05, 0.2, 0.05], [0.01, 0.9, 0.04, 0.05]]).T


def each(options):
    return pytest.mark.parametrize("link", options, ids=repr)


def exact_inverse(link):
    if isinstance(link, ArandaOrdaz):
        return lambda eta: 1 - (1 + link.shape * mp.exp(eta)) ** (-1 / mp.mpf(link.shape))
    if isinstance(link, links.Power):
        return lambda eta: eta ** (1 / mp.mpf(link.power))
    return INVERSE[link.name]


def exactly(f, points, order=0, digits=50):
    with mp.workdps(digits):
        return np.array([mp.diff(f, mp.mpf(x), order) for x in points.tolist()], dtype=float)


def slope(f, eta, h=1e-6):
    """Differentiate in each predictor, along a new axis before the last."""
    steps = h * np.eye(len(eta))[..., None]
    return np.stack([(f(eta + step) - f(eta - step)) / (2 * h) for step in steps], axis=-2)


@each(SCALAR)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.floats(1e-12, 1 - 1e-9))
def test_inverse_undoes_the_link(link, mu):
    assert_allclose(link.inverse(link(np.array([mu]))), mu, rtol=1e-13)


@each(SCALAR)
def test_is_strictly_monotone(link):
    steps = np.diff(link(np.linspace(0.001, 0.999, 200)))
    assert (steps * link.deriv(np.array([0.5])) > 0).all()


@each(SCALAR)
def test_inverse_and_its_derivatives(link):
    eta, F = link(MU), exact_inverse(link)
    mu, first, second = (exactly(F, eta, order) for order in range(3))
    assert_allclose(link.inverse(eta), mu, rtol=1e-13)
    assert_allclose(link.complement(eta), 1 - mu, rtol=1e-13)
    assert_allclose(link.inverse_deriv(eta), first, rtol=1e-13)
    assert_allclose(link.mean_and_slope(eta), [mu, first], rtol=1e-13)
    assert_allclose(link.inverse_deriv2(eta), second, rtol=1e-9, atol=1e-14)
    assert_allclose(link.curvature(eta), second / first, rtol=1e-9, atol=1e-14)


@each(SCALAR)
def test_derivatives_of_the_link_itself(link):
    h = 1e-5 * np.minimum(MU, 1 - MU)
    for f, derivative in [(link, link.deriv), (link.deriv, link.deriv2)]:
        assert_allclose(derivative(MU), (f(MU + h) - f(MU - h)) / (2 * h), rtol=1e-7, atol=1e-8)


# Far enough that μ or 1 − μ is lost to rounding, and then that it underflows.
TAILS = {
    "logit": [-800, -300, -40, -5, 0.1, 5, 40, 300, 800],
    "probit": [-45, -31, -29, -9, -3, 0.1, 3, 9, 29, 31, 45],
    "cauchit": [-1e15, -1e8, -50, 0.1, 50, 1e8, 1e15],
    "cloglog": [-800, -41, -39, -10, 0.1, 1.9, 2, 4, 7],
    "loglog": [-7, -4, -2, -1.9, 0.1, 10, 39, 41, 800],
    "log": [-800, -40, -1, -0.5, -1e-5, -1e-18],
}


@pytest.mark.parametrize("name", TAILS)
def test_accuracy_in_the_tails(name):
    link, eta, F = Binomial(name).link, np.array(TAILS[name], dtype=float), INVERSE[name]
    with mp.workdps(600):
        h, rows = mp.mpf(10) ** -30, []
        for x in map(mp.mpf, eta.tolist()):
            p, f = F(x), (F(x + h) - F(x - h)) / (2 * h)
            rows.append([p, 1 - p, f, mp.log(p), mp.log(1 - p), f / p, f / (1 - p)])
    with np.errstate(all="ignore"):
        ours = [link.inverse(eta), link.complement(eta), link.inverse_deriv(eta), *link.tails(eta)]
    names = ["mu", "1 - mu", "slope", "log p", "log q", "slope / p", "slope / q"]
    for part, value, exact in zip(names, ours, np.array(rows, dtype=float).T, strict=True):
        assert_allclose(value, exact, rtol=1e-12, atol=1e-300, err_msg=part)


@each(PROBABILITY)
def test_tails_stay_finite_where_the_probability_rounds_off(link):
    with np.errstate(all="ignore"):
        assert np.isfinite(link.tails(np.array([-1e6, -750.0, 750.0, 1e6]))).all()


@each(SCALAR + CATEGORICAL)
def test_is_a_value(link):
    twin = pickle.loads(pickle.dumps(link))
    assert twin == link
    assert hash(twin) == hash(link)
    assert link != links.Power(7)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("identity", links.Identity),
        ("log", links.Log),
        ("logit", links.Logit),
        ("probit", links.Probit),
        ("cloglog", links.CLogLog),
        ("loglog", links.LogLog),
        ("cauchit", links.Cauchy),
        ("inverse", links.InversePower),
        ("1/mu^2", links.InverseSquared),
        ("sqrt", links.Sqrt),
    ],
)
def test_names_are_those_of_r(name, kind):
    assert Gaussian(name).link == Gaussian(kind).link == kind()
    assert kind().name == name


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Binomial("probbit"), "probit"),
        (lambda: Binomial(np.log), "A link is"),
        (lambda: Poisson("softmax"), "Multinomial"),
        (lambda: Ordinal("log"), "rises from probability 0 to 1"),
        (lambda: links.Power(0), "Log"),
    ],
)
def test_an_unusable_link_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@each(CATEGORICAL)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=7))
def test_inverse_undoes_the_link_for_classes(link, shares):
    pi = np.array(shares)[:, None] / sum(shares)
    assert_allclose(link.inverse(link(pi)), pi, rtol=1e-11)


@each(CATEGORICAL)
def test_derivative_of_the_probabilities(link):
    eta = link(PI)
    assert_allclose(link.inverse_deriv(eta), slope(link.inverse, eta), atol=1e-9)


@each(CATEGORICAL)
def test_working_residuals_move_the_probabilities_to_the_response(link):
    eta, y = link(PI), np.array([0, 3, 1])
    moved = np.einsum("ckm,km->cm", link.inverse_deriv(eta), link.working_residuals(y, eta))
    assert_allclose(moved, np.eye(4)[:, y] - PI, atol=1e-12)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "loglog", "cauchit"])
def test_a_cumulative_class_keeps_its_digits_in_either_tail(name):
    F, cuts = INVERSE[name], np.array(TAILS[name], dtype=float)
    eta = np.array([cuts[:-1], cuts[1:]])
    with mp.workdps(600):
        exact = [mp.log(F(mp.mpf(b)) - F(mp.mpf(a))) for a, b in eta.T.tolist()]
    with np.errstate(all="ignore"):
        log_pi = links.Cumulative(name).log_probability(np.ones(len(exact), int), eta, None)[0]
    assert_allclose(log_pi, np.array(exact, dtype=float), rtol=1e-12)


def test_softmax_does_not_overflow():
    eta = np.array([[900.0, -900.0], [899.0, -40.0]])
    log_pi = links.Softmax().log_probability(np.array([0, 1]), eta, None)[0]
    assert_allclose(log_pi, [-900 - np.log1p(np.exp(-1)), -900], rtol=1e-15)
    assert_allclose(links.Softmax().inverse(eta)[1:, 0], [np.e / (1 + np.e), 1 / (1 + np.e)])
