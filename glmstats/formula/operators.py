"""Arithmetic, comparisons and logic on columns."""

import ast
import datetime
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Computed
from glmstats.data.columns import is_huge
from glmstats.data.labels import is_number, places
from glmstats.formula.operands import (
    ALL,
    LONGEST_TEXT,
    Misuse,
    Operation,
    alike,
    items,
    kind,
    numbers,
    operation,
    series,
    stored,
)

Binary = Callable[[Any, Any], Any]


def _for_pandas(x: Any) -> Any:
    if type(x) is datetime.date:
        return pd.Timestamp(x)
    return series(x) if isinstance(x, pd.Series | np.ndarray) and x.ndim else x


def _concatenate(a: Any, b: Any) -> Any:
    a, b = (x if isinstance(x, str) else series(x).astype(object) for x in (a, b))
    lengths = [len(x) if isinstance(x, str) else x.str.len().max() for x in (a, b)]
    if sum(lengths) > LONGEST_TEXT:
        raise Misuse(f"text is joined only up to {LONGEST_TEXT:,} characters")
    return a + b


def _are_long_integers(*values: Any) -> bool:
    """Say whether a sum has to be exact, since floats would merge its neighbouring values."""
    arrays = [x for x in values if isinstance(x, np.ndarray) and x.dtype.kind in "iuO"]
    whole = len(arrays) + sum(type(x) is int for x in values) == len(values)
    return whole and all(kind(x) == "numbers" for x in arrays) and any(map(is_huge, arrays))


def _calculate(f: Binary, a: Any, b: Any) -> Any:
    kinds = {kind(a), kind(b)}
    alike(a, b)
    if "dates" in kinds and kinds <= {"dates", "numbers"}:
        return f(_for_pandas(a), _for_pandas(b))
    if f is operator.add and _content(a) == _content(b) == "text":
        return _concatenate(a, b)
    if f in (operator.add, operator.sub) and _are_long_integers(a, b):
        return f(np.asarray(a, dtype=object), b)
    if "a list" in kinds and not any(isinstance(x, np.ndarray | pd.Series) for x in (a, b)):
        if f is operator.add and len(kinds) == 1:
            return [*a, *b]
        raise Misuse("a list takes no arithmetic. For a vector, write c(1, 2)")
    x, y = numbers(a), numbers(b)
    alike(x, y)
    if isinstance(x, float) and isinstance(y, float):
        value = float(f(np.float64(x), y))
        exact = isinstance(a, int) and isinstance(b, int) and 0 < abs(value) < 2.0**127
        return f(a, b) if exact else value
    return f(x, y)


def _divide(f: Binary, a: Any, b: Any) -> Any:
    """Apply // or %, which take long identifiers apart without rounding them."""
    exact = isinstance(a, np.ndarray) and a.dtype.kind in "iuO" and kind(a) == "numbers"
    return f(a, b) if exact and isinstance(b, int) and 0 < b < 2**63 else _calculate(f, a, b)


def _as_levels(labels: list[Any], x: pd.Series) -> list[Any]:
    """Return the levels of a categorical that some labels name, and any others as they are."""
    levels = x.cat.categories.tolist()
    return [levels[i] if i >= 0 else v for i, v in zip(places(labels, levels), labels, strict=True)]


def _content(x: Any) -> str:
    categorical = kind(x) == "categories"
    return kind(x.cat.categories.to_series()) if categorical else kind(x)


def _refuse_mixture(*kinds: str) -> None:
    if {"text", "numbers"} <= set(kinds):
        raise Misuse("it compares text with numbers, which are never equal")


def _compare(f: Binary, a: Any, b: Any) -> Any:
    alike(a, b)
    _refuse_mixture(_content(a), _content(b))
    if kind(a) == kind(b) == "numbers":
        return f(stored(a), stored(b))
    if not {kind(a), kind(b)}.isdisjoint(("a list", "a function")):
        raise Misuse("only single values can be compared. For several, write x.isin([1, 2])")
    if isinstance(a, str) and kind(b) == "categories":
        (a,) = _as_levels([a], b)
    if isinstance(b, str) and kind(a) == "categories":
        (b,) = _as_levels([b], a)
    return f(_for_pandas(a), _for_pandas(b))


def is_in(x: Any, values: Any) -> Computed:
    """Say which rows hold one of the values."""
    x, listed = series(x), items(values, "the values to look for")
    if all(isinstance(v, str) for v in listed) or all(map(is_number, listed)):
        _refuse_mixture(_content(x), *map(kind, listed[:1]))
    if kind(x) == "categories":
        listed = _as_levels(listed, x)
    elif x.dtype.kind == "f" and x.dtype != float:
        listed = [x.dtype.type(v) if is_number(v) else v for v in listed]
    elif x.dtype.kind == "M":
        listed = [pd.Timestamp(v) if isinstance(v, str) else v for v in listed]
    return x.isin(listed).to_numpy(bool)


def truth(x: Any) -> Any:
    """Return an operand of logic as True and False."""
    x = np.asarray(stored(x))
    if x.dtype != bool and (odd := (x != 0) & (x != 1)).any():
        raise Misuse(
            f"&, | and ~ take conditions, but one side holds {x[odd].flat[0]}. Put each "
            "comparison in brackets, as in ~(x > 0) & (k != 0)"
        )
    return x.astype(bool, copy=False)


def _join(f: Binary, a: Any, b: Any) -> Any:
    alike(a, b)
    if type(a) is int or type(b) is int:  # a mask of bits, as in flags & 4
        a, b = (np.asarray(stored(x)) for x in (a, b))
        if a.dtype != bool and b.dtype != bool and max(a.max(initial=0), b.max(initial=0)) > 1:
            return f(a.astype(np.int64), b.astype(np.int64))
    return f(truth(a), truth(b))


def _negate(x: Any) -> Any:
    return -x if type(x) is int or kind(x) == "dates" else -numbers(x)


AND = Operation("&", partial(_join, operator.and_), ALL)
OR = Operation("|", partial(_join, operator.or_), ALL)
NOT = Operation("~", lambda x: ~truth(x))
OPERATORS: dict[type[ast.AST], Operation] = {
    ast.Add: Operation("+", partial(_calculate, operator.add), ALL),
    ast.Sub: Operation("-", partial(_calculate, operator.sub), ALL),
    ast.Mult: Operation("*", partial(_calculate, operator.mul), ALL),
    ast.Div: Operation("/", partial(_calculate, operator.truediv), ALL),
    ast.Pow: Operation("**", partial(_calculate, operator.pow), ALL),
    ast.FloorDiv: Operation("//", partial(_divide, operator.floordiv), ALL, exact=True),
    ast.Mod: Operation("%", partial(_divide, operator.mod), ALL, exact=True),
    ast.USub: Operation("unary -", _negate),
    ast.UAdd: Operation("unary +", lambda x: x if type(x) is int else numbers(x)),
    ast.Eq: Operation("==", partial(_compare, operator.eq), ALL, exact=True),
    ast.NotEq: Operation("!=", partial(_compare, operator.ne), ALL, exact=True),
    ast.Lt: Operation("<", partial(_compare, operator.lt), ALL, exact=True),
    ast.LtE: Operation("<=", partial(_compare, operator.le), ALL, exact=True),
    ast.Gt: Operation(">", partial(_compare, operator.gt), ALL, exact=True),
    ast.GtE: Operation(">=", partial(_compare, operator.ge), ALL, exact=True),
    ast.In: Operation("in", is_in, exact=True),
    ast.NotIn: Operation("not in", lambda x, values: ~is_in(x, values), exact=True),
    **dict.fromkeys((ast.BitAnd, ast.And), AND),
    **dict.fromkeys((ast.BitOr, ast.Or), OR),
    **dict.fromkeys((ast.Invert, ast.Not), NOT),
}


@operation("chain", columns=ALL, exact=True)
def chain(tests: tuple[Operation, ...], *values: Any) -> Any:
    """Evaluate comparisons in a row, as in ``1 < x < 3``."""
    found = tests[0](values[0], values[1])
    for test, a, b in zip(tests[1:], values[1:], values[2:], strict=False):
        found = AND(found, test(a, b))
    return found


def _dictionary(*values: Any) -> dict[Any, Any]:
    half = len(values) // 2
    return dict(zip(values[:half], values[half:], strict=True))


DISPLAYS: dict[type[ast.AST], Operation] = {
    ast.List: Operation("[...]", lambda *values: list(values), ALL),
    ast.Tuple: Operation("(...)", lambda *values: values, ALL),
    ast.Set: Operation("{...}", lambda *values: set(values), ALL),
    ast.Dict: Operation("{...: ...}", _dictionary, ALL),
}
