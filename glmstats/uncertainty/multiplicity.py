"""Adjust p-values for the number of tests."""

from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.errors import InputError, choose

METHODS = ("holm", "bonferroni", "fdr_bh", "fdr_by", "none")
_R_NAMES = {"bh": "fdr_bh", "fdr": "fdr_bh", "by": "fdr_by"}


def method_named(method: str | None) -> str:
    """Return our name for an adjustment, given it or R's, in any case of letters."""
    name = str(method).lower()
    name = _R_NAMES.get(name, name)
    choose("The adjustment", name if name in METHODS else method, METHODS)
    return name


def _adjust_sorted(p: Array, method: str) -> Array:
    m, i = len(p), np.arange(1, len(p) + 1)
    if method == "holm":
        return np.maximum.accumulate((m - i + 1) * p)
    if method in ("fdr_bh", "fdr_by"):
        c = (1 / i).sum() if method == "fdr_by" else 1.0
        return np.minimum.accumulate((c * m / i * p)[::-1])[::-1]
    return m * p if method == "bonferroni" else p


def adjust_pvalues(p: Any, method: str | None = "holm") -> Any:
    """Adjust p-values for multiple testing, as R's ``p.adjust`` does.

    Parameters
    ----------
    p : array-like, Series or DataFrame
        All its entries are one family of m tests. NaN stays NaN, and does not count.
    method : {"holm", "bonferroni", "fdr_bh", "fdr_by", "none"}
        With p₍ᵢ₎ the i-th smallest, Bonferroni's is m p₍ᵢ₎ and Holm's is the running maximum of
        (m − i + 1) p₍ᵢ₎; both bound the chance of any false rejection. Benjamini and Hochberg's
        is the minimum of m p₍ⱼ₎ / j over j ≥ i, and bounds the false discovery rate; Benjamini and
        Yekutieli's multiplies it by Σ 1/j, and does so under any dependence. R's names "BH",
        "fdr" and "BY" work too.

    Returns
    -------
    ndarray, Series or DataFrame
        In the shape, and with the labels, of ``p``.

    Examples
    --------
    >>> adjust_pvalues([0.01, 0.04, 0.03]).round(2).tolist()
    [0.03, 0.06, 0.06]
    """
    method = method_named(method)
    labelled = isinstance(p, pd.Series | pd.DataFrame)
    values = np.array(p.to_numpy(float, na_value=np.nan) if labelled else p, dtype=float)
    flat = values.flatten()
    if (strays := flat[(flat < 0) | (flat > 1)]).size:
        raise InputError(f"A p-value lies between 0 and 1, but one is {strays[0]:g}.")
    order = np.argsort(flat)[: np.count_nonzero(flat == flat)]  # NaN sorts last
    flat[order] = np.minimum(_adjust_sorted(flat[order], method), 1.0)
    values = flat.reshape(values.shape)
    if isinstance(p, pd.DataFrame):
        return pd.DataFrame(values, p.index, p.columns)
    return pd.Series(values, p.index, name=p.name) if labelled else values
