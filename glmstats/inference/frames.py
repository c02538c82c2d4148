"""A frame of results that prints its numbers legibly, and never as more exact than they are."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmstats.arrays import Array

_TINY = 1e-300


def is_pvalue(name: Any) -> bool:
    """Say whether a column of this name holds p-values."""
    return str(name).startswith(("pvalue", "P>"))


def decimals_in(x: Array, most: int) -> int:
    """Return the fewest decimals, up to ``most``, that write some finite numbers in full."""
    return next((d for d in range(most) if (x.round(d) == x).all()), most)


def _numbers(x: Array) -> list[str]:
    """Write a column to the same decimals: enough for four digits in its smallest number."""
    size = np.abs(x[np.isfinite(x) & (x != 0)])
    most = int(np.clip(3 - np.floor(np.log10(size.min(initial=1e3))), 2, 5))
    d = decimals_in(size, most)
    return [f"{v:.{d}f}" if v == 0 or 1e-3 <= abs(v) < 1e12 else f"{v:.3g}" for v in x.tolist()]


def pvalue_bounds(frame: pd.DataFrame, column: pd.Series) -> list[str]:
    """Return a bound, such as "<0.001", for each p-value too small to show, and else a blank.

    A zero may have underflowed or been rounded, so it has a bound only if the frame knows which.
    """
    zero = frame.bound_on_zero(column) if isinstance(frame, ResultFrame) else ""
    return [zero if p == 0 else f"<{_TINY}" * (0 < p < _TINY) for p in column.astype(float)]


class ResultFrame(pd.DataFrame):  # type: ignore[misc]
    """An ordinary frame, except in how it prints.

    ``attrs["title"]`` says what it holds, and ``attrs["notes"]`` how to read it.
    """

    _metadata: ClassVar[list[str]] = ["_computed", "_rounded"]
    # For each column of p-values: their first values if any underflowed, and any decimals kept.
    _computed: Mapping[Any, Mapping[Any, float]] | None = None
    _rounded: Mapping[Any, int] | None = None

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._computed = {
            name: self[name].to_dict()
            for name in self.columns
            if is_pvalue(name) and np.any(self[name].to_numpy() == 0)
        }

    @property
    def _constructor(self) -> Callable[..., "ResultFrame"]:
        return _derived

    def titled(self, title: str) -> Any:
        """Set the line that is printed above the frame."""
        self.attrs["title"] = title
        return self

    def noted(self, notes: Iterable[str]) -> Any:
        """Set the lines that are printed below the frame."""
        if lines := list(filter(None, notes)):
            self.attrs["notes"] = lines
        return self

    def round(self, decimals: Any = 0, *args: Any, **options: Any) -> Any:
        """Round as pandas does. A p-value that rounds to zero prints as a bound."""
        rounded = super().round(decimals, *args, **options)
        if not isinstance(decimals, Mapping | pd.Series):
            decimals = dict.fromkeys(self.columns, decimals)
        before = dict(self._rounded or {})
        rounded._rounded = before | {v: min(int(d), before.get(v, d)) for v, d in decimals.items()}
        return rounded

    def bound_on_zero(self, column: pd.Series) -> str:
        """Return what a zero in a column of p-values is known to be below, or a blank."""
        if (d := (self._rounded or {}).get(column.name)) is not None:
            return f"<{10.0**-d:.{max(d, 0)}f}" if d < 7 else f"<1e-{d:02}"
        first = (self._computed or {}).get(column.name, {})
        untouched = all(first.get(label) == p for label, p in column.dropna().items())
        return f"<{_TINY}" * untouched

    def _written(self) -> pd.DataFrame:
        text = pd.DataFrame(self, copy=True)
        for j, (name, column) in enumerate(self.items()):
            if column.dtype == float:
                x = column.to_numpy()
                if is_pvalue(name):
                    bounds = zip(pvalue_bounds(self, column), x, strict=True)
                    cells = [bound or f"{p:.3g}" for bound, p in bounds]
                else:
                    cells = _numbers(x)
                text.isetitem(j, np.where(np.isnan(x), "NaN", cells))
        return text

    def __repr__(self) -> str:
        notes = [textwrap.fill(note, 80) for note in self.attrs.get("notes", ())]
        # pandas would hide the middle columns, which are as likely as any to be the ones wanted.
        with pd.option_context("display.max_columns", None, "display.width", 100):
            return "\n".join(filter(None, [self.attrs.get("title"), repr(self._written()), *notes]))

    def _repr_html_(self) -> str | None:
        table = self._written()._repr_html_()
        above, below = (
            "".join(f"<p>{escape(line)}</p>" for line in lines if line)
            for lines in ([self.attrs.get("title")], self.attrs.get("notes", ()))
        )
        return f"{above}{table}{below}" if table else None


def _derived(*args: Any, **options: Any) -> ResultFrame:
    """Make a frame for pandas. Its values may have been edited, so it vouches for none of them."""
    frame = ResultFrame.__new__(ResultFrame)
    pd.DataFrame.__init__(frame, *args, **options)
    return frame
