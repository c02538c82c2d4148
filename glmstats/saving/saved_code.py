"""A factor's code in a file. Once restored, it can reach only the table of operations."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from glmstats.errors import FormulaError
from glmstats.formula.code import Code, shown
from glmstats.formula.expressions import Expression
from glmstats.formula.functions import LIBRARY, operation_for
from glmstats.formula.operands import Operation
from glmstats.saving.saved_state import SavedState, read_states, write_states
from glmstats.saving.schema import Record, SomeWords, Text, Word, require
from glmstats.saving.values import Section, handed, is_data


def _with_output(own: Operation, inputs: int) -> Operation:
    """Return a ufunc that drops a further argument, which NumPy takes for its output."""
    return Operation(f"{own.name} with output", lambda *args: own(*args[:inputs]), inputs + 1)


# No new formula uses these, but a model that was fitted with one must keep its meaning.
WITH_OUTPUT = {
    f: _with_output(own, f.nin)
    for f in LIBRARY.values()
    if isinstance(f, np.ufunc) and (own := operation_for(f))
}
_LIBRARY = LIBRARY | {own.name: own for own in WITH_OUTPUT.values()}


class Origin(Record):
    """Where a name's value comes from: the library, the file, or else the caller of `load`."""

    library: Word = ""
    constant: Any = msgspec.UNSET


class SavedCode(Record):
    """A factor's code, the columns and other names that it reads, and what it learned."""

    text: Text
    is_name: bool
    aliases: tuple[tuple[Word, Word, Word], ...]
    columns: SomeWords
    names: dict[Word, Origin]
    learned: list[SavedState]
    rowwise: bool

    @property
    def unparsed(self) -> Code:
        return Code(self.text, self.is_name, self.aliases)

    def restored(self, context: Mapping[str, Any]) -> Expression:
        expression = Expression(self.unparsed, self.columns, probed=self.rowwise)
        if self.is_name:
            require(self.columns == (expression.name,), "a column is read from another")
            return expression
        _require_portable(expression)
        expression = replace(expression, objects=self._objects(expression, context))
        require(set(expression.program.columns) == set(self.columns), "a factor's columns differ")
        return replace(expression, state=read_states(expression, self.learned))

    def _objects(self, expression: Expression, context: Mapping[str, Any]) -> dict[str, Any]:
        origins = {name: self.names.get(name, Origin()) for name in expression.program.names}
        objects = {name: _LIBRARY.get(own.library, own.constant) for name, own in origins.items()}
        own = {name for name, value in objects.items() if value is not msgspec.UNSET}
        for name in own & replace(expression, objects=objects).program.foreign:
            raise FormulaError(f"{shown(expression.name)} calls {name!r}, which a file may not.")
        return {name: objects[name] if name in own else _handed(context, name) for name in objects}


def _require_portable(expression: Expression) -> None:
    if not expression.is_column and (python := expression.program.python):
        raise FormulaError(
            f"{shown(expression.name)} uses {shown(python)}, which a saved model may not. Its "
            "formula may use columns, literals, arithmetic, the built-in transforms, and functions "
            "that are handed to load."
        )


def _handed(context: Mapping[str, Any], name: str) -> Any:
    """Return the caller's own object, which is called as it is even if the table knows it."""
    value = handed(context, name, "function or object")
    return partial(value) if operation_for(value) else value


def write_code(expression: Expression, context: dict[str, Any]) -> Section:
    """Return a factor's code, and note in ``context`` what `load` must be handed."""
    _require_portable(expression)
    names: dict[str, Any] = {}
    for name, value in expression.objects.items():
        if name not in expression.program.foreign and (own := operation_for(value)):
            names[name] = {"library": own.name}
        elif is_data(value):
            names[name] = {"constant": value}
        else:
            context[name] = value
    columns, learned, rowwise = expression.columns, write_states(expression), expression.rowwise
    return SavedCode.of(
        expression.code, columns=columns, names=names, learned=learned, rowwise=rowwise
    )
