"""The rows that a model is fitted to, and the way back from them to the user's table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.data.columns import Column
from glmstats.data.design import Layout
from glmstats.data.frame import Frame
from glmstats.data.sources import Block, Source
from glmstats.errors import DataError
from glmstats.formula.response import Response

T = TypeVar("T")


def labelled(values: Array, index: pd.Index | None, columns: Sequence[Any] | None = None) -> Any:
    """Present values, whose last axis is the rows, as a Series or frame, or as a plain array."""
    if columns is None:
        values = values.reshape(-1)
        return values if index is None else pd.Series(values, index, copy=False)
    return values.T if index is None else pd.DataFrame(values.T, index, columns, copy=False)


@dataclass(frozen=True)
class Idle:
    """Complete rows of weight zero. They count nowhere, but keep their place in row-wise output."""

    mask: Array  # among the complete rows
    variables: Frame
    response: Response | None = None  # unchecked, since no row of weight zero is refused

    def among(self, fitted: Array, own: Callable[["Idle"], Array | float] | None) -> Array:
        """Put these rows' ``own`` values, or NaN, in their places among the fitted rows' values."""
        kind = float if fitted.dtype.kind in "biuf" else object
        values = np.empty((*fitted.shape[:-1], len(self.mask)), kind)
        values[..., ~self.mask] = fitted
        values[..., self.mask] = np.nan if own is None else own(self)
        return values


def row_labels(rows: Array, index: pd.Index | None, idle: Idle | None) -> list[Any]:
    """Return the labels of some fitted rows, given those of the complete ones."""
    rows = rows if idle is None else np.flatnonzero(~idle.mask)[rows]
    return list((rows if index is None else index[rows]).tolist())


def require_labels(column: Column, name: str) -> None:
    """Refuse a grouping that leaves some fitted rows out."""
    if (gaps := column.gaps().sum()) > 0:
        raise DataError(
            f"{name!r} is missing in {gaps:,} of the rows fitted. Give those rows a label, or "
            "leave them out with subset=."
        )


@dataclass(frozen=True)
class Sample:
    """Encoded rows.

    Attributes
    ----------
    rows : int
        How many were fitted; ``n`` counts their frequencies.
    scale : ndarray
        The typical size of each column of X; ``peaks`` bounds the largest, where that is known.
    tally : ndarray
        The family's tally of the response. Any family that is derived from it tallies alike.
    offset_sums : ndarray
        The sum of the offset, and of its square.
    missing : float
        How many were dropped as incomplete; ``gaps`` counts them by column.
    drawn : int
        How many units a survey drew: the table's rows, fitted or not, that have a weight.
        It is 0 without sampling weights.
    index : Index or None
        The labels of the complete rows, or None if the user gave plain arrays.
    positions : ndarray or None
        Where the fitted rows are in ``table``, or None if they are all of it.
    """

    source: Source[Block]
    layout: Layout
    rows: int
    n: float
    scale: Array
    tally: Array
    offset_sums: Array
    missing: float
    gaps: Mapping[str, int]
    weightless: int
    table: Any
    index: pd.Index | None = None
    positions: Array | None = None
    idle: Idle | None = None
    peaks: Array | None = None
    drawn: int = 0

    @property
    def is_sampled(self) -> bool:
        """Whether the blocks' frequencies are sampling weights."""
        return self.drawn > 0

    @property
    def nobs(self) -> float:
        """`n`, as an integer if it is whole."""
        return int(self.n) if self.n == int(self.n) else self.n

    def row_array(
        self,
        source: Source[T],
        f: Callable[[T], Array],
        columns: Sequence[Any] | None = None,
        idle: Callable[[Idle], Array | float] | None = None,
    ) -> Computed:
        """Gather ``f`` of each block, whose last axis is the rows, with the rows first.

        ``idle`` gives the values for rows of weight zero, which are otherwise NaN.
        """
        values = np.concatenate(source.sum(lambda block: [f(block)]), axis=-1)
        return labelled(
            values if self.idle is None else self.idle.among(values, idle), None, columns
        )

    def per_row(
        self,
        source: Source[T],
        f: Callable[[T], Array],
        columns: Sequence[Any] | None = None,
        idle: Callable[[Idle], Array | float] | None = None,
        placed: bool = False,
    ) -> Any:
        """Return `row_array` under the user's row labels. If ``placed``, f reads `Block.rows`."""
        return labelled(self.row_array(source, f, columns, idle).T, self.index, columns)

    def labels(self, rows: Array) -> list[Any]:
        """Return the user's labels for some of the fitted rows."""
        return row_labels(rows, self.index, self.idle)

    def with_labels(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Array]]]:
        """Pair each block with its rows' labels in each grouping: a name, a Series or an array."""
        columns = (self._column(values, role) for values in groups)
        codes = [
            pd.factorize(c.values)[0] if c.kind == "time" else c.values.copy() for c in columns
        ]
        return source.map(lambda block: (block, [c[block.rows] for c in codes]))

    def with_columns(
        self, source: Source[Block], groups: Sequence[Any], role: str
    ) -> Source[tuple[Block, list[Column]]]:
        """Pair each block with its rows of each column. Two blocks may code a label differently."""
        columns = [self._column(values, role) for values in groups]
        return source.map(lambda block: (block, [c.take(block.place) for c in columns]))

    def _column(self, values: Any, role: str) -> Column:
        column: Column = self.table.fitted(values, role)
        require_labels(column, values if isinstance(values, str) else role)
        return column
