"""Tidy frames of effects: the columns that say what each row is, and then its statistics."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.effects.populations import Key
from glmstats.effects.scenarios import Grid
from glmstats.effects.variables import labels_of
from glmstats.errors import InferenceWarning, InputError, warn
from glmstats.inference.frames import ResultFrame

Axis = tuple[int, Mapping[str, Any]]  # a length, and columns of labels of that length
STATISTICS = ("estimate", "std_error", "statistic", "pvalue", "conf_low", "conf_high")


def text(label: Any, digits: int = 7) -> str:
    """Write a level or a value."""
    return f"{label:.{digits}g}" if isinstance(label, float) else str(label)


def group_axis(by: Sequence[str], keys: Iterable[Key]) -> Axis:
    """Return the axis of the groups."""
    keys = list(keys)
    return len(keys), {name: [key[i][1] for key in keys] for i, name in enumerate(by)}


def grid_axis(grid: Grid) -> Axis:
    """Return the axis of a grid's combinations."""
    return grid.size, {name: labels_of(column) for name, column in grid.columns.items()}


def label_axis(name: str, labels: Sequence[Any] | None) -> Axis:
    """Return an axis with these labels, or one of length 1 without a column."""
    return (1, {}) if labels is None else (len(labels), {name: list(labels)})


def crossed(*axes: Axis) -> pd.DataFrame:
    """Return the labels of every combination along the axes. The last changes fastest."""
    sizes = [size for size, _ in axes]
    places, columns = np.indices(sizes).reshape(len(sizes), -1), {}
    for place, (_, labels) in zip(places, axes, strict=True):
        for name, values in labels.items():
            if name in columns or name in STATISTICS:
                raise InputError(
                    f"The table would have two columns named {name!r}. Give a variable in only "
                    "one of at and by, and rename one that has the name of a column of results."
                )
            columns[name] = pd.Series(values).take(place).array
    return pd.DataFrame(columns, pd.RangeIndex(places.shape[1]))


def with_statistics(labels: pd.DataFrame, **statistics: Array) -> ResultFrame:
    """Append columns of statistics to the labels."""
    return ResultFrame(pd.concat([labels, pd.DataFrame(statistics)], axis=1))


def caution(notes: Sequence[str]) -> None:
    """Give the notes as one warning."""
    if notes:
        warn(InferenceWarning(" ".join(notes)))
