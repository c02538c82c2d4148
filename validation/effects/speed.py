"""Time all average marginal effects, with standard errors, against R and statsmodels.

    python validation/effects/speed.py [--rscript PATH] [--rows 100000] [--no-r]

Fitting is not timed. Each time is the best of several runs on a fresh fit, or R's single run.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm

import glmstats as gs

R = """
suppressMessages(library(marginaleffects))
args <- commandArgs(TRUE)
d <- read.csv(args[1], stringsAsFactors = TRUE)
m <- glm(as.formula(args[2]), binomial, d)
invisible(avg_slopes(m, newdata = head(d, 200), variables = "x0"))
seconds <- system.time(effects <- avg_slopes(m))[["elapsed"]]
cat(seconds, effects$estimate[effects$term == "x0"])
"""


def simulate(n, numeric, factors=0):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, numeric))).add_prefix("x")
    eta = data.to_numpy() @ rng.normal(size=numeric) / np.sqrt(2 * numeric)
    for j in range(factors):
        data[f"g{j}"] = rng.choice(list("abcde"), n)
        eta += 0.3 * (data[f"g{j}"] == "b").to_numpy()
    return data.assign(y=rng.binomial(1, 1 / (1 + np.exp(-eta))))


def timed(fit, runs):
    """Return the best time of get_margeff with its errors, and the first effect."""
    best = np.inf
    for _ in range(runs):
        res = fit()
        np.asarray(res.bse)  # statsmodels finds the covariance while it fits
        start = time.perf_counter()
        effects = res.get_margeff()
        np.asarray(effects.margeff_se)
        best = min(best, time.perf_counter() - start)
    return best, effects.margeff[0]


def report(label, peer, ours, theirs):
    np.testing.assert_allclose(ours[1], theirs[1], rtol=1e-4)
    print(
        f"{label:44} glmstats {1e3 * ours[0]:9.2f} ms   {peer:15} {1e3 * theirs[0]:9.2f} ms"
        f"   ratio {theirs[0] / ours[0]:6.1f}"
    )


def against_statsmodels(n, p):
    data = simulate(n, p)
    y, X = data.pop("y").to_numpy(), sm.add_constant(data.to_numpy())
    runs = 50 if n <= 1000 else 3
    ours = timed(gs.GLM(y, X, gs.Binomial()).fit, runs)
    theirs = timed(sm.GLM(y, X, sm.families.Binomial()).fit, runs)
    report(f"{n:,} rows, {p} columns", "statsmodels", ours, theirs)


def against_r(rscript, n):
    data = simulate(n, 16, 4)
    columns = data.columns.drop("y").tolist()
    formulas = {
        "16 numeric terms, 4 factors": columns,
        "20 terms, with x² and x:g": ["x0", "I(x0^2)", "x1:g0", *columns[1:14], *columns[16:]],
    }
    with tempfile.TemporaryDirectory() as folder:
        rows, script = Path(folder, "rows.csv"), Path(folder, "speed.R")
        data.to_csv(rows, index=False)
        script.write_text(R)
        for label, terms in formulas.items():
            formula = "y ~ " + " + ".join(terms)
            ours = timed(lambda f=formula: gs.glm(f.replace("^", "**"), data, gs.Binomial()), 3)
            if rscript is None:
                print(f"{n:,} rows, {label}: glmstats {1e3 * ours[0]:.2f} ms")
                continue
            out = subprocess.check_output([rscript, script, rows, formula], text=True)
            report(f"{n:,} rows, {label}", "marginaleffects", ours, [*map(float, out.split())])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--no-r", action="store_true")
    args = parser.parse_args()
    for size in [(50, 1), (200, 3), (200, 10), (5000, 10), (args.rows, 20)]:
        against_statsmodels(*size)
    against_r(None if args.no_r else args.rscript, args.rows)
