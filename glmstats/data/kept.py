"""The user's table as it was at the fit, for later questions about its other columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.table import DataTable
from glmstats.errors import DataError


def not_in_pickle(name: str) -> DataError:
    """Return the error for asking unpickled results about a column that they did not use."""
    return DataError(
        f"The model did not use a column {name!r}, and a pickle holds only those that it used. "
        "Pass the column's values instead of its name, or fit the model again."
    )


class KeptTable(DataTable):
    """A table whose values are known in the fitted rows.

    The model's variables are read from its own copy, so that none is held twice. Of the other
    columns, a pickle holds only those that the fit has used, such as its clusters.
    """

    def __init__(
        self, rest: DataTable, frame: Frame, positions: Array | None, used: Iterable[Any]
    ) -> None:
        self.names, self.keys, self.index = rest.names, rest.keys, rest.index
        self.labelled, self.data = rest.labelled, {}
        self.rest: DataTable | None = rest
        self.frame, self.positions = frame, positions
        self.used = {name for name in used if isinstance(name, str)}

    def using(self, groups: Iterable[Any]) -> "KeptTable":
        """Return the table with more columns counted as used."""
        twin = self.__copy__()
        twin.used = self.used | {name for name in groups if isinstance(name, str)}
        return twin

    def fitted(self, values: Any, role: str) -> Column:
        """Read the fitted rows of a column name, a Series or an array."""
        if isinstance(values, str):
            return self._fitted(values)
        rows: Any = slice(None) if self.positions is None else self.positions
        if self.positions is not None and np.shape(values)[:1] == self.positions.shape:
            # Values for just the rows that were fitted can mean nothing else.
            labels = values.index if isinstance(values, pd.Series) and self.labelled else None
            if labels is None or labels.equals(self.index[rows]):
                return DataTable({role: values})[role]
        return self.aligned(values, role, rows).take(rows)

    def _fitted(self, name: str) -> Column:
        if name in self.frame:
            return self.frame[name]
        if self.rest is None:
            raise not_in_pickle(name)
        column = self.rest[name]
        return column if self.positions is None else column.take(self.positions)

    def __getitem__(self, name: str) -> Column:
        """Read a column. The rows that were not fitted get an arbitrary value."""
        column = self._fitted(name)
        if self.positions is None:
            return column
        at = np.zeros(len(self), dtype=np.intp)
        at[self.positions] = np.arange(len(self.positions))
        return column.take(at)

    def __copy__(self) -> "KeptTable":
        twin = object.__new__(KeptTable)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> "KeptTable":
        return self  # nothing changes it

    def __getstate__(self) -> dict[str, Any]:
        extra = {name: self._fitted(name) for name in self.used if name not in self.frame}
        names = [name for name in self.names if name in self.frame or name in extra]
        frame = self.frame.assign(extra) if extra else self.frame
        keys = {name: name for name in names}
        return vars(self) | {"rest": None, "frame": frame, "names": names, "keys": keys}
