"""What format 2 holds, how it grows, and how format 1 becomes it."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from formulaic.transforms import TRANSFORMS
from numpy.testing import assert_allclose, assert_array_equal

import glmstats as gs
from glmstats.saving import files, saved_state, version1
from tests.families.two_parts import LocationScale
from tests.saving.models import CONTEXT, DATA, fit
from tests.saving.test_files import rewrite

HERE = Path(__file__).parent
FIRST = sorted(HERE.glob("version1*/*.model.json"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def saved(res, path):
    res.save(path)
    return json.loads(path.read_text())["model"]


@pytest.mark.parametrize("file", FIRST, ids=lambda file: file.name)
def test_the_migration_gives_a_file_of_format_2(file, path):
    document = json.loads(file.read_text())
    before = copy.deepcopy(document["model"])
    model = version1.upgraded(document["model"])
    assert document["model"] == before
    document |= {"version": 2, "model": model, "sha256": files.checksum(model)}
    path.write_text(json.dumps(document, allow_nan=False))
    assert str(gs.load(path).summary()) == str(gs.load(file).summary())


@pytest.mark.parametrize(
    "file", [f for f in FIRST if '"penalty"' in f.read_text()], ids=lambda f: f.name
)
def test_an_old_penalised_fit_keeps_each_warning_once(file, path):
    warnings = json.loads(file.read_text())["model"]["penalty"]["warnings"]
    gs.load(file).save(path)
    for res in (gs.load(file), gs.load(path)):
        notes = [note.split(": ", 1) for note in res.summary().notes if "Warning: " in note]
        assert [kind for kind, _ in notes] == [kind for kind, _ in warnings]
        # A separation is now described in the words of an unpenalised fit.
        assert all(note in notes for note in warnings if note[0] != "SeparationWarning")


def test_an_old_negative_binomial_keeps_its_boundary():
    summary = str(gs.load(HERE / "version1-extended" / "nb-zero.model.json").summary())
    assert "not overdispersed" in summary
    assert "withheld" not in summary


@pytest.mark.parametrize("name", ["time", "dict", "names"])
def test_a_name_of_the_users_is_not_taken_for_a_tag(name, path):
    path.write_text((HERE / "version1" / "power.model.json").read_text())
    expected, data = gs.load(path).predict(DATA), {name: DATA.x}
    path.write_text(path.read_text().replace('"x"', f'"{name}"'))
    rewrite(path, lambda model: None)
    for _ in range(2):
        assert_array_equal((res := gs.load(path)).predict(data), expected)
        res.save(path)


def test_each_equation_is_listed(path):
    res = gs.glm("amount ~ x + offset(z)", DATA, LocationScale(), sigma="~ x + h + offset(f / 9)")
    model = saved(res, path)
    factors = [factor["code"]["text"] for factor in model["predictors"]["factors"]]
    assert factors == ["x", "h", "offset(f / 9)", "offset(z)"]
    mean, sigma = model["equations"]
    assert list(mean.values()) == ["mean", "amount ~ x + offset(z)", [[], [0]], [3]]
    assert list(sigma.values()) == ["sigma", "~ x + h + offset(f / 9)", [[], [0], [1]], [2]]
    assert model["parameters"] == [
        *([0, "Intercept"], [0, "x"]),
        *([1, "sigma_Intercept"], [1, "sigma_x"], [1, "sigma_h[T.v]"]),
    ]
    loaded, b = gs.load(path, CONTEXT), res.params.to_numpy()
    eta = loaded.predict(DATA, "linear")
    assert_allclose(eta["mean"], b[0] + b[1] * DATA.x + DATA.z)
    assert_allclose(eta["sigma"], b[2] + b[3] * DATA.x + b[4] * (DATA.h == "v") + DATA.f / 9)
    assert str(loaded.wald_test_terms()) == str(res.wald_test_terms())
    assert loaded.wald_test("sigma_x = x").pvalue == res.wald_test("sigma_x = x").pvalue


def test_a_family_with_other_equations_is_refused(path):
    fit("two-parts").save(path)
    with pytest.raises(gs.InputError, match="'LocationScale'"):
        gs.load(path)
    for second, message in [
        (gs.Equation("sigma", gs.links.Sqrt()), "other means or variances"),
        (gs.Equation("spread", gs.links.Log()), "equations are not its family's"),
    ]:
        other = LocationScale().evolve(equations=(LocationScale.equations[0], second))
        with pytest.raises(gs.InputError, match=message):
            gs.load(path, {"LocationScale": other})


def test_a_shape_has_no_row_in_the_covariance(path):
    model = saved(fit("nb-sandwich"), path)
    assert model["covariance"]["root"]["array"][1][0] == len(model["parameters"]) == 4


def test_what_a_transform_learned_is_in_the_textbooks_terms(path):
    model = saved(gs.glm("amount ~ scale(x) + poly(z, 1) + bs(f, df=3)", DATA), path)
    scale, poly, spline = (f["code"]["learned"][0] for f in model["predictors"]["factors"])
    assert scale == pytest.approx({"place": 1, "center": DATA.x.mean(), "scale": DATA.x.std()})
    assert poly.keys() == {"place", "alpha", "norms"}
    assert_allclose(poly["alpha"] + poly["norms"], [DATA.z.mean(), 300, 299 * DATA.z.var()])
    assert spline == {"place": 1, "knots": [0, 0, 0, 0, 3, 3, 3, 3]}


@pytest.mark.parametrize("name", ["scale", "poly", "bs", "cr", "cc"])
def test_a_formulaic_that_computes_another_basis_is_noticed(name, path, monkeypatch):
    gs.glm(f"amount ~ {name}(x{'' if name == 'scale' else ', 4'})", DATA).save(path)
    theirs = TRANSFORMS[name]
    monkeypatch.setitem(TRANSFORMS, name, lambda x, *a, **k: theirs(x + 1e-4, *a, **k))
    saved_state._require_same_basis.cache_clear()
    with pytest.raises(RuntimeError, match=rf"formulaic computes {name}\(\) differently"):
        gs.load(path)


def test_a_transform_of_the_users_keeps_its_own_state(path):
    context = {"basis": TRANSFORMS["poly"]}
    res = gs.glm("amount ~ basis(x, 2)", DATA, context=context)
    res.save(path)
    assert_allclose(gs.load(path, context).predict(DATA[:3]), np.asarray(res.fittedvalues)[:3])


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update(random_effects=[]),
        lambda model: model["equations"][0].update(absorbed=[0]),
        lambda model: model["penalty"].update(kind="smooth"),
        lambda model: model["family"]["model"].update({"class": "Beta"}),
    ],
)
def test_what_a_later_release_adds_is_refused(change, path):
    fit("lasso").save(path)
    rewrite(path, change)
    with pytest.raises(files.ModelFileError, match="newer release"):
        gs.load(path)


def test_an_unused_section_is_left_out(path):
    assert not saved(fit("poisson"), path).keys() & {"penalty", "constraints"}
