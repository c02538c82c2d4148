"""Tables and notes as text, Markdown, HTML and LaTeX. Whatever a cell holds stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, repeat
from typing import Any

import pandas as pd
from tabulate import tabulate

from glmstats.inference.frames import is_pvalue, pvalue_bounds
from glmstats.report import numbers
from glmstats.report.escapes import (
    hypertext,
    latex,
    markdown,
    plain,
    spreadsheet,
    width,
    with_fallbacks,
)

WIDTH = 80
_PAGE = 42  # the rows of a tabular that fit on a page of an article
_LONG = 40  # the characters from which LaTeX wraps a column of labels
_SIDES = {"l": "left", "r": "right", "c": "center"}
_PADS: dict[str, Callable[[str, int], str]] = {"l": str.ljust, "r": str.rjust, "c": "{:^{}}".format}


def _paragraph(text: str, indent: str = "") -> str:
    """Wrap text to the terminal, where some scripts are twice as wide."""
    text, room = plain(text), WIDTH
    lines = [text]
    while room >= WIDTH / 2 and any(width(line) > WIDTH for line in lines):
        lines = textwrap.wrap(text, room, subsequent_indent=indent, break_on_hyphens=False)
        room -= 4
    return "\n".join(lines)


def _csv(rows: Iterable[Sequence[str]]) -> str:
    def line(row: Sequence[str]) -> str:
        # Only with its own line ending does the writer quote a cell that holds either half of it.
        csv.writer(out := io.StringIO()).writerow(map(spreadsheet, row))
        return out.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, rows))


@dataclass(frozen=True, repr=False)
class Table:
    """Cells of text.

    Attributes
    ----------
    rows : sequence of sequences of str
        A row of one cell is a heading within the table.
    headers : sequence of str
    align : str
        "l", "r" or "c" for each column.
    footer : int
        How many of the last rows stand below a rule.
    """

    rows: Sequence[Sequence[str]]
    headers: Sequence[str]
    align: str
    footer: int = 0

    @staticmethod
    def of(frame: pd.DataFrame) -> "Table":
        """Return a frame, such as that of `relativities`, as a table to publish."""

        def label(key: Any) -> str:
            return " ".join(map(str, key)) if isinstance(key, tuple) else str(key)

        def cells(values: pd.Series) -> list[str]:
            written = numbers.column(values)
            if not (is_pvalue(values.name) and values.dtype.kind == "f"):
                return written
            bounds = pvalue_bounds(frame, values)
            return [bound or text for bound, text in zip(bounds, written, strict=True)]

        index = frame.index
        columns = [list(map(label, index.get_level_values(i))) for i in range(index.nlevels)]
        columns += [cells(values) for _, values in frame.items()]
        headers = [*("" if name is None else str(name) for name in index.names), *map(label, frame)]
        align = "l" * index.nlevels + "r" * frame.shape[1]
        return Table(list(zip(*columns, strict=True)), headers, align)

    @property
    def data(self) -> list[list[str]]:
        """The cells, after the headers if there are any."""
        return [list(row) for row in (self.headers, *self.rows) if row]

    def _is_heading(self, row: Sequence[str]) -> bool:
        return len(row) == 1 < len(self.align)

    @property
    def _body(self) -> list[Sequence[str]]:
        return [row for row in self.rows if not self._is_heading(row)]

    def _lines(self, style: str, escape: Callable[[str], str]) -> list[str]:
        """Mark up the headers and the rows that are not headings, each on one line."""
        blank = [""] * len(self.align)
        headers = list(map(escape, self.headers)) or blank * (style == "pipe")
        cells = [list(map(escape, row)) for row in self._body] or [blank]
        sides = [_SIDES[side] for side in self.align]
        return tabulate(cells, headers, style, disable_numparse=True, colalign=sides).split("\n")

    def _padded(self, rows: Sequence[Sequence[str]]) -> tuple[list[str], list[int]]:
        """Return the lines of any headers and some rows, and each column's width.

        On thousands of coefficients, tabulate would take several times as long as the fit.
        """
        rows = [self.headers, *rows] if self.headers else rows
        columns, widths = [], []
        for cells, side in zip(zip(*rows, strict=True), self.align, strict=False):
            narrow = (whole := "".join(cells)).isascii() and whole.isprintable()
            texts = list(map(str.strip, cells if narrow else map(plain, cells)))
            sizes = list(map(len if narrow else width, texts))
            widths.append(room := max(*sizes, sizes[0] + 2 * bool(self.headers)))
            lengths = repeat(room) if narrow else [room + len(t) - width(t) for t in texts]
            columns.append(map(_PADS[side], texts, lengths))
        return list(map(str.rstrip, map("  ".join, zip(*columns, strict=True)))), widths

    def _with_headings(self, lines: Iterable[str], heading: Callable[[str], str]) -> list[str]:
        """Return one entry for each row, given the lines of those that are not headings."""
        rest = iter(lines)
        return [heading(row[0]) if self._is_heading(row) else next(rest) for row in self.rows]

    def as_text(self) -> str:
        """Return the table for a terminal. A name too long for its line gets one of its own."""
        heading = partial(_paragraph, indent="  ")
        rows = self._body
        lines, widths = self._padded(rows)
        if not self.headers:
            return "\n".join(self._with_headings(lines, heading))
        if 4 < (room := WIDTH - sum(widths[1:]) - 2 * len(widths[1:])) < min(widths[0], WIDTH):
            long = [width(plain(row[0])) > room for row in rows]
            short = [["", *row[1:]] if own else row for row, own in zip(rows, long, strict=True)]
            lines, widths = self._padded(short)
            for i in compress(range(len(rows)), long):
                lines[i + 1] = f"{heading(rows[i][0])}\n{lines[i + 1]}"
        header, rule = lines[0], "-" * (sum(widths) + 2 * len(widths[1:]))
        body = self._with_headings(lines[1:], heading)
        if 0 < self.footer < len(body):
            body.insert(-self.footer, rule)
        return "\n".join([header, rule, *body, rule])

    def as_markdown(self) -> str:
        """Return the table in Markdown."""
        rest = [""] * (len(self.align) - 1)
        rows = [list(map(markdown, row)) for row in self.rows]
        rows = [
            [row[0] and f"**{row[0]}**", *rest] if self._is_heading(row) else row for row in rows
        ]
        escaped = replace(self, rows=rows, headers=list(map(markdown, self.headers)))
        return "\n".join(escaped._lines("pipe", str))

    def as_html(self) -> str:
        """Return the table in HTML."""
        source = re.sub(
            r" +(?=</t[dh]>)|(?<=>) +", "", "\n".join(self._lines("unsafehtml", hypertext))
        )
        # Notebooks align cells to the right unless they are told otherwise.
        source = re.sub("<(t[dh])>", r'<\1 style="text-align: left;">', source)
        head, lines = source.removeprefix("<table>").split("<tbody>\n")
        start = f'<tr><td colspan="{len(self.align)}" style="text-align: left;">'
        body = self._with_headings(
            lines.split("\n"), lambda text: f"{start}<b>{hypertext(text)}</b></td></tr>"
        )
        rule, style = "1px solid", "border-collapse: collapse; margin-bottom: 1em;"
        if self.footer:
            body[-self.footer] = f'<tr style="border-top: {rule};">{body[-self.footer][4:]}'
        if self.headers:
            head = head.replace("<tr>", f'<tr style="border-bottom: {rule};">')
            style += f" border-top: {rule}; border-bottom: {rule};"
        # The classes keep notebooks from typesetting what lies between dollar signs.
        table = f'<table class="tex2jax_ignore mathjax_ignore" style="{style}">{head}<tbody>'
        source = "\n".join([table, *body, "</tbody>", "</table>"])
        return source.replace('style="text-align:', 'style="padding: 0.1em 0.6em; text-align:')

    def _font_size(self) -> str:
        """Return the LaTeX that shrinks a wide table towards the 345 points of an article."""
        columns = zip(*(row for row in self.data if not self._is_heading(row)), strict=True)
        longest = [max(map(len, column)) for column in columns]
        points = sum(12 + 4.8 * (25 if n > _LONG else n) for n in longest)
        size = r"\small" if points < 420 else r"\footnotesize" if points < 480 else r"\scriptsize"
        return size + r"\setlength{\tabcolsep}{3pt}" if points > 345 else ""

    def _tabulars(self) -> list[str]:
        """Return a tabular for each page, since one that is too long runs off the paper."""
        n, full = len(self.align), [row for row in self.data if not self._is_heading(row)]
        wraps = [
            side == "l" and any(len(row[j]) > _LONG for row in full)
            for j, side in enumerate(self.align)
        ]
        share = f"p{{{(0.7 if n == 2 else 0.35) / max(sum(wraps), 1):.2f}\\linewidth}}"
        sides = "".join(share if w else side for w, side in zip(wraps, self.align, strict=True))
        lines, start = self._lines("latex_raw", latex), 4 if self.headers else 2
        head, foot = [rf"\begin{{tabular}}{{{sides}}}", *lines[1:start]], lines[-2:]
        body = self._with_headings(
            lines[start:], lambda text: rf"\multicolumn{{{n}}}{{l}}{{\textbf{{{latex(text)}}}}} \\"
        )
        pages: list[list[str]] = [[]]
        for i, (row, line) in enumerate(zip(self.rows, body, strict=True)):
            # A heading needs the row below it, and a row without a label continues the one above.
            if len(pages[-1]) >= _PAGE - 2 * self._is_heading(row) + 2 * (not row[0]):
                pages.append([])
            pages[-1] += [r"\hline"] * (0 < i == len(body) - self.footer) + [line]
        size, tabulars = self._font_size(), ["\n".join([*head, *page, *foot]) for page in pages]
        return [f"{{{size}{tabular}}}" if size else tabular for tabular in tabulars]

    def as_latex(self) -> str:
        """Return the table as a LaTeX tabular, or one for each page. It needs no package."""
        return with_fallbacks("\n\n".join(self._tabulars()))

    def as_csv(self) -> str:
        """Return the table as comma-separated values."""
        return _csv(row + [""] * (len(self.align) - len(row)) for row in self.data)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
    as_latex_tabular = as_latex


@dataclass(frozen=True, repr=False)
class Document:
    """A title, tables and notes. It prints itself in a terminal and in a notebook.

    Attributes
    ----------
    tables : list of Table
    """

    title: str
    subtitle: str
    tables: list[Table]
    notes: Sequence[str] = ()

    def _parts(
        self, escape: Callable[[str], str], title: str, text: str, tables: list[str]
    ) -> list[str]:
        head = [title.format(escape(self.title))] * bool(self.title)
        head += [text.format(escape(self.subtitle))] * bool(self.subtitle)
        return [*head, *tables, *(text.format(escape(note)) for note in self.notes)]

    def as_text(self) -> str:
        """Return the document as text for an 80-column terminal."""
        head = "\n".join(_paragraph(line, "  ") for line in (self.title, self.subtitle) if line)
        notes = "\n".join(_paragraph(note, "  ") for note in self.notes)
        return "\n\n".join(filter(None, [head, *(table.as_text() for table in self.tables), notes]))

    def as_markdown(self) -> str:
        """Return the document in Markdown."""
        return "\n\n".join(
            self._parts(markdown, "**{}**", "{}", [t.as_markdown() for t in self.tables])
        )

    def as_html(self) -> str:
        """Return the document in HTML, marked so that notebooks do not typeset dollar signs."""
        tables = [table.as_html() for table in self.tables]
        parts = self._parts(
            hypertext, "<p><b>{}</b></p>", '<p style="max-width: 50em;">{}</p>', tables
        )
        return "\n".join(['<div class="glmstats tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self) -> str:
        """Return the document in LaTeX, to be placed in the body of an article."""
        tables = [f"\\noindent{page}" for table in self.tables for page in table._tabulars()]
        title = r"\noindent\textbf{{{}}}\par\nopagebreak"
        parts = self._parts(latex, title, r"\noindent {}", tables)
        return with_fallbacks("\n\n\\smallskip\n".join(parts))

    def as_csv(self) -> str:
        """Return the tables as comma-separated values, with a blank line between them."""
        return "\n".join(table.as_csv() for table in self.tables)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
