"""The package uses no private name of Dask's, and those of formulaic's that it uses still work."""

import ast
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from formulaic.materializers import FactorValues
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform

ROOT = Path(__file__).parents[1]
NODES = {
    path: list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    for path in (ROOT / "glmstats").rglob("*.py")
}


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_nothing_private_is_imported():
    names = [name for nodes in NODES.values() for node in nodes for name in imported(node)]
    assert [name for name in names if re.match(r"(dask|distributed|formulaic).*\._", name)] == []


def test_the_dask_folder_reads_only_its_own_private_attributes():
    nodes = [node for path, own in NODES.items() if path.parent.name == "dask" for node in own]
    read = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    assert {name for name in read - defined if re.match("_[a-z]", name)} <= {"_replace"}


def test_formulaic_has_an_upper_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert any(re.fullmatch(r"formulaic>=.*,<.*", own) for own in project["dependencies"])


def test_formulaic_describes_a_factors_columns():
    values = FactorValues(matrix := np.eye(2), column_names=("a", "b"), spans_intercept=True)
    assert values.__wrapped__ is matrix
    assert values.__formulaic_metadata__.column_names == ("a", "b")
    assert values.__formulaic_metadata__.spans_intercept


def test_formulaic_marks_the_transforms_that_learn():
    assert stateful_transform(lambda x, _state=None: x).__is_stateful_transform__


@pytest.mark.parametrize(
    ("name", "options", "keys"),
    [
        ("scale", {}, {"center", "scale", "ddof"}),
        ("poly", {"degree": 2}, {"alpha", "norms2"}),
        ("bs", {"df": 4}, {"knots", "lower_bound", "upper_bound"}),
        ("cr", {"df": 4}, {"knots", "lower_bound", "upper_bound", "constraints", "cyclic"}),
    ],
)
def test_formulaic_keeps_what_it_learns_under_these_names(name, options, keys):
    TRANSFORMS[name](np.arange(9.0), **options, _state=(state := {}))
    assert state.keys() == keys
