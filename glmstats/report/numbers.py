"""Numbers as a reader wants them."""

import math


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
