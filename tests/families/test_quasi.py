import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats import Quasi, QuasiBinomial, QuasiPoisson, Tweedie, glm
from validation.toolbox.frozen import DATA, R

CASES = [
    ("poisson", "count", QuasiPoisson()),
    ("poisson", "count", Quasi("log", "mu")),
    ("poisson", "count", Quasi(variance=lambda mu: mu)),
    ("binomial", "cbind(s, trials - s)", QuasiBinomial("probit")),
    ("binomial", "cbind(s, trials - s)", Quasi("probit", "mu(1-mu)")),
    ("constant", "size", Quasi("log")),
    ("constant", "size", Quasi("log", lambda mu: 1.0)),
    ("square", "size", Quasi("log", "mu^2")),
    ("square", "size", Quasi("log", np.square)),
    ("cube", "size", Quasi("log", 3)),
    ("square_zeros", "count", Quasi("log", "mu^2")),
    ("square_zeros", "count", Quasi("log", np.square)),
    ("wedderburn", "I(s / trials)", Quasi(variance=lambda mu: (mu * (1 - mu)) ** 2)),
    ("negative_binomial", "count", Quasi(variance=lambda mu: mu + mu**2 / 2)),
]


@pytest.mark.parametrize(("case", "y", "family"), CASES)
def test_agrees_with_r(case, y, family):
    res, r = glm(f"{y} ~ x + z + g", DATA, family, offset="o", var_weights="w"), R["quasi"][case]
    assert_allclose(res.params, r["coef"], atol=1e-7)
    assert_allclose(res.bse, r["se"], rtol=1e-7)
    assert_allclose(res.pvalues, r["p"], rtol=1e-5)
    assert_allclose(res.scale, r["scale"], rtol=1e-7)
    # Where the integral diverges, R reports a number of its own making.
    endless = case in ("square_zeros", "wedderburn")
    assert_allclose(res.deviance, np.inf if endless else r["deviance"], rtol=1e-10)
    assert np.isnan([res.llf, res.aic, res.bic]).all()
    assert "no likelihood" in str(res.summary())


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 1.95])
def test_quadrature_gives_the_closed_form(p):
    y, mu = np.meshgrid([0, 1e-6, 0.3, 1, 50, 1e7], [1e-5, 0.9, 40, 1e6])
    exact = (gs.Poisson() if p == 1 else Quasi(variance=p)).unit_deviance(y, mu)
    assert_allclose(Quasi(variance=lambda m: m**p).unit_deviance(y, mu), exact, rtol=1e-11)


FAMILIES = [
    ("count", QuasiPoisson()),
    ("I(s / trials)", QuasiBinomial()),
    ("amount", Quasi("log", 0.5)),
    ("amount", Quasi("log", 2)),
    ("amount", Quasi("log", lambda mu: mu**1.2)),
    ("amount", Tweedie(var_power=1.3)),
    ("amount", Tweedie()),
    ("size", Tweedie(var_power=2.6)),
]


def outputs(res):
    return np.r_[res.params, res.bse, res.scale, res.deviance, res.null_deviance, res.aic]


@pytest.mark.parametrize(("y", "family"), FAMILIES)
def test_frequencies_are_repeated_rows_in_any_order(y, family):
    data = DATA.assign(f=DATA.w - 1)
    long = data.loc[data.index.repeat(data.f)].sample(frac=1, random_state=1)
    options = {"offset": "o", "var_weights": "trials"}
    short = glm(f"{y} ~ x + g", data, family, freq_weights="f", **options)
    assert_allclose(
        outputs(short), outputs(glm(f"{y} ~ x + g", long, family, **options)), rtol=1e-6
    )


@pytest.mark.parametrize(("y", "family"), [case for case in FAMILIES if case[0][0] != "I"])
@pytest.mark.parametrize("unit", [1e-6, 1e7])
def test_units_move_only_the_intercept(y, family, unit):
    a = glm(f"{y} ~ x + g", DATA, family)
    b = glm(f"{y} ~ x + g", DATA.assign(**{y: DATA[y] * unit}, x=DATA.x * 100), family)
    assert_allclose(b.params * [1, 100, 1, 1], a.params + np.log(unit) * np.eye(4)[0], atol=1e-6)
    assert_allclose(b.bse * [1, 100, 1, 1], a.bse, rtol=1e-6)
    assert_allclose(b.llf, a.llf - np.log(unit) * (DATA[y] > 0).sum(), rtol=1e-9)


@pytest.mark.parametrize(
    "family",
    [
        QuasiPoisson(),
        Quasi("log", 0.5),
        Quasi("log", lambda mu: mu**1.2),
        Tweedie(var_power=1.5),
        Tweedie(),
    ],
)
def test_a_level_of_zeros_separates(family):
    data = DATA.assign(y=DATA.amount * (DATA.g != "c"))
    with pytest.warns(gs.SeparationWarning):
        res = glm("y ~ x + g", data, family)
    rest = glm("y ~ x + g", data[data.g != "c"], family)
    assert_allclose(res.params, [*rest.params, -np.inf], atol=1e-6)


def test_an_unbounded_quasi_likelihood_is_an_error():
    with pytest.raises(gs.ConvergenceError):
        glm("none ~ g", DATA, Quasi("log", 2), maxiter=20)


def test_there_is_nothing_to_draw_from():
    with pytest.raises(gs.InputError, match="only a mean and a variance"):
        QuasiPoisson().distribution(np.ones(2), 1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variance": "mu^4"}, "no variance named"),
        ({"variance": np.nan}, "a name, a power or a function"),
        ({"variance": lambda mu: max(mu, 1)}, "array of means"),
        ({"variance": 2, "support": (0, 1)}, "given as a function"),
        ({"variance": np.sqrt, "support": (1, 0)}, "pair"),
        ({"variance": lambda mu: mu * (3 - mu)}, "not positive at"),
    ],
)
def test_bad_variances_are_refused(options, message):
    with pytest.raises(gs.InputError, match=message):
        glm("count ~ x", DATA, Quasi(**options))


@pytest.mark.parametrize("family", [Quasi(), Quasi("log", 1.5), Quasi("log", np.square)])
def test_pickles(family):
    res = glm("size ~ x", DATA, family)
    twin = pickle.loads(pickle.dumps(res))
    assert twin.family == family
    assert twin.deviance == res.deviance
