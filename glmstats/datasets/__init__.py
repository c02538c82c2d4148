"""Small public data sets, enough to show each family.

>>> from glmstats import datasets
>>> datasets.load("beetles").shape
(8, 3)
>>> "randhie" in datasets.names()
True
"""

from importlib.resources import files

import pandas as pd

from glmstats.datasets.catalogue import CATALOGUE
from glmstats.datasets.description import Description
from glmstats.errors import InputError

__all__ = ["Description", "describe", "load", "names"]


def names() -> list[str]:
    """The names that `load` and `describe` accept, in alphabetical order."""
    return sorted(CATALOGUE)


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
    if name not in CATALOGUE:
        raise InputError(f"There is no data set named {name!r}. Use one of: {', '.join(names())}.")
    return CATALOGUE[name]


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
