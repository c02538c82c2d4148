"""The way from a Dask frame's columns to its partitions, and back to values on its index."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dask_expr._expr import are_co_aligned

from glmstats.arrays import Array, Computed
from glmstats.dask.parcels import Parcel, Stays
from glmstats.dask.partitions import Part, Partitioned, Store, client, run, tasks, through, total
from glmstats.data.columns import Column
from glmstats.data.kept import not_in_pickle
from glmstats.data.sources import Block, Source, laid_from
from glmstats.data.table import Table
from glmstats.errors import DataError
from glmstats.model.sample import Idle, Sample, Tally, labelled, row_labels

T = TypeVar("T")

_SHUFFLE = "dataframe.shuffle.method"


@dataclass(frozen=True)
class Attached:
    """Stands for a Dask Series that was given beside the frame, and now travels as a column."""

    column: str


def detach(given: Any, partition: pd.DataFrame) -> Any:
    """Return what was given beside the frame, as `Table.roles` takes it for one partition."""
    return partition[given.column] if isinstance(given, Attached) else given


class LazyTable(Stays):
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
        self.empty = Table(data._meta)
        self.names = self.empty.names
        self.unpickled = unpickled
        self.used: tuple[Any, ...] = ()  # the columns that a pickle keeps

    def using(self, wanted: Sequence[Any]) -> "LazyTable":
        """Return the table with more columns counted as used."""
        twin = object.__new__(LazyTable)
        own = (w for w in wanted if isinstance(w, str | Attached))
        vars(twin).update(vars(self), used=(*self.used, *own))
        return twin

    def attach(self, roles: Mapping[str, Any]) -> tuple["LazyTable", dict[str, Any]]:
        """Return the table with each Series as a column, and what then stands for each value."""
        data, given = self.data, dict(roles)
        for role, values in roles.items():
            if isinstance(values, dd.Series):
                by_label = data.known_divisions and values.known_divisions
                if not (by_label or are_co_aligned(data.expr, values.expr)):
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
        table = LazyTable(data, self.unpickled)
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

    def map_rows(
        self, f: Callable[[pd.DataFrame], Array], wanted: Sequence[Any], columns: Any
    ) -> Any:
        """Return ``f`` of each partition, whose last axis is the rows, lazily and on the index."""
        nothing = np.empty((1 if columns is None else len(columns), 0))

        def values(partition: pd.DataFrame) -> Any:
            return labelled(f(partition) if len(partition) else nothing, partition.index, columns)

        frame = self.select(wanted)
        return _mapped(frame, Parcel(values), values(frame._meta))

    def __reduce__(self) -> tuple[Any, ...]:
        # The frame's own recipe may hold its other columns, which that of its partitions does not.
        frame = self.select(self.used)
        recipe = self.partitions(self.used), frame._meta, frame.optimize().divisions
        return _restore, (cloudpickle.dumps(recipe), self.used)

    def __deepcopy__(self, memo: object) -> "LazyTable":
        return self  # nothing changes it


def _apply(partition: pd.DataFrame, f: Parcel, *others: Any) -> Any:
    return run(f, partition, *others)


def _mapped(frame: Any, f: Parcel, meta: Any, *others: Any) -> Any:
    """Return ``f`` of each partition, and of its like in the ``others``, lazily."""
    return frame.map_partitions(_apply, f, *others, meta=meta, enforce_metadata=False)


def _restore(recipe: bytes, used: tuple[Any, ...]) -> LazyTable:
    partitions, meta, divisions = cloudpickle.loads(recipe)
    known = None if None in divisions else divisions
    return LazyTable(dd.from_delayed(partitions, meta, known, verify_meta=False), True).using(used)


def labels_of(column: Column) -> Array:
    """Return a column's values in a form that means the same in every partition."""
    if column.is_labelled:
        column = column.labels() if len(column.levels) > len(column.values) else column
        return np.fromiter(column.levels, dtype=object)[column.values]
    as_floats = column.kind == "integer" and column.values.dtype == float
    return np.array(column.values, np.int64 if as_floats else None)


@dataclass(frozen=True, kw_only=True)
class LazySample(Sample):
    """Encoded rows in the partitions of a Dask frame. Row-wise output stays in them too.

    Attributes
    ----------
    table : LazyTable
    specimen : Block
        One row, from which the type and the shape of an output are known without a pass.
    wanted : tuple
        The columns that the model reads.
    labelled_blocks : callable
        Given a partition and some groupings, returns its blocks, each with its rows' labels.
    tallied : tuple
        The `totals`, from the pass that checked the rows.
    """

    specimen: Block = field(repr=False)
    wanted: tuple[Any, ...]
    labelled_blocks: Parcel
    tallied: tuple[Array, Array]

    def labels(self, rows: Array) -> list[Any]:
        assert isinstance(self.source, Partitioned)
        ends, parts = np.array(self.source.ends), self.source.store.parts

        def own(part: Part, start: int, stop: int) -> list[tuple[int, Any]]:
            here = rows[(start <= rows) & (rows < stop)]
            return list(zip(here, row_labels(here - start, part.index, part.idle), strict=True))

        at = np.unique(np.searchsorted(ends, rows, "right") - 1)
        found = dict(total(tasks("gather", own, [parts[i] for i in at], ends[at], ends[at + 1])))
        return [found[row] for row in rows]

    def totals(self, tally: Tally) -> tuple[Array, Array]:
        # Every family that is derived from the model's, as for the null model, tallies alike.
        return self.tallied

    def row_array(
        self,
        source: Source[T],
        f: Callable[[T], Array],
        columns: Sequence[Any] | None = None,
        idle: Callable[[Idle], Array | float] | None = None,
    ) -> Computed:
        return self.per_row(source, f, columns, idle)  # a Dask array could not rejoin the frame

    def per_row(
        self,
        source: Source[T],
        f: Callable[[T], Array],
        columns: Sequence[Any] | None = None,
        idle: Callable[[Idle], Array | float] | None = None,
        placed: bool = False,
    ) -> Any:
        assert isinstance(source, Partitioned)
        steps, read, known = source.steps, self.labelled_blocks, self.table.data.known_divisions
        idle = idle if self.weightless else None
        one = run(lambda: f(*through(steps, [self.specimen])))
        if self.weightless:
            one = one.astype(float if one.dtype.kind in "biuf" else object)
        meta = labelled(one, pd.RangeIndex(1), columns).iloc[:0].set_axis(self.table.empty.index)
        dtype = meta.dtype if columns is None else meta.dtypes.iloc[0]

        def count(partition: pd.DataFrame) -> pd.Series:
            return pd.Series([sum(map(len, read(partition)[0].items))])

        def values(partition: pd.DataFrame, end: pd.Series | None = None) -> Any:
            # Dask joins files, whose labels may then repeat. Were any row left out, arithmetic
            # with the frame would pair each row with every other of its label.
            whole = not (known or partition.index.copy(deep=True).is_unique)  # threads share it
            part = read(partition.reset_index(drop=True) if whole else partition)[0]
            blocks = part.items
            if end is not None:
                blocks = laid_from(end.item() - sum(map(len, blocks)), blocks)
            found = np.concatenate([one[..., :0], *map(f, through(steps, blocks))], axis=-1)
            found = found if part.idle is None else part.idle.among(found, idle)
            found = labelled(found, part.index, columns).astype(dtype)
            return (
                found.reindex(range(len(partition))).set_axis(partition.index) if whole else found
            )

        # From the user's own frame, and not from the blocks that are held: Dask pairs the rows of
        # anything else by their labels, which often start again in each partition.
        frame = self.table.select(self.wanted)
        ends = [_mapped(frame, Parcel(count), pd.Series(dtype=int)).cumsum()] if placed else []
        return _mapped(frame, Parcel.sealed(values), meta, *ends)

    def with_labels(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Array]]]:
        paired = self.with_columns(source, groups, role)
        return paired.map(lambda item: (item[0], [labels_of(column) for column in item[1]]))

    def with_columns(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Column]]]:
        assert isinstance(source, Partitioned)
        table, given = self.table.attach({f"{role} {i}": g for i, g in enumerate(groups)})
        ways, read, steps = list(given.values()), self.labelled_blocks, source.steps

        def pairs(partition: pd.DataFrame) -> Part:
            blocks, labels = read(partition, ways, role)
            return Part(list(zip(through(steps, blocks.items), labels, strict=True)), blocks.nbytes)

        # The labels are read together with the rows, since nothing else keeps them in step.
        partitions = table.partitions([*self.wanted, *ways])
        return Partitioned(Store(tasks("label", pairs, partitions)))
