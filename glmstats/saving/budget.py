"""Limits on the work that a file can ask for, beyond what its own size suggests."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from glmstats.data import limits
from glmstats.formula.code import Code
from glmstats.formula.factors import Factor
from glmstats.formula.operands import LONGEST_TEXT
from glmstats.formula.program import Constant, Name
from glmstats.saving.schema import require

STEPS = 100_000  # columns, literals and operations, in all the factors
KNOTS = 50_000  # or terms of polynomials
CONSTANTS = 2_000_000  # counted at each use, with one for every 8 characters of text
CODING_ENTRIES = 20_000_000  # in the contrasts of the terms, once they are crossed
NAME_CHARACTERS = 200_000_000  # in the coefficients' names, were all as long as the longest


def _size(value: Any) -> int:
    """Count the values and the characters in a constant."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set):
        return 1 + sum(map(_size, value))
    if isinstance(value, str):
        _within(len(value), LONGEST_TEXT, "characters in a piece of text")
        return 1 + len(value) // 8
    is_array = isinstance(value, np.ndarray) or sparse.issparse(value)
    return math.prod(max(n, 1) for n in value.shape) if is_array else 1


def _within(used: float, limit: int, what: str) -> None:
    require(used <= limit, f"it has {used:,.0f} {what}, and the limit is {limit:,}")


def check_text(codes: Sequence[Code]) -> None:
    """Refuse more code than a formula can hold, before any is parsed."""
    _within(sum(len(code.text) for code in codes), 2 * limits.CHARACTERS, "characters of code")
    longest = [max((len(word) for alias in c.aliases for word in alias), default=0) for c in codes]
    spelt = sum(n * code.text.count("_q") for n, code in zip(longest, codes, strict=True))
    _within(spelt, 20 * limits.CHARACTERS, "characters in the names in its code")


def check_factors(factors: Sequence[Factor]) -> None:
    """Refuse factors that would take long to evaluate, even for one row."""
    steps = knots = constants = 0
    for expression in (f.expression for f in factors if not f.expression.is_column):
        program = expression.program
        sizes = {name: _size(value) for name, value in expression.objects.items()}
        steps += len(program.steps)
        constants += sum(_size(step.value) for step in program.steps if isinstance(step, Constant))
        constants += sum(sizes[step.name] for step in program.steps if isinstance(step, Name))
        for step in program.learners:
            state = expression.state.get(step.place, {})
            constants += _size(state)
            knots += len(state.get("knots") or state.get("alpha") or ())
            knots += limits.POLYNOMIAL_DEGREE * (step.operation.name == "poly" and not state)
    _within(steps, STEPS, "operations in its formula")
    _within(knots, KNOTS, "knots and powers")
    _within(constants, CONSTANTS, "constants in its formula")


def check_terms(terms: Sequence[Sequence[int]], factors: Sequence[Factor]) -> None:
    """Refuse terms whose contrasts or names would be vast once they are crossed."""
    entries, widths = [], []
    for f in factors:
        codings = () if f.contrasts is None else (f.contrasts.full, f.contrasts.reduced)
        labels = [*map(str, f.levels or f.fields or ()), *(n for c in codings for n in c.names(""))]
        entries.append(max([len(f.levels or "x"), *(c.matrix.nnz for c in codings)]))
        widths.append(len(f.name) + max(map(len, labels), default=0))
    crossed = [
        term
        for term in terms
        if sum(factors[f].spans_intercept for f in term) <= limits.FACTORS_IN_A_TERM
    ]
    total = sum(math.prod(entries[f] for f in term) for term in crossed if len(term) > 1)
    _within(total, CODING_ENTRIES, "entries in its crossed contrasts")
    sizes = (
        math.prod(len(factors[f].levels or factors[f].fields or "x") for f in t) for t in terms
    )
    most = min(sum(sizes), limits.COEFFICIENTS)
    longest = max((sum(widths[f] for f in term) for term in terms), default=0)
    _within(longest * most, NAME_CHARACTERS, "characters in its names")
