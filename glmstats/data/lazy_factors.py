"""Learn a formula's factors from rows in partitions, as if they were one table."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.tokenize import tokenize

from glmstats.arrays import Array
from glmstats.data import factors
from glmstats.data.census import MOST_LEVELS, Census
from glmstats.data.columns import Column
from glmstats.data.expressions import Expression
from glmstats.data.factors import Factor
from glmstats.data.frame import Frame, require_finite
from glmstats.data.lazy_rows import labels_of
from glmstats.data.learners import Learner
from glmstats.data.states import learner_for
from glmstats.data.transforms import BUILTIN, UNCENTRED
from glmstats.errors import FormulaError, InputError

# A partition's rows, and how often each counts in what a transform learns.
Counted = tuple[Frame, Array | None]
Value = Column | dict[str, Array]


def _not_rowwise(expression: Expression) -> FormulaError:
    return FormulaError(
        f"{expression.name!r} gives a row a value that depends on the other rows, so it would "
        "differ with the partitions of a Dask frame. Use center(), scale(), poly(), a spline or "
        "fixed numbers, or compute the column before fitting."
    )


class _Unlearned(InputError):
    """Stops an evaluation at a transform that has no state, and holds the call."""

    place: int
    transform: Callable[..., Any]
    x: Any
    rest: tuple[tuple[Any, ...], dict[str, Any]]


def _first_unlearned(expression: Expression, frame: Frame) -> _Unlearned | None:
    """Evaluate a factor as far as the first transform that has yet to learn."""
    state = copy.deepcopy(expression.state)

    def stop(f: Callable[..., Any], /, *args: Any, _state: Any, **options: Any) -> Any:
        place = next(place for place, own in state.items() if own is _state)
        if place in expression.state:
            return f(*args, _state=_state, **options)
        call = _Unlearned()
        x = args[0] if args else options.pop("x" if "x" in options else "data")
        call.place, call.transform, call.x, call.rest = place, f, x, (args[1:], options)
        raise call

    objects = dict(expression.objects)
    known = BUILTIN | ({} if expression.centred else UNCENTRED) | objects
    for name in expression.program.names:
        if getattr(known.get(name), "__is_stateful_transform__", False):
            objects[name] = partial(stop, known[name])
            vars(objects[name])["__is_stateful_transform__"] = True
    try:
        replace(expression, objects=objects, state=state)(frame)
    except _Unlearned as call:
        return call.with_traceback(None)  # whose frames would keep the rows alive
    if state.keys() != expression.state.keys():  # one was reached by way of a module
        raise _not_rowwise(expression)
    return None


def _with_state(expression: Expression, specimen: Frame) -> Learner[Expression]:
    """Learn the transforms one by one, the inner ones first."""
    while (call := _first_unlearned(expression, specimen)) is not None:
        if (learner := learner_for(call.transform)) is None:
            raise _not_rowwise(expression)
        arguments = tokenize(call.rest)

        def of_rows(
            f: Any, rows: Counted, e: Expression = expression, same: str = arguments
        ) -> Any:
            own = _first_unlearned(e, rows[0])
            if own is None or tokenize(own.rest) != same:  # as with knots=x.quantile(...)
                raise _not_rowwise(e)
            x = np.asarray(own.x, dtype=float)
            require_finite(x.ravel(), e.name)
            return f(x, np.ones(len(x)) if rows[1] is None else rows[1])

        sums = None
        try:
            steps = learner(call.transform, *call.rest[0], **call.rest[1])
            while True:
                sums = yield partial(of_rows, steps.send(sums))
        except StopIteration as done:
            expression = replace(expression, state={**expression.state, call.place: done.value})
        except (TypeError, ValueError) as error:
            raise FormulaError(f"{expression.name!r} cannot be evaluated: {error}.") from error
    return expression


def _as_rows(value: Value) -> Array:
    if isinstance(value, dict):
        return np.array(list(value.values())).T
    return labels_of(value)[:, None]


def _observe(expression: Expression, doubtful: bool, most: int, rows: Counted) -> tuple[Any, ...]:
    """Return a census of a factor's values and, if in doubt, a first row and its value."""
    frame = rows[0]
    value = factors.normalise(expression(frame), expression, frame)
    census = None if isinstance(value, dict) else Census.of(value, expression.name, most)
    if not doubtful:
        return census, []
    levelled = isinstance(value, Column) and not value.is_numeric
    own = Factor(expression, value.labels().levels if levelled else None)  # type: ignore[union-attr]
    if not factors.is_rowwise(own, own.evaluate(frame), frame):
        raise _not_rowwise(expression)
    first = np.zeros(1, dtype=np.intp)
    inputs = {name: frame[name].take(first) for name in expression.columns}
    return census, [(inputs, _as_rows(value)[first])]


def _stacked(columns: Sequence[Column]) -> Column:
    if columns[0].is_labelled:
        codes, levels = pd.factorize(np.concatenate([labels_of(c) for c in columns]))
        column = replace(columns[0], values=codes, levels=tuple(levels))
        shared = all(c.levels == columns[0].levels for c in columns)
        return column.with_levels(columns[0].levels) if shared else column
    values = pd.concat([pd.Series(c.values) for c in columns])
    return replace(columns[0], values=values.to_numpy() if columns[0].is_numeric else values.array)


def _agree(expression: Expression, firsts: list[tuple[dict[str, Column], Array]]) -> bool:
    """Test that rows from different partitions get together the values that they got apart."""
    columns = {name: _stacked([row[name] for row, _ in firsts]) for name in expression.columns}
    frame = Frame(columns, len(firsts))
    together = _as_rows(factors.normalise(expression(frame), expression, frame))
    if any(value.shape[1:] != together.shape[1:] for _, value in firsts):
        return False
    apart = np.concatenate([value for _, value in firsts])
    if together.dtype.kind != "f":
        return bool((together == apart).all())
    return np.allclose(together, apart, 1e-10, 1e-13 * np.abs(apart).mean(), equal_nan=True)


@dataclass(frozen=True)
class Learned:
    """An expression with its state, what it returns, and each value that it takes, if asked."""

    expression: Expression
    raw: Any
    value: Value

    def factor(self) -> Factor:
        return factors.describe(self.expression, self.raw, self.value)


def levelled_column(expression: Expression) -> str | None:
    """Return the column whose values are a factor's levels, if it is just C(column, ...)."""
    if expression.is_column or len(expression.columns) > 1:
        return None
    return expression.program.levelled


def learn(
    expression: Expression, specimen: Frame, census: Mapping[str, Census], most: int = 0
) -> Learner[Learned]:
    """Learn a factor's state and levels, and up to ``most`` of its distinct numbers.

    ``specimen`` is any one row. It shows what the factor calls and returns, without a pass.
    """
    if expression.is_column or levelled_column(expression):
        column = census[expression.columns[0]].column()
        frame = Frame({expression.columns[0]: column}, len(column.values))
        raw = expression(frame)
        return Learned(expression, raw, factors.normalise(raw, expression, frame))
    expression = yield from _with_state(expression, specimen)
    seen = list[Any]()
    raw = expression(specimen, seen)
    value, doubtful = factors.normalise(raw, expression, specimen), expression.is_doubtful(seen)
    if doubtful or (isinstance(value, Column) and (most or value.is_labelled)):
        found, firsts = yield partial(_observe, expression, doubtful, min(most, MOST_LEVELS))
        if doubtful and not _agree(expression, firsts):
            raise _not_rowwise(expression)
        value = value if found is None else found.column()
    return Learned(expression, raw, value)
