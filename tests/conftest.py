"""Data and models that many tests share."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import glmstats as gs
from glmstats.data import sources
from glmstats.formula import encoders

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

MODELS = {
    "gaussian": ("amount", gs.Gaussian()),
    "gaussian-log": ("amount", gs.Gaussian("log")),
    "binomial": ("event", gs.Binomial()),
    "binomial-cloglog": ("event", gs.Binomial("cloglog")),
    "poisson": ("count", gs.Poisson()),
    "poisson-sqrt": ("count", gs.Poisson("sqrt")),
    "gamma": ("amount", gs.Gamma()),
    "inverse-gaussian": ("amount", gs.InverseGaussian("log")),
    "negative-binomial": ("count", gs.NegativeBinomial()),
    "quasi-poisson": ("count", gs.QuasiPoisson()),
    "tweedie": ("cost", gs.Tweedie(var_power=1.5)),
    "multinomial": ("choice", gs.Multinomial()),
    "ordinal": ("rating", gs.Ordinal()),
    "ordinal-probit": ("rating", gs.Ordinal("probit")),
}


def simulate(seed=0, n=300):
    """Return a table with predictors x, z, g and h, and a response for each kind of family."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "g": rng.choice(list("abc"), n),
            "h": rng.choice(list("uv"), n),
            "f": rng.integers(0, 4, n),
        }
    )
    eta = 0.2 * data.x.to_numpy() + 0.3 * (data.g == "b").to_numpy()
    rating = np.digitize(eta + rng.logistic(size=n), [-1, 0, 1])
    return data.assign(
        amount=rng.gamma(4, np.exp(eta) / 4),
        event=rng.random(n) < 1 / (1 + np.exp(-eta)),
        count=rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
        cost=rng.gamma(2 * rng.poisson(np.exp(eta)), 1.0),
        rating=rating,
        choice=np.array(list("ABCD"))[rating],
    )


@pytest.fixture
def table():
    return simulate()


@pytest.fixture(params=MODELS)
def model(request):
    """A response's name and a family that suits it."""
    return MODELS[request.param]


@pytest.fixture
def small_blocks(monkeypatch):
    """Treat a small table as a large one is treated: in many blocks, with factors as codes."""
    monkeypatch.setattr(sources, "BLOCK_ROWS", 32)
    monkeypatch.setattr(encoders, "EXPANDED_VALUES", 0)
