"""Adjusted p-values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

import glmstats as gs
from glmstats.errors import InputError


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=12),
    st.sampled_from(["bonferroni", "fdr_bh", "fdr_by"]),
)
def test_a_gap_does_not_count(p, method):
    assert_allclose(
        gs.adjust_pvalues([np.nan, *p], method),
        [np.nan, *multipletests(p, method=method)[1]],
        atol=1e-300,
    )


def test_labels_are_kept():
    p = pd.DataFrame({"a": [0.01, 0.04], "b": [np.nan, 0.02]}, ["x", "z"])
    expected = pd.DataFrame({"a": [0.03, 0.04], "b": [np.nan, 0.04]}, ["x", "z"])
    pd.testing.assert_frame_equal(gs.adjust_pvalues(p), expected)
    pd.testing.assert_series_equal(gs.adjust_pvalues(p.b, "fdr"), p.b)


def test_contrasts_are_adjusted_together(table):
    res, pairs = gs.glm("count ~ g", table, "poisson"), "g[T.b], g[T.c], g[T.b] = g[T.c]"
    plain, adjusted = res.t_test(pairs), res.t_test(pairs, adjust="holm")
    assert_allclose(adjusted.tidy().pvalue, multipletests(plain.pvalue, method="holm")[1])
    assert_allclose(adjusted.conf_int(0.06), plain.conf_int(0.02))
    assert "holm" in repr(adjusted)


def test_bad_input_is_explained():
    with pytest.raises(InputError, match="one is 5"):
        gs.adjust_pvalues([0.1, 5])
    with pytest.raises(InputError, match="not 'sidak'"):
        gs.adjust_pvalues([0.1], "sidak")
