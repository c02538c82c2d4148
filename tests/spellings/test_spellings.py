"""Equivalent spellings of a model give the same answers, from every public member of the results.

Members are found by inspection. A new one must agree under every spelling, unless `DIFFERENT` or
`REFUSED` says why it cannot. If it needs arguments, give it a line in `QUESTIONS`.
"""

import pickle
import re
from fnmatch import fnmatchcase
from functools import cache

import dask
import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmstats as gs
from tests.spellings.answers import agree, answers, members, needs_arguments, reloaded

matplotlib.use("Agg")


def simulate(seed=0, cells=60):
    """Return two draws for each of some cells of predictors, and a frequency f for each draw."""
    rng = np.random.default_rng(seed)
    cell = np.arange(cells)
    data = pd.DataFrame(
        {
            "cell": cell,
            "x": rng.normal(size=cells),
            "z": rng.uniform(1, 3, cells),
            "g": np.array(list("abc"))[cell % 3],
            "b": cell % 2 == 1,
            "t": rng.uniform(0.5, 4, cells),
            "firm": rng.permutation(cell) % 30,
            "year": rng.permutation(cell) % 10,  # so few that the two-way meat is indefinite
        }
    ).loc[cell.repeat(2)]
    n, eta = len(data), (0.4 * data.x + 0.3 * (data.g == "b") - 0.2 * data.b).to_numpy()
    rating = np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7])
    return data.reset_index(drop=True).assign(
        f=rng.integers(1, 3, n),
        v=rng.normal(size=cells).repeat(2),
        count=rng.poisson(data.t * rng.gamma(3, np.exp(eta) / 3)),
        event=rng.random(n) < 1 / (1 + np.exp(-eta)),
        amount=2 + rng.gamma(4, np.exp(eta) / 4),
        cost=rng.gamma(2 * rng.poisson(np.exp(eta)), 1.0),
        s=rng.uniform(0.5, 3, n),
        rating=rating,
        choice=np.array(list("ABC"))[rating],
    )


DRAWS = simulate().eval("log_t = log(t)")
ROWS = DRAWS.loc[DRAWS.index.repeat(DRAWS.f)].reset_index(drop=True)
DRAWS.index = DRAWS.f.cumsum().to_numpy() - DRAWS.f.to_numpy()  # as its first copy is labelled
CELLS = ROWS.groupby("cell").first()
CELLS = CELLS.assign(n=ROWS.groupby("cell").size(), hits=ROWS.groupby("cell").event.sum())
BANDS = [0, 1.7, 2.3, 4]
CONTEXT = {"np": np, "pd": pd, "bands": BANDS}

TWO_WAY = {"cov_type": "cluster", "cov_kwds": {"groups": ["firm", "year"]}}
MODELS = {
    "poisson": ("count", gs.Poisson(), {"exposure": "t"}),
    "clustered": ("count", gs.Poisson(), {"exposure": "t", **TWO_WAY}),
    "negbin": ("count", gs.NegativeBinomial(), {"exposure": "t"}),
    "binomial": ("event", gs.Binomial(), {}),
    "sampled": ("event", gs.Binomial(), {"sample_weights": "s"}),
    "sampled_rates": ("count", gs.Poisson(), {"exposure": "t", "sample_weights": "s"}),
    "gamma": ("amount", gs.Gamma("log"), {}),
    "gaussian": ("amount", gs.Gaussian(), {"cov_type": "HC3"}),
    "tweedie": ("cost", gs.Tweedie(), {}),
    "multinomial": ("choice", gs.Multinomial(), {}),
    "ordinal": ("rating", gs.Ordinal(), {}),
}


def spelt(*swaps, data=ROWS, then=lambda results: results, **changes):
    """Return a way to fit any of the models, with some of its formula and arguments replaced."""

    def fit(model):
        response, family, options = MODELS[model]
        formula = f"{response} ~ x * b + g + z"
        for old, new in swaps:
            formula = re.sub(rf"\b{old}\b", new, formula)
        options = {name: v for name, v in (options | changes).items() if v is not None}
        return then(gs.glm(formula, data, family, context=CONTEXT, **options))

    rows = data if isinstance(data, pd.DataFrame) else ROWS
    fit.new_rows = rows.groupby("cell").head(1)[:5].assign(t=1.0, log_t=0.0)
    return fit


def unit(results):
    """Return the setting that makes predictions rates, however the exposure was given."""
    if results.endog_names != "count":
        return {}
    return {"t": 1} if results.offset is None else {"log_t": 0}


def standardised(results):
    table = results.average_predictions({"g": list("abc"), **unit(results)}, weighted=True)
    return table.drop(columns=list(unit(results)))


def slope(params):
    return np.exp(np.asarray(params.loc["x"]))


# How to call the members that need arguments, a seed or less work. "member:name" is one more call.
# No spelling recodes x, so that what is asked about it has one answer.
QUESTIONS = {
    "actual_vs_expected:g": lambda r: r.actual_vs_expected("g"),
    "add1": lambda r: r.add1("v", context=CONTEXT),
    "anova:3": lambda r: r.anova(3),
    "average_contrasts": lambda r: r.average_contrasts("g", list("abc"), kind="ratio"),
    "average_predictions:rates": standardised,
    "bootstrap": lambda r: r.bootstrap(5),
    "delta_method": lambda r: r.delta_method(slope),
    "estimate": lambda r: r.estimate(r.model, r._fit.options),
    "f_test": lambda r: r.f_test("x = 0.1"),
    "fit:HC1": lambda r: r.fit(cov_type="HC1"),
    "fit_constrained": lambda r: r.fit_constrained("x = 0.1"),
    "fit_history": lambda r: r.fit_history["deviance"][-1],  # the way there is not an answer
    "fit_regularized": lambda r: r.fit_regularized({"x": 0.01}),
    "get_margeff:x": lambda r: r.get_margeff(method="eydx", variables=["x", "b"]),
    "get_margeff:rates": lambda r: r.get_margeff(unit(r), variables="x", weighted=True).margeff,
    "info_criteria": lambda r: r.info_criteria("bic"),
    "load": reloaded,
    "lr_test": lambda r: r.lr_test("x = 0.1"),
    "marginal_means": lambda r: r.marginal_means("g"),
    "marginal_means:all": lambda r: r.marginal_means(at=unit(r), weights="proportional").estimate,
    "marginal_means:rates": lambda r: r.marginal_means("g", at=unit(r)).estimate,
    "marginal_means:response": lambda r: r.marginal_means("b", scale="response"),
    "plot_effects": lambda r: r.plot_effects("x", "g"),
    "plot_partial_residuals": lambda r: r.plot_partial_residuals("x"),
    "plot_profile": lambda r: r.plot_profile("x"),
    "profile": lambda r: r.profile("x", points=2),
    "relativities:base": lambda r: r.relativities({"g": "b"}),
    "resid_quantile": lambda r: r.resid_quantile(seed=0),
    "save": reloaded,
    "score_test": lambda r: r.score_test("x = 0.1"),
    "simulate": lambda r: r.simulate(2, seed=0),
    "summary2": lambda r: r.summary2().tables[1:],  # the first is that of summary()
    "t_test": lambda r: r.t_test("x = 0.1"),
    "wald_test": lambda r: r.wald_test("x = 0.1"),
}

YES_NO = {False: "No", True: "Yes"}
PLAIN = spelt()
TRIALS = spelt(("event", "hits + misses"), data=CELLS.assign(misses=CELLS.n - CELLS.hits))

# name: (the models to try, one spelling, another)
SPELLINGS = {
    "offset": ("poisson negbin", PLAIN, spelt(exposure=None, offset="log_t")),
    "offset_term": (
        "poisson clustered",
        PLAIN,
        spelt(("z", "z + offset(np.log(t))"), exposure=None),
    ),
    "rate": (
        "poisson clustered sampled_rates",
        PLAIN,
        spelt(
            ("count", "rate"),
            data=ROWS.assign(rate=ROWS["count"] / ROWS.t),
            exposure=None,
            var_weights="t",
        ),
    ),
    "labelled_term": ("poisson ordinal", PLAIN, spelt(data=ROWS.assign(b=ROWS.b.map(YES_NO)))),
    "labelled_response": ("binomial", PLAIN, spelt(data=ROWS.assign(event=ROWS.event.map(YES_NO)))),
    "log_term": ("gamma", PLAIN, spelt(("z", "np.log(w)"), data=ROWS.assign(w=np.exp(ROWS.z)))),
    "log_response": (
        "gaussian",
        PLAIN,
        spelt(("amount", "np.log(w)"), data=ROWS.assign(w=np.exp(ROWS.amount))),
    ),
    "cut_term": (
        "binomial",
        spelt(data=ROWS.assign(z=pd.cut(ROWS.z, BANDS))),
        spelt(("z", "pd.cut(z, bands)")),
    ),
    "units": ("clustered binomial multinomial", PLAIN, spelt(data=ROWS.assign(z=ROWS.z * 1e6))),
    "origin": ("poisson gaussian ordinal", PLAIN, spelt(data=ROWS.assign(z=ROWS.z + 1e4))),
    "reference": ("clustered binomial", PLAIN, spelt(("g", "C(g, Treatment('c'))"))),
    "contrasts": ("negbin gamma multinomial", PLAIN, spelt(("g", "C(g, Sum)"))),
    "frequencies": (
        "negbin clustered binomial gamma gaussian ordinal",
        PLAIN,
        spelt(data=DRAWS, freq_weights="f"),
    ),
    "trials": ("binomial", PLAIN, TRIALS),
    "shares": (
        "binomial",
        TRIALS,
        spelt(data=CELLS.assign(event=CELLS.hits / CELLS.n), var_weights="n"),
    ),
    "weights_scaled": ("sampled sampled_rates", PLAIN, spelt(data=ROWS.assign(s=ROWS.s * 1000))),
    "cluster": ("clustered", PLAIN, spelt(cov_type=None, cov_kwds=None, cluster=["firm", "year"])),
    "polars": ("clustered multinomial", PLAIN, spelt(data=pl.from_pandas(ROWS))),
    "arrow": ("binomial", PLAIN, spelt(data=pa.Table.from_pandas(ROWS))),
    "dask": ("clustered sampled", PLAIN, spelt(data=dd.from_pandas(ROWS, npartitions=2))),
    "pickled": ("clustered tweedie", PLAIN, spelt(then=lambda r: pickle.loads(pickle.dumps(r)))),
    "loaded": (" ".join(MODELS), PLAIN, spelt(then=reloaded)),
}
CASES = [(name, model) for name, (models, *_) in SPELLINGS.items() for model in models.split()]

# What may differ: (spellings, answers, why). An answer is a member, or a dotted path within one.
DIFFERENT = [
    (
        "units origin reference contrasts",
        """params bse conf_int cov_params normalized_cov_params exog summary.tables.1 summary2
        tidy.estimate tidy.std_error tidy.conf_* get_influence.d_params get_influence.params_one
        bootstrap.estimate bootstrap.replicates bootstrap.bse bootstrap.cov_params bootstrap.tidy
        """,
        "The coefficients are those of other columns",
    ),
    (
        "origin reference contrasts",
        """tvalues pvalues tidy.statistic tidy.pvalue wald_test_terms get_influence.dfbetas
        get_influence.summary_frame""",
        "Some are not just rescaled: the intercept, or the levels, mean something else",
    ),
    ("units reference contrasts", "plot_coefficients", "It draws all but the intercept"),
    ("units reference", "get_margeff relativities", "They are per unit, or from the reference"),
    ("units", "relativities:base", "It is per unit"),
    ("origin", "relativities relativities:base", "The base rate is at z = 0"),
    ("log_term", "get_margeff marginal_means*", "They are per unit of w, or at the mean of w"),
    (
        "cut_term",
        "marginal_means marginal_means:rates marginal_means:response",
        "As in emmeans, equal weights go to the distinct values of z rather than to its bands",
    ),
    ("log_response", "marginal_means:response", "It undoes a logarithm that it can see"),
    ("offset offset_term rate", "exposure", "It gives back an argument"),
    ("offset", "offset", "It gives back an argument"),
    ("rate shares", "var_weights", "It gives back an argument"),
    ("weights_scaled", "sample_weights", "It gives back an argument"),
    ("frequencies", "freq_weights", "It gives back an argument"),
    (
        "rate",
        "average_predictions get_margeff marginal_means marginal_means:response plot_effects",
        "They are of the mean response, which is a count in one and a rate in the other",
    ),
    ("frequencies", "summary.tables.0.Rows_used summary.tables.0.Observations", "It gives both"),
    ("frequencies", "get_influence.plot_index", "It is drawn against the row's place"),
    ("frequencies trials", "resid_quantile simulate bootstrap", "Draws are made row by row"),
    ("dask", "simulate bootstrap", "Draws are made partition by partition"),
    (
        "trials",
        """nobs wnobs df_resid *deviance pearson_chi2 llf llnull aic* bic* info_criteria prsquared
        pseudo_rsquared fit_history *.deviance *.aic actual_vs_expected*.nobs f_test fit:HC1.bse
        fit:HC1.tvalues fit_regularized summary.tables.0""",
        "As in R, a group is one observation, with a binomial coefficient in its likelihood",
    ),
    (
        "trials",
        """endog resid_* get_influence get_hat_matrix_diag plot_diagnostics plot_partial_residuals
        check overdispersion_test zero_inflation_test summary.notes""",
        "A group has one residual, and unlike a single trial it can be overdispersed",
    ),
    (
        "trials",
        """average_predictions average_contrasts get_margeff get_margeff:x marginal_means*
        plot_effects""",
        "Without weighted=True, averages are over rows",
    ),
    ("loaded", "model.fit model.fit_regularized", "Its model has no rows, and so no such methods"),
    ("loaded", "relativities*.exposure", "It is NaN, for want of the rows"),
]

# What the second spelling may refuse, in the same form. Any answer that it does give must agree.
REFUSED = [
    ("dask pickled", "add1", "The columns that the model did not use are not at hand"),
    (
        "loaded",
        """endog exog exposure *_weights fittedvalues mu null predict get_prediction.* resid_*
        model.*nobs model.df_* estimate fit:HC1 fit_* normalized_cov_params add1 drop1 anova*
        lr_test score_test profile var_power_conf_int parallel_lines_test bootstrap simulate
        actual_vs_expected* average_* get_margeff* marginal_means* check vif link_test
        overdispersion_test zero_inflation_test hosmer_lemeshow auc brier_score
        classification_table get_hat_matrix_diag get_influence* plot_calibration
        plot_diagnostics plot_effects plot_partial_residuals plot_profile""",
        "A file holds no rows",
    ),
]
# A rule for a member holds for the same member of a refit, of the model, and of one class.
OWNERS = re.compile(r"^((model|estimate|load|save|fit|fit[_:]\w+|by_class\.\d)\.)+")


def covers(pattern, path):
    paths = (path, OWNERS.sub("", path))
    return any(fnmatchcase(p, pattern) or fnmatchcase(p, f"{pattern}.*") for p in paths)


def declared(table, name):
    return [word for where, what, _ in table if name in where.split() for word in what.split()]


def converted(name, path, values):
    """Return the second spelling's numbers for the rows of the first, and in its units."""
    copies = {"frequencies": DRAWS.f, "trials": CELLS.n}.get(name)
    if copies is not None and values.shape[:1] == copies.shape:
        return values.repeat(copies, axis=0)
    rates = "endog fittedvalues mu null predict get_prediction resid_response simulate"
    if name == "rate" and any(covers(pattern, path) for pattern in rates.split()):
        return (values.T * ROWS.t.to_numpy() ** (2 if "var_" in path else 1)).T
    return values


@cache
def read(spelling, model):
    new = {"get_prediction:new": lambda r: r.get_prediction(spelling.new_rows)}
    with dask.config.set(scheduler="synchronous"):
        return answers(spelling(model), QUESTIONS | new)


@cache
def differences(name, model):
    """Return the answers that differ and those that are refused, each with what was seen."""
    first, second = (read(spelling, model) for spelling in SPELLINGS[name][1:])
    refused = {
        path: repr(error)
        for path, error in second.items()
        if isinstance(error, gs.InputError) and not agree(first.get(path), error)
    }
    different = {}
    for path in first | second:
        a, b = first.get(path), second.get(path)
        if isinstance(b, np.ndarray) and (name == "rate" or np.shape(a) != b.shape):
            b = converted(name, path, b)
        if not agree(a, b) and not f"{path}.".startswith(tuple(f"{r}." for r in refused)):
            different[path] = contrast(a, b)
    return different, refused


def contrast(a, b):
    if not (isinstance(a, np.ndarray) and np.shape(b) == a.shape and isinstance(b, np.ndarray)):
        return " against ".join(f"shape {v.shape}" if np.ndim(v) else repr(v) for v in (a, b))
    apart = ~np.isclose(a, b, 1e-6, 0, equal_nan=True)
    return f"{a[apart][:3]} against {b[apart][:3]}"


def require_none(faults):
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize(("name", "model"), CASES)
def test_spellings_agree(name, model):
    require_none(
        [
            f"{path}: {seen}"
            for table, found in zip((DIFFERENT, REFUSED), differences(name, model), strict=True)
            for path, seen in found.items()
            if not any(covers(pattern, path) for pattern in declared(table, name))
        ]
    )


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_exemption_is_needed(name):
    found = [differences(name, model) for model in SPELLINGS[name][0].split()]
    require_none(
        [
            f"{pattern} is exempt for no reason"
            for i, table in enumerate((DIFFERENT, REFUSED))
            for pattern in declared(table, name)
            if not any(covers(pattern, path) for case in found for path in case[i])
        ]
    )


@pytest.mark.parametrize("name", SPELLINGS)
def test_only_our_own_errors_are_raised(name):
    models, *spellings = SPELLINGS[name]
    require_none(
        [
            f"{model}, {path}: {error!r}"
            for model in models.split()
            for spelling in spellings
            for path, error in read(spelling, model).items()
            if isinstance(error, Exception)
            and not isinstance(error, gs.InputError)
            and not (isinstance(error, AttributeError) and "family has no" in str(error))
        ]
    )


def test_the_tables_name_what_exists():
    results = PLAIN("poisson")
    needy = {name for name in members(results) if needs_arguments(getattr(results, name, None))}
    assert needy - set(QUESTIONS) == set(), "These need arguments: add them to QUESTIONS."
    assert {key.partition(":")[0] for key in QUESTIONS} <= set(members(results))
    assert {name for where, *_ in DIFFERENT + REFUSED for name in where.split()} <= set(SPELLINGS)


def test_every_member_is_answered_and_compared_somewhere():
    compared = {
        path.partition(".")[0]
        for name, model in CASES
        for path, value in read(SPELLINGS[name][1], model).items()
        if isinstance(value, np.ndarray)
        and not any(covers(p, path) for p in declared(DIFFERENT + REFUSED, name))
    }
    assert {*members(PLAIN("poisson")), *QUESTIONS} - compared == set()
