"""One answer for each spelling of an exposure, and for sampling weights of any scale."""

import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import InputError

matplotlib.use("agg")


@pytest.fixture
def data(table):
    t = np.exp(table.x / 2) * table.z
    return table.assign(t=t, logt=np.log(t), rate=table["count"] / t, exposure=t, f=table.f + 1)


def spellings(data, terms="x + g + h", **options):
    """Return the model with an exposure, with offsets, and last as a rate."""

    def fit(formula, rows=data, **more):
        return gs.glm(formula, rows, gs.Poisson(), **options, **more)

    counts = f"count ~ {terms}"
    return [
        fit(counts, exposure="t"),
        fit(counts, exposure=data.t.to_numpy()),
        fit(counts, offset=np.log(data.t)),
        fit(counts, offset="logt"),
        fit(f"{counts} + offset(log(t))"),
        fit(f"{counts} + offset(logt)"),
        fit(f"{counts} + offset(log(t / z)) + offset(log(z))"),
        fit(f"{counts} + offset(log(t))", dd.from_pandas(data, npartitions=2)),
        fit(f"rate ~ {terms}", var_weights="t"),
    ]


def numbers(table):
    return table.loc[:, "estimate":] if "estimate" in table else table.astype(float)


RATES = {
    "set": lambda res: res.average_predictions({"g": ["a", "b"], "exposure": [1, 1000]}),
    "set and weighted": lambda res: res.average_predictions({"exposure": 9}, "g", weighted=True),
    "weighted": lambda res: res.average_predictions("g", weighted=True),
    "typical": lambda res: res.average_predictions("g", others="median", weighted=True),
    "contrasts": lambda res: res.average_contrasts("g", weighted=True),
    "slopes": lambda res: res.get_margeff(weighted=True, by="h").tidy(),
    "slopes at the mean": lambda res: res.get_margeff("mean", weighted=True).tidy(),
    "slopes of rates": lambda res: res.get_margeff({"exposure": 1000}).tidy(),
    "means": lambda res: res.marginal_means("g", at={"exposure": 100}, weights="cells"),
    "tariff": lambda res: res.relativities("largest"),
    "experience": lambda res: res.actual_vs_expected(bins=4),
}
COUNTS = {
    "predictions": lambda res: res.average_predictions("g"),
    "at the mean": lambda res: res.get_margeff("mean").tidy(),
    "at the median": lambda res: res.get_margeff("median").tidy(),
    "at zero": lambda res: res.average_contrasts("g", others="zero"),
    "means": lambda res: res.marginal_means("g", scale="response", weights="proportional"),
}


def test_every_spelling_gives_one_answer(data):
    first, *others = spellings(data, freq_weights="f")
    for questions, fits in ((RATES, others), (COUNTS, others[:-1])):
        for name, ask in questions.items():
            expected = numbers(ask(first))
            for res in fits:
                assert_allclose(numbers(ask(res)), expected, rtol=1e-6, atol=1e-10, err_msg=name)


def test_the_weighted_rate_is_events_over_exposure(data):
    crude = data["count"].sum() / data.t.sum()
    for res in spellings(data, "x + log(t)"):
        assert_allclose(res.average_predictions(weighted=True).estimate, crude)
        assert_allclose(
            res.average_predictions({"exposure": 10}, weighted=True).estimate, 10 * crude
        )
    for term, at in (("t", {"t": 10}), ("exposure", {"exposure": 10}), ("t / 5", {"t": 10})):
        for weights in (None, np.full(len(data), 2.0)):
            res = gs.glm(f"count ~ x + offset(log({term}))", data, "poisson", var_weights=weights)
            assert_allclose(res.average_predictions(at, weighted=True).estimate, 10 * crude)
    res = gs.glm("count ~ x", data, "poisson", exposure="t")
    assert "Per unit of exposure" in repr(res.average_predictions(weighted=True))
    assert "Per unit of exposure" in repr(res.get_margeff(weighted=True))


def test_an_offset_beside_the_exposure_is_a_relativity(data):
    count = gs.glm("count ~ g + offset(log(z))", data, "poisson", exposure="t")
    rate = gs.glm("rate ~ g + offset(log(z))", data, "poisson", var_weights="t")
    ours, theirs = (res.average_predictions("g", weighted=True) for res in (count, rate))
    assert_allclose(numbers(ours), numbers(theirs))
    with pytest.raises(InputError, match="either could be its exposure"):
        rate.average_predictions({"exposure": 1})


def test_an_unclear_question_about_exposure_is_refused(data):
    res = gs.glm("count ~ g + offset(log(t * z))", data, "poisson")
    with pytest.raises(InputError, match="only part of the exposure"):
        res.average_predictions({"t": 1}, weighted=True)
    with pytest.raises(InputError, match="set twice"):
        res.average_predictions({"t": 1, "exposure": 1})
    with pytest.raises(InputError, match="itself has none"):
        res.get_margeff(variables="t", weighted=True)
    with pytest.raises(InputError, match="one name"):
        res.average_contrasts(["g"])
    with pytest.raises(InputError, match="no by or weighted"):
        res.get_margeff("all", weighted=True)


@pytest.mark.parametrize("weighted", [{}, {"weighted": True}])
@pytest.mark.parametrize("at", [{}, {"exposure": 1000}])
def test_a_plot_shows_the_numbers_of_its_table(data, at, weighted):
    for formula, options in (("", {"exposure": "t"}), ("+ offset(log(t))", {})):
        res = gs.glm(f"count ~ x + g {formula}", data, "poisson", **options)
        ax = res.plot_effects("g", at=at, **weighted)
        table = res.average_predictions({"g": list("abc"), **at}, **weighted)
        plt.close(ax.figure)
        assert_allclose(ax.lines[0].get_ydata(), table.estimate)


def test_sampling_weights_describe_the_population_whatever_their_scale(data):
    def answers(res):
        ax = res.plot_effects("g", by="x")
        plt.close(ax.figure)
        tables = [ask(res) for ask in (*RATES.values(), *COUNTS.values())]
        return [*tables, np.array([line.get_ydata() for line in ax.lines])]

    def estimates(table):
        names = {"estimate", "relativity", "ratio", "expected_rate"}
        return table if isinstance(table, np.ndarray) else table[sorted(names & set(table))]

    formula, options = "count ~ x + g + h", {"family": "poisson", "exposure": "t"}
    population = answers(gs.glm(formula, data.loc[data.index.repeat(data.f)], **options))
    small, large = (
        answers(gs.glm(formula, data, sample_weights=data.f * c, **options)) for c in (0.013, 7e5)
    )
    for a, b, whole in zip(small, large, population, strict=True):
        assert_allclose(estimates(a), estimates(whole), rtol=1e-6)
        assert_allclose(*(t if isinstance(t, np.ndarray) else numbers(t) for t in (a, b)), 1e-6)
    res = gs.glm(formula, data, sample_weights="f", **options)
    assert res.actual_vs_expected("g").nobs.tolist() == data.groupby("g").size().tolist()
