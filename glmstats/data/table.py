"""Read columns from the user's table, and align values that are given beside it."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import Column, from_codes, from_dictionary, read_column
from glmstats.errors import DataError, listing, nearest


def _read_foreign(series: Any, name: str) -> Column:
    """Read a polars or Arrow column."""
    dtype = series.dtype
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        return from_dictionary(series.to_native(), name)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        column = read_column(series.to_numpy(), name)
        return Column(column.values, "integer") if dtype.is_integer() else column
    text = series.cast(nw.String).fill_null("")
    labels = text.unique().to_list()
    codes = text.replace_strict(labels, range(len(labels)), return_dtype=nw.Int32).to_numpy()
    column = from_codes(codes, labels)
    if dtype == nw.Enum:
        column = column.with_levels(tuple(dtype.categories))
    kind = "text" if dtype == nw.String else "category"
    return Column(column.values, kind, column.levels, dtype == nw.Enum)  # type: ignore[arg-type]


def read(values: Any, name: str) -> Column:
    """Read one column of any library."""
    if not isinstance(values, pd.Series | np.ndarray):
        values = nw.from_native(values, series_only=True, pass_through=True)
    return (_read_foreign if isinstance(values, nw.Series) else read_column)(values, name)


class Table:
    """A pandas, polars or Arrow frame, or a mapping of columns, read by position.

    Attributes
    ----------
    names : list of str
    index : Index
        The rows' labels, or their positions where the table has no labels.
    """

    def __init__(self, data: Any) -> None:
        self.labelled = isinstance(data, pd.DataFrame)
        if self.labelled:
            keys, self.index = data.columns.tolist(), data.index
            data = data.copy(deep=False)  # later sorting or dropping in place must not reach it
        elif isinstance(data, Mapping | pd.Series):
            data = self._even(dict(data))
            keys = list(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys, self.index = list(data.dtype.names), pd.RangeIndex(len(data))
        else:
            frame = nw.from_native(data, pass_through=True)
            if not isinstance(frame, nw.DataFrame):
                raise DataError(
                    "data must be a pandas, polars or Arrow frame, or a dict of columns, not "
                    f"{type(data).__name__}. A lazy frame needs .collect() first."
                )
            keys, self.index = frame.columns, pd.RangeIndex(len(frame))
        self.data = data
        self.names = list(map(str, keys))
        self.keys = dict(zip(self.names, keys, strict=True))

    def _even(self, data: dict[Any, Any]) -> dict[Any, Any]:
        """Give a mapping's columns one length and one order of rows."""
        sizes = {key: len(v) for key, v in data.items() if pd.api.types.is_list_like(v)}
        if len(set(sizes.values())) > 1:
            lengths = ", ".join(f"{key!r} has {size}" for key, size in sizes.items())
            raise DataError(f"The columns differ in length: {lengths}.")
        indexes = [v.index for v in data.values() if isinstance(v, pd.Series)]
        self.labelled = bool(indexes)
        self.index = indexes[0] if indexes else pd.RangeIndex(max(sizes.values(), default=1))
        return {
            key: self._aligned(v, str(key)) if key in sizes else np.full(len(self), v)
            for key, v in data.items()
        }

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self.keys

    def __getitem__(self, name: str) -> Column:
        if name not in self.keys:
            raise DataError(f"The data has no column {name!r}. {nearest(name, self.names)}")
        if len(self.keys) < len(self.names) and self.names.count(name) > 1:
            raise DataError(f"The data has more than one column named {name!r}. Rename one.")
        return read(self.data[self.keys[name]], name)

    def _aligned(self, values: Any, role: str) -> Any:
        if not (self.labelled and isinstance(values, pd.Series | pd.DataFrame)):
            return values
        if values.index.equals(self.index):
            return values
        remedy = "Pass a column name, or .to_numpy() to match rows by position."
        if not values.index.is_unique:
            raise DataError(
                f"{role} cannot be aligned with the data, because its index is different and "
                f"has duplicates. {remedy}"
            )
        at = values.index.get_indexer(self.index)
        if (at < 0).any():
            absent = listing(self.index[at < 0], 3)
            raise DataError(f"The index of {role} lacks the data's rows {absent}. {remedy}")
        return values.iloc[at]

    def beside(self, values: Any, role: str) -> Column:
        """Read a column name, a Series (by index), an array (by position) or one number."""
        if isinstance(values, str):
            return self[values]
        if np.isscalar(values):
            values = np.full(len(self), values)
        column = read(self._aligned(values, role), role)
        if len(column.values) != len(self):
            raise DataError(
                f"{role} has {len(column.values):,} values, but the data has {len(self):,} rows."
            )
        return column

    def subset(self, rows: Any) -> Array:
        """Return the mask for a boolean column, or for a list of row labels."""
        if isinstance(rows, str) and rows not in self and not rows.isidentifier():
            raise DataError(
                f"subset={rows!r} is not a column. Pass values, as in data['age'] > 20."
            )
        column = self[rows] if isinstance(rows, str) else read(rows, "subset")
        if column.kind == "boolean":
            return self.beside(rows, "subset").values == 1
        if isinstance(rows, str):
            raise DataError(f"subset={rows!r} must name a column of True and False.")
        labels = pd.Index(rows)
        strays = labels[labels.duplicated() | ~labels.isin(self.index)]
        if len(strays):
            raise DataError(
                "subset must be True or False for each row, or distinct labels from the data's "
                f"index, but holds {listing(strays, 3)}."
            )
        return self.index.isin(labels)
