"""What a column holds over all partitions: its kind, its levels and their order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.data.columns import Column, Kind
from glmstats.errors import DataError, listing

# A factor with this many levels is beyond the limit, so there is no need to find any more.
MOST_LEVELS = limits.COEFFICIENTS + 2
_WIDER: list[Kind] = ["boolean", "integer", "real"]


def _sorted(levels: Iterable[Any]) -> tuple[Any, ...]:
    levels = list(levels)
    if {type(level) for level in levels} == {int, float}:
        levels = [float(level) for level in levels]
    try:
        return tuple(sorted(levels))
    except TypeError:
        return tuple(sorted(levels, key=str))


def _common_order(orders: Iterable[tuple[Any, ...]], ordered: bool, name: str) -> tuple[Any, ...]:
    """Merge the partitions' lists of categories into the one that pandas would have made.

    That is the list which they share or are parts of, if there is one, and else the sorted one.
    """
    orders = list(orders)
    union = _sorted({level: None for order in orders for level in order})
    for candidate in (union, max(orders, key=len)):
        place = {level: i for i, level in enumerate(candidate)}
        if len(place) == len(union) and all(
            (np.diff([place[level] for level in order]) > 0).all() for order in orders
        ):
            return candidate
    if ordered:
        raise DataError(
            f"The partitions disagree on the order of the categories of {name!r} "
            f"({listing(union)}). Give it one, with .astype(pandas.CategoricalDtype(...))."
        )
    return union


@dataclass(frozen=True)
class Census:
    """The distinct values of a column in some partitions, up to ``most`` of them. Censuses add.

    Attributes
    ----------
    like : Column
        The column without rows.
    orders : dict
        Its keys are the distinct lists of categories that the partitions declare.
    """

    name: str
    like: Column
    seen: pd.Index
    most: int
    orders: dict[tuple[Any, ...], None]

    @staticmethod
    def of(column: Column, name: str, most: int) -> "Census":
        """Count one partition's column, which has no gaps. Labels are always counted."""
        like = replace(column.take(np.empty(0, dtype=np.intp)), levels=())
        if column.is_labelled:
            used = np.fromiter(column.labels().levels[:MOST_LEVELS], dtype=object)
            orders = {column.levels: None} if column.kind == "category" else {}
            return Census(name, like, pd.Index(used, dtype=object), MOST_LEVELS, orders)
        seen = pd.unique(column.values[: 4 * most])
        # A few values are quicker to compare with than to hash.
        few = (
            column.is_numeric
            and 0 < len(seen) <= 8
            and np.isin(column.values, seen, kind="sort").all()
        )
        seen = seen if few or len(seen) >= most else pd.unique(column.values)
        return Census(name, like, pd.Index(seen[:most]), most, {})

    @property
    def is_full(self) -> bool:
        """Whether there may be values that were not kept."""
        return len(self.seen) >= self.most

    def __add__(self, other: "Census") -> "Census":
        like, theirs = self.like, other.like
        if like.is_numeric and theirs.is_numeric:
            like = max(like, theirs, key=lambda column: _WIDER.index(column.kind))
        elif like.is_labelled and theirs.is_labelled:
            like = like if like.kind == "category" else theirs
        elif like.kind != theirs.kind:
            raise DataError(
                f"{self.name!r} holds {like.kind} values in one partition and {theirs.kind} "
                "values in another. Give it one type with .astype()."
            )
        if not self.most:
            return replace(self, like=like)
        mixed = like.is_numeric and self.seen.dtype != other.seen.dtype
        dtype = (object if like.kind == "integer" else float) if mixed else None
        seen = pd.Index(self.seen, dtype or self.seen.dtype).append(
            pd.Index(other.seen, dtype or other.seen.dtype)
        )
        both = replace(self, like=like, seen=seen.unique()[: self.most])
        return replace(both, orders={} if both.is_full else self.orders | other.orders)

    def column(self) -> Column:
        """Return each value once, in a column from which the whole column's levels follow."""
        if not self.like.is_labelled:
            return self.like.holding(self.seen.values if self.like.is_numeric else self.seen.array)
        seen = self.seen.tolist()
        declared = {level for order in self.orders for level in order}
        others = _sorted(level for level in seen if level not in declared)
        levels = _common_order([*self.orders, others], self.like.ordered, self.name)
        column = replace(self.like, values=np.arange(len(seen)), levels=tuple(seen))
        return column.with_levels(levels)

    def schema(self) -> Column:
        """Return the column without rows."""
        return self.column().take(np.empty(0, dtype=np.intp))


def comparable(column: Column) -> Array:
    """Return a column's values in a form that means the same in every partition."""
    if column.is_labelled:
        column = column.labels() if len(column.levels) > len(column.values) else column
        return np.fromiter(column.levels, dtype=object)[column.values]
    as_floats = column.kind == "integer" and column.values.dtype == float
    return np.array(column.values, np.int64 if as_floats else None)
