"""Tables and notes as text, Markdown, HTML and LaTeX. Whatever a cell holds stays text."""

import html
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tabulate import tabulate
from wcwidth import wcswidth

WIDTH = 80
_LATEX = {
    **{c: f"\\{c}" for c in "&%$#_{}"},
    **{c: f"{{{c}}}" for c in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}


def plain(text: str) -> str:
    """Show control characters, so that a label can neither break a line nor drive a terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e]", lambda m: ascii(m[0])[1:-1], text
    )


def latex(text: str) -> str:
    """Escape text for LaTeX."""
    return plain(text).translate(str.maketrans(_LATEX)).replace("--", "-{}-")


def markdown(text: str) -> str:
    """Escape text for Markdown. Entities serve where not every dialect takes a backslash."""
    text = html.escape(plain(text), quote=False)
    text = re.sub(r"[\\`*_|\[\]#]", r"\\\g<0>", text)
    return text.replace("$", "&#36;").replace("~", "&#126;")


def hypertext(text: str) -> str:
    """Escape text for HTML."""
    return html.escape(plain(text))


def _paragraph(text: str, indent: str = "") -> str:
    """Wrap text to the terminal, where some scripts are twice as wide."""
    text, width = plain(text), WIDTH
    while True:
        lines = textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
        if width <= WIDTH / 2 or all(wcswidth(line) <= WIDTH for line in lines):
            return "\n".join(lines)
        width -= 4


@dataclass(frozen=True, repr=False)
class Table:
    """Cells of text.

    Attributes
    ----------
    rows : sequence of sequences of str
        A row of one cell is a heading within the table.
    headers : sequence of str
    align : str
        "l" or "r" for each column.
    """

    rows: Sequence[Sequence[str]]
    headers: Sequence[str]
    align: str

    @property
    def data(self) -> list[list[str]]:
        """The cells, after the headers if there are any."""
        return [list(row) for row in (self.headers, *self.rows) if row]

    def _render(self, style: str, escape: Callable[[str], str], heading: str = "{}") -> str:
        n = len(self.align)
        rows = [
            [heading.format(escape(row[0])), *[""] * (n - 1)]
            if len(row) == 1 < n
            else list(map(escape, row))
            for row in self.rows
        ]
        headers = list(map(escape, self.headers)) or [""] * n * (style == "pipe")
        sides = [{"l": "left", "r": "right"}[side] for side in self.align]
        return tabulate(rows or [[""] * n], headers, style, disable_numparse=True, colalign=sides)

    def as_text(self) -> str:
        """Return the table for a terminal. A name too long for its line gets one of its own."""
        if not self.headers:
            return self._render("plain", plain)
        full = [self.headers, *(row for row in self.rows if len(row) > 1)]
        # tabulate keeps two spaces beside a header, as well as the two between columns.
        others = sum(
            2 + max(wcswidth(plain(cell)) + 2 * (i == 0) for i, cell in enumerate(column))
            for column in list(zip(*full, strict=True))[1:]
        )
        room = WIDTH - others if others < WIDTH - 4 else 10**6
        long = [len(row) == 1 or wcswidth(plain(row[0])) > room for row in self.rows]
        rows = [
            ["\u2060", *row[1:]] if own else row for row, own in zip(self.rows, long, strict=True)
        ]
        lines = replace(self, rows=rows)._render("simple", plain).replace("\u2060", "").split("\n")
        body = []
        for row, own, line in zip(self.rows, long, lines[2:], strict=False):
            body += [_paragraph(row[0], "  ")] * own + [line] * (len(row) > 1)
        rule = "-" * wcswidth(lines[1])
        return "\n".join([lines[0], rule, *body, rule])

    def as_markdown(self) -> str:
        """Return the table in Markdown."""
        return self._render("pipe", markdown, "**{}**")

    def as_html(self) -> str:
        """Return the table in HTML."""
        table = self._render("unsafehtml", hypertext, "<b>{}</b>")
        # Notebooks align cells to the right unless they are told otherwise.
        return re.sub(
            r" +(</t[dh]>)", r"\1", re.sub("<(t[dh])>", r'<\1 style="text-align: left;">', table)
        )

    def as_latex(self) -> str:
        """Return the table as a LaTeX tabular, which needs no package."""
        return self._render("latex_raw", latex, r"\textbf{{{}}}")

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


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
        tables = [f"\\noindent{table.as_latex()}" for table in self.tables]
        parts = self._parts(latex, r"\noindent\textbf{{{}}}", r"\noindent {}", tables)
        return "\n\n\\smallskip\n".join(parts)

    __str__ = __repr__ = as_text
    _repr_html_ = as_html
