"""Evaluate one factor of a formula, in the same way for new rows as for the fitted ones."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.data.columns import ALWAYS_WIDENED, Column
from glmstats.data.frame import Frame
from glmstats.data.labels import numbers_as_text
from glmstats.errors import FormulaError, InputError, LimitError
from glmstats.formula.code import Code, shown
from glmstats.formula.functions import operation_for
from glmstats.formula.operands import Misuse, Operation, kind
from glmstats.formula.program import Apply, Constant, Name, Program, Reach, Variable, compiled

State = dict[str, Any]
# Runs a step that learns, given the step, the function, its arguments and its keywords.
Learn = Callable[[Apply, Callable[..., Any], list[Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class Module:
    """A module by its name, which can be pickled."""

    name: str


@dataclass(frozen=True)
class Expression:
    """A factor bound to its columns and to the objects that it names.

    Attributes
    ----------
    objects : dict
        Its functions and constants, by their dotted names.
    state : dict
        What it learned from the fitted rows, by each step's place in the code.
    probed : bool
        False if code that is not ours was seen to give a row another value alone.
    """

    code: Code
    columns: tuple[str, ...]
    objects: Mapping[str, Any] = field(default_factory=dict)
    state: dict[int, State] = field(default_factory=dict)
    probed: bool = True

    @property
    def name(self) -> str:
        return self.code.name

    @property
    def is_column(self) -> bool:
        return self.code.is_name

    @property
    def program(self) -> Program:
        known = ((name, operation_for(value)) for name, value in self.objects.items())
        return compiled(self.code, frozenset(self.columns), tuple(k for k in known if k[1]))

    @property
    def levelled(self) -> str | None:
        """The column, if the factor is just C(column, ...)."""
        return None if self.is_column else self.program.levelled

    @property
    def reach(self) -> Reach:
        return Reach.ROW if self.is_column else self.program.reach

    @property
    def rowwise(self) -> bool:
        """Whether a row's value is the same alone as in any batch."""
        return self.probed and self.reach < Reach.BATCH

    def __call__(self, frame: Frame) -> Any:
        """Evaluate the factor with what it has learned."""
        return self.run(frame, self.recall)

    def recall(self, step: Apply, f: Callable[..., Any], args: list[Any], options: State) -> Any:
        """Run a step with its state, and see that it learns nothing more."""
        known = self.state.get(step.place, {})
        if known or step.operation.reach != "summary":
            value = f(*args, **options, _state=(state := dict(known)))
            if len(state) == len(known):
                return value
        raise Misuse("it would have to learn from the new rows")

    def learn(self, frame: Frame) -> tuple["Expression", Any]:
        """Return the factor with its state learned from these rows, and its values."""
        state: dict[int, State] = {}

        def learn(step: Apply, f: Callable[..., Any], args: list[Any], options: State) -> Any:
            return f(*args, **options, _state=state.setdefault(step.place, {}))

        value = self.run(frame, learn)
        learned = {place: own for place, own in state.items() if own}
        return replace(self, state=learned) if learned or self.state else self, value

    def run(self, frame: Frame, learn: Learn) -> Any:
        """Take the steps. No other code evaluates a formula, whether it was typed or loaded."""
        if self.is_column:
            return frame[self.columns[0]]
        program, stack = self.program, list[Any]()
        for step in program.steps:
            if isinstance(step, Constant):
                stack.append(step.value)
            elif isinstance(step, Name):
                value = self.objects[step.name]
                is_module = isinstance(value, Module)
                stack.append(importlib.import_module(value.name) if is_module else value)
            elif isinstance(step, Variable):
                as_it_is = len(program.steps) == 1 or (program.levelled and not stack)
                stack.append(frame[step.name] if as_it_is else _values(frame[step.name], step))
            else:
                start = len(stack) - step.count
                stack[start:] = [self._apply(step, stack[start:], frame, learn)]
        return stack[0]

    def _apply(self, step: Apply, operands: list[Any], frame: Frame, learn: Learn) -> Any:
        """Take one step, and turn any failure into an error that names the factor."""
        try:
            return _call(step, operands, learn)
        except LimitError as error:
            raise LimitError(f"In {shown(self.name)}, {str(error).rstrip('.')}.") from None
        except (InputError, MemoryError):
            raise
        except Exception as error:
            reason = _reason(error, step.operation, operands)
            message = f"{shown(self.name)} cannot be evaluated: {reason}."
            others = [name for name in self.columns if not frame[name].is_numeric]
            hints = [_hint(frame[name], name) for name in others[: min(frame.size, 2)]]
            raise FormulaError(" ".join([message, *hints])) from error


def _call(step: Apply, operands: list[Any], learn: Learn) -> Any:
    """Call a step's operation or, if it only stands for a call, the function that it is given."""
    own = step.operation
    f, learns = own.apply, own.learns
    if not own.is_ours:
        operands = [_own_copy(x) if i in step.varying else x for i, x in enumerate(operands)]
    if own.name.startswith("call"):
        f, *operands = operands
        learns = getattr(f, "__is_stateful_transform__", False)  # formulaic's mark
    for i in step.single:
        operands[i] = _single(operands[i])
    positional = len(operands) - len(step.keywords)
    options = dict(zip(step.keywords, operands[positional:], strict=True))
    args = operands[:positional]
    return learn(step, f, args, options) if learns else f(*args, **options)


def _single(x: Any) -> Any:
    """Return a constant that meets a column, which must be one value."""
    x = x[0] if isinstance(x, np.ndarray) and x.shape == (1,) else x
    if pd.api.types.is_list_like(x):
        raise Misuse(
            f"it pairs a column with {len(x):,} values that are not one for each row of the data. "
            "Make them a column, or test for them with .isin()"
        )
    return x


def _reason(error: Exception, own: Operation, operands: list[Any]) -> str:
    """Say why a step failed, without the words of the libraries that our operations call."""
    if isinstance(error, Misuse) or not own.is_ours:
        return str(error).rstrip(".")[:500] or type(error).__name__
    given = " and ".join(dict.fromkeys(map(kind, operands)))
    return f"{own.name.split('.')[-1]} cannot take these arguments, {given}"


def _values(column: Column, step: Variable) -> Any:
    if not column.is_numeric:
        return column.series(step.name)
    if column.kind in step.native and column.width != ALWAYS_WIDENED:
        return column.native()
    return column.exact() if step.exact else column.numbers(step.name)


def _own_copy(x: Any) -> Any:
    """Give a function of the user's a Series that it may change."""
    if type(x) in (list, tuple):
        return type(x)(map(_own_copy, x))
    return pd.Series(x, copy=True) if type(x) is np.ndarray and x.ndim == 1 else x


def _hint(column: Column, name: str) -> str:
    if column.kind == "text" and (finding := numbers_as_text(column.levels, name)):
        return finding
    first = column.take(slice(1)).series(name).iloc[0]
    return f"Column {name!r} holds {column.kind} values, such as {str(first)[:60]!r}."
