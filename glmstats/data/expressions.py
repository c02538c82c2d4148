"""Evaluate one factor of a formula, in the same way for new rows as for the fitted ones."""

import ast
import builtins
import copy
import importlib
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from glmstats.data.columns import Column
from glmstats.data.formula import Code
from glmstats.data.frame import Frame
from glmstats.data.table import Table
from glmstats.data.transforms import BUILTIN, UNCENTRED
from glmstats.errors import DataError, FormulaError, InputError, nearest

_RESERVED = {"C": BUILTIN["C"], "I": BUILTIN["I"], "offset": BUILTIN["I"]}
_FROM_R = {"TRUE": True, "FALSE": False, "ifelse": np.where, "pmin": np.minimum, "pmax": np.maximum}
_PROVIDED = {**BUILTIN, **_FROM_R, **_RESERVED}
_IN_PLACE_OF = {
    "relevel": "To choose the reference level, write C(g, Treatment('b')).",
    "s": "For a smooth curve, write ns(x, df=4).",
    "lag": "Compute a lag in the data, where the order of the rows is yours to set.",
}
_LOGICAL = (ast.BitAnd, ast.BitOr)


def _number(x: Any) -> Any:
    """Make arrays floating point, since integers overflow and True + True is True."""
    return x.astype(float) if getattr(x, "ndim", 0) and x.dtype.kind in "biu" else x


def _truth(x: Any) -> Any:
    """Undo `_number` for the operands of ``&``, ``|`` and ``~``."""
    if getattr(x, "ndim", 0) and x.dtype.kind == "f":
        return x.astype(bool if np.isin(x, (0, 1)).all() else np.int64)
    return x


def _wrapped(helper: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(args), [])


@lru_cache(maxsize=1024)
def syntax(code: Code) -> ast.expr:
    """Parse a factor. The tree is shared, and must not be changed."""
    try:
        return ast.parse(code.text, mode="eval").body
    except SyntaxError as error:
        raise FormulaError(
            f"{code.name!r} cannot be read: {error.msg}. Put an unusual column name in backticks."
        ) from None


def spelling(node: ast.AST, code: Code) -> str | None:
    """Return the column that a name, a dotted name or ``Q("name")`` would stand for."""
    match node:
        case ast.Name(id=name):
            return code.resolve(name)
        case ast.Attribute(value=ast.Name() | ast.Attribute() as base, attr=attr):
            head = spelling(base, code)
            return head and f"{head}.{code.resolve(attr)}"
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


@lru_cache(maxsize=1024)
def _spellings(code: Code) -> tuple[str, ...]:
    return tuple({s: None for node in ast.walk(syntax(code)) if (s := spelling(node, code))})


@dataclass(frozen=True)
class Program:
    """A compiled factor, with the columns and the other names that it reads."""

    bytecode: CodeType
    columns: tuple[str, ...]
    names: Mapping[str, bool]  # and whether each is called
    elementwise: bool  # as far as its syntax shows
    levelled: str | None  # the column, if the factor is just C(column, ...)


class _Compiler(ast.NodeTransformer):
    def __init__(self, code: Code, available: Container[str]) -> None:
        self.code, self.available = code, available
        self.columns: dict[str, None] = {}
        self.names: dict[str, bool] = {}
        self.calls, self.elementwise = 0, True

    def visit(self, node: ast.AST) -> Any:
        name = spelling(node, self.code)
        if name and (name in self.available or isinstance(node, ast.Call)):
            self.columns[name] = None
            return _wrapped("_column_", ast.Constant(name))
        if isinstance(node, ast.Subscript | ast.Attribute | ast.comprehension | ast.MatMult):
            self.elementwise &= (name or "").split(".")[0] in ("np", "contr")
        return super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        self.names.setdefault(node.id, False)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        module = isinstance(node.value, ast.Name) and node.value.id in ("np", "pd", "contr")
        node.value = self.visit_Name(node.value) if module else self.visit(node.value)  # type: ignore[arg-type]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        helper = "_truth_" if isinstance(node.op, _LOGICAL) else "_number_"
        left, right = (_wrapped(helper, self.visit(side)) for side in (node.left, node.right))
        return ast.BinOp(left, self.visit(node.op), right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        helper = "_truth_" if isinstance(node.op, ast.Invert) else "_number_"
        return ast.UnaryOp(node.op, _wrapped(helper, self.visit(node.operand)))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.calls += 1
        place, function = ast.Constant(self.calls), node.func
        if isinstance(function, ast.Name):  # so a column named `scale` hides no function
            self.names[function.id] = True
        else:
            function = self.visit(function)
        call = _wrapped("_call_", place, function, *map(self.visit, node.args))
        call.keywords = [self.visit(keyword) for keyword in node.keywords]
        return call


@lru_cache(maxsize=1024)
def _compile(code: Code, available: frozenset[str]) -> Program:
    tree, compiler = syntax(code), _Compiler(code, available)
    body = ast.fix_missing_locations(ast.Expression(compiler.visit(copy.deepcopy(tree))))
    local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    levelled = None
    match tree:
        case ast.Call(func=ast.Name(id="C" | "factor"), args=[first, *_]):
            levelled = spelling(first, code)
    return Program(
        compile(body, "<formula>", "eval"),
        tuple(compiler.columns),
        {name: called for name, called in compiler.names.items() if name not in local},
        compiler.elementwise,
        levelled if levelled in compiler.columns else None,
    )


@dataclass(frozen=True)
class Module:
    """A module by its name, which can be pickled."""

    name: str

    def resolve(self) -> ModuleType:
        return importlib.import_module(self.name)


@dataclass(frozen=True)
class Expression:
    """A factor bound to its columns and to the caller's objects.

    Attributes
    ----------
    objects : dict
        What the factor takes from the caller: functions, modules and constants.
    state : dict
        What its transforms learned from the fitted rows, by each call's place in the code.
    rowwise : bool
        Whether a row's value is the same alone as in any batch.
    """

    code: Code
    columns: tuple[str, ...]
    objects: Mapping[str, Any] = field(default_factory=dict)
    centred: bool = True
    state: dict[int, dict[str, Any]] = field(default_factory=dict)
    rowwise: bool = True

    @property
    def name(self) -> str:
        return self.code.name

    @property
    def is_column(self) -> bool:
        return self.code.is_name

    @property
    def program(self) -> Program:
        return _compile(self.code, frozenset(self.columns))

    def __call__(self, frame: Frame, seen: list[Any] | None = None) -> Any:
        """Evaluate the factor, and note in ``seen`` each function that it calls."""
        if self.is_column:
            return frame[self.columns[0]]
        program = self.program

        def column(name: str) -> Any:
            return frame[name] if name == program.levelled else frame[name].series(name)

        def call(place: int, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
            if seen is not None:
                seen.append(function)
            if isinstance(function, np.ufunc):
                args = tuple(map(_number, args))
            if getattr(function, "__is_stateful_transform__", False):
                options["_state"] = self.state.setdefault(place, {})
            return function(*args, **options)

        scope: dict[str, Any] = {
            "_column_": column,
            "_call_": call,
            "_number_": _number,
            "_truth_": _truth,
        }
        for name in program.names:
            value = self.objects[name] if name in self.objects else _builtin(name, self.centred)
            scope[name] = value.resolve() if isinstance(value, Module) else value
        try:
            return eval(program.bytecode, scope)
        except InputError:
            raise
        except Exception as error:
            text = [name for name in self.columns if not frame[name].is_numeric]
            hint = "".join(
                f" Column {name!r} holds {frame[name].kind} values, such as "
                f"{frame[name].series(name).iloc[0]!r}."
                for name in text[: min(frame.size, 2)]
            )
            reason = str(error).rstrip(".")
            if "truth value" in reason:
                reason = "join conditions with & and |, as in (a > 1) & (b > 2)"
            raise FormulaError(f"{self.name!r} cannot be evaluated: {reason}.{hint}") from error

    def learn(self, frame: Frame) -> tuple["Expression", Any, bool]:
        """Return the factor with its state learned, its values, and whether they need a check.

        The check, for a call to anything not known to work row by row, is the caller's to make.
        """
        if self.is_column:
            return self, self(frame), False
        fresh, seen = replace(self, state={}), list[Any]()
        return fresh, fresh(frame, seen), self.is_doubtful(seen)

    def is_doubtful(self, seen: list[Any]) -> bool:
        """Say whether the factor, having called ``seen``, might not work row by row."""
        known = [*BUILTIN.values(), *UNCENTRED.values(), np.where, np.clip]
        safe = all(isinstance(f, np.ufunc) or any(f is g for g in known) for f in seen)
        return not (safe and self.program.elementwise)


def provided(name: str) -> Any:
    """Return what the formula language itself means by a name, or None."""
    return _PROVIDED.get(name)


def _builtin(name: str, centred: bool) -> Any:
    if not centred and name in UNCENTRED:
        return UNCENTRED[name]
    return _PROVIDED.get(name, getattr(builtins, name, None))


class Scope:
    """What the names in a formula can mean: the table's columns, then the caller's variables."""

    def __init__(self, table: Table, context: Mapping[str, Any]) -> None:
        self.table, self.context = table, context

    def _is_column(self, name: str) -> bool:
        """A caller's array with one value for each row is a column too."""
        if name in self.table:
            return True
        value = self.context.get(name)
        return isinstance(value, np.ndarray | pd.Series) and value.shape == (len(self.table),)

    def column(self, name: str) -> Column:
        """Read a column that `bind` found."""
        if name in self.table or name not in self.context:
            return self.table[name]
        return self.table.beside(self.context[name], name)

    def _unknown(self, name: str) -> DataError:
        return DataError(f"The data has no column {name!r}. {nearest(name, self.table.names)}")

    def bind(self, code: Code, centred: bool = True) -> Expression:
        """Resolve a factor's names, keeping only those of the caller's that it uses."""
        if code.is_name:
            if not self._is_column(code.name):
                raise self._unknown(code.name)
            return Expression(code, (code.name,))
        program = _compile(code, frozenset(filter(self._is_column, _spellings(code))))
        objects: dict[str, Any] = {}
        for name, called in program.names.items():
            spelt, builtin = code.resolve(name), _builtin(name, centred)
            value = self.context.get(spelt)
            if spelt in self.context and name not in _RESERVED and (callable(value) or not called):
                if isinstance(value, ModuleType):
                    objects[name] = Module(value.__name__)
                elif value is not builtin:
                    objects[name] = value if callable(value) else copy.deepcopy(value)
            elif builtin is None and called:
                advice = _IN_PLACE_OF.get(spelt) or nearest(spelt, BUILTIN)
                raise FormulaError(f"There is no function {spelt!r}. {advice}")
            elif builtin is None:
                raise self._unknown(spelt)
        if not program.columns:
            raise FormulaError(
                f"{code.name!r} uses no column of the data. "
                + nearest(_spellings(code)[-1] if _spellings(code) else "", self.table.names)
            )
        return Expression(code, program.columns, objects, centred)
