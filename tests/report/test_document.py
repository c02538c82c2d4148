"""Whatever a cell holds is read back from each format as it was written."""

import csv
import io
import re
import shutil
import subprocess
from html.parser import HTMLParser

import markdown
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from wcwidth import wcswidth

from glmstats.report import numbers
from glmstats.report.document import Document, Table

LABELS = [
    *("<25", "a|b", "50%", "x_1_", "$5-$9", "R&D", "&amp;", "<b>x</b>", "<script>f()</script>"),
    *(
        "[a](b)",
        "*a*",
        "`a`",
        "a\\|b",
        "a\\",
        "\\alpha",
        "{x}",
        "#1",
        "~a~",
        "x^2^",
        "007",
        "0.050",
    ),
    *("1. a", "- a", "+", "---", "a--b", "'a'", '"a"', "<tbody>", "> a", "[3pt]", "* a", "1e5"),
]
TAGS = {"div", "p", "b", "strong", "table", "thead", "tbody", "tr", "td", "th"}
DIALECTS = {
    "html": Document.as_html,
    "commonmark": lambda d: MarkdownIt().enable(["table", "strikethrough"]).render(d.as_markdown()),
    "python-markdown": lambda d: markdown.markdown(d.as_markdown(), extensions=["extra"]),
}
words = st.text("ab1.-+|\\*_`[]()<>&;#$%{}~^!:'\" =", min_size=1, max_size=8).map(str.strip)


class Texts(HTMLParser):
    """The text of each paragraph and cell, and the tags that were met."""

    def __init__(self, source):
        super().__init__()
        self.texts, self.tags = [""], set()
        self.feed(source)
        self.texts = [text.strip() for text in self.texts if text.strip()]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.texts += [""] * (tag in ("p", "td", "th"))

    def handle_data(self, data):
        self.texts[-1] += data


def everywhere(label):
    return Document(label, label, [Table([[label], [label, label]], [label, label], "lr")], [label])


def assert_read_back(label, dialect):
    parsed = Texts(DIALECTS[dialect](everywhere(label)))
    assert parsed.texts == [label] * 8
    assert parsed.tags <= TAGS


@pytest.mark.parametrize("dialect", DIALECTS)
def test_labels_stay_text(dialect):
    for label in LABELS:
        assert_read_back(label, dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=150, derandomize=True, deadline=None)
@given(words.filter(bool))
def test_any_punctuation_stays_text(dialect, label):
    assert_read_back(label, dialect)


def test_text_and_csv_keep_labels():
    table = Table([[label, label] for label in LABELS], ["a", "b"], "ll")
    assert [re.split("  +", line) for line in str(table).split("\n")[2:-1]] == table.rows
    guarded = [
        ["'" * (cell[0] in "=+-@" and len(cell) > 1) + cell for cell in row] for row in table.data
    ]
    assert list(csv.reader(io.StringIO(table.as_csv()))) == guarded


@pytest.mark.parametrize(
    "cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "＝1", "-1*cmd"]
)
def test_a_spreadsheet_runs_no_cell(cell):
    table = Table([[cell], ["-1,234.5"], ["-2.10e-05***"], ["-inf"]], [cell], "l")
    found = [row[0] for row in csv.reader(io.StringIO(table.as_csv()))]
    assert found == [f"'{cell}", f"'{cell}", "-1,234.5", "-2.10e-05***", "-inf"]


def test_a_label_cannot_start_a_row_of_its_own():
    text = Table([["a\r=1+1"]], ["b"], "l").as_csv()
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["b"], ["a\r=1+1"]]


def test_control_characters_are_shown():
    text = str(everywhere("a\nb\x1b[31m"))
    assert text.count(r"a\nb\x1b[31m") == 8
    assert "\x1b" not in text


def test_wide_scripts_line_up_and_long_names_get_a_line():
    rows = [["北京", "1.0"], ["x" * 78, "22.0"], ["Heading"], ["b", "3.0"], ["n", "4"]]
    lines = str(Table(rows, ["", "value"], "lr", footer=1)).split("\n")
    assert lines[3] == "x" * 78
    assert set(lines[-3]) == {"-"}
    assert len({wcswidth(line) for line in lines if line[0] not in "xH"}) == 1


@pytest.mark.parametrize("rows", [[], [["Heading"]], [["", ""], ["a", "b"]]])
@pytest.mark.parametrize("headers", [[], ["p", "q"]])
def test_degenerate_tables(rows, headers):
    table = Table(rows, headers, "lr")
    for text in (str(table), table.as_html(), table.as_markdown(), table.as_latex()):
        assert all(cell in text for row in table.data for cell in row)


def typeset(source, folder):
    """Return the text that pdfLaTeX puts on paper, and its log."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    body = f"\\documentclass{{article}}\\begin{{document}}\n{source}\n\\end{{document}}"
    (folder / "a.tex").write_text(body, encoding="utf-8")
    options = {"cwd": folder, "capture_output": True, "check": True}
    log = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], **options).stdout
    return subprocess.run(["pdftotext", "-layout", "a.pdf", "-"], **options).stdout.decode(), log


def test_latex_prints_the_labels(tmp_path):
    rows = [[label, f"row{i}."] for i, label in enumerate(LABELS)]
    text, _ = typeset(
        Document("R&D", "", [Table(rows, ["%", "#"], "lr")], LABELS).as_latex(), tmp_path
    )
    # The default font draws an underscore as a rule, and a tilde and a caret as accents.
    printed = re.sub(r"\s", "", text).replace("˜", "~").replace("ˆ", "^")
    for label, end in rows:
        assert re.sub("[ _]", "", label) + end in printed


def test_latex_compiles_in_any_script_and_at_any_length(tmp_path):
    codes = [*range(1, 0x500), *range(0x1E00, 0x2300), 0x5317, 0xFB01, 0x1F600]
    rows = [[f"row{i}.", "x"] for i in range(150)] + [["a long label " * 9, "α ≥ 北"]]
    document = Document("", "", [Table(rows, ["", "value"], "lr")], list(map(chr, codes)))
    text, log = typeset(document.as_latex(), tmp_path)
    assert all(f"row{i}." in text for i in range(150))
    assert "α ≥ [U+5317]" in text
    assert b"Overfull" not in log


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats() | st.floats(-1e8, 1e8) | st.sampled_from(10.0 ** np.arange(-5, 9))))
def test_arrays_are_written_as_single_numbers_are(values):
    x = np.array(values, dtype=float)
    for many, one, given_values in [
        (numbers.many_numbers, numbers.number, x),
        (numbers.many_statistics, numbers.statistic, x),
        (numbers.many_pvalues, numbers.pvalue, np.minimum(np.abs(x), 1)),
    ]:
        assert many(given_values) == [one(v) if v == v else "" for v in given_values]


def test_fixed_decimals_never_show_a_small_number_as_zero():
    written = [numbers.fixed(x, 3) for x in (0, 0.5, -0.00012, 2e9, -np.inf)]
    assert written == ["0.000", "0.500", "-1.2e-04", "2.0e+09", "-inf"]


def test_a_frame_as_a_table():
    index = pd.MultiIndex.from_tuples([("g", "a"), ("g", 2)], names=["term", None])
    frame = pd.DataFrame({"n": [1000.0, 2], "x": [1 / 3, np.nan], "pvalue": [1e-310, 2 / 3]}, index)
    assert Table.of(frame).data == [
        ["term", "", "n", "x", "pvalue"],
        ["g", "a", "1,000", "0.3333", "<1e-300"],
        ["g", "2", "2", "", "0.667"],
    ]
