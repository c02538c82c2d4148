"""A saved model is the same model, without rows, and its file runs no code."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import glmstats as gs
from glmstats.saving import files, values
from tests.conftest import simulate
from tests.saving.models import CONTEXT, DATA, RECIPES, answers, fit

RELEASED = sorted(Path(__file__).parent.glob("version*/*.model.json"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "complete"])
def test_a_loaded_model_is_identical(name, path):
    res = fit(name)
    res.save(path)
    text = path.read_text()
    json.loads(text, parse_constant=pytest.fail)
    loaded = gs.load(path, CONTEXT)
    assert_array_equal(answers(name, loaded), answers(name, res))
    assert type(loaded) is type(res)
    if isinstance(res, gs.GLMResults):
        assert_array_equal(loaded.cov_params(), res.cov_params())
    assert str(loaded.summary()) == str(res.summary())
    loaded.save(path)
    assert path.read_text() == text
    for kept in (res, loaded):
        assert_allclose(answers(name, pickle.loads(pickle.dumps(kept))), answers(name, res), 1e-12)


@pytest.mark.parametrize("file", RELEASED, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_released_files_still_give_their_answers(file):
    name = file.name.removesuffix(".model.json")
    frozen = json.loads((file.parent / "answers.json").read_text())[name]
    res = gs.load(file, CONTEXT)
    assert_allclose(answers(name, res, slice(3)), np.array(frozen, dtype=float), 1e-9, 1e-12)
    assert res.model.endog_names in str(res.summary())


def test_the_current_version_has_released_files():
    assert sum(file.parent.name == f"version{files.VERSION}" for file in RELEASED) == len(RECIPES)


def test_the_file_holds_no_rows(path):
    sizes = []
    for n in (300, 30_000):
        data = simulate(0, n).assign(id=lambda d: [f"patient{i}" for i in d.index])
        options = {"cov_type": "cluster", "cov_kwds": {"groups": "id"}, "exposure": data.z}
        gs.glm("count ~ x + g + id.str.endswith('7')", data, gs.Poisson(), **options).save(path)
        assert "patient" not in path.read_text()
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 100 < 5000


@pytest.mark.parametrize(
    "use",
    [
        lambda res: res.fittedvalues,
        lambda res: res.resid_deviance,
        lambda res: res.get_influence().hat_matrix_diag,
        lambda res: res.anova(),
        lambda res: res.conf_int(method="profile"),
        lambda res: res.get_margeff(),
        lambda res: res.fit(cov_type="HC0"),
        lambda res: res.model.exog,
    ],
)
def test_what_needs_the_rows_says_so(use, path):
    fit("poisson").save(path)
    with pytest.raises(gs.InputError, match="rows"):
        use(gs.load(path))


def log(x):
    return np.log10(x)


class Shifted(gs.links.Log):
    def __init__(self, by=0.0):
        self.by = by

    def __call__(self, mu):
        return np.log(mu) + self.by

    def inverse(self, eta):
        return np.exp(eta - self.by)

    inverse_deriv = inverse
    mean_and_slope = gs.Link.mean_and_slope


class Mine(gs.Gamma):
    pass


def spread(mu):
    return mu + mu**2


@pytest.mark.parametrize(
    ("terms", "family", "context"),
    [
        ("log(z)", gs.Gamma(), {"log": log}),
        ("special.psi(z)", gs.Gamma(), {"special.psi": special.psi}),
        ("np.sinc(z)", gs.Gamma(), {"np.sinc": np.sinc}),
        ("z", gs.Gamma(Shifted(2.0)), {"Shifted": Shifted}),
        ("z", Mine("log"), {"Mine": Mine("log")}),
        ("z", gs.Quasi("log", spread), {"spread": spread}),
    ],
)
def test_the_users_own_code_must_be_handed_over(terms, family, context, path):
    res = gs.glm(f"amount ~ {terms}", DATA, family)
    res.save(path)
    with pytest.raises(ValueError, match=f"'{next(iter(context))}'"):
        gs.load(path)
    assert_array_equal(gs.load(path, context).predict(DATA), res.predict(DATA))


def test_a_different_link_of_the_same_name_is_refused(path):
    gs.glm("amount ~ z", DATA, gs.Gamma(Shifted(2.0))).save(path)
    with pytest.raises(ValueError, match="other means"):
        gs.load(path, {"Shifted": Shifted(1.0)})


def test_a_formula_that_could_not_be_loaded_is_not_saved(path):
    with pytest.raises(gs.FormulaError, match=r"z\.apply"):
        gs.glm("amount ~ z.apply(np.log)", DATA).save(path)
    assert not list(path.parent.iterdir())


def rewrite(path, change):
    document = json.loads(path.read_text())
    change(document["model"])
    document["sha256"] = files.checksum(document["model"])
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    "code",
    [
        "open('FILE', 'w')",
        "I(z.to_csv('FILE'))",
        "np.savetxt('FILE', z)",
        "I(z.pipe(print))",
        "z.clip(1).agg('to_csv', 0, 'FILE')",
        "I(np).savetxt('FILE', z)",
        "I(z.__class__)",
        "np.log.__self__(z)",
        "I([z for _ in (1,)][0])",
        "I((lambda: z)())",
        "eval('z')",
        "I(f'{z}')",
        "scale(z, _state={})",
        "I(z + 9 ** 9 ** 9)",
        "_call_(1, open, 'FILE', 'w')",
    ],
)
@pytest.mark.parametrize("names", [{}, {"open": {"library": "builtins.open"}}])
@pytest.mark.parametrize("version", [1, 2])
def test_code_in_a_file_is_refused(code, names, version, path):
    marker = path.with_name("written")
    released = Path(__file__).parent / f"version{version}" / "power.model.json"
    path.write_text(released.read_text().replace('"x"', '"z"'))

    def change(model):
        text = code.replace("FILE", marker.as_posix())
        model["predictors"]["factors"][0]["code"].update(text=text, names=names, is_name=False)
        if version == 1:
            model["names"][1] = text
        else:
            model["parameters"][1][1] = text

    rewrite(path, change)
    with pytest.raises(ValueError, match=r"may not|not part of glmstats"):
        gs.load(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[]", "not a model"),
        (lambda text: text.replace('"version":2', '"version":3'), "newer release"),
        (lambda text: text.replace('"n":300', '"n":301'), "edited"),
        (lambda text: text.replace('"n":300', '"n":NaN'), "edited"),
        (lambda text: text.replace('"sha256"', '"sha"'), "edited"),
    ],
)
def test_a_damaged_file(damage, message, path):
    fit("poisson").save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(gs.InputError, match=message):
        gs.load(path)


def test_reformatting_is_not_editing(path):
    res = fit("transforms")
    res.save(path)
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True, ensure_ascii=False)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_array_equal(gs.load(path).predict(DATA), res.predict(DATA))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    path.write_text("old")

    def full(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="no space"):
        fit("poisson").save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.dates(),
    st.decimals(allow_nan=False),
    st.sampled_from(
        [pd.Timestamp("2024-03-01", tz="Europe/Oslo"), pd.Period("2024Q1"), pd.Timedelta(3, "D")]
    ),
)


@given(st.recursive(scalars, lambda v: st.lists(v) | st.tuples(v, v) | st.dictionaries(scalars, v)))
def test_values_survive_json(value):
    restored = values.unpack(json.loads(json.dumps(values.pack(value), allow_nan=False)))
    assert restored == value
    assert str(restored) == str(value)


@pytest.mark.parametrize(
    "holidays",
    [
        np.array(["2020-01-02"], "M8[D]"),
        np.array(["2020-01-02"], "M8[ns]"),
        pd.DatetimeIndex(["2020-01-02"]),
        {pd.Timestamp("2020-01-02")},
        [np.datetime64("2020-01-02")],
    ],
)
def test_dates_in_a_formula_keep_their_meaning(holidays, path):
    data = pd.DataFrame({"day": pd.date_range("2020", periods=4).as_unit("ns"), "y": [1, 9, 2, 3]})
    gs.glm("y ~ day.isin(holidays)", data).save(path)
    assert_allclose(gs.load(path).predict(data), [2, 9, 2, 2])
