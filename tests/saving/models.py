"""Models that between them use all that a file can hold.

`python -m tests.saving.models` adds files for any that have none in the current version's folder.
A file that is there is never rewritten: every later release must open it and give its answers.
version1 is from glmstats 0.1.0, and version1-extended has the keys that format 1 gained after it.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import glmstats as gs
from glmstats.saving.files import VERSION
from tests.conftest import MODELS, simulate
from tests.families.two_parts import LocationScale

DATA = simulate(5).assign(
    total=lambda d: d.x + d.z,
    day=lambda d: pd.date_range("2024-01-01", periods=len(d)),
    grade=lambda d: pd.Categorical(d.g, list("cab"), ordered=True),
    none=lambda d: d["count"] * (d.g != "a"),
    **{"dose 剂量": lambda d: d.z},
)
X = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.f == 0, DATA.f == 1])
CONTEXT = {"LocationScale": LocationScale}
KNOTS = [-0.5, 0.5]
TERMS = "ns(x, 3) + bs(z, df=4) + C(g, Sum) * h"
TRANSFORMS = (
    "poly(x, 2) + cr(z, df=3) + np.log(`dose 剂量`):C(f) + I(grade > 'c') + I(day.dt.month)"
    " + pd.cut(x, [-9, 0, 9]) + scale(amount)"
)


def _family(name):
    response, family = MODELS[name]
    return lambda: gs.glm(f"{response} ~ {TERMS}", DATA, family)


def _poisson(formula, **options):
    return lambda: gs.glm(formula, DATA, gs.Poisson(), **options)


def _negative_binomial(formula, **options):
    return lambda: gs.glm(formula, DATA, gs.NegativeBinomial(), **options)


def _two_parts(formula, **options):
    return lambda: gs.glm(formula, DATA, LocationScale(), **options)


RECIPES = {
    **{name: _family(name) for name in MODELS},
    "transforms": _poisson(f"count ~ {TRANSFORMS}"),
    "constants": _poisson("count ~ bs(x, knots=KNOTS) + C(g, [[1, 0], [0, 1], [-1, -2]])"),
    "exposure": _poisson("count ~ x + offset(x / 10)", exposure="z", freq_weights="f"),
    "clusters": _poisson("count ~ x + g", cov_type="cluster", cov_kwds={"groups": "rating"}),
    "aliased": _poisson("count ~ x + z + total"),
    "infinite": _poisson("none ~ x + g"),
    "firth": _poisson("none ~ x + g", firth=True),
    "constrained": lambda: _poisson("count ~ x + z + g")().fit_constrained("x = z"),
    "boundary": lambda: gs.glm("none ~ g", DATA, gs.Poisson("identity")),
    "poisson-limit": lambda: gs.glm("rating ~ x", DATA, gs.NegativeBinomial()),
    "complete": lambda: gs.glm("I(x > 0.2) ~ x + z", DATA, gs.Binomial()),
    "labels": lambda: gs.glm("h ~ x", DATA, gs.Binomial("probit")),
    "trials": lambda: gs.glm("cbind(count, f + 1) ~ x", DATA, gs.QuasiBinomial()),
    "quasi": lambda: gs.glm("amount ~ x", DATA, gs.Quasi(gs.links.Power(0.3), "mu^2")),
    "power": lambda: gs.glm("cost ~ x", DATA, gs.Tweedie()),
    "reference": lambda: gs.glm("choice ~ x", DATA, gs.Multinomial(reference="C")),
    "nonparallel": lambda: gs.glm(
        "choice ~ x + h", DATA, gs.Ordinal("adjacent", list("DCBA"), ["h"])
    ),
    "lasso": lambda: _poisson("count ~ x + z + g", exposure="z")().fit_regularized(0.05),
    "ridge": lambda: gs.glm("choice ~ x + h", DATA, gs.Multinomial()).fit_regularized(0.1, 0.0),
    "relaxed": lambda: _poisson("none ~ x + g")().fit_regularized(1e-3, refit=True),
    "frame": lambda: gs.GLM(DATA.amount, gs.add_constant(DATA[["x", "z"]])).fit(),
    "array": lambda: gs.GLM(DATA.rating.to_numpy(), X[:, 1:], gs.Ordinal()).fit(),
    "sparse": lambda: gs.GLM(DATA.amount.to_numpy(), sparse.csr_array(X)).fit(),
    "sampled": _poisson("count ~ x + g", sample_weights="z"),
    "crossed": _poisson("count ~ x + z + g", cluster=["f", "h"]),
    "splines": _poisson("count ~ cc(x, df=3) + standardize(z) + cut(amount, 2) + I(f - f.mean())"),
    "nb-zero": _negative_binomial("rating ~ x + g", information="observed"),
    "nb-separated": _negative_binomial("none ~ x + g"),
    "nb-aliased": _negative_binomial("count ~ x + z + total"),
    "nb-sandwich": _negative_binomial("count ~ x + g", cov_type="HC1"),
    "lasso-nb-zero": lambda: _negative_binomial("rating ~ x + g")().fit_regularized(0.01),
    "lasso-power": lambda: gs.glm("rating ~ x + g", DATA, gs.Tweedie()).fit_regularized(0.01),
    "lasso-boundary": lambda: RECIPES["boundary"]().fit_regularized(0.01),
    "lasso-aliased": lambda: RECIPES["aliased"]().fit_regularized(0.0),
    "two-parts": _two_parts(
        "amount ~ ns(x, 2) + g + offset(z)", sigma="~ poly(z, 2) + C(g, Sum) + offset(log(z))"
    ),
    "two-parts-constant": _two_parts("amount ~ x"),
    "two-parts-array": lambda: gs.GLM(DATA.amount.to_numpy(), X, LocationScale()).fit(),
}


def fit(name):
    with warnings.catch_warnings(action="ignore", category=gs.GLMWarning):
        return RECIPES[name]()


def answers(name, res, rows=slice(None)):
    """Return all the numbers that a loaded model must give, in one array."""
    frame = gs.add_constant(DATA[["x", "z"]])
    new = {"array": X[:, 1:], "sparse": X, "two-parts-array": X, "frame": frame}.get(name, DATA)
    if isinstance(res, gs.RegularizedResults):
        parts = [res.predict(new[rows]), res.params, res.edf, res.aic, res.bic, res.null_deviance]
        return np.concatenate([np.ravel(part) for part in parts])
    last = np.eye(np.size(res.params))[-1]
    with warnings.catch_warnings(action="ignore", category=gs.InferenceWarning):
        parts = [res.get_prediction(new[rows]).summary_frame(), res.wald_test(last).pvalue]
    if name.startswith("two-parts"):
        parts.append(res.predict(new[rows], "linear"))
    if name == "sampled":  # it has no likelihood
        parts += [res.tidy(), res.null_deviance, res.scale, res.df_resid]
    else:
        parts += [
            res.tidy(),
            res.aic,
            res.bic,
            res.null_deviance,
            res.scale,
            res.df_resid,
            res.llnull,
        ]
    return np.concatenate([np.ravel(part).astype(float) for part in parts])


def freeze(folder):
    path = folder / "answers.json"
    frozen = json.loads(path.read_text()) if path.exists() else {}
    for name in RECIPES.keys() - frozen.keys():
        # A separation along a measurement is saved only from a file that already holds it.
        res = (
            gs.load(folder.with_name("version1") / "complete.model.json")
            if name == "complete"
            else fit(name)
        )
        res.save(folder / f"{name}.model.json")
        frozen[name] = [f"{value:.12g}" for value in answers(name, res, slice(3))]
    path.write_text(json.dumps(frozen, sort_keys=True, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    (Path(__file__).parent / f"version{VERSION}").mkdir(exist_ok=True)
    freeze(Path(__file__).parent / f"version{VERSION}")
