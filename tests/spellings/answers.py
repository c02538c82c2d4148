"""Ask fitted results everything that they can be asked, and reduce the answers to numbers."""

import inspect
import re
import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import glmstats as gs
from glmstats.families.base import BaseFamily
from glmstats.report.document import Table

NUMBER = re.compile(r"(?<![\w.])-?(?:\d[\d,]*\.?\d*(?:e[-+]?\d+)?|inf\b|nan\b)")
# Within an answer: other layouts of the same table, and working, which need not be unique.
UNREAD = re.compile("as_.*|findings|root|curves|fit_history|Converged")
# What is asked of a model that has been fitted again.
OF_A_REFIT = ["params", "bse", "tvalues", "deviance", "llf", "df_resid"]


def members(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def needs_arguments(member):
    if not inspect.isroutine(member):
        return False
    parameters = inspect.signature(member).parameters.values()
    return any(p.default is p.empty and "VAR" not in p.kind.name for p in parameters)


def ask(value, name):
    member = getattr(value, name)
    return member() if inspect.isroutine(member) and not needs_arguments(member) else member


def reloaded(results):
    with tempfile.TemporaryDirectory() as folder:
        results.save(path := Path(folder, "model.json"))
        return results.load(path)


def parts(value, within):
    """Return the named parts of a compound answer. Those that may raise are left to be called."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Table) and value.headers:
        return dict(enumerate(row[1:] for row in value.rows))
    if isinstance(value, Table):  # of labels and values, side by side
        pairs = [pair for row in value.rows for pair in (row[:2], row[-2:])]
        return {re.sub(r"\W+", "_", pair[0]): pair[-1] for pair in pairs}
    if isinstance(value, Figure):
        return dict(enumerate(value.axes))
    if isinstance(value, Axes):
        patches = value.patches
        return {
            "lines": [line.get_xydata() for line in value.lines],
            "points": [np.ma.filled(c.get_offsets(), np.nan) for c in value.collections],
            "shapes": [[path.vertices for path in c.get_paths()] for c in value.collections],
            "bars": [p.get_path().transformed(p.get_patch_transform()).vertices for p in patches],
        }
    found, names = {}, members(value)
    if isinstance(value, pd.DataFrame):
        found = dict(value.items())
        names = sorted(set(members(type(value))) - set(members(pd.DataFrame)))
    if isinstance(value, gs.GLMResults):
        names = OF_A_REFIT
    elif type(value) in within:
        names = []
    return found | {name: partial(ask, value, name) for name in names}


def numbers(value, path, within=()):
    """Reduce any answer to ``{dotted path: array of floats, or the error that was raised}``."""
    try:
        value = value() if isinstance(value, partial) else value
        value = value.compute() if hasattr(value, "compute") else value
    except Exception as error:
        return {path: error}
    # Statistics go by name. Coefficients and classes go by place, since spellings rename them.
    if isinstance(value, pd.DataFrame) and not all(re.fullmatch("[a-z_]+", str(c)) for c in value):
        value = value.to_numpy()
    if value is None or inspect.isroutine(value):
        return {}
    if isinstance(value, str | BaseFamily):
        found = [float(n.replace(",", "")) for n in NUMBER.findall(str(value))]
        return {path: np.array(found)} if found else {}
    if np.isscalar(value) or isinstance(value, np.ndarray | pd.Series | pd.Index | pd.Categorical):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return {path: array.astype(float)}
        # Labels count by their order of appearance, and by any numbers in them.
        codes = pd.factorize(array.ravel())[0].reshape(array.shape)
        text = " ".join(map(str, pd.unique(array.ravel())))
        return {path: codes.astype(float)} | numbers(text, f"{path}.text")
    found = {}
    for name, part in parts(value, within).items():
        if not UNREAD.fullmatch(str(name)):
            found |= numbers(part, f"{path}.{name}", (*within, type(value)))
    return found


def answers(results, questions):
    """Return the numbers of every public member, asked as ``questions`` says or else as it is."""
    found = {}
    for name in members(results):
        asked = {key: f for key, f in questions.items() if key.partition(":")[0] == name}
        for key, question in ({name: partial(ask, name=name)} | asked).items():
            found |= numbers(partial(question, results), key) or {key: np.empty(0)}
            plt.close("all")
    return found


def agree(a, b):
    """Say whether two answers are equal to six digits, or are both errors."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return isinstance(a, Exception) and isinstance(b, Exception)
    size = np.abs(a[np.isfinite(a)]).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, 1e-6, 1e-9 * size, equal_nan=True)
