"""A frame of test results that prints its small p-values legibly."""

from typing import Any

import pandas as pd


def _pvalue(p: float) -> str:
    return "<1e-300" if p < 1e-300 else f"{p:.3g}"


def _number(x: float) -> str:
    return f"{x:.0f}" if abs(x) < 1e15 and x % 1 == 0 else f"{x:.{6 if abs(x) < 1e4 else 9}g}"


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
                write = _pvalue if str(name).startswith(("pvalue", "P>")) else _number
                text.isetitem(j, [write(x) if x == x else "NaN" for x in column])
        return text

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.attrs.get("title"), repr(self._written())]))

    def _repr_html_(self) -> str | None:
        from html import escape

        table, title = self._written()._repr_html_(), self.attrs.get("title")
        return f"<p>{escape(title)}</p>{table}" if table and title else table
