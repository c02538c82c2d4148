"""The members that the results list by name behave as if they were written in the class."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmstats as gs
from glmstats.solver.ascent import Ascent
from validation.toolbox.frozen import DATA

RES = gs.glm("count ~ x", DATA, gs.Poisson())


def public(kind):
    return {name: member for name, member in vars(kind).items() if not name.startswith("_")}


@pytest.mark.parametrize("res", [RES, RES.fit_regularized(0.1)], ids=["plain", "penalised"])
def test_each_member_has_its_name_and_docstring(res):
    for name, member in public(type(res)).items():
        assert inspect.getdoc(member), name
        if inspect.isfunction(member):
            assert member.__name__ == name
            assert not {"self", "fit"} & set(inspect.signature(getattr(res, name)).parameters)
    assert_allclose(pickle.loads(pickle.dumps(res.tidy))(), res.tidy())
    with pytest.raises(AttributeError):
        res.deviance = 0


def test_the_reference_lists_each_member():
    page = (Path(__file__).parents[2] / "docs/reference/results.md").read_text(encoding="utf-8")
    assert set(re.findall(r"GLMResults\.(\w+)", page)) == set(public(gs.GLMResults)) - {"estimate"}


@pytest.mark.parametrize(
    ("y", "family", "slopes", "constants"),
    [
        ("sure", gs.Binomial(), 3, 1),
        ("count", gs.NegativeBinomial(), 3, 1),
        ("amount", gs.Tweedie(), 3, 1),
        ("rating", gs.Ordinal(), 3, 3),
        ("rating", gs.Multinomial(), 9, 3),
    ],
)
def test_a_model_counts_its_degrees_of_freedom_unfitted(y, family, slopes, constants, monkeypatch):
    monkeypatch.delattr(Ascent, "run")
    data = DATA.assign(far=DATA.x + 1e6)
    model = gs.GLM.from_formula(f"{y} ~ far + I(2 * far) + g", data, family, freq_weights="w")
    assert (model.df_model, model.df_resid) == (slopes, np.sum(DATA.w) - slopes - constants)


def test_a_constraint_adds_a_residual_degree_of_freedom_to_the_model():
    assert RES.model.df_resid == len(DATA) - 2
    assert RES.fit_constrained("x = 0.3").model.df_resid == len(DATA) - 1
