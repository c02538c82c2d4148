"""One normal form for a column, whatever its dtype or library."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.data.labels import as_written, numbers_as_text, places, unparsed
from glmstats.errors import DataError, listing

Kind = Literal["real", "integer", "boolean", "text", "category", "time", "sparse"]

EXACT_INTEGERS = 2**53  # beyond this, floats cannot tell neighbouring integers apart
ALWAYS_WIDENED = 16  # the width in files from 0.1.0, whose models took all numbers as 64-bit floats


@dataclass(frozen=True)
class Column:
    """Numbers, with NaN for a gap, or codes into ``levels``, with −1 for a gap.

    The kind is "category" where the user has said that levels are meant, and "text" where not.

    Attributes
    ----------
    width : int
        The bytes that each float had in the user's table.
    """

    values: Array
    kind: Kind
    levels: tuple[Any, ...] = ()
    ordered: bool = False
    width: int = 8

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("real", "integer", "boolean")

    @property
    def is_labelled(self) -> bool:
        return self.kind in ("text", "category")

    @property
    def zone(self) -> Any:
        """The time zone of dates that have one."""
        return getattr(self.values, "tz", None)

    def take(self, rows: Array | slice) -> "Column":
        return self.holding(self.values[rows])

    def holding(self, values: Array) -> "Column":
        """Return a column of the same kind, with other values."""
        return Column(values, self.kind, self.levels, self.ordered, self.width)

    def gaps(self) -> Computed:
        """Mark the missing values."""
        if self.kind == "sparse":
            return np.isnan(abs(self.values).sum(axis=1))
        return self.values < 0 if self.is_labelled else np.asarray(pd.isna(self.values))

    def numbers(self, name: str) -> Array:
        """Return the values as floats, or say why they are not numbers."""
        if self.is_numeric:
            return self.values.astype(float, copy=False)
        if self.kind == "time":
            raise DataError(
                f"Column {name!r} holds dates, times or durations, such as {self.values[0]}, which "
                f"have no natural unit. Convert it first, as in (data[{name!r}] - "
                f"data[{name!r}].min()).dt.days, or write C({name}) for one level per value."
            )
        finding = numbers_as_text(self.levels, name) if self.kind == "text" else None
        raise DataError(
            f"Column {name!r} must hold numbers, but holds {self.kind} values such as "
            f"{listing(unparsed(self.levels) or self.levels, 3)}. "
            + "It looks like numbers that were read as text. " * bool(finding)
            + "Convert it with pandas.to_numeric."
        )

    def exact(self) -> Array:
        """Return numbers as floats, unless a test of equality needs them as they were stored."""
        x = self.values
        if self.width < 8:
            return x.astype(f"f{self.width}")
        if self.kind == "integer" and x.dtype.kind != "f" and is_huge(x):
            return x
        return x.astype(float, copy=False)

    def native(self) -> Array:
        """Return booleans or integers, without gaps, in their own type."""
        if self.kind == "boolean":
            return self.values.astype(bool, copy=False)
        return self.values.astype(np.int64) if self.values.dtype == float else self.values

    def labels(self) -> "Column":
        """Return the column as codes into the levels that occur."""
        if self.is_labelled:
            used = np.bincount(self.values.astype(np.intp) + 1, minlength=len(self.levels) + 1)
            return self.with_levels(tuple(compress(self.levels, used[1:].tolist())))
        codes, levels = pd.factorize(self.values, sort=True)
        labels = list(pd.Index(levels)) if self.kind == "time" else levels.tolist()
        if self.kind == "real":
            labels = [as_written(float(label), self.width) for label in labels]
        elif self.is_numeric:
            labels = list(map(int if self.kind == "integer" else bool, labels))
        return Column(codes, "category", tuple(labels), ordered=True)

    def with_levels(self, levels: tuple[Any, ...]) -> "Column":
        """Recode a labelled column; a value that is not among ``levels`` becomes a gap."""
        if levels == self.levels:
            return self
        recode = np.array([*places(self.levels, levels), -1], dtype=np.int32)
        return replace(self, values=recode[self.values], levels=levels)

    def series(self, name: str) -> pd.Series:
        """Return a copy of the column for pandas, with numbers as floats."""
        if self.kind == "category":
            values = pd.Categorical.from_codes(self.values, list(self.levels), self.ordered)
        elif self.kind == "text":
            values = np.array([*self.levels, None], dtype=object)[self.values]
        else:
            values = self.values.copy() if self.kind == "time" else self.values.astype(float)
        return pd.Series(values, name=name, copy=False)


REAL = Column(np.empty(0), "real")  # a measurement, without rows


def is_huge(x: Array) -> bool:
    """Say whether some of these integers would lose digits as floats."""
    return x.dtype == object or max(-int(x.min(initial=0)), x.max(initial=0)) > EXACT_INTEGERS
