"""Rows of weight zero, model matrices and offsets in predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.errors import BoundaryWarning, InputError


def test_rows_of_weight_zero_have_raw_residuals_where_their_response_is_valid(table):
    table.loc[table.index[table.f == 0][:3], "amount"] = [-1, -999, -999]
    res = gs.glm("amount ~ x + g", table, gs.Gamma("log"), var_weights="f")
    mu = res.predict(table)
    expected = (table.amount - mu).where(table.amount > 0)
    assert_allclose(res.resid_response, expected)
    assert_allclose(res.resid_working, expected / mu)


def test_classes_of_weight_zero_have_raw_residuals(table):
    res = gs.glm("choice ~ x", table, gs.Multinomial(), freq_weights="f")
    seen = table.choice.to_numpy()[:, None] == np.array(list("ABCD"))
    assert_allclose(res.resid_response, seen - res.predict(table))


def test_a_transform_of_the_response_counts_frequencies(table):
    res = gs.glm("scale(amount) ~ x", table, freq_weights="f")
    repeated = gs.glm("scale(amount) ~ x", table.loc[table.index.repeat(table.f)])
    assert_allclose(res.params, repeated.params)
    assert res.resid_response[table.f == 0].isna().all()


def test_a_model_matrix_is_predicted_as_it_is(table, model):
    res = gs.glm(f"{model[0]} ~ np.log(z) + g", table, model[1])
    assert_allclose(res.predict(res.model.exog, transform=False), res.predict(table))
    ours = res.get_prediction(res.model.exog, transform=False)
    assert_allclose(ours.var_pred_mean, res.get_prediction(table).se_mean ** 2)


@pytest.mark.parametrize(
    ("formula", "options"), [("count ~ x + offset(log(z))", {}), ("count ~ x", {"offset": "z"})]
)
def test_an_exposure_is_not_added_to_an_offset_in_silence(table, formula, options):
    res = gs.glm(formula, table, gs.Poisson(), **options)
    with pytest.raises(InputError, match="on top of"):
        res.predict(table, exposure=1000)


def test_a_row_on_a_wall_is_predicted_on_it(table):
    data = table.assign(count=table["count"] * (table.g != "c"))
    with pytest.warns(BoundaryWarning):
        res = gs.glm("count ~ g", data, gs.Poisson("identity"))
    point = res._fit.location.point
    point[2] = -point[0] * (1 + 1e-15)
    assert res.predict({"g": ["c"]}).item() == 0


def test_coefficients_are_not_taken_for_a_row(table):
    res = gs.glm("count ~ x", table, gs.Poisson())
    assert_allclose(res.predict(2 * res.params), res.fittedvalues**2)


def test_a_model_fits_under_constraints(table):
    model = gs.GLM.from_formula("count ~ x + z", table, gs.Poisson())
    expected = gs.glm("count ~ x + offset(z / 2)", table, gs.Poisson())
    assert_allclose(model.fit_constrained("z = 0.5").params, [*expected.params, 0.5])
    assert model.fit().params["z"] < 0.4
