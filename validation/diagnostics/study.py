"""How often check() fails a correct model, and how often it names a real fault.

python validation/diagnostics/study.py [replicates]
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from scipy.special import expit

import glmstats as gs


def classes(rng, eta):
    """Draw from baseline-category logits."""
    return (np.vstack([0 * eta[0], eta]) + rng.gumbel(size=(len(eta) + 1, len(eta[0])))).argmax(0)


def ratings(rng, *etas):
    """Draw from cumulative logits, with a predictor for each cut."""
    noise = rng.logistic(size=len(etas[0]))
    return sum(eta + noise > cut for eta, cut in zip(etas, (-1.3, 0.2, 1.7), strict=True))


def tweedie(rng, mu):
    """Draw compound Poisson amounts with power 1.5 and dispersion 1."""
    return rng.gamma(rng.poisson(2 * mu**0.5), mu**0.5 / 2)


def mixed(rng, mu, alpha):
    return rng.poisson(mu * rng.gamma(1 / alpha, alpha, len(mu)))


# Each case is a family, a draw given (rng, eta, x), and perhaps the model's options.
TRIALS = {"var_weights": "trials"}
CORRECT = {
    "Gaussian": (gs.Gaussian(), lambda r, e, x: r.normal(e)),
    "Binomial, 0/1": (gs.Binomial(), lambda r, e, x: r.binomial(1, expit(2 * e))),
    "Binomial, 8 trials": (gs.Binomial(), lambda r, e, x: r.binomial(8, expit(e)) / 8, TRIALS),
    "Poisson": (gs.Poisson(), lambda r, e, x: r.poisson(np.exp(0.5 + e))),
    "Poisson, rare events": (gs.Poisson(), lambda r, e, x: r.poisson(np.exp(e - 2))),
    "Poisson, large counts": (gs.Poisson(), lambda r, e, x: r.poisson(np.exp(3 + e))),
    "Negative binomial": (gs.NegativeBinomial(), lambda r, e, x: mixed(r, np.exp(1 + e), 0.7)),
    "Quasi-Poisson": (gs.QuasiPoisson(), lambda r, e, x: 3 * r.poisson(np.exp(0.5 + e))),
    "Gamma": (gs.Gamma("log"), lambda r, e, x: r.gamma(2, np.exp(e) / 2)),
    "Inverse Gaussian": (gs.InverseGaussian("log"), lambda r, e, x: r.wald(np.exp(e), 5)),
    "Tweedie": (gs.Tweedie(var_power=1.5), lambda r, e, x: tweedie(r, np.exp(e))),
    "Multinomial": (gs.Multinomial(), lambda r, e, x: classes(r, [e, 0.5 * x - e])),
    "Ordinal": (gs.Ordinal(), lambda r, e, x: ratings(r, *[2 * e] * 3)),
    "Poisson, overdispersed, HC3": (
        gs.Poisson(),
        lambda r, e, x: mixed(r, np.exp(1 + e), 0.7),
        {"cov_type": "HC3"},
    ),
}
# The first item is the check that should fail.
FAULTY = {
    "Poisson for negative binomial counts": (
        "dispersion",
        gs.Poisson(),
        lambda r, e, x: mixed(r, np.exp(0.5 + e), 0.2),
    ),
    "Binomial for beta-binomial shares": (
        "dispersion",
        gs.Binomial(),
        lambda r, e, x: r.binomial(8, r.beta(15 * expit(e), 15 * expit(-e))) / 8,
        TRIALS,
    ),
    "Poisson with 10% extra zeros": (
        "zeros",
        gs.Poisson(),
        lambda r, e, x: r.poisson(np.exp(1 + e)) * (r.random(len(e)) > 0.1),
    ),
    "Negative binomial with 25% extra zeros": (
        "zeros",
        gs.NegativeBinomial(),
        lambda r, e, x: mixed(r, np.exp(2 + e), 0.2) * (r.random(len(e)) > 0.25),
    ),
    "Logit without a square": (
        "linearity",
        gs.Binomial(),
        lambda r, e, x: r.binomial(1, expit(e + 0.4 * x**2 - 0.5)),
    ),
    "Multinomial without a square": (
        "linearity",
        gs.Multinomial(),
        lambda r, e, x: classes(r, [e + 0.4 * x**2 - 0.5, -e]),
    ),
    "Gamma, identity link for log": (
        "link",
        gs.Gamma("identity"),
        lambda r, e, x: r.gamma(10, np.exp(e) / 10),
    ),
    "Gaussian for gamma amounts": (
        "variance",
        gs.Gaussian("log"),
        lambda r, e, x: r.gamma(10, np.exp(e) / 10),
    ),
    "Gaussian with skewed errors": ("shape", gs.Gaussian(), lambda r, e, x: r.gumbel(e)),
    "Gaussian with one 6-sigma error": (
        "outliers",
        gs.Gaussian(),
        lambda r, e, x: np.append(e[0] + 6, r.normal(e[1:])),
    ),
    "Ordinal with unequal slopes": (
        "parallel slopes",
        gs.Ordinal(),
        lambda r, e, x: ratings(r, e - 0.35 * x, e, e + 0.35 * x),
    ),
}


def follow_up(rng, rate, events=1, longest=10.0):
    """Return the events seen and the time at risk, which ends at the last event or by censoring."""
    times = rng.exponential(1 / rate, (events, len(rate))).cumsum(axis=0)
    end = rng.uniform(longest / 2, longest, len(rate))
    return (times < end).sum(axis=0), np.minimum(times[-1], end)


def households(rng, rate):
    """Add up the follow-up of three people who share a rate."""
    return np.sum([follow_up(rng, rate) for _ in range(3)], axis=0)


# Correct models of a rate. Each is a family, and a draw of (events, time) given (rng, exp(eta)).
PERSON_TIME = {
    "Person-time, a third have the event": (gs.Poisson(), lambda r, m: follow_up(r, m / 20)),
    "Person-time, no censoring": (gs.Poisson(), lambda r, m: follow_up(r, m, longest=1e9)),
    "Person-time, up to three events": (gs.Poisson(), lambda r, m: follow_up(r, m / 3, 3)),
    "Person-time, summed in threes": (gs.Poisson(), lambda r, m: households(r, m / 5)),
    "Person-time, quasi-Poisson": (gs.QuasiPoisson(), lambda r, m: follow_up(r, m / 20)),
}


def sampled(rng, y):
    """Return the weights of a sample that favours large responses; 0 for the rows left out."""
    chance = np.where(y > np.mean(y), 0.9, 0.3)
    return (rng.random(len(y)) < chance) / chance


def covariates(rng, n):
    """Return the rows and their linear predictor."""
    x, z, g = rng.normal(size=n), rng.uniform(-1, 1, n), rng.integers(3, size=n)
    data = pd.DataFrame({"x": x, "z": z, "g": pd.Categorical(g), "trials": 8.0})
    return data, 0.4 * x - 0.5 * z + 0.3 * (g - 1)


def check(data, family, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gs.GLMWarning)  # a sparse level may separate
        res = gs.glm("y ~ x + z + g", data, family, **options)
    return res.check()


def person_time_reports(replicates, n, family, draw):
    """Yield the checks of a model of events with their time at risk."""
    rng = np.random.default_rng(n)
    for _ in range(replicates):
        data, eta = covariates(rng, n)
        y, t = draw(rng, np.exp(eta))
        yield check(data.assign(y=y, t=t), family, exposure="t")


def survey_reports(replicates, n, family, draw):
    """Yield the checks of a weighted sample of about n rows."""
    rng = np.random.default_rng(n)
    for _ in range(replicates):
        data, eta = covariates(rng, 2 * n)
        y = draw(rng, eta, data["x"].to_numpy())
        yield check(data.assign(y=y, w=sampled(rng, y)), family, sample_weights="w")


def reports(replicates, n, family, draw, options=None):
    """Yield the checks of ``y ~ x + z + g`` on fresh data."""
    rng = np.random.default_rng(n)
    for _ in range(replicates):
        data, eta = covariates(rng, n)
        y = draw(rng, eta, data["x"].to_numpy())
        yield check(data.assign(y=y), family, **(options or {}))


def main(replicates):
    print("| Correct model | 100 rows | 1,000 rows | Failed checks |\n|---|--:|--:|---|")
    designs = {name: (reports, case) for name, case in CORRECT.items()}
    designs |= {name: (person_time_reports, case) for name, case in PERSON_TIME.items()}
    for name in ("Binomial, 0/1", "Poisson"):
        designs[f"{name}, sampled by the response"] = survey_reports, CORRECT[name]
    for name, (run, case) in designs.items():
        runs = [list(run(replicates, n, *case)) for n in (100, 1000)]
        rates = [f"{np.mean([not c.ok for c in run]):.1%}" for run in runs]
        which = Counter(check for run in runs for c in run for check in c.problems)
        print("|", " | ".join([name, *rates, str(dict(which))]), "|", flush=True)
    print("\n| Faulty model | Check | 100 rows | 1,000 rows |\n|---|---|--:|--:|")
    for name, (check, *case) in FAULTY.items():
        runs = [reports(replicates // 5, n, *case) for n in (100, 1000)]
        rates = [f"{np.mean([check in c.problems for c in run]):.0%}" for run in runs]
        print("|", " | ".join([name, check, *rates]), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
