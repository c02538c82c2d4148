"""What is installed: its files, its dependencies and its public names."""

import ast
import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
import zipfile
from collections import Counter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import glmstats
from glmstats.data import limits
from glmstats.saving import budget, files, schema, values

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
OPTIONAL = [*EXTRAS["plot"], *EXTRAS["sklearn"], *EXTRAS["dask"]]


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def distributions(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def imported(folder):
    """Name the libraries that a folder's code imports, at any depth."""
    modules = set()
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    libraries = {name.split(".")[0] for name in modules} - sys.stdlib_module_names - {"glmstats"}
    providers = packages_distributions()
    return {providers.get(name, [name])[0].lower() for name in libraries}


def test_the_dependencies_are_what_the_package_imports():
    used, required = imported(ROOT / "glmstats"), distributions(PROJECT["dependencies"])
    assert required <= used
    assert used <= required | distributions(OPTIONAL)


def test_every_dependency_has_a_lower_bound():
    requirements = [*PROJECT["dependencies"], *OPTIONAL, *EXTRAS["test"]]
    assert [r for r in requirements if ">=" not in r and not r.startswith("glmstats[")] == []


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel's contents, unpacked as an installer would."""
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_the_package_and_its_types_and_nothing_else(wheel):
    names = {path.name for path in wheel.iterdir()}
    assert names == {"glmstats", f"glmstats-{glmstats.__version__}.dist-info"}
    assert (wheel / "glmstats" / "py.typed").exists()


def test_the_wheel_works_outside_the_checkout_without_the_extras(wheel):
    script = """
import sys
sys.modules.update(dict.fromkeys(["dask", "distributed", "matplotlib", "polars", "sklearn"]))
import glmstats
print(glmstats.__file__)
for name in glmstats.datasets.names():
    about, data = glmstats.datasets.describe(name), glmstats.datasets.load(name)
    assert list(data) == list(about.columns)
print(glmstats.glm("mdvis ~ disea", glmstats.datasets.load("randhie"), "poisson").summary())
"""
    origin, summary = python("-B", "-c", script, cwd=wheel).split("\n", 1)
    assert Path(origin).is_relative_to(wheel.resolve())
    assert "20,190" in summary


def test_importing_leaves_the_slow_libraries_alone():
    loaded = python("-c", "import sys, glmstats; print(*sys.modules)", cwd=ROOT).split()
    assert not {"dask", "matplotlib", "scipy.optimize", "scipy.stats", "sklearn"} & set(loaded)


def exported(entry):
    """Return all that a module exports, with its submodules' exports; or any other thing itself."""
    if not inspect.ismodule(entry):
        return {entry}
    return {value for name in entry.__all__ for value in exported(getattr(entry, name))}


def test_no_two_modules_or_classes_share_a_name():
    files = list(Path(glmstats.__file__).parent.rglob("*.py"))
    modules = [path.stem for path in files if path.stem != "__init__"]
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in files]
    classes = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    for names in (modules, classes):
        assert [name for name, count in Counter(names).items() if count > 1] == []


def test_the_reference_covers_every_public_name():
    pages = "\n".join(p.read_text(encoding="utf-8") for p in (ROOT / "docs/reference").glob("*.md"))
    entries = map(pkgutil.resolve_name, re.findall(r"^::: (\S+)", pages, re.MULTILINE))
    covered = {value for entry in entries for value in exported(entry)}
    assert exported(glmstats) - covered == set()


def test_the_manual_explains_every_warning_and_error():
    page = (ROOT / "docs/warnings.md").read_text(encoding="utf-8")
    names = {name for name in glmstats.__all__ if name.endswith(("Warning", "Error"))}
    assert names - {"GLMWarning"} == set(re.findall(r"^## (\w+)$", page, re.MULTILINE))


def test_the_manual_states_the_limits():
    section = (ROOT / "docs/data.md").read_text(encoding="utf-8").split("## Limits")[1]
    stated = [int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|", section)]
    assert stated == [value for name, value in vars(limits).items() if name.isupper()]
    section = (ROOT / "docs/saving.md").read_text(encoding="utf-8").split("## Limits")[1]
    stated = [int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|", section)]
    budgets = [value for name, value in vars(budget).items() if name.isupper()]
    assert stated == [files.BYTES, files.PARTS, values.DEPTH, schema.LABEL, *budgets]
