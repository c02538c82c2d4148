import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from glmstats import (
    DataError,
    DataWarning,
    GLMWarning,
    InferenceWarning,
    InputError,
    Ordinal,
    Poisson,
    glm,
)
from glmstats.sklearn import GLMClassifier, GLMRegressor

rng, n = np.random.default_rng(4), 300
X = pd.DataFrame(
    {
        "x": rng.normal(size=n),
        "g": rng.choice(list("abc"), n, p=[0.2, 0.5, 0.3]),
        "e": rng.uniform(0.5, 2, n),
    },
    index=rng.permutation(n),
)
y = rng.poisson(X.e * np.exp(0.5 * X.x + 0.8 * (X.g == "c")))
w = rng.integers(0, 4, n)
grade = np.array(["low", "mid", "high"])[y.clip(0, 2)]
DUMMIES = pd.get_dummies(X[["x", "g"]], drop_first=True, dtype=float)
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}
# scikit-learn 1.10 replaces C by its reciprocal, alpha.
UNPENALISED = {"alpha": 0} if "alpha" in LogisticRegression().get_params() else {"C": np.inf}


@parametrize_with_checks([GLMRegressor(), GLMClassifier()])
def test_conventions(estimator, check):
    # The checks' toy data is often separated or collinear.
    with warnings.catch_warnings(action="ignore", category=GLMWarning):
        check(estimator)


def test_cross_validation_agrees_with_scikit_learn():
    options = {"params": {"sample_weight": w}, "cv": KFold(3)}
    ours = cross_val_predict(GLMRegressor("x + g", Poisson()), X, y, **options)
    theirs = cross_val_predict(PoissonRegressor(alpha=0, **EXACT), DUMMIES, y, **options)
    assert_allclose(ours, theirs, rtol=1e-7)


@pytest.mark.parametrize("labels", [y > 1, np.where(y > 1, "no", "yes"), grade, y.clip(0, 3)])
def test_probabilities_agree_with_scikit_learn(labels):
    ours = GLMClassifier("~ x + g").fit(X, labels, w)
    theirs = LogisticRegression(**UNPENALISED, **EXACT).fit(DUMMIES, labels, w)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(DUMMIES), atol=1e-7)
    assert (ours.predict(X) == theirs.predict(DUMMIES)).all()


def test_ordered_classes_keep_their_order_in_the_fit():
    ordered = pd.Series(pd.Categorical(grade, ["low", "mid", "high"], ordered=True))
    expected = glm("k ~ x", X.assign(k=y.clip(0, 2)), Ordinal()).fittedvalues[[2, 0, 1]]
    for family, labels in [(Ordinal(), ordered), (Ordinal(levels=["low", "mid", "high"]), grade)]:
        model = GLMClassifier("x", family).fit(X, labels)
        assert model.classes_.tolist() == ["high", "low", "mid"]
        assert_allclose(model.predict_proba(X), expected, rtol=1e-7)


def test_grid_search_clone_and_pickle():
    model = GLMRegressor(family=Poisson(), exposure="e")
    grid = {"formula": ["1", "g", "claims ~ ."]}
    search = GridSearchCV(model, grid, scoring="neg_mean_poisson_deviance", cv=3).fit(X, y)
    best = search.best_estimator_
    assert best.results_.params.index.tolist() == ["Intercept", "x", "g[T.b]", "g[T.c]"]
    expected = glm("y ~ x + g", X.assign(y=y), Poisson(), exposure="e").fittedvalues
    assert_allclose(pickle.loads(pickle.dumps(search)).predict(X[["e", "g", "x"]]), expected)
    foreign = pl.DataFrame(X.to_dict("list"))
    assert_allclose(clone(best).fit(foreign, y).predict(foreign), expected)


@pytest.mark.parametrize(("output", "formula"), [("default", "x0 + x1"), ("pandas", "x + e")])
def test_pipelines(output, formula):
    holes = X[["x", "e"]].mask(w[:, None] == np.array([0, -1]))
    scores = [
        cross_val_score(
            make_pipeline(SimpleImputer(), StandardScaler(), last).set_output(transform=output),
            *(holes, y > 1),
            scoring="neg_log_loss",
        )
        for last in (GLMClassifier(formula), LogisticRegression(**UNPENALISED, **EXACT))
    ]
    assert_allclose(*scores, rtol=1e-7)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_level_that_the_training_rows_lack(dtype):
    data, train = X.astype({"g": dtype}), (X.g != "a").to_numpy()
    model = GLMRegressor("x + g", Poisson()).fit(data[train], y[train])
    with pytest.warns(DataWarning, match="'g' holds 'a' in .* most frequent, 'b'"):
        predicted = model.predict(data)
    assert_allclose(predicted, model.results_.predict(X.replace({"g": {"a": "b"}})))
    with pytest.raises(DataError, match="'g' holds 'a'"):
        model.set_params(unseen="raise").predict(data)


def test_a_factor_that_the_training_rows_leave_with_one_level():
    train = (X.g == "b").to_numpy()
    with pytest.warns(DataWarning, match="single level"):
        model = GLMRegressor("g * x + offset(log(e))", Poisson()).fit(X[train], y[train])
    expected = glm("y ~ x", X.assign(y=y)[train], Poisson(), exposure="e").predict(X)
    assert_allclose(model.predict(X), expected)


def test_a_cell_that_the_training_rows_lack():
    data = X.assign(h=np.where(X.e > 1, "long", "short"))
    train = ((data.g != "c") | (data.h != "short")).to_numpy()
    with pytest.warns(GLMWarning, match="aliased"):
        model = GLMRegressor("g * h").fit(data[train], y[train])
    with pytest.warns(InferenceWarning, match="do not determine"):
        predicted = model.predict(data[~train])
    means = pd.Series(y, data.index).groupby([data.g, data.h]).mean()
    assert_allclose(predicted, means["c", "long"] + means["a", "short"] - means["a", "long"])


def test_the_kind_of_weight():
    fits = [
        GLMRegressor("x", weights=kind).fit(X, y, w) for kind in ("freq_weights", "var_weights")
    ]
    assert [fit.results_.nobs for fit in fits] == [w.sum(), (w > 0).sum()]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GLMRegressor("log(y) ~ x"), "transform y beforehand"),
        (GLMRegressor("x", Ordinal()), "Use GLMClassifier"),
        (GLMClassifier("x", Poisson()), "Use GLMRegressor"),
        (GLMRegressor("x", exposure=X.e), "must name a column"),
        (GLMRegressor("x", unseen="drop"), "unseen must be"),
        (GLMRegressor("z"), "no column 'z'"),
    ],
)
def test_bad_settings(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, y.clip(0, 2))


@pytest.mark.parametrize("jobs", [None, 2])
def test_ordered_classes_never_follow_the_alphabet(jobs):
    levels, options = ["low", "mid", "high"], {"cv": KFold(3), "method": "predict_proba"}
    ordered = pd.Series(pd.Categorical(grade, levels, ordered=True))
    with pytest.raises(InputError, match="alphabet"):
        cross_val_predict(GLMClassifier("x", Ordinal()), X, ordered, n_jobs=jobs, **options)
    by_number = cross_val_predict(GLMClassifier("x", Ordinal()), X, y.clip(0, 2), **options)
    model = GLMClassifier("x", Ordinal(levels=levels))
    found = cross_val_predict(model, X, ordered, n_jobs=jobs, **options)
    assert_allclose(found, by_number[:, [2, 0, 1]], rtol=1e-7)


@pytest.mark.parametrize("ensemble", [VotingClassifier, StackingClassifier])
def test_ordered_classes_in_an_ensemble(ensemble):
    with pytest.raises(InputError, match="alphabet"):
        ensemble([("glm", GLMClassifier("x", Ordinal()))]).fit(X, grade)
    model = GLMClassifier("x", Ordinal(levels=["low", "mid", "high"]))
    (inner,) = ensemble([("glm", model)]).fit(X, grade).estimators_
    assert_allclose(inner.predict_proba(X), model.fit(X, grade).predict_proba(X), rtol=1e-7)


def square(x):
    return x**2


@pytest.mark.parametrize("labels", [y > 1, X.x + X.e > 1.3], ids=["regular", "separated"])
def test_a_pickled_estimator_holds_no_rows(labels):
    data = X.assign(name=[f"private-{i}" for i in range(n)])
    context = {"square": square, "pd": pd}
    model = GLMClassifier("x + e + square(x) + name.str.endswith('7')", context=context)
    with warnings.catch_warnings(action="ignore", category=GLMWarning):
        model = clone(model).fit(data, labels)
    pickled = pickle.dumps(model)
    assert len(pickled) < 8000
    assert b"private-" not in pickled
    assert not any(value.tobytes() in pickled for value in X.x.to_numpy())
    twin = pickle.loads(pickled)
    assert_allclose(twin.predict_proba(data), model.predict_proba(data))
    assert str(twin.results_.summary()) == str(model.results_.summary())
    assert len(model.results_.resid_pearson) == n
