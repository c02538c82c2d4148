"""The reference distributions of tests. Infinite degrees of freedom give z and χ²."""

from typing import Any

import numpy as np
from scipy import special

from glmstats.arrays import Numbers
from glmstats.errors import InferenceWarning, InputError, warn


def two_sided(t: Numbers, df: float) -> Any:
    """Return P(|T| > |t|)."""
    return 2 * (special.ndtr(-np.abs(t)) if df == np.inf else special.stdtr(df, -np.abs(t)))


def critical(alpha: float, df: float, tests: int = 1) -> float:
    """Return the c with P(|T| > c) = alpha / tests."""
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, as 0.05 does for 95%, not {alpha}.")
    if alpha > 0.5:
        warn(
            InferenceWarning(
                f"alpha is one minus the coverage, so alpha={alpha:g} gives {100 * (1 - alpha):g}% "
                f"intervals. For {100 * alpha:g}%, pass alpha={1 - alpha:g}."
            )
        )
    tail = alpha / (2 * tests)
    return float(-special.ndtri(tail) if df == np.inf else -special.stdtrit(df, tail))


def upper_tail(statistic: Numbers, df: Numbers, df_denom: float = np.inf) -> Any:
    """Return the p-value of a χ² statistic or, with finite ``df_denom``, of an F statistic."""
    statistic, df = np.maximum(statistic, 0), np.where(np.asarray(df) > 0, df, np.nan)
    if df_denom == np.inf:
        return special.chdtrc(df, statistic)
    return special.fdtrc(df, df_denom, statistic)
