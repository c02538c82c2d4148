"""The number and kind of passes over the rows, so that a lost fast path fails."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import glmstats as gs
from glmstats.data.design import Design


def table(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    eta = X @ rng.normal(0, 0.5 / p**0.5, p)
    g, noise = rng.integers(30, size=n), eta + rng.logistic(size=n)
    responses = {
        "real": noise,
        "event": noise > 0,
        "count": rng.poisson(np.exp(eta + g / 60)),
        "spread": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
        "amount": rng.gamma(2, np.exp(eta)),
        "grade": np.digitize(noise, [-1, 0, 1]),
    }
    return pd.DataFrame(X).add_prefix("x").assign(g=g, **responses)


@pytest.fixture
def passes(monkeypatch):
    """Return a function that fits a model, and counts each kind of pass in units of all rows."""

    def count(y, family, n, p, extra="", fit=gs.GLM.fit):
        formula = f"{y} ~ " + " + ".join(f"x{j}" for j in range(p)) + extra
        model, seen = gs.GLM.from_formula(formula, table(n, p), family), []
        terms, gram = type(family).terms, Design.gram

        def counted_terms(self, y, eta, w, information):
            seen.append((information or "score", len(y)))
            return terms(self, y, eta, w, information)

        def counted_gram(self, W, single=False):
            seen.append(("single" if single else "double", len(self)))
            return gram(self, W, single)

        monkeypatch.setattr(type(family), "terms", counted_terms)
        monkeypatch.setattr(Design, "gram", counted_gram)
        res = fit(model)
        getattr(res, "bse", None)
        total = Counter()
        for kind, rows in seen:
            total[kind] += rows
        return {kind: round(rows / n, 1) for kind, rows in total.items() if rows > n / 20}

    return count


def lasso(model):
    return model.fit_regularized(0.005)


def ridge(model):
    return model.fit_regularized(0.005, 0.0)


CASES = {
    "least squares": ("real", gs.Gaussian(), 200_000, 5),
    "small logit": ("event", gs.Binomial(), 500, 5),
    "small probit": ("event", gs.Binomial("probit"), 500, 5),
    "large logit": ("event", gs.Binomial(), 200_000, 5),
    "wide logit": ("event", gs.Binomial(), 200_000, 50),
    "large probit": ("event", gs.Binomial("probit"), 200_000, 10),
    "factor": ("count", gs.Poisson(), 200_000, 3, " + C(g)"),
    "gamma": ("amount", gs.Gamma("log"), 200_000, 10),
    "negative binomial": ("spread", gs.NegativeBinomial(), 200_000, 10),
    "multinomial": ("grade", gs.Multinomial(), 200_000, 10),
    "ordinal": ("grade", gs.Ordinal(), 200_000, 10),
    "lasso": ("event", gs.Binomial(), 200_000, 20, "", lasso),
    "ridge": ("count", gs.Poisson(), 200_000, 20, "", ridge),
    "least squares lasso": ("real", gs.Gaussian(), 200_000, 20, "", lasso),
}
# The family gives the score alone, or with the observed or expected weights. XᵀWX is then formed
# in single or double precision. Fractions come from the pilot fit and the search for maxima.
EXPECTED = {
    "least squares": {"double": 1.0, "expected": 1.0, "score": 1.0},
    "small logit": {"double": 5.0, "expected": 2.0, "observed": 3.0, "score": 1.0},
    "small probit": {"double": 4.0, "expected": 2.0, "observed": 2.0, "score": 2.0},
    "large logit": {"double": 2.1, "expected": 1.1, "observed": 1.1, "score": 2.0},
    "wide logit": {"double": 1.1, "expected": 1.1, "observed": 1.1, "score": 3.0, "single": 1.1},
    "large probit": {"double": 1.1, "expected": 1.1, "observed": 2.1, "score": 1.0, "single": 2.0},
    "factor": {"double": 2.1, "expected": 1.1, "observed": 2.1, "score": 2.0, "single": 1.1},
    "gamma": {"double": 1.2, "expected": 1.1, "observed": 1.1, "score": 2.0, "single": 1.0},
    "negative binomial": {"double": 3.3, "expected": 1.2, "observed": 2.2, "score": 1.1},
    "multinomial": {"double": 1.1, "expected": 1.1, "observed": 1.1, "score": 2.0, "single": 1.1},
    "ordinal": {"double": 1.1, "expected": 0.1, "observed": 2.1, "score": 2.0, "single": 1.0},
    "lasso": {"double": 2.1, "expected": 0.1, "observed": 2.1, "score": 2.0},
    "ridge": {"double": 0.2, "expected": 0.1, "observed": 2.1, "score": 2.0, "single": 2.0},
    "least squares lasso": {"double": 1.0, "expected": 1.0, "score": 1.0},
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_makes_just_these_passes(passes, case):
    assert passes(*CASES[case]) == EXPECTED[case]
