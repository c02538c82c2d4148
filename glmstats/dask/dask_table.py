"""The way from a Dask frame's columns to its partitions, and back to values on its index."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta

from glmstats.arrays import Array
from glmstats.dask.parcels import Parcel, Stays
from glmstats.dask.partitions import client, run
from glmstats.data.kept import not_in_pickle
from glmstats.data.table import DataTable
from glmstats.errors import DataError
from glmstats.formula.encoders import Encoder
from glmstats.formula.new_rows import NewRows, read_new
from glmstats.model.sample import labelled

_SHUFFLE = "dataframe.shuffle.method"


@dataclass(frozen=True)
class Attached:
    """Stands for a Dask Series that was given beside the frame, and now travels as a column."""

    column: str


def detach(given: Any, partition: pd.DataFrame) -> Any:
    """Return what was given beside the frame, as it is in one partition."""
    return partition[given.column] if isinstance(given, Attached) else given


def _comes_from(frame: Any, series: Any) -> bool:
    """Say whether a Series has the frame's partitions, so that its rows need no pairing by label.

    Dask then plans to assign it just as it would a constant.
    """
    return type(frame.assign(given=series).expr) is type(frame.assign(given=0).expr)


class DaskTable(Stays):
    """A Dask frame, of which only the columns that are asked for are ever read.

    Attributes
    ----------
    empty : Table
        Its columns, without rows.
    names : list of str
        The user's columns, without any that were attached.
    """

    def __init__(self, data: Any, unpickled: bool = False) -> None:
        if not isinstance(data, dd.DataFrame):
            raise DataError(
                f"Dask data must be a DataFrame, not {type(data).__name__}. Name its columns "
                "with .to_frame() or dask.dataframe.from_dask_array."
            )
        self.data = data.copy()  # a later assignment to the user's frame must not reach it
        self.empty = DataTable(make_meta(data))
        self.names = self.empty.names
        self.unpickled = unpickled
        self.used: tuple[Any, ...] = ()  # the columns that a pickle keeps

    def using(self, wanted: Sequence[Any]) -> "DaskTable":
        """Return the table with more columns counted as used."""
        twin = object.__new__(DaskTable)
        own = (w for w in wanted if isinstance(w, str | Attached))
        vars(twin).update(vars(self), used=(*self.used, *own))
        return twin

    def attach(self, roles: Mapping[str, Any]) -> tuple["DaskTable", dict[str, Any]]:
        """Return the table with each Series as a column, and what then stands for each value."""
        data, given = self.data, dict(roles)
        for role, values in roles.items():
            if isinstance(values, dd.Series):
                by_label = data.known_divisions and values.known_divisions
                if not (by_label or _comes_from(data, values)):
                    raise DataError(
                        f"{role.split()[0]} is a Dask Series that does not come from the frame, "
                        "and without known divisions their rows cannot be paired. Make it a "
                        "column of the frame, by a merge on a key, and pass its name."
                    )
                given[role] = Attached(f"<{role}>")
                data = data.assign(**{f"<{role}>": values})
            elif values is not None and not np.isscalar(values):
                raise DataError(
                    f"With a Dask frame, {role.split()[0]} must be the name of a column or a Dask "
                    f"Series, not {type(values).__name__}: its rows have no known positions."
                )
        table = DaskTable(data, self.unpickled)
        table.names = self.names
        return table, given

    def select(self, wanted: Sequence[Any]) -> Any:
        """Return the frame of the columns that are named or attached among ``wanted``."""
        names = [w.column if isinstance(w, Attached) else w for w in wanted]
        keys = []
        for name in dict.fromkeys(name for name in names if isinstance(name, str)):
            if name not in self.empty:
                raise not_in_pickle(name) if self.unpickled else self.empty.no_column(name)
            keys.append(self.empty.keys[name])
        return self.data[keys or list(self.data.columns[:1])]

    def partitions(self, wanted: Sequence[Any]) -> list[Any]:
        """Return a task for each partition of those columns.

        Dask joins files when it reads few of their columns, so two selections need not line up.
        """
        # A join or a sort by way of the disk, Dask's default on threads, would give the rows in
        # another order at each pass.
        chosen = dask.config.get(_SHUFFLE, None)
        with dask.config.set({_SHUFFLE: chosen or (None if client() else "tasks")}):
            return list(self.select(wanted).optimize().to_delayed(optimize_graph=False))

    def map_new_rows(
        self,
        encoder: Encoder,
        roles: Mapping[str, Any],
        f: Callable[[NewRows], Array],
        columns: Any,
    ) -> Any:
        """Return ``f`` of each partition's rows, once encoded, as a Dask collection on the index.

        The last axis of ``f`` is the rows. ``roles`` are as `attach` returns them.
        """
        needed, keys = list(encoder.schema) if encoder.named else self.names, self.empty.keys

        def values(data: pd.DataFrame) -> Any:
            if not len(data):
                return labelled(
                    np.empty((1 if columns is None else len(columns), 0)), data.index, columns
                )
            given = {
                role: data[keys[own]] if isinstance(own, str) else detach(own, data)
                for role, own in roles.items()
            }
            rows = read_new(encoder, encoder.table(data[[keys[name] for name in needed]]), given)
            return labelled(f(rows), data.index, columns)

        frame = self.select([*needed, *roles.values()])
        return mapped(frame, Parcel(values), values(make_meta(frame)))

    def __reduce__(self) -> tuple[Any, ...]:
        # The frame's own recipe may hold its other columns, which that of its partitions does not.
        frame = self.select(self.used)
        recipe = self.partitions(self.used), make_meta(frame), frame.optimize().divisions
        return _restore, (cloudpickle.dumps(recipe), self.used)

    def __deepcopy__(self, memo: object) -> "DaskTable":
        return self  # nothing changes it


def _apply(partition: pd.DataFrame, f: Parcel, *others: Any) -> Any:
    return run(f, partition, *others)


def mapped(frame: Any, f: Parcel, meta: Any, *others: Any) -> Any:
    """Return ``f`` of each partition, and of its like in the ``others``, as a Dask collection."""
    return frame.map_partitions(_apply, f, *others, meta=meta, enforce_metadata=False)


def _restore(recipe: bytes, used: tuple[Any, ...]) -> DaskTable:
    partitions, meta, divisions = cloudpickle.loads(recipe)
    known = None if None in divisions else divisions
    return DaskTable(dd.from_delayed(partitions, meta, known, verify_meta=False), True).using(used)
