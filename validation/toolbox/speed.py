"""Time each feature beside its counterpart in R, from a data frame to the estimates.

    python validation/toolbox/speed.py [--rscript PATH] [--rows N] [--repeats N] [CASE ...]

R needs statmod, mgcv, brglm2, ordinal, VGAM and glmnet, and runs with its default tolerances.
Each time is the best of the repeats. The exit status is 1 unless every case is twice as fast.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import glmstats as gs

RHS = " + ".join([f"x{j}" for j in range(10)] + ["g"])


def simulate(n):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, 10)) + 0.5 * rng.normal(size=(n, 1))).round(4)
    g = rng.integers(8, size=n)
    eta = X[:, :5] @ [0.3, -0.2, 0.2, -0.1, 0.1] + 0.05 * g
    data = pd.DataFrame(X, columns=[f"x{j}" for j in range(10)])
    return data.assign(
        g=pd.Categorical.from_codes(g, list("abcdefgh")),
        count=rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        event=(eta + rng.logistic(size=n) > 0).astype(int),
        size=rng.gamma(3, np.exp(eta) / 3),
        amount=gs.Tweedie(var_power=1.5).distribution(np.exp(eta), 3.0).rvs(n, rng),
        rating=np.searchsorted([-1, 0.2, 1.4], eta + rng.logistic(size=n)),
    )


def fit(y, family, **options):
    return lambda data: gs.glm(f"{y} ~ {RHS}", data, family, **options).bse


def net(y, family, L1_wt):
    return lambda data: (
        gs.GLM.from_formula(f"{y} ~ {RHS}", data, family).fit_regularized(0.005, L1_wt).params
    )


def r_net(y, family, alpha):
    X = "model.matrix(~ RHS, d)[, -1]"
    return f"glmnet({X}, d${y}, {family}, alpha = {alpha}, lambda = 0.005, standardize = FALSE)"


FIRTH = 'method = brglmFit, type = "AS_mean"'
CASES = {
    "quasipoisson": (fit("count", gs.QuasiPoisson()), "glm(count ~ RHS, quasipoisson, d)"),
    "quasibinomial": (fit("event", gs.QuasiBinomial()), "glm(event ~ RHS, quasibinomial, d)"),
    "quasi": (fit("size", gs.Quasi("log", "mu^2")), 'glm(size ~ RHS, quasi("log", "mu^2"), d)'),
    "quasi-function": (
        fit("size", gs.Quasi("log", np.square)),
        'glm(size ~ RHS, quasi("log", "mu^2"), d)',
    ),
    "tweedie": (fit("amount", gs.Tweedie(var_power=1.5)), "glm(amount ~ RHS, tweedie(1.5, 0), d)"),
    "tweedie-power": (fit("amount", gs.Tweedie()), 'gam(amount ~ RHS, tw(), d, method = "ML")'),
    "firth-logit": (
        fit("event", gs.Binomial(), firth=True),
        f"glm(event ~ RHS, binomial, d, {FIRTH})",
    ),
    "firth-probit": (
        fit("event", gs.Binomial("probit"), firth=True),
        f'glm(event ~ RHS, binomial("probit"), d, {FIRTH})',
    ),
    "firth-poisson": (
        fit("count", gs.Poisson(), firth=True),
        f"glm(count ~ RHS, poisson, d, {FIRTH})",
    ),
    "partial-odds": (
        fit("rating", gs.Ordinal(nonparallel=["x0"])),
        "clm(ordered(rating) ~ RHS - x0, nominal = ~ x0, data = d)",
    ),
    "adjacent": (
        fit("rating", gs.Ordinal("adjacent")),
        "vglm(ordered(rating) ~ RHS, acat(parallel = TRUE), d)",
    ),
    "continuation": (
        fit("rating", gs.Ordinal("continuation")),
        "vglm(ordered(rating) ~ RHS, sratio(parallel = TRUE), d)",
    ),
    "parallel-lines": (
        lambda d: gs.glm(f"rating ~ {RHS}", d, gs.Ordinal()).parallel_lines_test("lr"),
        "nominal_test(clm(ordered(rating) ~ RHS, data = d))",
    ),
    "lasso-gaussian": (net("size", gs.Gaussian(), 1), r_net("size", '"gaussian"', 1)),
    "lasso-logit": (net("event", gs.Binomial(), 1), r_net("event", '"binomial"', 1)),
    "net-poisson": (net("count", gs.Poisson(), 0.5), r_net("count", '"poisson"', 0.5)),
    "ridge-gamma": (net("size", gs.Gamma("log"), 0), r_net("size", 'Gamma("log")', 0)),
}

SCRIPT = """
for (p in c("statmod", "mgcv", "brglm2", "ordinal", "VGAM", "glmnet"))
  suppressMessages(library(p, character.only = TRUE))
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
best <- function(f) cat(min(replicate(as.integer(commandArgs(TRUE)[2]), system.time(f())[3])), "")
"""


def best(f, data, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        f(data)
        times.append(time.perf_counter() - start)
    return min(times)


def time_r(rscript, data, cases, repeats):
    calls = [f"best(function() {CASES[name][1].replace('RHS', RHS)})" for name in cases]
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "speed.R"), Path(folder, "data.csv")
        script.write_text(SCRIPT + "\n".join(calls))
        data.to_csv(table, index=False)
        output = subprocess.check_output([rscript, script, table, str(repeats)], text=True)
    return [float(seconds) for seconds in output.split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    data = simulate(args.rows)
    table = pd.DataFrame(index=args.cases)
    table["glmstats, s"] = [best(CASES[name][0], data, args.repeats) for name in args.cases]
    table["R, s"] = time_r(args.rscript, data, args.cases, args.repeats)
    table["ratio"] = table["R, s"] / table["glmstats, s"]
    print(table.to_string(float_format="{:.3g}".format))
    return int(table["ratio"].min() < 2)


if __name__ == "__main__":
    sys.exit(main())
