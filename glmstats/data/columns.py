"""One normal form for a column, whatever its dtype or library."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.errors import DataError, DataWarning, listing

Kind = Literal["real", "integer", "boolean", "text", "category", "time", "sparse"]
_NUMERIC: dict[str, Kind] = {"f": "real", "i": "integer", "u": "integer", "b": "boolean"}
_INFERRED: dict[str, Kind] = {
    "integer": "integer",
    "floating": "real",
    "mixed-integer-float": "real",
    "decimal": "real",
    "boolean": "boolean",
    "empty": "real",
}
_NUMBER = re.compile(
    r"\s*[-+−(]?\s*[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%$€£¥)]?\s*"
)
_DATE = re.compile(r"\s*(\d{4}-\d\d-\d\d|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4})\b")
_QUANTITY = re.compile(r"\s*-?\d[\d.,]*\s*([^\d\s.,][^\d]{0,9})")


@dataclass(frozen=True)
class Column:
    """Numbers, with NaN for a gap, or codes into ``levels``, with −1 for a gap.

    The kind is "category" where the user has said that levels are meant, and "text" where not.
    """

    values: Array
    kind: Kind
    levels: tuple[Any, ...] = ()
    ordered: bool = False

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("real", "integer", "boolean")

    @property
    def is_labelled(self) -> bool:
        return self.kind in ("text", "category")

    def take(self, rows: Array | slice) -> "Column":
        return Column(self.values[rows], self.kind, self.levels, self.ordered)

    def gaps(self) -> Array:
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
                f"Column {name!r} holds dates or durations, such as {self.values[0]}, which have "
                f"no natural unit. Convert it first, as in (data[{name!r}] - "
                f"data[{name!r}].min()).dt.days, or write C({name}) for one level per value."
            )
        odd = [level for level in self.levels if not _parses(level)] or self.levels
        raise DataError(
            f"Column {name!r} must hold numbers, but holds {self.kind} values such as "
            f"{listing(odd, 3)}. Convert it with pandas.to_numeric."
        )

    def labels(self) -> "Column":
        """Return the column as codes into the levels that occur."""
        if self.is_labelled:
            used = np.bincount(self.values.astype(np.intp) + 1, minlength=len(self.levels) + 1)
            return (
                self
                if used[1:].all()
                else self.with_levels(
                    tuple(level for level, n in zip(self.levels, used[1:], strict=True) if n)
                )
            )
        codes, levels = pd.factorize(self.values, sort=True)
        cast = {"integer": int, "boolean": bool, "real": float}.get(self.kind, lambda v: v)
        return Column(codes, "category", tuple(map(cast, pd.Index(levels))), ordered=True)

    def with_levels(self, levels: tuple[Any, ...]) -> "Column":
        """Recode a labelled column; a value that is not among ``levels`` becomes a gap."""
        if levels == self.levels:
            return self
        place = {level: code for code, level in enumerate(levels)}
        recode = np.array([*(place.get(level, -1) for level in self.levels), -1], dtype=np.int32)
        return replace(self, values=recode[self.values], levels=levels)

    def series(self, name: str) -> pd.Series:
        """Return the column as the functions in a formula see it."""
        if self.kind == "category":
            values = pd.Categorical.from_codes(self.values, list(self.levels), self.ordered)
        elif self.kind == "text":
            values = np.array([*self.levels, None], dtype=object)[self.values]
        else:
            # A copy, so that no function can change the data; floats, so that none overflows.
            values = self.values.copy() if self.kind == "time" else self.values.astype(float)
        return pd.Series(values, name=name, copy=False)


def _parses(text: object) -> bool:
    try:
        return bool(np.isfinite(float(str(text))))
    except ValueError:
        return False


def from_codes(codes: Array, labels: list[Any]) -> Column:
    """Build a text column, with its levels sorted and a blank as a gap."""
    texts = tuple(map(str, labels))
    levels = tuple(sorted({text for text in texts if text.strip()}))
    return Column(codes, "text", texts).with_levels(levels)


def read_column(values: Any, name: str) -> Column:
    """Normalise a Series or any other one-dimensional sequence. Numbers are not copied."""
    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = pd.Series(values, copy=False)
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    elif isinstance(values, np.ma.MaskedArray | list | tuple | range):
        values = pd.Series(values).to_numpy()
    elif not isinstance(values, pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"{name!r} must be one column, but has shape {values.shape}.")
    if isinstance(values, pd.Categorical):
        levels = tuple(values.categories.tolist())
        return Column(values.codes, "category", levels, bool(values.ordered))
    code = values.dtype.kind
    if code in _NUMERIC:
        if not isinstance(values, np.ndarray):
            exact = code in "iu" and not values.isna().any()
            values = np.asarray(values) if exact else values.to_numpy(float, na_value=np.nan)
        return Column(values, _NUMERIC[code])
    if code in "mM" or isinstance(values.dtype, pd.PeriodDtype):
        return Column(pd.array(values), "time")
    arrow = getattr(values.dtype, "pyarrow_dtype", None)
    if hasattr(arrow, "ordered"):
        return from_dictionary(values.__arrow_array__(), name)
    return _read_objects(values, name)


def from_dictionary(array: Any, name: str) -> Column:
    """Read an Arrow dictionary. Unless it is ordered, its levels are in no meaningful order."""
    column = read_column(array.to_pandas(), name)
    return column if column.ordered else column.with_levels(tuple(sorted(column.levels)))


def _read_objects(values: Any, name: str) -> Column:
    try:
        codes, uniques = pd.factorize(values)
    except TypeError as error:
        raise DataError(f"Column {name!r} must hold one value in each row: {error}.") from None
    labels = uniques.tolist()
    inferred = pd.api.types.infer_dtype(labels)
    if inferred in _INFERRED:
        exact = inferred == "integer" and codes.min() >= 0
        numbers = np.array(labels) if exact else np.array([*labels, np.nan], dtype=float)
        return Column(numbers[codes], _INFERRED[inferred])
    if inferred in ("date", "datetime", "datetime64", "timedelta", "timedelta64"):
        times = pd.to_timedelta(labels) if "delta" in inferred else pd.to_datetime(labels)
        return Column(times.array.take(codes, allow_fill=True), "time")
    if inferred == "bytes":
        labels = [label.decode(errors="backslashreplace") for label in labels]
    if inferred == "complex":
        raise DataError(f"Column {name!r} holds complex numbers, such as {labels[0]}.")
    return from_codes(codes, labels)


def refuse_measurement(column: Column, name: str) -> None:
    """Refuse text that looks like numbers or dates: one level per value is rarely what it means."""
    levels = column.levels[:: max(1, len(column.levels) // 5000)]
    remedy = f"If its values are levels, write C({name}) or give it the category dtype."
    if len(levels) > 12 and sum(bool(_DATE.match(level)) for level in levels) > len(levels) / 2:
        raise DataError(
            f"Column {name!r} holds dates as text, such as {levels[0]!r}. Convert it with "
            f"pandas.to_datetime, and then to a number of days or years. {remedy}"
        )
    numeric = sum(bool(_NUMBER.fullmatch(level)) for level in levels)
    units = Counter(m[1].strip() for level in levels if (m := _QUANTITY.fullmatch(level)))
    numeric += sum(n for n in units.values() if n > max(20, len(levels) / 2))  # such as "76 kg"
    if numeric <= len(levels) / 2 and numeric <= 20:
        return
    strays = [level for level in column.levels if not _NUMBER.fullmatch(level)]
    if numeric <= 12 and strays and all(re.search(r"\d", level) for level in strays):
        return  # a count with a top class, such as 0, 1, 2, 3+
    odd = strays or [level for level in column.levels if not _parses(level)] or column.levels
    raise DataError(
        f"Column {name!r} looks like numbers that were read as text: it holds {listing(odd, 3)}. "
        "Convert it with pandas.to_numeric, or read it again with the right decimal, thousands "
        f"and na_values. {remedy}"
    )


def lookalikes(levels: tuple[Any, ...], name: str) -> list[Warning]:
    """Warn of labels that differ only by case or outer spaces."""
    alike = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            alike[level.strip().casefold()].append(level)
    sets = [listing(labels) for labels in alike.values() if len(labels) > 1]
    if not sets:
        return []
    return [
        DataWarning(
            f"In {name!r}, labels that differ only by case or outer spaces are separate levels: "
            f"{'; '.join(sets[:5])}. If they are the same, clean them with .str.strip() and "
            ".str.lower()."
        )
    ]
