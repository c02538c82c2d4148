"""A model file is only data: it reveals no row, and an edited one can do no harm."""

import builtins
import datetime as dt
import json
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glmstats as gs
from glmstats.formula.functions import LIBRARY
from glmstats.saving import budget, files
from tests.saving.models import DATA, fit

HERE = Path(__file__).parent
# Files that glmstats 0.1.0 wrote, with its own predictions, for formulas that it read otherwise
# or evaluated by other means.
FORMULAS = json.loads((HERE / "version1" / "formulas.json").read_text())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.mark.parametrize("terms", FORMULAS)
def test_a_released_formula_keeps_the_meaning_that_it_was_fitted_with(terms, path, monkeypatch):
    data = DATA.assign(
        kind=DATA.g.astype("category"),
        short=(DATA.z.round(0) / 10).astype("float32"),
        clock=[dt.time(f) for f in DATA.f],
        band=pd.cut(DATA.x, [-9, 0, 9]).astype(object),
    )
    path.write_text(json.dumps(FORMULAS[terms]["file"]))
    for _ in range(2):
        with (
            warnings.catch_warnings(record=True, action="always") as said,
            monkeypatch.context() as patch,
        ):
            patch.delattr(builtins, "eval")
            res = gs.load(path, {"np.quantile": np.quantile})
            assert_allclose(res.predict(data)[:12], FORMULAS[terms]["means"], 1e-10)
        assert len(said) == ("kind.cat.codes" in terms)
        res.save(path)


def edited(path, change):
    gs.glm("amount ~ I(z)", DATA).save(path)
    document = json.loads(path.read_text())
    change(document["model"])
    path.write_text(json.dumps(document | {"sha256": files.checksum(document["model"])}))
    return path


def with_code(text, **fields):
    names = {name: {"library": name} for name in re.findall(r"(\w+)\(", text) if name in LIBRARY}
    fields["names"] = names | fields.get("names", {})

    def change(model):
        model["predictors"]["factors"][0]["code"].update(text=text, **fields)
        model["parameters"][1][1] = text

    return change


@pytest.mark.parametrize(
    "change",
    [
        with_code("I((z.to_csv('x'), z)[1])", columns=["z", None]),
        with_code("I(z.to_csv('x'))", columns={"tuple": ["z", "z.to_csv"]}),
        with_code("f(z, axis=0)", names={"f": {"library": "numpy.sum"}}),
        with_code("K.tofile(z)", names={"K": {"constant": {"array": ["f", [1], "C", [1.0]]}}}),
        with_code("I(z.astype('U999999999'))"),
        with_code("I(z + len('a' * 10**10))"),
        with_code("I(z * ([0] * 10**10))"),
        with_code("I('%9999999999d' % z)"),
        with_code("I(z + round(5, -10**9))"),
        with_code("poly(z, 10**9, raw=True)"),
        with_code("cut(z, 10**9)"),
        with_code("scale(z)"),
        with_code(f"I(ifelse(z > 2, '{'A' * 9000}', 'b').str.upper() == 'B')"),
        lambda m: m.update(response="\ud800"),
        with_code("I(z - z.mean())"),
        with_code("ns(z)", learned=[{"place": 1, "knots": list(range(9999))}]),
        with_code("I(" + "-" * 5000 + "z)"),
        with_code("pmax(" + "z.isin(K), " * 300 + "z)", names={"K": {"constant": [0] * 9999}}),
        lambda m: m["equations"][0].update(formula="z.to_csv('x') ~ z"),
        lambda m: m["equations"][0].update(formula="open('x', 'w').write(z) ~ z"),
        lambda m: m["covariance"].update(root={"array": ["f", [0, 10**9], "C", []]}),
        lambda m: m["covariance"].update(
            root={"sparse": [[2, 2], [0, 10**9, 0], [], {"array": ["f", [0], "C", []]}]}
        ),
        lambda m: m["estimates"].update(aliased={"array": ["i", [1], "C", [7]]}),
        lambda m: m["statistics"].update(deviance="x"),
        lambda m: m["statistics"].update(n=json.loads("[" * 60 + "]" * 60)),
        lambda m: m["predictors"].update(variables={}),
        lambda m: m.update(notes=[k * (2**61 - 1) for k in range(3000)]),
    ],
    ids=range(27),
)
def test_an_edited_file_gets_our_own_error(change, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with pytest.raises(gs.InputError):
        gs.load(edited(path, change)).actual_vs_expected(data=DATA)
    assert list(path.parent.iterdir()) == [path]


def test_an_unedited_file_passes_the_same_way(path):
    assert len(gs.load(edited(path, with_code("I(+z)"))).actual_vs_expected(data=DATA)) == 10


def test_limits_on_a_file(path, monkeypatch):
    path.write_text("[" * 10**5)
    with pytest.raises(gs.InputError, match="nests"):
        gs.load(path)
    fit("transforms").save(path)
    for module, limit in [(files, "BYTES"), (files, "PARTS"), (budget, "STEPS"), (budget, "KNOTS")]:
        with monkeypatch.context() as patch:
            patch.setattr(module, limit, 5)
            for use in (gs.load, fit("transforms").save):
                with pytest.raises(gs.InputError, match="limit"):
                    use(path)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("kind", ["files", "formulas"])
def test_fuzzing(kind):
    command = [sys.executable, "-m", "validation.fuzz", kind, "0", "1500"]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "zone", [dt.timezone(dt.timedelta(hours=-7), "PDT"), "Europe/Oslo", "dateutil/Europe/Oslo"]
)
def test_any_time_zone_is_saved(zone, path):
    if "dateutil" in str(zone) and pd.__version__ < "3":
        pytest.skip("pandas 2 itself cannot compare dates in such a zone")
    data = DATA.assign(day=DATA.day.dt.tz_localize("UTC").dt.tz_convert(zone))
    res = gs.glm(
        "amount ~ I(day > start) + I(day.dt.hour * x)", data, context={"start": data.day[99]}
    )
    res.save(path)
    assert_array_equal(gs.load(path).predict(data), res.predict(data))


def quietly(*args, **options):
    with warnings.catch_warnings(action="ignore", category=gs.GLMWarning):
        return gs.glm(*args, **options)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("I(x > 0.2) ~ x + z", "binomial"),
        ("I(f > 1) ~ I(f + 40)", "binomial"),
        ("none ~ g * x", "poisson"),
    ],
)
def test_a_separation_along_measurements_is_not_saved(formula, family, path):
    with pytest.raises(gs.InputError, match="reveal"):
        quietly(formula, DATA, family).save(path)
    assert not path.exists()


@pytest.mark.parametrize("terms", ["x + g", "x + I(g == 'a')", "x + I(1 + (g == 'a'))"])
def test_a_separation_by_levels_or_codes_is_saved(terms, path):
    res = quietly(f"none ~ {terms}", DATA, "poisson")
    res.save(path)
    assert np.isinf(res.params).any()
    assert_array_equal(gs.load(path).params, res.params)


def test_the_row_on_a_boundary_is_not_saved(path):
    data = pd.DataFrame(
        {"x": np.arange(12.0), "z": np.cos(np.arange(12)), "y": [0] * 5 + [1, 2, 4, 5, 7, 9, 12]}
    )
    res = quietly("y ~ x + z", data, gs.Poisson("identity"))
    res.save(path)
    loaded = gs.load(path)
    assert str(loaded.summary()) == str(res.summary())
    assert "boundary" in str(res.summary())
    assert_array_equal(*(r.get_prediction(data).summary_frame() for r in (loaded, res)))
    covariance = json.loads(path.read_text())["model"]["covariance"]
    assert not any(covariance["root"]["array"][3])
    quietly("y ~ x + z", data.assign(z=data.z**3), gs.Poisson("identity")).save(path)
    assert json.loads(path.read_text())["model"]["covariance"] == covariance
