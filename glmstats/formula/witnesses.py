"""Check a function of the user's, whose code a formula cannot read, on some of the fitted rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.errors import InputError

WITNESSES = 1024
Evaluate = Callable[[Frame], Array]  # gives level codes, or a list of numeric columns


def extremes(frame: Frame, values: Array) -> list[int]:
    """Return the rows where a summary inside a function shows most: the ends of every column."""
    own = [c.values for c in frame.values() if c.values.dtype != object]
    ends = {int(end) for x in (*own, values[0]) for end in (x.argmin(), x.argmax())}
    return sorted({0, frame.size // 2, frame.size - 1, *ends})


def _alone(column: Column) -> Column:
    """Return rows as a new table would hold them, without the categories that they do not use."""
    return column.labels() if column.is_labelled and not column.ordered else column


@dataclass(frozen=True)
class Witnesses:
    """Some of the fitted rows, with the values that a factor gave them."""

    frame: Frame
    values: Array
    size: float  # of a typical value, by which rounding error is judged

    @staticmethod
    def of(frame: Frame, values: Array, most: int = WITNESSES) -> "Witnesses":
        """Choose rows at even steps, at the ends of each column, and in each level."""
        values = np.atleast_2d(values)
        picks: list[Any] = [
            np.arange(0, frame.size, -(-frame.size // most)),
            extremes(frame, values),
        ]
        for column in frame.values():
            if column.is_labelled and len(column.levels) <= most:
                member = np.zeros(len(column.levels), dtype=np.intp)
                member[column.values] = np.arange(frame.size)
                picks.append(member)
        rows = np.unique(np.concatenate(picks))[::-1]
        size = float(np.abs(np.nan_to_num(values[:, rows], posinf=0, neginf=0)).mean())
        return Witnesses(frame.take(rows), values[:, rows], size)

    def confirm(self, f: Evaluate) -> bool:
        """Say whether ``f`` gives these rows the same values."""
        try:
            found, values = np.atleast_2d(f(self.frame)), self.values
        except InputError:
            return False
        atol = 1e-13 * self.size
        return found.shape == values.shape and np.allclose(found, values, 1e-10, atol, True)

    def confirm_apart(self, f: Evaluate) -> bool:
        """Say whether it also does so for the extreme rows alone, and for half of the rows."""
        batches = [[row] for row in extremes(self.frame, self.values)]
        for rows in map(np.array, [*batches, range(0, self.frame.size, 2)]):
            few = Frame({v: _alone(c.take(rows)) for v, c in self.frame.items()}, len(rows))
            if not Witnesses(few, self.values[:, rows], self.size).confirm(f):
                return False
        return self.confirm(f)
