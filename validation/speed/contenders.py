"""Each Python package's way from a pandas frame to the slopes of the numeric predictors.

A contender gives one function for each configuration worth trying; the fastest counts. All
compute standard errors too. scikit-learn has none, so NumPy adds them, but for the multinomial.
A multinomial gives the slopes of its last class.
"""

import numpy as np
import pandas as pd


def glmstats(w, data):
    import glmstats as gs

    family = {
        "binomial": gs.Binomial,
        "poisson": gs.Poisson,
        "gamma": lambda: gs.Gamma("log"),
        "negbin": gs.NegativeBinomial,
        "multinomial": gs.Multinomial,
        "ordinal": gs.Ordinal,
    }[w.family]

    def fit():
        res = gs.glm(formula, data, family())
        params, _ = np.asarray(res.params), res.bse
        return params.reshape(len(params), -1)[w.family != "ordinal" :, -1]

    formula = w.formula
    return [fit]


def statsmodels(w, data):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    def slopes(res):
        return pd.DataFrame(res.params).loc[w.xs].iloc[:, -1], res.bse

    def likelihood(model, **options):
        return lambda: slopes(model(w.formula, data).fit(disp=0, **options))[0]

    def ordered(formula, data):
        return OrderedModel.from_formula(formula, data, distr="logit")

    if sum(w.levels) * w.rows > 5e8:  # its dense design would take over 16 GB
        return []
    return {
        "binomial": [likelihood(smf.logit)],
        "poisson": [likelihood(smf.poisson)],
        "gamma": [
            lambda: slopes(
                smf.glm(w.formula, data, family=sm.families.Gamma(sm.families.links.Log())).fit()
            )[0]
        ],
        "negbin": [likelihood(smf.negativebinomial, method="newton")],
        "multinomial": [likelihood(smf.mnlogit)],
        "ordinal": [likelihood(ordered, method="bfgs", maxiter=500, gtol=1e-6)],
    }[w.family]


def glum(w, data):
    from glum import GeneralizedLinearRegressor

    def fit():
        model = GeneralizedLinearRegressor(
            family=w.family, alpha=0, gradient_tol=1e-6, drop_first=True
        )
        X = data[w.xs + w.gs]
        model.fit(X, data.y).std_errors(X, data.y, robust=False)
        return model.coef_

    return [fit] if w.family in ("binomial", "poisson", "gamma") else []


def scikit_learn(w, data):
    from scipy import sparse
    from sklearn import linear_model
    from sklearn.preprocessing import OneHotEncoder

    def dense():
        return pd.get_dummies(data[w.xs + w.gs], drop_first=True, dtype=float).to_numpy()

    def sparsely():
        dummies = OneHotEncoder(drop="first").fit_transform(data[w.gs])
        return sparse.hstack([data[w.xs].to_numpy(), dummies], format="csr")

    def standard_errors(X, weights):
        root = np.sqrt(weights)[:, None]
        Z, side = X.multiply(root).tocsr() if sparse.issparse(X) else X * root, weights @ X
        G = (Z.T @ Z).toarray() if sparse.issparse(X) else Z.T @ Z
        return (
            np.linalg.inv(np.block([[weights.sum(), side], [side[:, None], G]])).diagonal() ** 0.5
        )

    def fit(design):
        options = {"solver": "newton-cholesky", "tol": 1e-6}
        X = design()
        if w.family in ("binomial", "multinomial"):
            model = linear_model.LogisticRegression(C=np.inf, **options).fit(X, data.y)
            if w.family == "multinomial":
                return model.coef_[-1] - model.coef_[0]
            standard_errors(X, model.predict_proba(X).prod(axis=1))
            return model.coef_[0]
        model = (
            linear_model.PoissonRegressor if w.family == "poisson" else linear_model.GammaRegressor
        )
        model = model(alpha=0, **options).fit(X, data.y)
        mu = model.predict(X)
        standard_errors(
            X, mu if w.family == "poisson" else np.full(len(mu), 1 / np.var(data.y / mu))
        )
        return model.coef_

    designs = [dense] * (sum(w.levels) * w.rows < 5e8) + [sparsely] * bool(w.levels)
    return [] if w.family in ("negbin", "ordinal") else [lambda d=d: fit(d) for d in designs]


def pyfixest(w, data):
    import pyfixest as pf

    def fit():
        formula = " | ".join(filter(None, ["y ~ " + " + ".join(w.xs), " + ".join(w.gs)]))
        options = {"vcov": "iid", "copy_data": False, "store_data": False}
        if w.family == "poisson":
            return pf.fepois(formula, data, **options).coef()[w.xs]
        return pf.feglm(formula, data, "logit", **options).coef()[w.xs]

    return [fit] if w.family in ("binomial", "poisson") else []


def rustystats(w, data):
    import polars as pl
    import rustystats as rs

    def fit():
        terms = {x: {"type": "linear"} for x in w.xs} | {g: {"type": "categorical"} for g in w.gs}
        options = {"family": w.family}
        if w.family == "negbin":
            options = {"family": "negbinomial", "theta": "estimate"}
        res = rs.glm_dict("y", terms, pl.from_pandas(data), **options).fit()
        res.bse()
        return pd.Series(res.params, res.feature_names)[w.xs]

    usable = w.family not in ("multinomial", "ordinal") and sum(w.levels) * w.rows < 5e8
    return [fit] if usable else []


PYTHON = {
    f.__name__.replace("_", "-"): f
    for f in (glmstats, statsmodels, glum, scikit_learn, pyfixest, rustystats)
}
