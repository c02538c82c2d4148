"""Add an intercept to a matrix. The module has its name from statsmodels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array
from glmstats.data.frame import SPARSE
from glmstats.data.sources import is_dask
from glmstats.data.table import DataTable
from glmstats.errors import DataError, choose
from glmstats.formula.encoders import matrix_table

__all__ = ["add_constant"]


def _is_constant(values: Array) -> bool:
    return bool(
        values[:1].any() and (values[:100] == values[0]).all() and (values == values[0]).all()
    )


def add_constant(data: Any, prepend: bool = True, has_constant: str = "skip") -> Any:
    """Return a copy of a matrix with a column of ones, which in a frame is named ``const``.

    Parameters
    ----------
    data : array, Series, frame or SciPy sparse matrix
    prepend : bool, default True
        Whether the new column comes first, rather than last.
    has_constant : {"skip", "add", "raise"}
        What to do if a column is already a non-zero constant.
    """
    choose("has_constant", has_constant, ("skip", "add", "raise"))
    if is_dask(data):
        raise DataError("Dask data is fitted with a formula, which has its own intercept.")
    if isinstance(data, pd.Series | pd.DataFrame):
        data = pd.DataFrame(data)
    elif hasattr(data, "columns"):
        foreign = DataTable(data)
        data = pd.DataFrame({name: foreign[name].series(name) for name in foreign.names})
    elif not sparse.issparse(data):
        data = np.asarray(data).reshape(len(data), -1)
    table = matrix_table(data)[0]
    for name in () if has_constant == "add" else table.names:
        if name != SPARSE and table[name].is_numeric and _is_constant(table[name].values):
            if has_constant == "raise":
                raise DataError(f"Column {name!r} is already constant.")
            return data
    labelled = isinstance(data, pd.DataFrame)
    ones = pd.DataFrame({"const": 1.0}, data.index) if labelled else np.ones((len(table), 1))
    parts = [ones, data] if prepend else [data, ones]
    if sparse.issparse(data):
        return sparse.hstack(parts, format="csr")
    return pd.concat(parts, axis=1) if labelled else np.hstack(parts)
