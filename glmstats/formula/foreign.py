"""Steps that hand rows to code that is not ours, and what its spelling shows of that code.

A file can reach only `CALL` and its like, and only with a function that was handed to `load`.
"""

import ast
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from glmstats.formula.operands import ALL, Operation

# What is known to work row by row. Anything else of NumPy's or pandas' may look at other rows.
_METHODS = re.compile(
    "str|add|apply|case_when|copy|div|dot|eq|fillna|flatten|floordiv|ge|get|gt|isna|isnull|le|lt"
    "|map|mask|mod|mul|ne|notna|notnull|pipe|pow|radd|ravel|rdiv|real|replace|reshape|rmul|rpow"
    r"|rsub|sub|to_numpy|tolist|transform|truediv|values|array|where|T|(str|dt|cat)\.\w+"
)
_ACROSS_ROWS = ("str.get_dummies", "cat.categories", "cat.remove_unused_categories")
_FUNCTIONS = re.compile(
    "angle|around|array|asarray|asanyarray|bool_?|busday_count|choose|column_stack|concat|divmod"
    r"|dot|fix|float\d+|fromiter|full_like|hstack|i0|u?int\d+|is\w+|matmul|modf|nan_to_num|notna"
    "|notnull|ones_like|outer|piecewise|polyval|real|searchsorted|select|sinc|stack|take"
    "|to_datetime|to_numeric|to_timedelta|transpose|vander|vstack|zeros_like"
    "|Categorical|DataFrame|DatetimeIndex|Series"
)


def _call(f: Any, /, *args: Any, **options: Any) -> Any:
    return f(*args, **options)


def _method(x: Any, path: str, /, *args: Any, **options: Any) -> Any:
    return attrgetter(path)(x)(*args, **options)


def _python(text: str, names: tuple[str, ...], /, *values: Any) -> Any:
    return eval(text, dict(zip(names, values, strict=True)))


def _pair(name: str, apply: Callable[..., Any]) -> tuple[Operation, Operation]:
    """Make an operation for code that may work row by row, and one for code that does not."""
    return (
        Operation(name, apply, ALL, True, ("boolean",), reach="unknown"),
        Operation(f"{name} across rows", apply, ALL, True, ("boolean",), reach="batch"),
    )


_CALLS, _METHOD_CALLS = _pair("call", _call), _pair("method", _method)
_ATTRIBUTES = _pair("attribute", lambda x, path: attrgetter(path)(x))
_SUBSCRIPTS = _pair("subscript", lambda x, key: x[key])
# NumPy and pandas take a boolean for a mask. The user's own code may add two, and gets floats.
CALL = Operation("call of the user's", _call, ALL, exact=True, reach="unknown")
PYTHON = Operation("Python", _python, ALL, exact=True, reach="unknown")
SLICE = Operation("slice", lambda start, stop, step: slice(start, stop, step), ALL)


def is_unpacking(node: ast.AST) -> bool:
    """Say whether a call or a list has a ``*`` or a ``**`` in it."""
    return any(
        isinstance(part, ast.Starred) or (isinstance(part, ast.keyword) and part.arg is None)
        for part in ast.iter_child_nodes(node)
    )


def is_by_row(call: ast.Call) -> bool:
    """Say whether a summary is of several columns in each row, as in np.max([a, b], axis=0)."""
    listed = bool(call.args) and isinstance(call.args[0], ast.List | ast.Tuple)
    return listed or any(word.arg == "axis" for word in call.keywords)


def runner_for(name: str, call: ast.Call) -> Operation:
    """Return the operation that calls a function by this name."""
    library, _, own = name.partition(".")
    if library not in ("np", "numpy", "pd", "pandas") or not own or "." in own:
        return CALL
    return _CALLS[not (_FUNCTIONS.fullmatch(own) or is_by_row(call))]


def _is_across_rows(path: str) -> bool:
    return path in _ACROSS_ROWS or not _METHODS.fullmatch(path)


def method_runner(path: str, keywords: Sequence[str]) -> Operation:
    """Return the operation that calls a method of a column."""
    return _METHOD_CALLS["axis" not in keywords and _is_across_rows(path)]


def attribute_runner(path: str) -> Operation:
    """Return the operation that reads an attribute of a column."""
    return _ATTRIBUTES[_is_across_rows(path)]


def subscript_runner(node: ast.Subscript, of_constant: bool) -> Operation:
    """Return the operation for ``g.str[0]`` or ``rates[k]``, or for ``x[0]``, another row."""
    of_text = isinstance(node.value, ast.Attribute) and node.value.attr == "str"
    by_name = isinstance(getattr(node.slice, "value", None), str)
    by_row = (
        of_constant or of_text or by_name or not isinstance(node.slice, ast.Constant | ast.Slice)
    )
    return _SUBSCRIPTS[not by_row]


def free_names(node: ast.AST) -> tuple[str, ...]:
    """Return the names that some code reads, apart from those that it binds itself."""
    nodes = list(ast.walk(node))
    names = [n for n in nodes if isinstance(n, ast.Name)]
    bound = {n.arg for n in nodes if isinstance(n, ast.arg)}
    bound |= {n.id for n in names if isinstance(n.ctx, ast.Store)}
    return tuple({n.id: None for n in names if n.id not in bound})
