"""Every example in the README, the manual and the docstrings runs and prints what it shows.

The ``python`` blocks of a page run in order, in one namespace and an empty directory. A ``text``
block directly after one holds what it prints, with ``...`` for anything left out. A ``py`` block
is a fragment and does not run.

``UPDATE_DOCS=1 pytest tests/test_docs.py -k PAGE`` rewrites the text blocks that do not match.
"""

import contextlib
import doctest
import importlib
import io
import os
import pkgutil
import re
import sys
import textwrap
import types
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import glmstats

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(
    r"^(?P<indent> *)(?P<fence>`{3,})(?P<language>\w*)[^\n`]*\n(?P<body>.*?)^ *(?P=fence) *$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Example:
    line: int
    code: str
    output: re.Match | None


def examples(text):
    blocks = list(FENCE.finditer(text))
    for block, after in zip(blocks, [*blocks[1:], None], strict=False):
        if block["language"] == "python":
            shown = after and after["language"] == "text"
            adjacent = shown and not text[block.end() : after.start()].strip()
            line = text.count("\n", 0, block.start("body"))
            yield Example(line, textwrap.dedent(block["body"]), after if adjacent else None)


def trimmed(text):
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n") + "\n"


def run(page, namespace):
    """Run a page; return each example whose output is not as shown, with what it printed."""
    stale = []
    for example in examples(page.read_text(encoding="utf-8")):
        # Leading newlines make a traceback point at the page's own line.
        code = compile("\n" * example.line + example.code, str(page), "exec")
        with contextlib.redirect_stdout(io.StringIO()) as stdout:
            exec(code, namespace)
        if example.output:
            printed = trimmed(stdout.getvalue())
            shown = trimmed(re.sub(f"(?m)^{example.output['indent']}", "", example.output["body"]))
            flags = doctest.ELLIPSIS | doctest.DONT_ACCEPT_TRUE_FOR_1
            if not doctest.OutputChecker().check_output(shown, printed, flags):
                stale.append((example, printed))
    return stale


def rewrite(page, stale):
    text = page.read_text(encoding="utf-8")
    for example, printed in reversed(stale):
        start, end = example.output.span("body")
        text = text[:start] + textwrap.indent(printed, example.output["indent"]) + text[end:]
    page.write_text(text, encoding="utf-8")


@pytest.fixture
def session(tmp_path, monkeypatch):
    """The namespace of a new interactive session, in an empty directory and without a display."""
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    # pandas otherwise fits its tables to whichever terminal runs the tests.
    with pd.option_context("display.width", 100, "display.max_columns", 20):
        yield vars(main)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, session):
    stale = run(page, session)
    if stale and os.environ.get("UPDATE_DOCS"):
        rewrite(page, stale)
    assert not stale, "\n".join(
        f"{page.name}:{example.line} shows\n{example.output['body']}but prints\n{printed}"
        for example, printed in stale
    )


def docstrings():
    names = [module.name for module in pkgutil.walk_packages(glmstats.__path__, "glmstats.")]
    for name in ["glmstats", *names]:
        found = doctest.DocTestFinder().find(importlib.import_module(name))
        yield from (docstring for docstring in found if docstring.examples)


@pytest.mark.usefixtures("session")
def test_docstrings():
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = io.StringIO()
    for docstring in docstrings():
        runner.run(docstring, out=report.write)
    assert runner.tries > 0
    assert runner.failures == 0, report.getvalue()


@pytest.mark.parametrize(
    ("between", "shown", "matches"),
    [("", "1 2 3", True), ("", "1 ... 3", True), ("", "1 2 4", False), ("Prose.\n", "4", True)],
)
def test_a_text_block_is_held_to_the_example_before_it(between, shown, matches, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 1\n```\n\n```py\nnot run\n```\n\n"
        f"```python\nprint(x, 2, 3)\n```\n\n{between}```text\n{shown}\n```\n"
    )
    stale = run(page, {})
    assert (not stale) == matches
    rewrite(page, stale)
    assert not run(page, {})
