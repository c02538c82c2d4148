"""Numbers as a reader wants them."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.inference.frames import decimals_in, is_pvalue

_ROUNDED = 6  # a column with no more decimals than this is written as it stands


def number(x: float, decimals: int = 4) -> str:
    """Write a number with at least three significant digits, in at most ten characters."""
    if not math.isfinite(x):
        return "NaN" if x != x else "+inf" if x > 0 else "-inf"
    size = abs(x)
    if size >= 1e7 or 0 < size < 10.0 ** (2 - decimals) / 10:
        return f"{x:.2e}"
    if 0 < size < 10.0 ** (2 - decimals):
        return f"{x:.{decimals + 1}f}"
    return f"{x:.{max(0, min(decimals, 7 - len(str(int(size)))))}f}"


def statistic(x: float) -> str:
    """Write a test statistic."""
    return f"{x:.2f}" if abs(x) < 1e4 else f"{x:.1e}" if math.isfinite(x) else number(x)


def pvalue(p: float) -> str:
    """Write a p-value, never as zero."""
    if p != p:
        return "NaN"
    return "<1e-300" if p < 1e-300 else f"{p:.1e}" if p < 0.001 else f"{p:.3f}"


def total(x: float) -> str:
    """Write a deviance or a likelihood, whose differences matter."""
    return f"{x:,.2f}" if 10 <= abs(x) < 1e10 else number(x)


def whole(n: float) -> str:
    """Write a count, which frequency weights may make fractional."""
    return f"{n:,.0f}" if n == round(n) else f"{n:,.2f}"


def fixed(x: float, decimals: int) -> str:
    """Write a number to so many decimals, or in powers of ten where those would show nothing."""
    if not math.isfinite(x):
        return number(x)
    if abs(x) >= 1e7 or 0 < abs(x) < 10.0**-decimals:
        return f"{x:.{max(decimals - 2, 1)}e}"
    return f"{x:z.{decimals}f}"


def column(values: pd.Series) -> list[str]:
    """Write a frame's column in one style, with a blank for NaN.

    Numbers that have been rounded are not padded with zeros, which would claim more digits.
    """
    if values.dtype.kind not in "fiu":
        return ["" if gap else str(x) for x, gap in zip(values, values.isna(), strict=True)]
    x = values.astype(float)
    finite = x[x.abs() < math.inf].to_numpy()
    size, kept = np.abs(finite).max(initial=0), decimals_in(finite, _ROUNDED + 1)
    write: Callable[[float], str] = total if size >= 100 else number
    if is_pvalue(values.name) and (finite >= 0).all():
        write = pvalue

    def cell(v: float) -> str:
        if not math.isfinite(v):
            return "" if v != v else number(v)
        if kept <= _ROUNDED:
            return f"{v:z,.{kept}f}"
        return write(v) if v else "0"

    return list(map(cell, x))


def _written(x: Array, styles: list[str], choice: Array) -> list[str]:
    """Write an array in one formatting call, which is several times quicker than one for each."""
    pattern = "\n".join(np.array(styles, dtype=object)[choice].tolist())
    cells = (pattern % tuple(x.tolist())).split("\n")[: len(x)]
    for i in np.flatnonzero(~np.isfinite(x)).tolist():
        cells[i] = "" if np.isnan(x[i]) else number(x[i])
    return cells


def many_numbers(x: Array) -> list[str]:
    """Write each as `number` does, with a blank for NaN."""
    edges = np.array([5e-324, 1e-3, 1e-2, 1e3, 1e4, 1e5, 1e6, 1e7])
    styles = ["%.4f", "%.2e", "%.5f", "%.4f", "%.3f", "%.2f", "%.1f", "%.0f", "%.2e"]
    return _written(x, styles, edges.searchsorted(np.abs(x), "right"))


def many_statistics(x: Array) -> list[str]:
    """Write each as `statistic` does, with a blank for NaN."""
    return _written(x, ["%.2f", "%.1e"], 1 * (np.abs(x) >= 1e4))


def many_pvalues(p: Array) -> list[str]:
    """Write each as `pvalue` does, with a blank for NaN."""
    return _written(np.maximum(p, 1e-300), ["%.3f", "%.1e", "<%.0e"], 1 * (p < 1e-3) + (p < 1e-300))
