"""Time everything else that users call, beside statsmodels: python -m validation.speed.width

Each job runs on a small and on a large table; other sizes may be given as arguments. Where
statsmodels has no such job, the time stands alone. With --scaling, it shows instead how time and
memory grow at ten times the rows.
"""

import copy
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse

import glmstats as gs
from validation.speed import contenders
from validation.speed.run import TURNS, best_time, peak_memory, shown
from validation.speed.workloads import WORKLOADS, Workload

TERMS = "x0 + x1 + x2 + x3 + x4 + x5 + x6 + g0 + g1"
FIRST_SUMMARY = (
    "import pandas, {} as sm, {} as smf; data = pandas.DataFrame(dict(y=[1, 3, 2], x=[1, 2, 3]));"
    "print(smf.glm('y ~ x', data, family=sm.families.Poisson()).fit().summary())"
)


def table(n):
    data, rng = Workload(n, 7, "poisson", (4, 7)).table(1), np.random.default_rng(2)
    return data.assign(
        event=1.0 * (data.y > 0),
        amount=rng.gamma(2, 1 + data.y),
        cost=rng.gamma(2 * data.y),
        w=rng.uniform(0.5, 2, n),
        firm=rng.integers(0, max(20, n // 50), n),
        many=rng.permutation(n) % 20,
        town=rng.permutation(n) % min(9000, n // 10),
    )


def fits(data):
    """Yield each job's name, and a function of the package's two modules."""

    def job(formula, family, frame=data, link=None, **options):
        def run(api, formulas):
            chosen = getattr(api.families, family)
            chosen = chosen(getattr(api.families.links, link)()) if link else chosen()
            return formulas.glm(formula, frame, family=chosen, **options).fit().bse

        return run

    counts, gaps = f"y ~ {TERMS}", data.assign(x1=data.x1.mask(data.w > 1.9))
    yield "Poisson", job(counts, "Poisson")
    yield "Text columns", job(counts, "Poisson", data.astype({"g0": str, "g1": str}))
    yield "Missing values", job(counts, "Poisson", gaps)
    yield "Weights", job(counts, "Poisson", var_weights=data.w)
    yield "Interactions", job(f"{counts} + g0:g1 + x0:g1 + x1:x2", "Gaussian")
    yield "Splines", job("y ~ bs(x0, df=6) + cr(x1, df=4, constraints='center') + g0", "Poisson")
    yield "Sorted rows", job(counts, "Poisson", data.sort_values(["g1", "y"]))
    yield "Probit", job(f"event ~ {TERMS}", "Binomial", link="Probit")
    yield "Complementary log-log", job(f"event ~ {TERMS}", "Binomial", link="CLogLog")
    yield "Gaussian", job(f"amount ~ {TERMS}", "Gaussian")
    yield "Inverse Gaussian, log", job(f"amount ~ {TERMS}", "InverseGaussian", link="Log")
    yield (
        "Tweedie",
        lambda api, f: (
            f.glm(f"cost ~ {TERMS}", data, family=api.families.Tweedie(var_power=1.5)).fit().bse
        ),
    )
    X, y = gs.glm(counts, data).model.exog, data.y.to_numpy()
    yield "Arrays", lambda api, _: api.GLM(y, X, api.families.Poisson()).fit().bse
    S, polars = sparse.csr_array(X), pl.from_pandas(data)
    yield (
        "Sparse matrix",
        lambda api, _: (
            api.GLM(y, S if api is gs else S.toarray(), api.families.Poisson()).fit().bse
        ),
    )
    yield (
        "polars",
        lambda api, f: (
            f.glm(
                counts, polars if api is gs else polars.to_pandas(), family=api.families.Poisson()
            )
            .fit()
            .bse
        ),
    )
    classes = "many ~ x0 + x1 + x2 + x3"
    yield (
        "20 classes",
        lambda api, f: (
            (
                gs.glm(classes, data, gs.Multinomial())
                if api is gs
                else f.mnlogit(classes, data).fit(disp=0)
            ).bse
        ),
    )
    yield (
        "Firth",
        lambda api, _: (
            api is gs and gs.glm(f"event ~ {TERMS}", data, gs.Binomial(), firth=True).bse
        ),
    )
    yield (
        "Up to 9,000 levels",
        lambda api, _: api is gs and gs.glm("amount ~ x0 + C(town)", data, gs.Gamma("log")).bse,
    )


def afterwards(data):
    """Yield the jobs that follow a fit. Each starts from results that have cached nothing."""
    fitted = {
        api: f.glm(f"y ~ {TERMS}", data, family=api.families.Poisson()).fit()
        for api, f in ((gs, gs), (sm, smf))
    }

    def fresh(api):
        if api is gs:
            return fitted[gs].fit(cov_type="nonrobust")
        res = copy.copy(fitted[sm]._results)
        res._cache = {}
        return type(fitted[sm])(res)

    def covariance(api, kind, **keywords):
        if api is gs:
            return fitted[gs].fit(cov_type=kind, cov_kwds=keywords).bse
        res = fresh(sm)
        res._results._get_robustcov_results(kind, use_self=True, **keywords)
        return res.bse

    one = data.head(1)
    yield "summary(), printed", lambda api, _: str(fresh(api).summary())
    yield "predict, 1 row", lambda api, _: fitted[api].predict(one)
    yield "predict, all rows", lambda api, _: fitted[api].predict(data)
    yield "Prediction intervals", lambda api, _: fitted[api].get_prediction(data).summary_frame()
    yield "Deviance residuals", lambda api, _: fresh(api).resid_deviance
    yield "HC0", lambda api, _: covariance(api, "HC0")
    yield "HC3", lambda api, _: api is gs and covariance(api, "HC3")
    yield "Clusters", lambda api, _: covariance(api, "cluster", groups=data.firm)
    yield "HAC", lambda api, _: covariance(api, "HAC", maxlags=5)
    yield "Wald test", lambda api, _: fitted[api].wald_test("x0 = 0, x1 = x2", scalar=True)
    yield "Wald table", lambda api, _: fitted[api].wald_test_terms(scalar=True)
    yield "Marginal effects", lambda api, _: fresh(api).get_margeff().summary_frame()
    yield "Influence", lambda api, _: fresh(api).get_influence().summary_frame()
    yield "Deviance table", lambda api, _: api is gs and fresh(api).anova()
    yield "Profile intervals", lambda api, _: api is gs and fresh(api).conf_int(method="profile")
    yield "Bootstrap, 100 fits", lambda api, _: api is gs and fresh(api).bootstrap(100, seed=0)


def in_turn(jobs, budget):
    """Return each job's best time. They take turns, since a machine's speed drifts."""
    return np.min([[best_time(job, budget)[0] for job in jobs] for _ in range(TURNS)], axis=0)


def compare(run, budget=0.15):
    ours, theirs = in_turn([lambda: run(gs, gs), lambda: run(sm, smf)], budget)
    return shown(ours), "" if run(sm, smf) is False else f"{theirs / ours:.1f}"


def once():
    """Yield the jobs that have one size."""
    tables = [Workload(150, 3, "binomial", (3,)).table(seed) for seed in range(1000)]
    yield (
        "1,000 small fits",
        lambda api, f: [
            f.glm("y ~ x0 + x1 + x2 + g0", t, family=api.families.Binomial()).fit().bse
            for t in tables
        ],
    )
    yield (
        "Python's start to a summary",
        lambda api, f: subprocess.run(
            [sys.executable, "-c", FIRST_SUMMARY.format(api.__name__, f.__name__)],
            check=True,
            capture_output=True,
        ),
    )


def width(sizes):
    columns = {}
    for n in sizes:
        data = table(n)
        found = {name: compare(run) for jobs in (fits, afterwards) for name, run in jobs(data)}
        columns[f"{n:,} rows"] = pd.DataFrame(found, ["time", "ratio"]).T
    result = pd.concat(columns, axis=1)
    result.columns = [size if part == "time" else "Ratio" for size, part in result.columns]
    print(result.to_markdown(disable_numparse=True), end="\n\n")
    print(
        pd.DataFrame(
            {name: compare(run, 3) for name, run in once()}, ["Time", "Ratio"]
        ).T.to_markdown(disable_numparse=True)
    )


def scaling():
    rows = {}
    for name, w in WORKLOADS.items():
        if w.rows >= 100_000:
            runs = [contenders.glmstats(v, v.table())[0] for v in (w, replace(w, rows=10 * w.rows))]
            times, peaks = in_turn(runs, 1), [peak_memory(f) for f in runs]
            rows[name] = {"Time": times[1] / times[0], "Memory": peaks[1] / peaks[0]}
    print(pd.DataFrame(rows).round(1).to_markdown())
    data = WORKLOADS["tariff"].table()
    empty = data.assign(y=data.y.mask(data.g7.cat.codes.isin([0, 7, 30]), 0))
    times = in_turn([contenders.glmstats(WORKLOADS["tariff"], d)[0] for d in (data, empty)], 1)
    print(
        f"\nWith three levels of all zeros, tariff takes {times[1] / times[0]:.1f} times as long."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scaling() if "--scaling" in sys.argv else width(list(map(int, sys.argv[1:])) or [300, 300_000])
