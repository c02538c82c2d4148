"""Read columns from the user's table, and align values that are given beside it."""

import copy
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.data.columns import Column
from glmstats.data.reading import read
from glmstats.errors import DataError, listing, nearest

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_BY_POSITION = "Pass a column name, or .to_numpy() to match rows by position."
_HEAD = 30  # a header is looked for in this many rows


def uncovered(role: str, labels: Iterable[Any]) -> DataError:
    """Return the error for a Series that has no value for some of the rows."""
    return DataError(
        f"The index of {role} lacks the data's rows {listing(labels, 3)}. {_BY_POSITION}"
    )


class DataTable:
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
            raise self.no_column(name)
        if len(self.keys) < len(self.names) and self.names.count(name) > 1:
            raise DataError(f"The data has more than one column named {name!r}. Rename one.")
        return read(self.data[self.keys[name]], name)

    def no_column(self, name: str) -> DataError:
        """Return the error for a name that is not a column, with any sign of a misread file."""
        return DataError(
            f"The data has no column {name!r}. {self._misread(name) or nearest(name, self.names)}"
        )

    def _misread(self, name: str) -> str | None:
        """Look for a name inside a header that was not split, or in the rows below a title."""

        def holds(cell: Any) -> bool:
            return isinstance(cell, str) and name in re.split(r"""["']?\s*[;,|\t]\s*["']?""", cell)

        for header in self.names[:3]:
            if holds(header) or (len(self.names) == 1 and name in header.split()[:-1]):
                separator = next((s for s in "\t;|," if s in header), r"\s+")
                return (
                    f"It has the column {header[:60]!r}, so the file was read with the wrong "
                    f"separator. Read it again with sep={separator!r}."
                )
        if any(map(holds, self._head())):
            return (
                "That name is in one of its first rows, so the file has a title above its header, "
                "or the header was read as data. Read it again with skiprows= or header=."
            )
        return None

    def _head(self) -> list[Any]:
        """Return the cells of the first rows, with any that pandas took for their labels."""
        if isinstance(self.data, pd.DataFrame):
            top = self.data.iloc[:_HEAD, :200]
            return [*top.to_numpy(object).flat, *top.index.to_frame().to_numpy(object).flat]
        frame = nw.from_native(self.data, pass_through=True)
        rows = frame.head(_HEAD).rows() if isinstance(frame, nw.DataFrame) else []
        return [cell for row in rows for cell in row]

    def without(self, names: Iterable[str]) -> Self:
        """Return a table of at least the other columns, which no edit of the user's can reach."""
        rest, skipped = copy.copy(self), set(names)
        wanted = [name not in skipped for name in self.names]
        if not any(wanted):
            rest.data = {}
        elif isinstance(self.data, dict):
            rest.data = {k: copy.copy(v) for k, v in self.data.items() if str(k) not in skipped}
        elif not isinstance(self.data, pd.DataFrame):
            rest.data = copy.copy(self.data)
        elif not _COPIES_ON_WRITE:
            rest.data = self.data.loc[:, wanted].copy()
        return rest

    def _places(self, values: Any, role: str) -> Computed | None:
        """Return where a Series holds each row, or −1; None if it is to be read by position."""
        if not (self.labelled and isinstance(values, pd.Series | pd.DataFrame)):
            return None
        if values.index.equals(self.index):
            return None
        if not values.index.is_unique:
            raise DataError(
                f"{role} cannot be aligned with the data, because its index is different and "
                f"has duplicates. {_BY_POSITION}"
            )
        return values.index.get_indexer(self.index)

    def lacks(self, values: Any, role: str) -> Array | None:
        """Mark the rows that a Series does not label, if there are any."""
        at = self._places(values, role)
        return at < 0 if at is not None and (at < 0).any() else None

    def _aligned(self, values: Any, role: str, needed: Array | slice = slice(None)) -> Any:
        if (at := self._places(values, role)) is None:
            return values
        if (absent := at[needed] < 0).any() or not len(values):
            raise uncovered(role, self.index[needed][absent] if len(values) else self.index)
        return values.iloc[at]

    def aligned(self, values: Any, role: str, needed: Array | slice = slice(None)) -> Column:
        """Read a column name, a Series (by index), an array (by position) or one number.

        A Series must label the ``needed`` rows. Any others that it lacks get an arbitrary value.
        """
        if isinstance(values, str):
            return self[values]
        if np.isscalar(values):
            values = np.full(len(self), values)
        column = read(self._aligned(values, role, needed), role)
        if len(column.values) != len(self):
            raise DataError(
                f"{role} has {len(column.values):,} values, but the data has {len(self):,} rows."
            )
        return column

    def subset(self, rows: Any) -> Computed:
        """Return the mask for a boolean column, or for a list of row labels."""
        if isinstance(rows, str) and rows not in self and not rows.isidentifier():
            raise DataError(
                f"subset={rows!r} is not a column. Pass values, as in data['age'] > 20."
            )
        column = self[rows] if isinstance(rows, str) else read(rows, "subset")
        if column.kind == "boolean":
            return self.aligned(rows, "subset").values == 1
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
