"""Put a recipe, a family and a Dask frame together, with the same checks on each partition."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.dask import lazy_factors
from glmstats.dask.census import MOST_LEVELS, Census, unify
from glmstats.dask.lazy_factors import Counted, Learned
from glmstats.dask.lazy_rows import LazySample, LazyTable, detach
from glmstats.dask.parcels import Parcel
from glmstats.dask.partitions import Part, Partitioned, Store, allowance, persist, tasks, total
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.learners import together
from glmstats.data.sources import Block, laid_from, split
from glmstats.data.table import Table
from glmstats.errors import DataError
from glmstats.families.base import BaseFamily
from glmstats.formula import response as responses
from glmstats.formula.encoders import FormulaEncoder
from glmstats.formula.response import Response
from glmstats.model.assembly import drawn, specify, to_block
from glmstats.model.recipes import FormulaRecipe
from glmstats.model.sample import block_totals, require_labels
from glmstats.model.selection import Rows, no_rows, select_rows
from glmstats.model.specification import Specification
from glmstats.parallel import numerics
from glmstats.progress import ON_PASS, Progress

_RESPONSES = limits.CLASSES + 1  # this many distinct numbers tell a family all that it learns


@dataclass(frozen=True)
class _First:
    """Of several partitions' values, the first."""

    value: Any

    def __add__(self, other: "_First") -> "_First":
        return self


class Survey(NamedTuple):
    """What the first pass finds. The surveys of partitions add up, field by field."""

    size: int
    rows: list[int]  # how many are fitted, in each partition
    kept: list[bool]  # whether each partition's rows were small enough to keep
    marks: list[Array]  # each partition's `_mark`
    n: float = 0.0
    sampled: float = 0.0  # the total of any sampling weights
    missing: int = 0
    weightless: int = 0
    gaps: Counter[str] | None = None
    census: tuple[Census, ...] | None = None
    specimen: _First | None = None


def _mark(frame: Frame) -> Array:
    """Return a sum for each column that is likely to change if its values or their order do."""
    step = 1 + frame.size // 4096
    few = (c.values[::step] for c in frame.values() if c.is_numeric or c.is_labelled)
    return np.array([values @ np.arange(1.0, 1 + len(values)) for values in few])


@dataclass(frozen=True)
class Reader:
    """Selects the rows that count in a partition. ``given`` holds what stands beside the frame."""

    recipe: FormulaRecipe
    given: Mapping[str, Any]
    missing: str

    def __call__(self, partition: pd.DataFrame) -> Part:
        if not len(partition):
            return Part([], index=partition.index, note=Survey(0, [0], [True], [np.empty(0)]))
        table = Table(partition)
        roles = {role: detach(given, partition) for role, given in self.given.items()}
        subset, columns = roles.pop("subset", None), {v: table[v] for v in self.recipe.variables}
        rows = select_rows(self.recipe, table, columns, roles, subset, self.missing)
        index = table.index if rows.complete is None else table.index[rows.complete]
        weightless = 0 if rows.idle is None else int(rows.idle.mask.sum())
        note = Survey(len(table), [rows.frame.size], [True], [_mark(rows.frame)])
        note = note._replace(missing=rows.missing, weightless=weightless, gaps=Counter(rows.gaps))
        nbytes = 8 * len(table) * (len(rows.frame) + 1) + index.nbytes
        return Part([rows] if rows.frame.size else [], nbytes, index, rows.idle, note)

    def survey(self, share: float, partition: pd.DataFrame) -> Part:
        """Read a partition and take its census. Keep its rows if they fit in ``share`` bytes."""
        part = self(partition)
        note = part.note
        for rows in part.items:
            most = {e.columns[0]: _RESPONSES for e in self.recipe.left if e.is_column}
            for e in self.recipe.expressions:
                if name := lazy_factors.levelled_column(e):
                    most[name] = MOST_LEVELS
            first = np.zeros(1, dtype=np.intp)
            note = note._replace(
                n=rows.n,
                sampled=rows.sampled,
                census=tuple(
                    Census.of(rows.frame[v], v, most.get(v, 0)) for v in self.recipe.variables
                ),
                specimen=_First(Frame({v: c.take(first) for v, c in rows.frame.items()}, 1)),
            )
        if part.nbytes > share:
            return Part([], note=note._replace(kept=[False]))
        return replace(part, note=note)


def _unified(frame: Frame, schema: Mapping[str, Column | None]) -> Frame:
    return replace(frame, columns={v: unify(c, schema.get(v)) for v, c in frame.items()})


def _changed(how: str) -> DataError:
    return DataError(
        f"A partition {how}. The data must be the same each time it is read: leave its files as "
        "they are, seed anything random, or else .persist() the frame or write it to Parquet."
    )


@dataclass(frozen=True)
class Coder:
    """Turns a partition's rows into blocks, with all that was learned from the ``rows`` in all."""

    read: Reader
    schema: Mapping[str, Column | None]
    encoder: FormulaEncoder
    family: BaseFamily
    rows: int
    mean_weight: float

    def block(self, frame: Frame) -> Block:
        frame = _unified(frame, self.schema)
        rows = Rows(frame, self.read.recipe.response(frame), None, {}, 0, None)
        X, offset = self.encoder.encode_part(frame, self.rows)
        return to_block(rows, self.family, X, offset, self.mean_weight)

    def blocks(self, part: Part) -> tuple[list[Block], tuple[Any, ...] | None]:
        """Return a partition's blocks, and the sums and sizes that a fit starts from."""
        if not part.items:
            return [], None
        whole = self.block(part.items[0].frame)
        uncounted = int(self.family.lacks_counts(whole.y, whole.var_weights))
        measures = (
            whole.X.sizes(),
            [whole.X.peaks()],
            block_totals(self.family.tally, whole),
            uncounted,
        )
        return list(split(whole, self.family.K).blocks), measures

    def __call__(self, row_bytes: float, part: Part, start: int, stop: int, mark: Array) -> Part:
        """Encode the partition that holds the fitted rows from ``start`` to ``stop``."""
        (size,), (now,) = part.note.rows, part.note.marks
        if size != stop - start:
            raise _changed(f"had {stop - start:,} rows to fit, and now has {size:,}")
        if now.shape != mark.shape or not np.allclose(now, mark, 1e-9, 0, equal_nan=True):
            raise _changed("now has other values, or its rows in another order")
        blocks, measures = self.blocks(part)
        return Part(laid_from(start, blocks), row_bytes * size, part.index, part.idle, measures)

    def labelled(
        self, partition: pd.DataFrame, ways: Sequence[Any] = (), role: str = ""
    ) -> tuple[Part, list[list[Column]]]:
        """Return a partition's blocks, and the labels of each one's rows in each grouping."""
        part, labels = self.read(partition), []
        for rows in part.items:
            for way in ways:
                column = Table(partition).aligned(detach(way, partition), role)
                column = column if rows.positions is None else column.take(rows.positions)
                require_labels(column, way if isinstance(way, str) else role)
                labels.append(column)
        blocks = self.blocks(part)[0]
        own = [[column.take(block.place) for column in labels] for block in blocks]
        return replace(part, items=[replace(block, rows=None) for block in blocks]), own


def _notes(parts: list[Any]) -> Any:
    return total(tasks("note", attrgetter("note"), parts))


def _survey(read: Reader, partitions: list[Any]) -> tuple[Survey, Store]:
    """Make the first pass. Rows that are few enough are kept, so as not to be read again."""
    ON_PASS.get()()
    share = allowance() / len(partitions)
    first = persist(tasks("survey", partial(read.survey, share), partitions))
    survey = Survey(*_notes(first))
    again = tasks("read", read, partitions)
    held = [a if kept else b for a, b, kept in zip(first, again, survey.kept, strict=True)]
    return survey, Store(again, held)


def _response(name: str, left: Sequence[Learned]) -> Response:
    """Return a short response that holds the values from which a family learns."""
    response = responses.of_values(name, [(learned.raw, learned.value) for learned in left])
    parts = response.parts
    size = max(len(part.values) for part in parts)
    return replace(response, parts=tuple(p.take(np.arange(size) % len(p.values)) for p in parts))


def _learn(read: Reader, family: BaseFamily, survey: Survey, store: Store) -> Coder:
    """Learn the levels, the transforms' states and the response's labels."""
    assert survey.census is not None
    assert survey.specimen is not None
    recipe, rows = read.recipe, sum(survey.rows)
    census = {c.name: c for c in survey.census}
    schema = {name: c.schema() for name, c in census.items()}
    specimen = _unified(survey.specimen.value, schema)

    def counted(rows: Rows) -> Counted:
        return _unified(rows.frame, schema), rows.role("freq_weights")

    source = Partitioned[Rows](store).map(counted)
    learn, k = partial(lazy_factors.learn, specimen=specimen, census=census), len(recipe.left)
    learners = [learn(e, most=_RESPONSES) for e in recipe.left]
    learners += map(learn, FormulaEncoder.expressions(recipe.formulas, recipe.offsets))
    learned = together(learners, source)
    response = _response(recipe.name, learned[:k])
    response.require_reference()
    family = family.learn(response)
    encoder = FormulaEncoder.of(recipe.formulas, [each.factor() for each in learned[k:]], specimen)
    recipe = replace(recipe, left=tuple(each.expression for each in learned[:k]))
    return Coder(replace(read, recipe=recipe), schema, encoder, family, rows, survey.sampled / rows)


def _row_bytes(specimen: Block, frame: Frame, stack: Sequence[str]) -> float:
    """Return about what a row takes once encoded, with its variables and its label."""
    layout = specimen.X.layout
    stacked = sum(name not in frame or frame[name].is_numeric for name in stack)
    own = 1 if stacked == layout.n_dense else layout.n_dense + 1  # else X is the variables
    return 8 * (len(frame) + own + 1 + 3 * len(layout.codings) + (specimen.offset is not None))


def assemble(
    recipe: FormulaRecipe,
    table: LazyTable,
    family: BaseFamily,
    roles: Mapping[str, Any],
    subset: Any,
    missing: str,
) -> tuple[Specification, LazySample]:
    """Survey the partitions, learn from them all, and then check and encode each."""
    table, given = table.attach({**roles, "subset": subset})
    wanted, read = (*recipe.variables, *given.values()), Reader(recipe, given, missing)
    partitions = table.partitions(wanted)
    with numerics(), Progress("Reading", "passes"):
        survey, store = _survey(read, partitions)
        order = [*recipe.variables, *(g if isinstance(g, str) else r for r, g in given.items())]
        gaps = {name: survey.gaps[name] for name in order if survey.gaps and survey.gaps[name]}
        if survey.specimen is None:
            raise no_rows(survey.size, gaps, survey.weightless > 0)
        coder = _learn(read, family, survey, store)
        spec = specify(recipe, coder.encoder, coder.family, roles, survey.n, coder.encoder.notes())
        specimen = replace(coder.block(survey.specimen.value), rows=slice(0, 1))
        row_bytes = _row_bytes(specimen, survey.specimen.value, recipe.stack)
        ends = list(accumulate(survey.rows, initial=0))
        encode = partial(coder, row_bytes)
        hold = row_bytes * coder.rows <= allowance()
        ON_PASS.get()()
        store = store.then("encode", encode, ends[:-1], ends[1:], survey.marks, hold=hold)
        source = Partitioned[Block](store, ends=ends)
        sizes, peaks, tallied, uncounted = _notes(store.parts)
    return replace(spec, uncounted=uncounted > 0), LazySample(
        source=source,
        layout=specimen.X.layout,
        rows=coder.rows,
        n=survey.n,
        scale=np.sqrt(sizes / coder.rows),
        missing=survey.missing,
        gaps=gaps,
        weightless=survey.weightless,
        table=table.using(wanted),
        specimen=specimen,
        wanted=wanted,
        labelled_blocks=Parcel(coder.labelled),
        tallied=tallied,
        peaks=np.max(peaks, axis=0),
        drawn=drawn(survey.size, gaps, roles),
    )
