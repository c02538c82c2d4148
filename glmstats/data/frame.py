"""A private copy of the columns that a model uses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from glmstats import parallel
from glmstats.arrays import Array, Computed, square_sums
from glmstats.data.columns import EXACT_INTEGERS, Column
from glmstats.errors import DataError

# Two columns of X that are none of the user's, under names that none of theirs can have.
ONES = "\0ones"
SPARSE = "\0sparse"  # the thinly filled columns of a sparse matrix, together
_TILE = 2**20


@dataclass(frozen=True)
class Frame(Mapping[str, Column]):
    """Named columns of one length.

    The numeric columns named in ``stacked`` are the rows of ``panel``. Where they are the whole
    of a design's numeric part, as is usual, the design shares that memory.

    Columns that were given for a role, such as "offset" or "var_weights", are not among the named
    ones. They are kept ``in_roles``, and lose the same rows.
    """

    columns: Mapping[str, Column]
    size: int
    in_roles: Mapping[str, Column] = field(default_factory=dict)
    stacked: tuple[str, ...] = ()
    panel: Array | None = None
    squares: Array | None = None  # `square_sums` of the panel
    window: slice | None = field(default=None, repr=False)

    def __getitem__(self, name: str) -> Column:
        column = self.columns[name]
        return column if self.window is None else column.take(self.window)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def roles(self) -> "Frame":
        """The columns that have a role, by that role."""
        return Frame(self.in_roles, self.size, window=self.window)

    def role(self, name: str) -> Array | None:
        """Return an offset, an exposure or a kind of weight, if the rows have it."""
        return self.roles[name].values if name in self.in_roles else None

    def take(self, rows: Array | slice) -> "Frame":
        """Select rows. A slice costs nothing until a column is read."""
        if isinstance(rows, slice) and self.window is None:
            return Frame(self.columns, len(range(self.size)[rows]), self.in_roles, window=rows)
        return Frame(_take(self, rows), len(np.arange(self.size)[rows]), _take(self.roles, rows))

    def only(self, names: Sequence[str]) -> "Frame":
        """Select columns."""
        return Frame({name: self[name] for name in names}, self.size)

    def assign(self, columns: Mapping[str, Column]) -> "Frame":
        """Return the frame with some columns replaced."""
        return Frame({**self, **columns}, self.size, dict(self.roles))

    def squeeze(self, keep: Array) -> "Frame":
        """Keep the marked rows, reusing the panel's memory. This frame is spoilt."""
        rows = np.flatnonzero(keep)
        assert self.panel is not None
        whole, panel = self.panel, self.panel[:, : len(rows)]

        def shift(j: int) -> Array:
            panel[j] = whole[j].take(rows)
            return square_sums(panel[j : j + 1])[:, 0]

        squares = np.array(
            parallel.each(shift, range(len(panel)), list, threaded=len(rows) > 2**15)
        )
        at = dict(zip(self.stacked, panel, strict=True))
        columns = {
            name: column.holding(at[name])
            if name in at and np.may_share_memory(column.values, self.panel)
            else column.take(rows)
            for name, column in self.items()
        }
        roles = _take(self.in_roles, rows)
        return Frame(columns, len(rows), roles, self.stacked, panel, squares.reshape(-1, 2).T)


def _take(columns: Mapping[str, Column], rows: Array | slice) -> dict[str, Column]:
    return {name: column.take(rows) for name, column in columns.items()}


def gaps_in(columns: Mapping[str, Column]) -> dict[str, Array]:
    """Mark the missing values of each column that has any."""
    return {name: gap for name, column in columns.items() if (gap := column.gaps()).any()}


def _fill(panel: Array, sources: Sequence[Array]) -> Computed:
    """Copy columns to the rows of ``panel``, and return its `square_sums`."""
    k, size = panel.shape
    if any(source.strides[0] > source.itemsize for source in sources):
        height = max(k, 1)  # columns cut from a row-major array are read together, while in cache
    else:
        height = max(1, _TILE // 4 // max(size, 1))  # each thread has fresh pages to itself
    width = max(4096, _TILE // height)
    tops, lefts = range(0, max(k, 1), height), range(0, max(size, 1), width)

    def fill(corner: tuple[int, int]) -> Array:
        rows, columns = slice(corner[0], corner[0] + height), slice(corner[1], corner[1] + width)
        for row, source in zip(panel[rows, columns], sources[rows], strict=True):
            row[...] = source[columns]
        return square_sums(panel[rows, columns])

    tiles = parallel.each(fill, [(top, left) for top in tops for left in lefts], list)
    if len(tiles) == 1:
        return tiles[0]
    parts = np.array([np.hstack(tiles[i :: len(lefts)]) for i in range(len(lefts))])
    return np.array([parts[:, 0].sum(axis=0), parts[:, 1].max(axis=0)])


def snapshot(
    columns: Mapping[str, Column], roles: Mapping[str, Column], size: int, stack: Sequence[str]
) -> tuple[Frame, dict[str, Array]]:
    """Copy columns, stacking the numeric ones in ``stack``. Also return the named ones' gaps."""
    stacked = tuple(name for name in stack if name == ONES or columns[name].is_numeric)
    sources = [np.broadcast_to(1.0, size) if n == ONES else columns[n].values for n in stacked]
    panel = np.empty((len(stacked), size))
    squares = _fill(panel, sources)
    at = dict(zip(stacked, panel, strict=True))
    whole = {
        name for name, total in zip(stacked, squares[0].tolist(), strict=True) if total == total
    }
    for name, peak in zip(stacked, squares[1].tolist(), strict=True):
        if not peak < EXACT_INTEGERS**2 and name != ONES and columns[name].kind == "integer":
            del at[name]  # the panel's floats may have merged some identifiers
    copies = {
        name: c.holding(at[name] if name in at else c.values.copy()) for name, c in columns.items()
    }
    roles = {role: column.holding(column.values.copy()) for role, column in roles.items()}
    gaps = gaps_in({name: column for name, column in copies.items() if name not in whole})
    return Frame(copies, size, roles, stacked, panel, squares), gaps


def require_finite(values: Array, name: str) -> None:
    """Refuse a column that holds an infinite or undefined value."""
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        raise DataError(
            f"{name!r} is {values[bad[0]]} in {len(bad):,} of {len(values):,} rows. "
            "Infinite and undefined values cannot be modelled: correct them, set the input to "
            "NaN to drop those rows, or use a transform that is defined for them."
        )
