import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats

import glmstats as gs
from glmstats import GLM
from validation.toolbox.frozen import DATA, R

FAMILIES = {
    "gaussian": gs.Gaussian(),
    "binomial": gs.Binomial(),
    "poisson": gs.Poisson(),
    "gamma": gs.Gamma("log"),
    "probit": gs.Binomial("probit"),
    "tweedie": gs.Tweedie(var_power=1.5),
}


def model(y, family, rhs="x + z + g", data=DATA, **options):
    return GLM.from_formula(f"{y} ~ {rhs}", data, family, **options)


@pytest.mark.parametrize("r", R["glmnet"], ids=lambda r: f"{r['family']} {r['L1_wt']}")
def test_agrees_with_glmnet(r):
    m = model(r["y"], FAMILIES[r["family"]], offset="o", freq_weights="w")
    res = m.fit_regularized(r["alpha"], r["L1_wt"])
    assert_allclose(res.params, r["coef"], atol=1e-6)
    assert (np.equal(r["coef"], 0) == (res.params == 0)).all()


def assert_optimal(gradient, b, alpha, L1_wt, tol):
    force = -gradient - alpha * (1 - L1_wt) * b
    lam = alpha * L1_wt
    assert np.where(b == 0, np.abs(force) - lam, np.abs(force - lam * np.sign(b))).max() < tol


@pytest.mark.parametrize("seed", range(40))
def test_the_optimality_conditions_hold_on_hard_designs(seed):
    """More columns than rows, copies, sums, empty columns, wild units and separation."""
    rng = np.random.default_rng(seed)
    n, p = rng.integers(8, 60), rng.integers(6, 90)
    X = rng.normal(size=(n, p)) + rng.choice([0, 5]) * rng.normal(size=(n, 1))
    X[:, 0], X[:, 2], X[:, 4], X[:, 5] = 1, X[:, 1], X[:, 1] - X[:, 3], 0
    signal = stats.zscore(X[:, 1] + X[:, 3])
    X[:, 1:] *= 10.0 ** (rng.integers(2) * rng.uniform(-2, 2, p - 1))
    family, y, mean = [
        (gs.Gaussian(), signal + rng.normal(size=n), lambda eta: eta),
        (gs.Binomial(), 1.0 * (signal > 0), special.expit),
        (gs.Poisson(), rng.poisson(np.exp(signal + 1)), np.exp),
    ][seed % 3]
    alpha, L1_wt = 10 ** rng.uniform(-4, 0), rng.choice([0, 0.5, 1, 1])
    given = sparse.csr_array(X) if seed % 5 == 0 else X
    b = GLM(y, given, family).fit_regularized(alpha, L1_wt).params
    gradient = X.T @ (mean(X @ b) - y) / n
    assert_optimal(gradient, b, alpha * (np.arange(p) > 0), L1_wt, 1e-9)
    assert b[5] == 0


def gradient_of(f, b):
    return np.array([(f(b + e) - f(b - e)) / 2e-5 for e in 1e-5 * np.eye(len(b))])


X = np.column_stack([DATA.x, DATA.z, DATA.g == "b", DATA.g == "c"])


@pytest.mark.parametrize("L1_wt", [0.3, 1])
def test_classes(L1_wt):
    own = DATA.rating - 1, np.arange(len(X))

    def ordinal(t):
        F = special.expit(t[4:, None] - X @ t[:4])
        return -np.log(np.diff(F, axis=0, prepend=0, append=1)[own]).mean()

    def multinomial(t):
        B = np.vstack([np.zeros(5), t.reshape(3, 5)])
        return -special.log_softmax(B[:, :1] + B[:, 1:] @ X.T, axis=0)[own].mean()

    for family, loss, penalised in [
        (gs.Ordinal(), ordinal, np.arange(7) < 4),
        (gs.Multinomial(), multinomial, np.arange(15) % 5 > 0),
    ]:
        res = model("rating", family).fit_regularized(0.08, L1_wt)
        b = res.params.values.ravel(order="F")
        assert (b == 0).any()
        assert_optimal(gradient_of(loss, b), b, 0.08 * penalised, L1_wt, 1e-8)
        assert_allclose(res.deviance, 2 * len(X) * loss(b))
        assert_allclose(res.predict(DATA).sum(axis=1), 1)


def test_the_negative_binomial_alpha_is_estimated_too():
    def loss(t):
        mu = np.exp(t[0] + X @ t[1:5])
        return -stats.nbinom.logpmf(DATA["count"], 1 / t[5], 1 / (1 + t[5] * mu)).mean()

    res = model("count", gs.NegativeBinomial()).fit_regularized(0.1)
    b = np.append(res.params, res.family.alpha)
    assert_optimal(gradient_of(loss, b), b, np.array([0, 0.1, 0.1, 0.1, 0.1, 0]), 1, 1e-8)
    with pytest.warns(gs.BoundaryWarning, match="not overdispersed"):
        res = model("event", gs.NegativeBinomial()).fit_regularized(0.02)
    assert_allclose(
        res.params, model("event", gs.Poisson()).fit_regularized(0.02).params, atol=1e-8
    )


def test_a_tweedie_power_is_estimated_too():
    res = model("amount", gs.Tweedie()).fit_regularized(0.05)
    for step in (-0.01, 0.01):
        near = gs.Tweedie(var_power=res.family.var_power + step)
        assert model("amount", near).fit_regularized(0.05).llf < res.llf


@pytest.mark.parametrize("alpha", [0.002, 0.02, 0.1])
def test_means_stay_in_range(alpha):
    y, A = DATA.none.values, np.column_stack([np.ones(len(X)), X, -X])
    with pytest.warns(gs.BoundaryWarning):
        res = model("none", gs.Poisson("identity")).fit_regularized(alpha)
    best = optimize.minimize(
        lambda t: np.mean(A @ t - special.xlogy(y, np.maximum(A @ t, 1e-9))) + alpha * t[1:].sum(),
        np.eye(9)[0],
        jac=lambda t: (1 - y / np.maximum(A @ t, 1e-9)) @ A / len(y) + alpha * (np.arange(9) > 0),
        bounds=[(0, None)] * 9,
        constraints=optimize.LinearConstraint(A, 0),
        method="SLSQP",
        tol=1e-15,
    ).x
    assert_allclose(res.params, np.append(best[0], best[1:5] - best[5:]), atol=1e-6)
    assert res.fittedvalues.min() == 0


def test_ridge_has_its_closed_form():
    res = model("size", gs.Gaussian(), var_weights="w").fit_regularized(0.2, 0)
    A = np.column_stack([np.ones(len(X)), X])
    H = A.T * DATA.w.values @ A
    inverse = np.linalg.inv(H + np.diag([0, 1, 1, 1, 1]) * 0.2 * len(X))
    assert_allclose(res.params, inverse @ A.T @ (DATA.w * DATA["size"]))
    assert_allclose(res.edf, np.trace(inverse @ H))


def test_every_way_to_give_alpha():
    m = model("rating", gs.Ordinal())
    expected = m.fit_regularized([0, 0.1, 0.02, 0.02, 0, 0, 0]).params
    for alpha in (
        [0, 0.1, 0.02, 0.02],
        {"g": 0.02, "z": 0.1},
        pd.Series({"g[T.c]": 0.02, "z": 0.1, "g[T.b]": 0.02}),
    ):
        assert_allclose(m.fit().fit_regularized(alpha).params, expected)
    m = model("rating", gs.Multinomial())
    frame = m.fit().params * 0 + 0.03
    assert_allclose(m.fit_regularized(frame).params, m.fit_regularized([0.03] * 5).params)
    assert_allclose(m.fit_regularized(0).params, m.fit().params)


def test_refit_is_the_plain_fit_of_the_chosen_columns():
    res = model("event", gs.Binomial()).fit_regularized(0.07, refit=True)
    assert_allclose(
        res.params, [*gs.glm("event ~ x", DATA, gs.Binomial()).params, 0, 0, 0], atol=1e-8
    )
    assert res.edf == 2
    with pytest.warns(gs.SeparationWarning):
        assert model("sure", gs.Binomial()).fit_regularized(0.1, refit=True).params["x"] == np.inf


@pytest.mark.parametrize("L1_wt", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("y", "family"),
    [
        ("count", gs.Poisson()),
        ("rating", gs.Ordinal(nonparallel="z")),
        ("rating", gs.Ordinal()),
        ("rating", gs.Multinomial()),
        ("count", gs.NegativeBinomial()),
    ],
)
def test_collinear_columns_far_from_zero(L1_wt, y, family):
    near, far = (
        model(y, family, "x + I(2 * x) + z", DATA.assign(x=DATA.x + shift)).fit_regularized(
            1e-3, L1_wt
        )
        for shift in (0, 1e6)
    )
    slopes = ["x", "I(2 * x)"]
    assert_allclose(far.params.loc[slopes], near.params.loc[slopes], atol=1e-7)
    assert_allclose(far.predict(DATA.assign(x=DATA.x + 1e6)), near.predict(DATA), rtol=1e-7)


@pytest.mark.parametrize("alpha", [1e-4, 0.05])
def test_many_sorted_rows_give_what_frequencies_do(alpha):
    long = DATA.sort_values("event").loc[lambda d: d.index.repeat(250)]
    a, b = (model("event", gs.Binomial(), data=d).fit_regularized(alpha) for d in (long, DATA))
    assert_allclose(a.params, b.params, atol=1e-8)


def test_the_start_does_not_matter():
    m = model("count", gs.Poisson())
    near = m.fit_regularized(0.01).params
    assert_allclose(
        m.fit_regularized(0.2, start_params=near).params, m.fit_regularized(0.2).params, atol=1e-8
    )


def test_results_summarise_but_do_not_test():
    res = pickle.loads(pickle.dumps(model("event", gs.Binomial()).fit_regularized(0.07)))
    assert_allclose(res.predict(DATA), special.expit(res.params.iloc[0] + X @ res.params[1:]))
    assert_allclose(res.resid_response, DATA.event - res.fittedvalues)
    assert "lasso" in str(res.summary())
    for name in ("bse", "pvalues", "conf_int", "wald_test"):
        with pytest.raises(gs.InputError, match="penalty biases"):
            getattr(res, name)
    with pytest.raises(gs.InputError, match="penalty biases"):
        res.get_prediction(DATA).summary_frame()


@pytest.mark.parametrize(
    ("y", "rhs", "options", "message"),
    [
        ("event", "x", {"alpha": -1}, "positive number"),
        ("event", "x", {"alpha": np.nan}, "positive number"),
        ("event", "x", {"alpha": "big"}, "a number"),
        ("event", "x", {"alpha": [1, 2, 3]}, "3 values"),
        ("event", "x", {"alpha": {"y": 1}}, "not a term"),
        ("event", "x", {"alpha": 1, "L1_wt": 2}, "between 0"),
        ("event", "x", {"l1_wt": 1}, "L1_wt"),
        ("event", "x + I(-x) + z", {"alpha": {"z": 1}}, "collinear"),
        (
            "event",
            "I(x + 1e6) + z + I(x + z + 1e6)",
            {"alpha": 1e-4, "L1_wt": 0, "refit": True},
            "collinear",
        ),
        ("event", "x + I(-x)", {"alpha": 0.01, "L1_wt": 0.5, "refit": True}, "collinear"),
    ],
)
def test_refusals(y, rhs, options, message):
    with pytest.raises(gs.InputError, match=message):
        model(y, gs.Binomial(), rhs).fit_regularized(**options)


@pytest.mark.parametrize("L1_wt", [0, 0.5, 1])
def test_separation_in_an_unpenalised_term_leaves_the_fit_to_the_other_rows(L1_wt):
    data, rest = DATA.assign(event=DATA.event * (DATA.g != "c")), DATA.g != "c"
    whole = GLM.from_formula("event ~ x + z + g", data, gs.Binomial())
    with pytest.warns(gs.SeparationWarning, match=r"'g\[T.c\]' is -inf.*positive alpha"):
        res = whole.fit_regularized({"x": 0.02, "z": 0.02}, L1_wt)
    few = GLM.from_formula("event ~ x + z + g", data[rest], gs.Binomial())
    alpha = 0.02 / rest.mean()
    assert_allclose(
        res.params, [*few.fit_regularized({"x": alpha, "z": alpha}, L1_wt).params, -np.inf]
    )
    assert not res.fittedvalues[~rest].any()
    assert np.isfinite(whole.fit_regularized(0.02, L1_wt).params).all()


@pytest.mark.parametrize(
    ("y", "rhs", "alpha"), [("sure", "x + z", {"z": 1}), ("I(0 * event)", "x", 1)]
)
def test_complete_separation_in_unpenalised_terms(y, rhs, alpha):
    with pytest.warns(gs.SeparationWarning, match="no finite maximum"):
        res = model(y, gs.Binomial(), rhs).fit_regularized(alpha)
    assert (res.params.iloc[0], res.params.iloc[-1], res.deviance) == (-np.inf, 0, 0)


def test_too_few_iterations_are_an_error():
    with pytest.raises(gs.ConvergenceError, match="maxiter"):
        model("count", gs.Poisson()).fit_regularized(0.01, maxiter=1)
