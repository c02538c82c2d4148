"""Take the steps of `assemble` on a Dask frame, each as a pass over its partitions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.dask import partitioned_factors
from glmstats.dask.census import MOST_LEVELS, Census
from glmstats.dask.dask_table import DaskTable, detach
from glmstats.dask.parcels import Parcel
from glmstats.dask.partitioned_sample import PartitionedSample
from glmstats.dask.partitions import (
    Partition,
    Partitioned,
    Store,
    allowance,
    laid_from,
    persist,
    tasks,
    total,
)
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.learners import together
from glmstats.data.sources import Block, split
from glmstats.data.table import DataTable
from glmstats.errors import DataError
from glmstats.families.base import BaseFamily
from glmstats.formula.encoders import Encoder, FormulaEncoder
from glmstats.formula.response import Response, of_values
from glmstats.model.assembly import Measures, assemble, to_block
from glmstats.model.recipes import FormulaRecipe
from glmstats.model.sample import Sample, require_labels
from glmstats.model.selection import Request, RowCounts, SelectedRows
from glmstats.model.specification import Specification
from glmstats.parallel import numerics
from glmstats.progress import ON_PASS, Progress

_RESPONSES = limits.CLASSES + 1  # this many distinct numbers tell a family all that it learns


@dataclass(frozen=True)
class _Specimen:
    """One fitted row. Of several partitions', a sum keeps the first."""

    frame: Frame

    def __add__(self, other: "_Specimen") -> "_Specimen":
        return self


class Findings(NamedTuple):
    """What the first pass finds. The findings of partitions add up, field by field."""

    counts: RowCounts
    fitted: list[int]  # how many rows are fitted, in each partition
    checksums: list[Array]
    kept: list[bool]  # whether each partition's rows were small enough to keep
    census: tuple[Census, ...] | None = None
    specimen: _Specimen | None = None


def _checksum(frame: Frame) -> Array:
    """Return a sum for each column that is likely to change if its values or their order do."""
    step, columns = 1 + frame.size // 4096, (*frame.values(), *frame.roles.values())
    few = (c.values[::step] for c in columns if c.is_numeric or c.is_labelled)
    return np.array([values @ np.arange(1.0, 1 + len(values)) for values in few])


def _read(request: Request[FormulaRecipe], data: pd.DataFrame) -> Partition:
    """Select the rows that count in a partition."""
    if not len(data):
        nothing = Findings(RowCounts(0, Counter()), [0], [np.empty(0)], [True])
        return Partition([], index=data.index, note=nothing)
    table, roles = DataTable(data), {role: detach(own, data) for role, own in request.roles.items()}
    request = replace(request, roles=roles, subset=detach(request.subset, data))
    rows = request.select(table, {name: table[name] for name in request.recipe.variables})
    found = Findings(rows.counts, [rows.frame.size], [_checksum(rows.frame)], [True])
    nbytes = 8 * len(table) * (len(rows.frame) + len(roles) + 1) + rows.index.nbytes
    return Partition([rows] if rows.frame.size else [], nbytes, rows.index, rows.idle, found)


def _survey(request: Request[FormulaRecipe], share: float, data: pd.DataFrame) -> Partition:
    """Read a partition and take its census. Keep its rows if they fit in ``share`` bytes."""
    part, recipe = _read(request, data), request.recipe
    most = {e.columns[0]: _RESPONSES for e in recipe.left if e.is_column}
    levelled = map(partitioned_factors.levelled_column, recipe.expressions)
    most |= dict.fromkeys(filter(None, levelled), MOST_LEVELS)
    found = part.note
    for rows in part.items:
        census = tuple(Census.of(c, name, most.get(name, 0)) for name, c in rows.frame.items())
        found = found._replace(census=census, specimen=_Specimen(rows.frame.take(np.arange(1))))
    if part.nbytes > share:
        return Partition([], note=found._replace(kept=[False]))
    return replace(part, note=found)


def _unified(schema: Mapping[str, Column], frame: Frame) -> Frame:
    """Give one partition's columns the kinds and the levels of the whole."""
    columns = dict(frame)
    for name, like in schema.items():
        columns[name] = like.holding(frame[name].with_levels(like.levels).values)
    return replace(frame, columns=columns)


def _changed(how: str) -> DataError:
    return DataError(
        f"A partition {how}. The data must be the same each time it is read: leave its files as "
        "they are, seed anything random, or else .persist() the frame or write it to Parquet."
    )


@dataclass(frozen=True)
class Coder:
    """Turns one partition's rows into blocks, with what was learned from them all."""

    request: Request[FormulaRecipe]
    counts: RowCounts
    schema: Mapping[str, Column]
    encoder: Encoder
    family: BaseFamily

    def block(self, frame: Frame) -> Block:
        frame = _unified(self.schema, frame)
        response = self.request.recipe.response(frame)
        design = self.encoder.encode(frame, self.counts.fitted)
        return to_block(frame, response, design, self.family, self.counts)

    def encode(
        self, row_bytes: float, part: Partition, start: int, stop: int, checksum: Array
    ) -> Partition:
        """Encode and measure the partition with the fitted rows from ``start`` to ``stop``."""
        (size,), (now,) = part.note.fitted, part.note.checksums
        if size != stop - start:
            raise _changed(f"had {stop - start:,} rows to fit, and now has {size:,}")
        if now.shape != checksum.shape or not np.allclose(now, checksum, 1e-9, 0, equal_nan=True):
            raise _changed("now has other values, or its rows in another order")
        if not size:
            return Partition([], 0, part.index, part.idle)
        whole = self.block(part.items[0].frame)
        note = Measures.of(whole, self.family)
        blocks = laid_from(start, split(whole, self.family.K).blocks)
        return Partition(blocks, row_bytes * size, part.index, part.idle, note)

    def labelled(
        self, data: pd.DataFrame, ways: Sequence[Any] = (), role: str = ""
    ) -> tuple[Partition, list[list[Column]]]:
        """Return a partition's blocks, and the labels of each one's rows in each grouping."""
        if not (part := _read(self.request, data)).items:
            return part, []
        rows, labels = part.items[0], []
        for way in ways:
            column = DataTable(data).aligned(detach(way, data), role)
            labels.append(column if rows.positions is None else column.take(rows.positions))
            require_labels(labels[-1], way if isinstance(way, str) else role)
        blocks = split(self.block(rows.frame), self.family.K).blocks
        own = [[column.take(block.place) for column in labels] for block in blocks]
        return replace(part, items=[replace(block, rows=None) for block in blocks]), own


def _notes(parts: list[Any]) -> Any:
    return total(tasks("note", attrgetter("note"), parts))


def _row_bytes(specimen: Block, frame: Frame, stack: Sequence[str]) -> float:
    """Return about what a row takes once encoded, with its variables and its label."""
    layout, variables = specimen.X.layout, len(frame) + len(frame.roles)
    stacked = sum(name not in frame or frame[name].is_numeric for name in stack)
    own = 1 if stacked == layout.n_dense else layout.n_dense + 1  # else X is the variables
    return 8 * (variables + own + 1 + 3 * len(layout.codings) + (specimen.offset is not None))


class _PartitionedPreparation:
    """Rows in partitions. Those that are few enough are kept, so as not to be read again."""

    plain = False

    def __init__(self, table: DaskTable, request: Request[FormulaRecipe]) -> None:
        table, roles = table.attach({**request.roles, "subset": request.subset})
        self.wanted = (*request.recipe.variables, *roles.values())
        self.table, subset = table.using(self.wanted), roles.pop("subset")
        self.request = request = replace(request, roles=roles, subset=subset)
        data = table.partitions(self.wanted)
        ON_PASS.get()()
        first = persist(tasks("survey", partial(_survey, request, allowance() / len(data)), data))
        self.found = Findings(*_notes(first))
        again = tasks("read", partial(_read, request), data)
        held = [a if kept else b for a, b, kept in zip(first, again, self.found.kept, strict=True)]
        self.store, counts = Store(again, held), RowCounts(*self.found.counts)
        # The gaps are listed in the columns' order, whichever partition had the first.
        order = [*request.recipe.variables, *map(request.name_of, roles)]
        self.counts = counts._replace(gaps=+Counter({name: counts.gaps[name] for name in order}))

    def learn(self) -> tuple[Response, Encoder]:
        assert self.found.census is not None
        assert self.found.specimen is not None
        recipe, census = self.request.recipe, {c.name: c for c in self.found.census}
        listed = (c for c in census.values() if not (c.like.is_labelled and c.is_full))
        self.schema = schema = {c.name: c.schema() for c in listed}
        self.specimen = _unified(schema, self.found.specimen.frame)
        learn = partial(partitioned_factors.learn, specimen=self.specimen, census=census)
        learned = together(
            [*(learn(e, most=_RESPONSES) for e in recipe.left), *map(learn, recipe.right)],
            Partitioned[SelectedRows](self.store).map(lambda rows: _unified(schema, rows.frame)),
        )
        left, right = learned[: len(recipe.left)], learned[len(recipe.left) :]
        recipe = replace(recipe, left=tuple(own.expression for own in left))
        self.request = replace(self.request, recipe=recipe)
        factors = [own.factor() for own in right]
        self.encoder = FormulaEncoder.of(recipe.formulas, factors, self.specimen)
        return _evened(of_values(recipe.name, [(own.raw, own.value) for own in left])), self.encoder

    def encode(self, family: BaseFamily) -> tuple[Measures, Callable[..., Sample]]:
        coder = Coder(self.request, self.counts, self.schema, self.encoder, family)
        specimen = replace(coder.block(self.specimen), rows=slice(0, 1))
        row_bytes = _row_bytes(specimen, self.specimen, self.encoder.stack)
        ends = list(accumulate(self.found.fitted, initial=0))
        encode, hold = partial(coder.encode, row_bytes), row_bytes * ends[-1] <= allowance()
        ON_PASS.get()()
        self.store = self.store.then(
            "encode", encode, ends[:-1], ends[1:], self.found.checksums, hold=hold
        )
        return Measures(*_notes(self.store.parts)), partial(
            PartitionedSample,
            source=Partitioned[Block](self.store, ends=ends),
            layout=specimen.X.layout,
            table=self.table,
            specimen=specimen,
            wanted=self.wanted,
            labelled_blocks=Parcel(coder.labelled),
        )


def _evened(response: Response) -> Response:
    """Give one length to the parts of a response, each of which holds its distinct values."""
    rows = np.arange(max(len(part.values) for part in response.parts))
    return replace(response, parts=tuple(p.take(rows % len(p.values)) for p in response.parts))


def in_partitions(
    table: DaskTable, request: Request[FormulaRecipe], family: BaseFamily
) -> tuple[Specification, Sample]:
    """Prepare a model of a Dask frame."""
    with numerics(), Progress("Reading", "passes"):
        return assemble(_PartitionedPreparation(table, request), family)
