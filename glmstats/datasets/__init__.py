"""Small public data sets, enough to show each family.

>>> from glmstats import datasets
>>> datasets.load("beetles").shape
(8, 3)
>>> "randhie" in datasets.names()
True
"""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd

from glmstats.datasets.description import Description, Legend
from glmstats.errors import InputError

__all__ = ["Description", "describe", "load", "names"]


def _legend(entry: str | dict[str, Any]) -> Legend:
    if isinstance(entry, str):
        return Legend(entry)
    return Legend(entry["meaning"], tuple(entry["levels"]), entry.get("ordered", False))


@cache
def _catalogue() -> dict[str, Any]:
    return tomllib.loads((files(__name__) / "catalogue.toml").read_text(encoding="utf-8"))


def names() -> list[str]:
    """The names that `load` and `describe` accept, in alphabetical order."""
    return sorted(_catalogue())


def describe(name: str) -> Description:
    """What a data set holds, where it comes from and whom to credit.

    Parameters
    ----------
    name
        One of `names()`.

    Returns
    -------
    Description
        It prints as a short page of text.
    """
    if name not in _catalogue():
        raise InputError(f"There is no data set named {name!r}. Use one of: {', '.join(names())}.")
    entry = _catalogue()[name]
    columns = {label: _legend(column) for label, column in entry["columns"].items()}
    return Description(**entry | {"columns": columns})


def load(name: str) -> pd.DataFrame:
    """Read a data set that ships with the package.

    Parameters
    ----------
    name
        One of `names()`.

    Returns
    -------
    pandas.DataFrame
        A new frame on every call. Labelled columns are categoricals with the customary
        reference level first, and are ordered where the levels are.
    """
    factors = {
        label: pd.CategoricalDtype(column.levels, column.ordered)
        for label, column in describe(name).columns.items()
        if column.levels
    }
    with (files(__name__) / f"{name}.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", dtype=factors)
