"""A frame of test results that prints its small p-values legibly."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array


def _pvalue(p: float) -> str:
    return "<1e-300" if p < 1e-300 else f"{p:.3g}"


def _numbers(x: Array) -> list[str]:
    """Write a column to the same decimals: enough for four digits in its smallest number."""
    size = np.abs(x[np.isfinite(x) & (x != 0)])
    most = int(np.clip(3 - np.floor(np.log10(size.min(initial=1e3))), 2, 5))
    decimals = next((d for d in range(most) if (size.round(d) == size).all()), most)  # no padding
    return [
        f"{v:.{decimals}f}" if v == 0 or 1e-3 <= abs(v) < 1e12 else f"{v:.3g}" for v in x.tolist()
    ]


class ResultFrame(pd.DataFrame):  # type: ignore[misc]
    """An ordinary frame, except in how it prints. ``attrs["title"]`` says what it holds."""

    @property
    def _constructor(self) -> type["ResultFrame"]:
        return ResultFrame

    def titled(self, title: str) -> Any:
        """Set the line that is printed above the frame."""
        self.attrs["title"] = title
        return self

    def _written(self) -> pd.DataFrame:
        text = pd.DataFrame(self, copy=True)
        for j, (name, column) in enumerate(self.items()):
            if column.dtype == float:
                x, is_p = column.to_numpy(), str(name).startswith(("pvalue", "P>"))
                cells = list(map(_pvalue, x)) if is_p else _numbers(x)
                text.isetitem(j, np.where(np.isnan(x), "NaN", cells))
        return text

    def __repr__(self) -> str:
        # pandas would hide the middle columns, which are as likely as any to be the ones wanted.
        with pd.option_context("display.max_columns", None, "display.width", 100):
            return "\n".join(filter(None, [self.attrs.get("title"), repr(self._written())]))

    def _repr_html_(self) -> str | None:
        from html import escape

        table, title = self._written()._repr_html_(), self.attrs.get("title")
        return f"<p>{escape(title)}</p>{table}" if table and title else table
