"""Save and restore a factor's code. A restored one can reach only the table of operations."""

import ast
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from glmstats.errors import FormulaError, InputError
from glmstats.formula.code import Code, shown, spelling, syntax
from glmstats.formula.expressions import Expression
from glmstats.formula.functions import LIBRARY, PROVIDED, operation_for
from glmstats.formula.operands import Operation
from glmstats.formula.program import compiled
from glmstats.formula.transforms import UNCENTRED
from glmstats.saving import schema
from glmstats.saving.values import handed, pack, pack_fields


def _with_output(own: Operation, inputs: int) -> Operation:
    """Return a ufunc that drops a further argument, which NumPy took for its output."""
    return Operation(f"{own.name} with output", lambda *args: own(*args[:inputs]), inputs + 1)


# glmstats 0.1.0 wrote no source for its own names, and fitted pmax(a, b, c) as pmax(a, b).
_UNSOURCED = {
    **{name: value for name, value in PROVIDED.items() if name not in ("np", "contr")},
    **{name: LIBRARY[name] for name in ("int", "float", "str", "bool", "round")},
    **{"log": np.log, "pmin": np.minimum, "pmax": np.maximum},
}
_WITH_OUTPUT = {
    f: _with_output(own, f.nin)
    for f in LIBRARY.values()
    if isinstance(f, np.ufunc) and (own := operation_for(f))
}
_LIBRARY = LIBRARY | {own.name: own for own in _WITH_OUTPUT.values()}


def _require_portable(expression: Expression) -> None:
    if not expression.is_column and (python := expression.program.python):
        raise FormulaError(
            f"{shown(expression.name)} uses {shown(python)}, which a saved model may not. Its "
            "formula may use columns, literals, arithmetic, the built-in transforms, and functions "
            "that are handed to load."
        )


def _source(name: str, value: Any, is_theirs: bool, context: dict[str, Any]) -> dict[str, Any]:
    """Say where a name's value comes from: the library, the file or the caller of `load`."""
    if not is_theirs and (own := operation_for(value)):
        return {"library": own.name}
    try:
        return {"constant": pack(value)}
    except InputError:
        context[name] = value
        return {"handed": name}


def write(expression: Expression, context: dict[str, Any]) -> dict[str, Any]:
    """Return JSON for a factor's code, and note in ``context`` what `load` must be handed."""
    _require_portable(expression)
    theirs = () if expression.is_column else expression.program.foreign
    return {
        **pack_fields(expression.code, "text", "is_name", "aliases"),
        **pack_fields(expression, "columns", "state", "rowwise"),
        "names": {n: _source(n, v, n in theirs, context) for n, v in expression.objects.items()},
    }


def _from_file(name: str, source: schema.Source | None, centred: bool) -> Any:
    """Return the value that the file or the library gives a name, or else UNSET."""
    if source is None:
        return (_UNSOURCED if centred else _UNSOURCED | UNCENTRED).get(name, msgspec.UNSET)
    return _LIBRARY.get(source.library or "", source.constant)


def _handed(context: Mapping[str, Any], name: str) -> Any:
    """Return the caller's own object, which is called as it is even if the table knows it."""
    value = handed(context, name, "function or object")
    return partial(value) if operation_for(value) else value


def _objects(data: schema.Code, code: Code, context: Mapping[str, Any]) -> dict[str, Any]:
    sources = {code.resolve(name): source for name, source in data.names.items()}
    names = compiled(code, frozenset(data.columns)).names
    objects = {name: _from_file(name, sources.get(name), data.centred) for name in names}
    for call in ast.walk(syntax(code)):
        if isinstance(call, ast.Call) and (name := spelling(call.func, code)):
            f = objects.get(name)
            if isinstance(f, np.ufunc) and len(call.args) == f.nin + 1:
                objects[name] = _WITH_OUTPUT[f]
    own = {name for name, value in objects.items() if value is not msgspec.UNSET}
    if theirs := own & Expression(code, data.columns, objects).program.foreign:
        raise FormulaError(f"{shown(code.name)} calls {theirs.pop()!r}, which a file may not.")
    return {name: objects[name] if name in own else _handed(context, name) for name in names}


def _state(expression: Expression, given: dict[int, dict[Any, Any]]) -> dict[int, dict[Any, Any]]:
    """Check what each step has learned against that step's own schema."""
    state = {place: own for place, own in given.items() if own}
    for step in expression.program.learners:
        if step.operation.name == ".cat.codes":
            state.setdefault(step.place, {"levels": None})  # 0.1.0 did not record them
        if step.place in state:
            msgspec.convert(
                state[step.place], schema.STATES.get(step.operation.name, schema.Summary)
            )
    return state


def read(data: schema.Code, context: Mapping[str, Any]) -> Expression:
    """Rebuild a factor that can reach only the table of operations and what was handed over."""
    code = Code(data.text, data.is_name, data.aliases)
    expression = Expression(code, data.columns, probed=data.rowwise)
    if code.is_name:
        schema.require(data.columns == (code.name,), "a column is read from another")
        return expression
    _require_portable(expression)
    expression = replace(expression, objects=_objects(data, code, context))
    schema.require(
        set(expression.program.columns) == set(data.columns), "a factor's columns differ"
    )
    return replace(expression, state=_state(expression, data.state))
