"""What an actuary expects of rates, simulations and printed tables."""

import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose

import glmstats as gs

CELLS = gs.datasets.load("insurance")


@pytest.fixture
def tariff():
    return gs.glm("Claims ~ District + Group + Age", CELLS, gs.Poisson(), exposure="Holders")


def test_the_weighted_average_rate_is_the_portfolios(tariff):
    rates = tariff.average_predictions({"exposure": 1}, by="Age", weighted=True)
    totals = CELLS.groupby("Age", observed=True)[["Claims", "Holders"]].sum()
    assert_allclose(rates.estimate, totals.Claims / totals.Holders)


def test_a_factors_name_stands_for_its_levels(tariff):
    levels = {"Age": list(CELLS.Age.cat.categories)}
    assert tariff.average_predictions("Age").equals(tariff.average_predictions(levels))


def test_calibration_shows_rates(tariff):
    ax, rates = tariff.plot_calibration(), tariff.fittedvalues / CELLS.Holders
    x = ax.lines[0].get_xdata()
    plt.close(ax.figure)
    assert rates.min() <= x.min() < x.max() <= rates.max()


def test_no_column_is_hidden_in_print(tariff):
    table = tariff.relativities()
    assert all(name in repr(table) for name in table.columns)


def test_simulated_costs_have_about_as_many_zeros_as_the_data():
    costs = gs.datasets.load("medexp")
    res = gs.glm("med ~ lc + health + ndisease", costs, gs.Tweedie(var_power=1.7))
    assert abs((res.simulate(5, seed=1) == 0).to_numpy().mean() - (costs.med == 0).mean()) < 0.1
