"""Decide what each name in a formula means: a column, the caller's variable, or a built-in."""

import ast
import builtins
import copy
import datetime
import re
from collections import ChainMap
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from glmstats.data.columns import Column
from glmstats.data.frame import Frame
from glmstats.data.sources import is_dask
from glmstats.data.table import DataTable
from glmstats.errors import DataError, FormulaError, nearest
from glmstats.formula.code import Code, code_of, read_tree, shown, spelling, syntax
from glmstats.formula.expressions import Expression, Module
from glmstats.formula.functions import IN_PLACE_OF, LIBRARY, PROVIDED
from glmstats.formula.operators import OPERATORS
from glmstats.formula.program import Apply, Name, Program, compiled
from glmstats.formula.transforms import UNCENTRED

_ABSENT = object()
_DEFINE_IT = "Import or define it where the model is fitted, or pass it in context=."
_UNTRUSTED_STEPS = 500
_ARITHMETIC = [OPERATORS[op] for op in (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)]


class Scope:
    """What the names in a formula can mean: the table's columns, then the caller's variables.

    Text that is not ``trusted`` can reach only the table of operations.
    """

    def __init__(self, table: DataTable, context: Mapping[str, Any], trusted: bool = True) -> None:
        self.table, self.trusted = table, trusted
        self.context = ChainMap[str, Any]({}, context)  # type: ignore[arg-type]

    def _is_column(self, name: str) -> bool:
        """A caller's array with one value for each row is a column too."""
        return name in self.table or self._is_rows(self.context.get(name))

    def column(self, name: str) -> Column:
        """Read a column that `bind` found."""
        if name in self.table or name not in self.context:
            return self.table[name]
        return self.table.aligned(self.context[name], name)

    def bind(self, code: Code, centred: bool = True) -> Expression:
        """Resolve a factor's names, keeping only those of the caller's objects that it uses."""
        if code.is_name:
            if self._is_column(code.name):
                return Expression(code, (code.name,))
            code = self._as_attribute(code.name)
        expression = self._resolved(code, centred)
        is_theirs = expression.program.python or _calls_others(expression)
        if not self.trusted and (is_theirs or len(expression.program.steps) > _UNTRUSTED_STEPS):
            raise FormulaError(f"{shown(code.name)} is code, which a saved model may not run.")
        if is_theirs:
            expression = self._resolved(self._folded(expression), centred)
        if not expression.columns:
            names = [name for name in expression.objects if name not in expression.program.called]
            advice = nearest(names[-1], self.table.names) if names else ""
            raise FormulaError(f"{shown(code.name)} uses no column of the data. {advice}".strip())
        return expression

    def _as_attribute(self, name: str) -> Code:
        """Read a term such as ``day.dt.month``, or say why a name is not a column."""
        if (
            re.match(r"\.(dt|cat)\.\w+$", name[name.find(".") :])
            and name.split(".")[0] in self.table
        ):
            return code_of(*read_tree(name))
        if isinstance(value := self.context.get(name), pd.Series | np.ndarray) and value.ndim == 1:
            raise DataError(
                f"{name!r} has {len(value):,} values, but the data has {len(self.table):,} rows. "
                "Add it to the data as a column."
            )
        raise self.table.no_column(name)

    def _resolved(self, code: Code, centred: bool) -> Expression:
        spelt = {name for node in ast.walk(syntax(code)) if (name := spelling(node, code))}
        program = compiled(code, frozenset(filter(self._is_column, spelt)))
        objects = {
            name: self._value(name, name in program.called, centred) for name in program.names
        }
        # A caller's `data.x` is a column, though it is only now that its value shows it.
        if arrays := {n: v for n, v in objects.items() if "." in n and self._is_rows(v)}:
            self.context.update(arrays)
            return self._resolved(code, centred)
        self._refuse_letters(program)
        return Expression(code, program.columns, {n: _kept(v) for n, v in objects.items()})

    def _is_rows(self, value: Any) -> bool:
        is_array = hasattr(type(value), "__array__") and not is_dask(value)
        return is_array and np.shape(value) == (len(self.table),)

    def _refuse_letters(self, program: Program) -> None:
        """Refuse T or F in arithmetic, where a missing column is likelier than True or False."""
        for step, after in zip(program.steps, program.steps[1:], strict=False):
            name = step.name if isinstance(step, Name) else None
            in_arithmetic = isinstance(after, Apply) and after.operation in _ARITHMETIC
            if in_arithmetic and name in ("T", "F") and name not in self.context:
                raise self.table.no_column(name)

    def _value(self, name: str, called: bool, centred: bool) -> Any:
        value = self.context.get(name, _ABSENT) if name != "C" else _ABSENT
        if value is not _ABSENT and (callable(value) or not called):
            return value
        if not centred and name in UNCENTRED:
            return UNCENTRED[name]
        root, *path = name.split(".")
        if name in PROVIDED or not self.trusted:
            value = PROVIDED.get(name, LIBRARY.get(name.replace("np.", "numpy.", 1), _ABSENT))
        else:
            known = ChainMap(self.context if path else {}, PROVIDED, vars(builtins))
            value = known.get(root, _ABSENT)
            for attribute in path:
                value = value if value is _ABSENT else getattr(value, attribute, _ABSENT)
        if value is not _ABSENT:
            return value
        if not called:
            raise self.table.no_column(name)
        if path and root not in {*self.context, *PROVIDED, "as", "is", "pd"}:
            raise self.table.no_column(root)
        guess = nearest(name, PROVIDED)
        advice = IN_PLACE_OF.get(name, guess if guess.endswith("?") else _DEFINE_IT)
        raise FormulaError(f"There is no function {shown(name)}. {advice}")

    def _folded(self, expression: Expression) -> Code:
        """Evaluate, once, each part that is the caller's own code and reads no column.

        The fit then keeps ``data['x'].mean()`` as a number, and not the whole of ``data``.
        """
        code = expression.code
        aliases, root = list(code.aliases), ast.parse(code.text, mode="eval")
        todo = list[ast.AST]([root])
        while todo:
            parent = todo.pop()
            for node in ast.iter_child_nodes(parent):
                if not isinstance(node, _PLAIN) or node is getattr(parent, "func", None):
                    todo += [node] * isinstance(node, ast.Attribute | ast.keyword)
                elif (value := self._constant(node, expression)) is _ABSENT:
                    todo.append(node)
                else:
                    name = code.spelt(ast.unparse(node))
                    alias = f"_q{len(code.text) + len(aliases)}_"
                    aliases.append((alias, name, name))
                    self.context[name] = value
                    _replace(parent, node, ast.Name(alias))
        folded = code_of(root.body, tuple(aliases))
        return Code(root.body.id, False, tuple(aliases)) if folded.is_name else folded  # type: ignore[attr-defined]

    def _constant(self, node: ast.AST, whole: Expression) -> Any:
        """Return the value of a call or a subscript that reads no column and is not all ours."""
        code = whole.code
        if not isinstance(node, ast.Call | ast.Subscript | ast.Attribute) or spelling(node, code):
            return _ABSENT
        if any(spelling(inner, code) in whole.columns for inner in ast.walk(node)):
            return _ABSENT
        part = self._resolved(Code(ast.unparse(node), False, code.aliases), True)
        if not (part.program.python or _calls_others(part)):
            return _ABSENT
        return part.learn(Frame({}, 0))[1]


_PLAIN = (
    *(ast.Call, ast.Subscript, ast.Attribute, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare),
    *(ast.List, ast.Tuple, ast.Set, ast.Dict),
)


def _calls_others(expression: Expression) -> bool:
    """Say whether a factor calls a function outside the table, or summarises a constant."""
    program = expression.program
    return bool(program.foreign) or any(
        step.operation.reach == "summary" and not step.varying for step in program.learners
    )


def _replace(parent: ast.AST, old: ast.AST, new: ast.AST) -> None:
    for field, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, field, new)
        elif isinstance(value, list):
            value[:] = [new if item is old else item for item in value]


def _kept(value: Any) -> Any:
    """Return an object of the caller's in a form that their later edits cannot reach."""
    if isinstance(value, ModuleType):
        return Module(value.__name__)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    return (
        value if callable(value) or isinstance(value, datetime.datetime) else copy.deepcopy(value)
    )
