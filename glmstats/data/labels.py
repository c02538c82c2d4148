"""Which level a label names, and what is doubtful about a set of labels."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from glmstats.errors import DataError, DataWarning, listing

# The quantifiers are possessive, so that a run of blanks or digits is read only once.
_NUMBER = re.compile(
    r"\s*+[-+−(]?\s*+[$€£¥]?\s*+[-+−]?[.,]?\d[\d.,'’\s]*+([eE][-+]?\d++)?\s*+[%$€£¥)]?\s*+"
)
_DATE = re.compile(r"\s*+(\d{4}-\d\d-\d\d|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4})\b")
_QUANTITY = re.compile(r"\s*+-?\d[\d.,]*+\s*+([^\d\s.,][^\d]{0,9})")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def as_written(x: float, width: int) -> float:
    """Return the decimal that a float of so many bytes prints as: 0.6, not 0.6000000238."""
    if width >= 8 or not x % 1:
        return x
    return float(np.format_float_scientific(np.dtype(f"f{width}").type(x)))


def is_number(label: Any) -> bool:
    """Say whether a label is a number. True and False are not."""
    return isinstance(label, Number) and not isinstance(label, bool)


def _printed(label: Any) -> Any:
    """Return what a label shares with the other ways of writing it."""
    if isinstance(label, float | np.float32):
        x = float(label)
        return as_written(x, 4) if abs(x) < 2**24 and float(np.float32(x)) == x else x
    return label if is_number(label) else str(label).replace(", ", ",").removesuffix(" 00:00:00")


def places(labels: Sequence[Any], levels: Sequence[Any]) -> list[int]:
    """Return each label's place among the levels, or −1.

    Text such as "(20, 40]" names the interval or the date that prints so. It names no number,
    since "01", "1" and "1.0" may be three codes.
    """
    place = {level: i for i, level in enumerate(levels)}
    found = [place.get(label, -1) for label in labels]
    if -1 not in found or all(isinstance(label, str) for label in (*labels, *levels)):
        return found
    place = {_printed(level): i for i, level in enumerate(levels)}
    return [
        i if i >= 0 else place.get(_printed(label), -1)
        for i, label in zip(found, labels, strict=True)
    ]


def _mismatch(stray: Any, levels: Sequence[Any]) -> str:
    """Say why a label that looks like a level is not one."""
    if isinstance(stray, str) and all(map(is_number, levels)):
        return "It was given text, but its levels are numbers. Convert with pandas.to_numeric."
    if is_number(stray) and all(isinstance(level, str) for level in levels):
        return "It was given numbers, but its levels are text. Convert with .astype(str)."
    if (plain := _plain(stray)) and plain in map(_plain, levels):
        return "It differs from one of them only by case, outer spaces or Unicode form."
    return ""


def not_levels(
    name: str,
    strays: Sequence[Any],
    levels: Sequence[Any],
    remedy: str = "Recode those rows, or set them to NaN.",
) -> DataError:
    """Return the error for rows whose labels are not levels."""
    return DataError(
        f"{name!r} holds {_listed(strays, 5)}, but the model's levels are {_listed(levels, 8)}. "
        + (_mismatch(strays[0], levels) or remedy)
    )


def _listed(labels: Sequence[Any], most: int) -> str:
    """List labels with quotes only around text."""
    shown = [repr(label) if isinstance(label, str) else str(label) for label in labels[:most]]
    return ", ".join(shown) + (f" and {len(labels) - most:,} more" if len(labels) > most else "")


def place_of(label: Any, levels: Sequence[Any], name: str) -> int:
    """Return the place of the level that a label names, or refuse the label."""
    if not isinstance(label, Hashable):
        raise DataError(f"One level of {name!r} is needed, such as {levels[0]!r}, not several.")
    if (place := places([label], levels)[0]) < 0:
        problem = (
            f"{name!r} has no level {_listed([label], 1)}. Its levels are {_listed(levels, 8)}."
        )
        raise DataError(f"{problem} {_mismatch(label, levels)}".rstrip())
    return place


def unparsed(labels: Sequence[Any]) -> list[Any]:
    """Return the labels that are not numbers as Python writes them."""

    def parses(label: Any) -> bool:
        try:
            return bool(np.isfinite(float(str(label))))
        except ValueError:
            return False

    return [label for label in labels if not parses(label)]


def numbers_as_text(labels: Sequence[str], name: str) -> str | None:
    """Say so, if some text looks like numbers."""
    few = labels[:: max(1, len(labels) // 5000)]
    numeric = sum(bool(_NUMBER.fullmatch(label)) for label in few)
    units = Counter(m[1].strip() for label in few if (m := _QUANTITY.fullmatch(label)))
    numeric += sum(n for n in units.values() if n > max(20, len(few) / 2))  # such as "76 kg"
    if numeric <= len(few) / 2 and numeric <= 20:
        return None
    strays = [label for label in labels if not _NUMBER.fullmatch(label)]
    if numeric <= 12 and strays and all(re.search(r"\d", label) for label in strays):
        return None  # a count with a top class, such as 0, 1, 2, 3+
    return (
        f"Column {name!r} looks like numbers that were read as text: it holds "
        f"{listing(strays or unparsed(labels) or labels, 3)}. Convert it with pandas.to_numeric, "
        "or read it again with the right decimal, thousands and na_values."
    )


def refuse_measurement(labels: Sequence[str], name: str) -> None:
    """Refuse text that looks like numbers or dates: one level per value is rarely what it means."""
    few = labels[:: max(1, len(labels) // 5000)]
    remedy = f"If its values are levels, write C({name}) or give it the category dtype."
    if len(few) > 12 and sum(bool(_DATE.match(label)) for label in few) > len(few) / 2:
        raise DataError(
            f"Column {name!r} holds dates as text, such as {few[0]!r}. Convert it with "
            f"pandas.to_datetime, and then to a number of days or years. {remedy}"
        )
    if finding := numbers_as_text(labels, name):
        raise DataError(f"{finding} {remedy}")


def _plain(label: Any) -> str | None:
    """Return text without the differences that a reader would overlook."""
    if not isinstance(label, str):
        return None
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label.translate(_INVISIBLE))
    return str(label.strip().casefold())


def lookalikes(levels: Sequence[Any], name: str) -> list[Warning]:
    """Warn of labels that differ only by case, outer spaces, Unicode form or width."""
    alike = defaultdict(list)
    for level in levels:
        if isinstance(level, str):
            alike[_plain(level)].append(level)
    sets = [", ".join(map(ascii, labels[:8])) for labels in alike.values() if len(labels) > 1]
    if not sets:
        return []
    return [
        DataWarning(
            f"In {name!r}, labels that differ only by case, outer spaces or Unicode form are "
            f"separate levels: {'; '.join(sets[:5])}. If they are the same, clean them with "
            ".str.strip(), .str.lower() and .str.normalize('NFKC')."
        )
    ]
