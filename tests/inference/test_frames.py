"""A rounded number is never printed as more than it is."""

import pickle

import numpy as np
import pandas as pd
import pytest

import glmstats as gs
from glmstats.inference.frames import ResultFrame


@pytest.fixture
def frame():
    return ResultFrame({"statistic": [4000.0, 13.1234, 1.5], "pvalue": [0, 3e-4, 0.22067]})


def texts(frame):
    table = gs.Table.of(frame)
    own = [repr(frame), frame._repr_html_()]
    return [*own, table.as_text(), table.as_html(), table.as_latex(), table.as_markdown()]


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t.round(3),
        lambda t: t.round(2).round(8),
        lambda t: np.round(t, 3),
        lambda t: t.round({"pvalue": 1}).iloc[1:].reset_index(drop=True),
        lambda t: t.assign(pvalue=t.pvalue.round(3)),
        lambda t: t.map(lambda x: round(x, 3)),
        lambda t: t.apply(np.floor),
        lambda t: t.assign(pvalue=np.log10(t.pvalue + 1e-9)),
        lambda t: t.where(t > 0.05, 0.0),
        lambda t: pd.concat([t.iloc[1:], t.round(3)]),
        lambda t: pd.DataFrame(t).round(3),
    ],
)
def test_an_edited_pvalue_is_not_taken_for_an_underflow(frame, edit):
    assert not any("e-300" in text for text in texts(edit(frame)))


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t,
        lambda t: t.head(1)[["pvalue"]],
        lambda t: t.sort_values("statistic").round({"statistic": 1}),
        lambda t: pickle.loads(pickle.dumps(t)),
    ],
)
def test_an_underflow_prints_as_one(frame, edit):
    assert all("e-300" in text for text in texts(edit(frame)))


def test_rounded_numbers_gain_no_digits(frame):
    assert gs.Table.of(frame.round(2)).data[1:] == [
        ["0", "4,000.00", "<0.01"],
        ["1", "13.12", "<0.01"],
        ["2", "1.50", "0.22"],
    ]
    assert gs.Table.of(frame.round(4)).data[2] == ["1", "13.1234", "0.0003"]
    assert repr(frame.round(3)).split()[2:5] == ["0", "4000.000", "<0.001"]
