"""Learn a formula's factors from rows in partitions, as if they were one table."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.dask.census import MOST_LEVELS, Census, comparable
from glmstats.dask.states import LEARNERS
from glmstats.data.columns import Column
from glmstats.data.frame import Frame, require_finite
from glmstats.data.learners import Learner
from glmstats.errors import FormulaError, InputError, LimitError
from glmstats.formula import factors
from glmstats.formula.expressions import Expression, State
from glmstats.formula.factors import Factor, Value
from glmstats.formula.functions import ATTRIBUTES
from glmstats.formula.operands import Misuse, numbers
from glmstats.formula.program import Apply, Reach
from glmstats.formula.witnesses import Witnesses

_PER_PARTITION = 32  # rows on which a function of the user's is checked


def _not_rowwise(expression: Expression) -> FormulaError:
    return factors.not_rowwise(
        expression.name, "it would differ with the partitions of a Dask frame"
    )


class _Unlearned(InputError):
    """Stops an evaluation at a step that has something to learn, and holds its call."""

    step: Apply
    x: Any
    rest: tuple[list[Any], dict[str, Any]]


def _first_unlearned(expression: Expression, frame: Frame) -> _Unlearned | None:
    """Evaluate a factor as far as the first step that has yet to learn."""

    def stop(step: Apply, f: Callable[..., Any], args: list[Any], options: State) -> Any:
        if step.place in expression.state:
            return expression.recall(step, f, args, options)
        if step.operation.reach == "row":  # such as cut, which has nothing to learn from its limits
            value = f(*args, **options, _state=(state := State()))
            if not state:
                return value
        call = _Unlearned()
        x = args[0] if args else options.pop("x" if "x" in options else "data", None)
        call.step, call.x, call.rest = step, x, (args[1:], options)
        raise call

    try:
        expression.run(frame, stop)
    except _Unlearned as call:
        return call.with_traceback(None)  # whose frames would keep the rows alive
    return None


def _input_of(expression: Expression, rows: Frame) -> Any:
    call = _first_unlearned(expression, rows)
    assert call is not None
    return call.x


def _categories(expression: Expression) -> Learner[State]:
    """Learn the categories behind ``.cat.codes``, which all the partitions must share."""
    lists = yield lambda rows: [tuple(_input_of(expression, rows).cat.categories)]
    if len(set(lists)) > 1:
        raise _not_rowwise(expression)
    return {"levels": list(lists[0])}


def _state(expression: Expression, call: _Unlearned) -> Learner[State]:
    if call.step.operation is ATTRIBUTES["cat.codes"]:
        return (yield from _categories(expression))
    if (learner := LEARNERS.get(call.step.operation)) is None:
        raise _not_rowwise(expression)

    def of_rows(f: Any, rows: Frame) -> Any:
        x = np.asarray(numbers(_input_of(expression, rows)), dtype=float)
        require_finite(x.ravel(), expression.name)
        return f(x, np.ones(len(x)) if (w := rows.role("freq_weights")) is None else w)

    sums = None
    try:
        numbers(call.x)
        steps = learner(call.step.operation, *call.rest[0], **call.rest[1])
        while True:
            sums = yield partial(of_rows, steps.send(sums))
    except StopIteration as done:
        return dict(done.value)
    except LimitError as error:
        raise LimitError(f"In {expression.name!r}, {error}.") from None
    except (TypeError, ValueError) as error:
        reason = error if isinstance(error, Misuse) else "its arguments do not suit the rows"
        raise FormulaError(f"{expression.name!r} cannot be evaluated: {reason}.") from error


def _value(expression: Expression, frame: Frame) -> Value:
    return factors.normalise(expression(frame), expression, frame)


def _provisional(expression: Expression, value: Value) -> Factor:
    """Return a factor with the levels or columns of a value, in which to compare other values."""
    if isinstance(value, dict):
        return Factor(expression, fields=tuple(value))
    return Factor(expression, None if value.is_numeric else value.labels().levels)


def _observe(expression: Expression, most: int, rows: Frame) -> tuple[Any, ...]:
    """Return a census of a factor's values and, for the user's own code, some rows with theirs."""
    frame = rows.only(expression.columns)
    value = _value(expression, frame)
    census = None if isinstance(value, dict) else Census.of(value, expression.name, most)
    if expression.reach is not Reach.UNKNOWN:
        return census, []
    own = _provisional(expression, value)
    few = Witnesses.of(frame, own.encode(value, strict=True), _PER_PARTITION)
    if not few.confirm_apart(partial(own.values, strict=False)):
        raise _not_rowwise(expression)
    return census, [(few.frame, _value(expression, few.frame))]


def _stacked(columns: Sequence[Column]) -> Column:
    if columns[0].is_labelled:
        codes, levels = pd.factorize(np.concatenate([comparable(c) for c in columns]))
        column = replace(columns[0], values=codes, levels=tuple(levels))
        shared = all(c.levels == columns[0].levels for c in columns)
        return column.with_levels(columns[0].levels) if shared else column
    values = pd.concat([pd.Series(c.values) for c in columns])
    return replace(columns[0], values=values.to_numpy() if columns[0].is_numeric else values.array)


def _together(own: Factor, few: list[tuple[Frame, Value]]) -> Frame:
    """Join rows from all the partitions, which must get together the values that they got apart."""
    columns = {name: _stacked([rows[name] for rows, _ in few]) for name in own.expression.columns}
    frame = Frame(columns, sum(rows.size for rows, _ in few))
    with suppress(FormulaError):  # which says that the partitions got different columns
        apart = np.hstack([own.encode(value, strict=False) for _, value in few])
        if Witnesses.of(frame, apart, frame.size).confirm(partial(own.values, strict=False)):
            return frame
    raise _not_rowwise(own.expression)


@dataclass(frozen=True)
class Learned:
    """An expression with its state, what it returns, and each value that it takes, if asked.

    ``few`` are rows on which to check the user's own code later.
    """

    expression: Expression
    raw: Any
    value: Value
    few: Frame | None = None

    def factor(self) -> Factor:
        factor = factors.describe(self.expression, self.raw, self.value)
        if self.few is None:
            return factor
        return replace(factor, witnesses=Witnesses.of(self.few, factor.values(self.few, False)))


def levelled_column(expression: Expression) -> str | None:
    """Return the column whose values are a factor's levels, if it is just C(column, ...)."""
    if expression.is_column or len(expression.columns) > 1:
        return None
    return expression.levelled


def learn(
    expression: Expression, specimen: Frame, census: Mapping[str, Census], most: int = 0
) -> Learner[Learned]:
    """Learn a factor's state and levels, and up to ``most`` of its distinct numbers.

    ``specimen`` is any one row. It shows what the factor calls and returns, without a pass.
    """
    if not expression.is_column and (not expression.rowwise or expression.program.settled):
        raise _not_rowwise(expression)
    if expression.is_column or levelled_column(expression):
        column = census[expression.columns[0]].column()
        frame = Frame({expression.columns[0]: column}, len(column.values))
        raw = expression(frame)
        return Learned(expression, raw, factors.normalise(raw, expression, frame))
    while call := _first_unlearned(expression, specimen):  # the inner transforms come first
        state = yield from _state(expression, call)
        expression = replace(expression, state={**expression.state, call.step.place: state})
    raw, is_theirs = expression(specimen), expression.reach is Reach.UNKNOWN
    value = factors.normalise(raw, expression, specimen)
    if not (is_theirs or (isinstance(value, Column) and (most or value.is_labelled))):
        return Learned(expression, raw, value)
    found, few = yield partial(_observe, expression, min(most, MOST_LEVELS))
    value = value if found is None else found.column()
    rows = _together(_provisional(expression, value), few) if is_theirs else None
    return Learned(expression, raw, value, rows)
