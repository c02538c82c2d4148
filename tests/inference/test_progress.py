"""Progress appears for long work in a terminal or a notebook, and nowhere else."""

import contextlib
import io
import threading

import dask.dataframe as dd
import pytest

import glmstats as gs
from glmstats import progress
from glmstats.progress import ON_PASS


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def shown(stream, data):
    with contextlib.redirect_stderr(stream):
        res = gs.glm("count ~ x", data, gs.Poisson())
    return stream.getvalue(), res


@pytest.fixture
def long(monkeypatch):
    monkeypatch.setattr(progress, "DELAY", -1)


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_a_long_fit_shows_passes_and_deviance_and_then_clears_them(table, long, stream):
    text, res = shown(stream(), dd.from_pandas(table, 2))
    assert "Reading: pass 2 " in text
    assert "Fitting: pass 3 " in text
    assert f"deviance {res.deviance:.10g}" in text
    assert not text.split("\r")[-2].strip()
    assert "\n" not in text


def test_a_fit_in_memory_shows_progress_too(table, long):
    assert "Fitting: pass 2 " in shown(Terminal(), table)[0]


def test_a_log_stays_clean(table, long):
    assert shown(io.StringIO(), dd.from_pandas(table, 2))[0] == ""


def test_a_short_fit_is_quiet(table, monkeypatch):
    monkeypatch.setattr(progress, "DELAY", 1e9)
    assert shown(Terminal(), dd.from_pandas(table, 2))[0] == ""


def test_the_bar_appears_during_a_long_pass_and_goes_on_an_error(monkeypatch):
    written = threading.Event()

    class Watched(Terminal):
        def write(self, text):
            written.set()
            return super().write(text)

    def long_pass():
        ON_PASS.get()()
        monkeypatch.setattr(progress, "DELAY", -1)
        assert written.wait(60)
        raise KeyError

    monkeypatch.setattr(progress, "DELAY", 1e9)
    monkeypatch.setattr(progress, "_REFRESH", 0.001)
    bar = progress.Progress("Reading", "passes")
    with contextlib.redirect_stderr(Watched()) as stream, pytest.raises(KeyError), bar:
        long_pass()
    assert not bar.clock.is_alive()
    assert not stream.getvalue().split("\r")[-2].strip()
