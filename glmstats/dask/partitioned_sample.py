"""The fitted rows in the partitions of a Dask frame, and row-wise output that stays there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.dask.census import comparable
from glmstats.dask.dask_table import mapped
from glmstats.dask.parcels import Parcel
from glmstats.dask.partitions import (
    Partition,
    Partitioned,
    Store,
    laid_from,
    run,
    tasks,
    through,
    total,
)
from glmstats.data.columns import Column
from glmstats.data.sources import Block, Source
from glmstats.model.sample import Idle, Sample, labelled, row_labels

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class PartitionedSample(Sample):
    """Encoded rows in the partitions of a Dask frame. Row-wise output stays in them too.

    Attributes
    ----------
    table : DaskTable
    specimen : Block
        One row, from which the type and the shape of an output are known without a pass.
    wanted : tuple
        The columns that the model reads.
    labelled_blocks : callable
        Given a partition and some groupings, returns its blocks, each with its rows' labels.
    """

    specimen: Block = field(repr=False)
    wanted: tuple[Any, ...]
    labelled_blocks: Parcel

    def labels(self, rows: Array) -> list[Any]:
        assert isinstance(self.source, Partitioned)
        ends, parts = np.array(self.source.ends), self.source.store.parts

        def own(part: Partition, start: int, stop: int) -> list[tuple[int, Any]]:
            here = rows[(start <= rows) & (rows < stop)]
            return list(zip(here, row_labels(here - start, part.index, part.idle), strict=True))

        at = np.unique(np.searchsorted(ends, rows, "right") - 1)
        found = dict(total(tasks("gather", own, [parts[i] for i in at], ends[at], ends[at + 1])))
        return [found[row] for row in rows]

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
        ends = [mapped(frame, Parcel(count), pd.Series(dtype=int)).cumsum()] if placed else []
        return mapped(frame, Parcel.sealed(values), meta, *ends)

    row_array = per_row  # a Dask array could not rejoin the frame

    def with_labels(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Array]]]:
        paired = self.with_columns(source, groups, role)
        return paired.map(lambda item: (item[0], [comparable(column) for column in item[1]]))

    def with_columns(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Column]]]:
        assert isinstance(source, Partitioned)
        table, given = self.table.attach({f"{role} {i}": g for i, g in enumerate(groups)})
        ways, read, steps = list(given.values()), self.labelled_blocks, source.steps

        def pairs(partition: pd.DataFrame) -> Partition:
            blocks, labels = read(partition, ways, role)
            return Partition(
                list(zip(through(steps, blocks.items), labels, strict=True)), blocks.nbytes
            )

        # The labels are read together with the rows, since nothing else keeps them in step.
        partitions = table.partitions([*self.wanted, *ways])
        return Partitioned(Store(tasks("label", pairs, partitions)))
