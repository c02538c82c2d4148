"""What an operation is, and how it reads its arguments.

A saved formula can reach only `Operation`s, and each takes its arguments through these functions.
So whatever a file asks for, a value is a constant from the file or has a few numbers for each row.
"""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed
from glmstats.errors import LimitError

ALL = 2**31
LONGEST_TEXT = 1000  # that an operation may put in each row
OPERATIONS: dict[str, "Operation"] = {}
_TIMES = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    np.datetime64,
    np.timedelta64,
    pd.Period,
)


class Misuse(ValueError):
    """An operation was given something that it cannot take. The factor's name is added later."""


@dataclass(frozen=True, eq=False)
class Operation:
    """A function in a formula, with what is known of it before it runs.

    Attributes
    ----------
    columns : int
        How many of its first parameters may differ by row. The others are its settings.
    exact : bool
        Whether it tests for equality or order, and so needs numbers as they were stored.
    native : tuple of str
        The kinds of column that it takes in their own type, and not as floats.
    learns : bool
        Whether it keeps what it finds in the fitted rows in a ``_state`` argument.
    reach : str
        What a row's value depends on: "row" for that row alone; "settled" if the settings may be
        any function of the fitted rows; "summary" for one value that is learned from them all;
        "unknown" for code that is not ours; and "batch" for the other rows.
    """

    name: str
    apply: Callable[..., Any]
    columns: int = 1
    exact: bool = False
    native: tuple[str, ...] = ()
    learns: bool = False
    reach: Literal["row", "settled", "summary", "unknown", "batch"] = "row"

    def __post_init__(self) -> None:
        OPERATIONS[self.name] = self

    @property
    def is_ours(self) -> bool:
        """Whether it does the work itself, and hands no rows to other code."""
        return self.reach not in ("unknown", "batch")

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.apply(*args, **options)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


def _named(name: str) -> Operation:
    return OPERATIONS[name]


def operation(name: str, **traits: Any) -> Callable[[Callable[..., Any]], Operation]:
    """Make a function an operation."""
    return lambda apply: Operation(name, apply, **traits)


def kind(x: Any) -> str:
    """Name what a value holds: numbers, text, categories, dates, or something else."""
    dtype = getattr(x, "dtype", None)
    if isinstance(x, pd.Series | np.ndarray):
        if isinstance(dtype, pd.CategoricalDtype):
            return "categories"
        if x.dtype.kind in "biuf":
            return "numbers"
        if x.dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
            return "dates"
        found = pd.api.types.infer_dtype(x) if x.ndim else ""
        if found in ("integer", "floating", "mixed-integer-float", "boolean"):
            return "numbers"
        return "dates" if found.startswith(("date", "time")) else "text"
    if isinstance(x, _TIMES):
        return "dates"
    if isinstance(x, Real | np.bool_):
        return "numbers"
    if isinstance(x, list | tuple):
        return "a list"
    return "text" if isinstance(x, str) else "a function" if callable(x) else "another object"


def series(x: Any) -> pd.Series:
    """Return one value for each row, in the order of the rows."""
    if isinstance(x, pd.Series):
        # Code that is not ours may have moved the rows, which are labelled by position.
        return x if x.index.is_monotonic_increasing else x.sort_index()
    if isinstance(x, np.ndarray | pd.api.extensions.ExtensionArray | pd.Index) and x.ndim == 1:
        return pd.Series(x)
    raise Misuse("one column is needed")


def stored(x: Any) -> Any:
    """Return numbers in the type that they have: one number, or an array."""
    if isinstance(x, pd.DataFrame):
        x = x.sort_index().to_numpy()
    if isinstance(x, list | tuple):
        return vector(x)
    if (found := kind(x)) != "numbers":
        raise Misuse(f"numbers are needed, not {found}")
    if isinstance(x, pd.Series):
        x = series(x)
        return x.to_numpy() if isinstance(x.dtype, np.dtype) else x.to_numpy(float, na_value=np.nan)
    return np.asarray(x) if isinstance(x, np.ndarray) else x


def numbers(x: Any) -> Any:
    """Return floating point numbers, since integers overflow and True + True is True."""
    x = stored(x)
    if isinstance(x, np.ndarray):
        return x if x.dtype.kind == "f" else x.astype(float)
    return float(x)


def column(x: Any) -> Computed:
    """Return one float for each row."""
    if np.ndim(x := numbers(x)) != 1:
        raise Misuse("one column is needed")
    return x.astype(float, copy=False)


def alike(*values: Any) -> None:
    """Refuse arrays that differ in shape, which broadcasting would pair in some other way."""
    shapes = {shape for x in values if (shape := getattr(x, "shape", ()))}
    if len(shapes) > 1:
        raise Misuse(f"values of the shapes {' and '.join(map(str, shapes))} cannot be combined")


def items(x: Any, what: str) -> list[Any]:
    """Return the single values in a list, a set or a vector."""
    if isinstance(x, np.ndarray) and x.ndim == 1:
        return list(x) if x.dtype.kind in "mM" else list(x.tolist())
    if pd.api.types.is_list_like(x) and getattr(x, "ndim", 1) == 1:
        values = list(x)
        if all(isinstance(v, tuple) or not pd.api.types.is_list_like(v) for v in values):
            return values
    raise Misuse(f"{what} must be a list of values, as in [1, 2] or c('a', 'b')")


def vector(x: Any, what: str = "a list") -> Array:
    """Return some constants as floats."""
    values = [x] if isinstance(x, Real) else items(x, what)
    if not all(isinstance(value, Real) for value in values):
        raise Misuse(f"{what} must hold only numbers")
    return np.array(values, dtype=float)


def scalar(x: Any, what: str) -> float:
    """Return one constant as a float."""
    if not isinstance(x, Real):
        raise Misuse(f"{what} must be one number")
    return float(x)


def whole(x: Any, what: str, least: int, most: int) -> int:
    """Return a count that is within its limits."""
    if not isinstance(x, int | float | np.integer) or x % 1 or x < least:
        raise Misuse(f"{what} must be a whole number, at least {least}")
    if x > most:
        raise LimitError(f"{what} is beyond the limit of {most:,}")
    return int(x)


def switch(x: Any, what: str) -> bool:
    """Return an argument that is True or False."""
    if not (isinstance(x, int | np.bool_) and x in (0, 1)):
        raise Misuse(f"{what} must be True or False")
    return bool(x)


def one_of(x: Any, what: str, *choices: str) -> str:
    """Return an argument that is one of a few words."""
    if not (isinstance(x, str) and x in choices):
        raise Misuse(f"{what} must be one of {', '.join(map(repr, choices))}")
    return x
