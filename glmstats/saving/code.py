"""What a saved formula may do. Whatever is not listed here is refused before it is compiled."""

import ast
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.data.expressions import Expression, Module, provided, spelling, syntax
from glmstats.data.formula import Code
from glmstats.errors import FormulaError, InputError
from glmstats.saving.values import handed, pack, pack_fields, unpack, unpack_fields

_NUMPY = ["where", "clip", "round", "isin", "digitize", "interp", "pi", "e", "inf", "nan"]
_CONTRASTS = ["treatment", "sum", "helmert", "diff", "poly", "SAS", "custom"]
LIBRARY: dict[str, Any] = {
    **{f"numpy.{name}": f for name, f in vars(np).items() if isinstance(f, np.ufunc)},
    **{f"numpy.{name}": getattr(np, name) for name in _NUMPY},
    **{f"contr.{name}": getattr(provided("contr"), name) for name in _CONTRASTS},
    "pandas.cut": pd.cut,
}
_MODULES = {"np": "numpy", "contr": "contr"}
_TYPES = ("int", "float", "str", "bool", "round")
# Of a column. None takes a function or a path, or the name of another method.
_METHODS = {
    *("abs", "astype", "between", "clip", "isin", "round", "cat", "codes"),
    *("str", "lower", "upper", "strip", "startswith", "endswith"),
    *("dt", "year", "quarter", "month", "day", "dayofweek", "dayofyear", "hour", "days"),
}
_SYNTAX = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.Dict, ast.Constant),
    *(ast.Call, ast.keyword, ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)


def _refusal(code: Code, what: str) -> FormulaError:
    return FormulaError(
        f"{code.name!r} uses {what}, which a saved model may not. Its formula may use columns, "
        "literals, arithmetic, the built-in transforms, and functions that are handed to load."
    )


def _is_unbounded(node: ast.BinOp, code: Code, columns: tuple[str, ...]) -> bool:
    """Say whether arithmetic on literals alone could take any amount of time or memory."""
    if any(spelling(inner, code) in columns for inner in ast.walk(node)):
        return False
    if isinstance(node.op, ast.Pow | ast.LShift):
        literals = [n.value for n in ast.walk(node.right) if isinstance(n, ast.Constant)]
        powers = sum(isinstance(n, ast.Pow | ast.LShift) for n in ast.walk(node))
        return powers > 1 or len(literals) > 2 or any(not 0 <= v <= 400 for v in literals)  # type: ignore[operator]
    return isinstance(node.op, ast.Mult) and any(
        isinstance(n, ast.List | ast.Tuple) or isinstance(getattr(n, "value", 0), str | bytes)
        for n in ast.walk(node)
    )


def outside_names(code: Code, columns: tuple[str, ...]) -> set[str]:
    """Check a factor's syntax, and return the names and dotted names in it that are not columns."""
    names, stack = set(), list[ast.AST]([syntax(code)])
    while stack:
        node = stack.pop()
        name, root = spelling(node, code), node
        while isinstance(root, ast.Attribute):
            root = root.value
        is_module = root is not node and getattr(root, "id", None) in ("np", "pd", "contr")
        if name in columns or (name and isinstance(node, ast.Call)):  # the second is Q("name")
            continue
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            names.add(node.func.id)  # a function, even if a column has its name
            stack += [*node.args, *node.keywords]
        elif (
            isinstance(node, ast.Name | ast.Attribute)
            and name
            and (is_module or not any(name.startswith(f"{column}.") for column in columns))
        ):
            names.add(ast.unparse(node))
        elif isinstance(node, ast.Attribute) and node.attr in _METHODS:
            stack.append(node.value)
        elif not isinstance(node, _SYNTAX):
            raise _refusal(code, repr(code.resolve(ast.unparse(node))))
        elif isinstance(node, ast.keyword) and (node.arg or "_").startswith("_"):
            raise _refusal(code, f"the argument {node.arg or '**'}")
        elif isinstance(node, ast.BinOp) and _is_unbounded(node, code, columns):
            raise _refusal(code, f"the unbounded arithmetic {ast.unparse(node)}")
        else:
            stack += ast.iter_child_nodes(node)
    return names


def _source(name: str, expression: Expression) -> dict[str, Any] | None:
    """Say where a name's value comes from: the library, the file or the caller of `load`."""
    root, _, path = name.partition(".")
    if root not in expression.objects:
        if root in _MODULES and f"{_MODULES[root]}.{path}" in LIBRARY:
            return {"library": f"{_MODULES[root]}.{path}"}
        return None if not path and _is_builtin(name) else {"handed": expression.code.resolve(name)}
    value = expression.objects[root]
    value = value.resolve() if isinstance(value, Module) else value
    for attribute in path.split(".") if path else ():
        value = getattr(value, attribute)
    known = next((key for key, f in LIBRARY.items() if f is value), None)
    try:
        return {"library": known} if known else {"constant": pack(value)}
    except InputError:
        return {"handed": expression.code.resolve(name)}


def _is_builtin(name: str) -> bool:
    return name in _TYPES or (name not in _MODULES and provided(name) is not None)


def write(expression: Expression) -> dict[str, Any]:
    """Return JSON for a factor's code, or refuse code that could not be loaded."""
    code = expression.code
    names = () if code.is_name else sorted(outside_names(code, expression.columns))
    sources = {name: source for name in names if (source := _source(name, expression))}
    return {
        **pack_fields(code, "text", "is_name", "aliases"),
        **pack_fields(expression, "columns", "centred", "state", "rowwise"),
        "names": sources,
    }


def read(data: Mapping[str, Any], context: Mapping[str, Any]) -> Expression:
    """Rebuild a factor that can reach only what is listed here or was handed over."""
    code = Code(**unpack_fields(data, "text", "is_name", "aliases"))
    fields = unpack_fields(data, "columns", "centred", "state", "rowwise")
    objects = SimpleNamespace()
    for name in (
        () if code.is_name else sorted(outside_names(code, fields["columns"]), reverse=True)
    ):
        source = data["names"].get(name, {})
        if any(part.startswith("__") for part in name.split(".")):
            raise _refusal(code, repr(name))
        if source.get("library") in LIBRARY:
            value = LIBRARY[source["library"]]
        elif "constant" in source:
            value = unpack(source["constant"])
        elif not source and "." not in name and _is_builtin(name):
            continue
        else:
            value = handed(context, code.resolve(name), "function or object")
        # A module is never given whole: only the attributes that the code names.
        *path, last = name.split(".")
        owner = objects
        for part in path:
            owner = vars(owner).setdefault(part, SimpleNamespace())
        if vars(owner).setdefault(last, value) is not value:
            raise _refusal(code, f"{name!r} both whole and by its attributes")
    expression = Expression(code, objects=vars(objects), **fields)
    if not code.is_name:  # the compiler must read the names as they were read above
        for name in expression.program.names:
            if name not in expression.objects and not _is_builtin(name):
                raise _refusal(code, repr(name))
    return expression
