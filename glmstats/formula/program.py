"""Compile a factor into steps, and decide from them what a row's value depends on."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from glmstats.data import limits
from glmstats.errors import FormulaError
from glmstats.formula import foreign
from glmstats.formula.code import Code, shown, spelling, syntax, too_deep
from glmstats.formula.functions import ATTRIBUTES, METHODS, PROVIDED, C, factor, relevel
from glmstats.formula.operands import OPERATIONS, Misuse, Operation
from glmstats.formula.operators import DISPLAYS, OPERATORS, chain

_FACTORS = (C, factor, relevel, OPERATIONS["as.factor"])


class Reach(IntEnum):
    """What a value in one row depends on, once the factor has learned from the fitted rows."""

    NOTHING = 0
    ROW = 1
    UNKNOWN = 2  # it has passed through code that is not ours
    BATCH = 3


@dataclass(frozen=True)
class Constant:
    """A literal."""

    value: Any


@dataclass(frozen=True)
class Name:
    """A function or a constant, by its name in the expression's objects."""

    name: str


@dataclass(frozen=True)
class Variable:
    """A column. Its numbers are 64-bit floats, unless they must be ``exact`` or ``native``."""

    name: str
    exact: bool
    native: tuple[str, ...]


@dataclass(frozen=True)
class Apply:
    """An operation on the last ``count`` values, of which the last few have ``keywords``.

    Attributes
    ----------
    place : int
        The key of its state: calls count up from 1 in the order of the text, attributes down.
    varying : tuple of int
        The operands that differ by row.
    single : tuple of int
        The constants that meet those, and so must be single values.
    """

    operation: Operation
    count: int
    keywords: tuple[str, ...]
    place: int
    varying: tuple[int, ...]
    single: tuple[int, ...]


Instruction = Constant | Name | Variable | Apply


@dataclass(frozen=True)
class Program:
    """A factor as steps on a stack of values.

    Attributes
    ----------
    columns, names : tuple of str
        The columns and the other names that it reads.
    called, foreign : frozenset of str
        The names that it calls, and those among them for which no operation stands in.
    levelled : str or None
        The column, if the factor is just C(column, ...).
    settled : bool
        Whether some of its settings, such as levels or knots, are computed from whole columns.
    python : str or None
        Some part of it that is outside the table of operations, and that a file may not hold.
    """

    steps: tuple[Instruction, ...]
    columns: tuple[str, ...]
    names: tuple[str, ...]
    called: frozenset[str]
    foreign: frozenset[str]
    reach: Reach
    levelled: str | None
    settled: bool
    python: str | None

    @property
    def learners(self) -> list[Apply]:
        return [s for s in self.steps if isinstance(s, Apply) and s.operation.learns]


class _Call(NamedTuple):
    """An operation whose operands, which are nodes or ready steps, have yet to be compiled."""

    operation: Operation
    operands: Sequence[Any]
    keywords: tuple[str, ...] = ()
    place: int = 0
    node: ast.AST | None = None


_Reading = tuple[bool, tuple[str, ...]]  # how a column is read: `Variable`'s exact and native


def _reading(own: Operation, exact: bool, native: tuple[str, ...]) -> _Reading:
    """Return how an operation's operands are read, given how its own value will be."""
    exact = own.exact or (exact and own.reach != "settled")
    return exact, native if own in DISPLAYS.values() else own.native


@lru_cache(maxsize=1024)
def _signature(operation: Operation) -> inspect.Signature:
    own = inspect.signature(operation.apply).parameters.values()
    return inspect.Signature([p for p in own if p.name != "_state"])


def _by_row(call: _Call, code: Code) -> list[bool]:
    """Check a call's arguments, and say which of them may differ by row."""
    signature, positional = _signature(call.operation), len(call.operands) - len(call.keywords)
    try:
        signature.bind(*range(positional), **dict.fromkeys(call.keywords))
    except TypeError:
        known = ", ".join(signature.parameters)
        odd = [word for word in call.keywords if word not in signature.parameters]
        raise FormulaError(
            f"In {shown(code.name)}, {call.operation.name.split('.')[-1]} "
            + (f"has no argument {odd[0]!r}" if odd else "is given too few or too many arguments")
            + (f". It takes {known}." if known else ".")
        ) from None
    first, count = list(signature.parameters), call.operation.columns
    is_open = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    named = [word in first[:count] or (is_open and count > len(first)) for word in call.keywords]
    return [i < count for i in range(positional)] + named


@dataclass
class _Compiler:
    """Walks a tree without recursion, since a long sum is a deep one."""

    code: Code
    available: frozenset[str]
    known: Mapping[str, Operation]
    steps: list[Instruction] = field(default_factory=list)
    reaches: list[Reach] = field(default_factory=list)
    called: set[str] = field(default_factory=set)
    foreign: set[str] = field(default_factory=set)
    calls: int = 0
    attributes: int = 0
    settled: bool = False
    python: str | None = None

    def run(self) -> None:
        todo: list[tuple[Any, _Reading, int]] = [(syntax(self.code), (False, ()), 0)]
        while todo:
            node, reading, depth = todo.pop()
            if depth > limits.DEPTH:
                raise too_deep(self.code.name)
            if isinstance(node, _Call):
                self.apply(node)
                continue
            found = self.read(node, reading, depth) if isinstance(node, ast.AST) else node
            if isinstance(found, _Call):
                reading = _reading(found.operation, *reading)
                todo.append((found, reading, depth))
                todo += [(operand, reading, depth + 1) for operand in reversed(found.operands)]
            elif isinstance(found, ast.AST):
                todo.append((found, reading, depth + 1))
            else:
                self.steps.append(found)
                self.reaches.append(Reach.ROW if isinstance(found, Variable) else Reach.NOTHING)

    def refuse(self, what: str) -> FormulaError:
        return FormulaError(f"{shown(self.code.name)} may not hold {what}.")

    def is_outside(self, node: ast.AST) -> bool:
        """Say whether a node is a name, perhaps dotted, that begins with no column."""
        if (name := spelling(node, self.code)) is None or isinstance(node, ast.Call):
            return False
        parts = name.split(".")
        if len(parts) > 1 and parts[0] in ("np", "pd", "contr"):
            return name not in self.available
        return all(".".join(parts[: k + 1]) not in self.available for k in range(len(parts[:20])))

    def read(self, node: ast.AST, reading: _Reading, depth: int) -> Any:
        """Return the step or the call that a node stands for, or another node in its place."""
        name = spelling(node, self.code)
        if name is not None and (name in self.available or isinstance(node, ast.Call)):
            return Variable(name, *reading)
        if name is not None and self.is_outside(node):
            return Name(name)
        match node:
            case ast.Constant(value=value):
                return Constant(value)
            case ast.Call() if not foreign.is_unpacking(node):
                return self.call(node, depth)
            case ast.Attribute():
                return self.attribute(node)
        return self.operator(node) or _display(node) or self.syntax(node)

    def operator(self, node: ast.AST) -> _Call | None:
        """Return the call for arithmetic, logic or a comparison."""
        match node:
            case ast.BinOp(op=op) if type(op) in OPERATORS:
                return _Call(OPERATORS[type(op)], [node.left, node.right])
            case ast.UnaryOp(op=op):
                return _Call(OPERATORS[type(op)], [node.operand])
            case ast.BoolOp(op=op, values=[first, *rest]):
                last = rest[0] if len(rest) == 1 else ast.BoolOp(op, rest)
                return _Call(OPERATORS[type(op)], [first, last])
            case ast.Compare(ops=ops) if all(type(op) in OPERATORS for op in ops):
                return self.comparison(node)
        return None

    def comparison(self, node: ast.Compare) -> _Call:
        tests, operands = [OPERATORS[type(op)] for op in node.ops], [node.left, *node.comparators]
        if len(tests) == 1:
            return _Call(tests[0], operands)
        if any(isinstance(op, ast.In | ast.NotIn) for op in node.ops):
            raise self.refuse("`in` and another comparison in a row. Put one in brackets")
        return _Call(chain, [Constant(tuple(tests)), *operands])

    def call(self, node: ast.Call, depth: int) -> Any:
        self.calls += 1
        keywords = tuple(self.code.resolve(word.arg or "") for word in node.keywords)
        operands, place = [*node.args, *(word.value for word in node.keywords)], self.calls
        if any(word.startswith("_") for word in keywords) or len(set(keywords)) < len(keywords):
            raise self.refuse("a private or a repeated argument")
        if isinstance(node.func, ast.Name) and node.func.id in ("I", "offset"):
            if len(operands) != 1 or keywords:
                raise self.refuse(f"a call of {node.func.id} with other than one argument")
            if node.func.id == "offset" and depth:
                raise self.refuse("an offset inside it. An offset is a term by itself")
            return operands[0]
        # A name that is called is a function, so a column named `scale` hides nothing.
        if isinstance(node.func, ast.Name) or self.is_outside(node.func):
            self.called.add(name := str(spelling(node.func, self.code)))
            own = self.known.get(name)
            by_row = (
                own and own.reach == "summary" and name not in PROVIDED and foreign.is_by_row(node)
            )
            if own is not None and not by_row:
                return _Call(own, operands, keywords, place)
            self.foreign.add(name)
            runner = foreign.runner_for(name, node)
            return _Call(runner, [Name(name), *operands], keywords, place)
        if not isinstance(node.func, ast.Attribute):
            return _Call(foreign.CALL, [node.func, *operands], keywords, place, node)
        target, path = self.method_of(node.func)
        if path in METHODS and "axis" not in keywords:
            return _Call(METHODS[path], [target, *operands], keywords, place)
        runner = foreign.method_runner(path, keywords)
        return _Call(runner, [target, Constant(path), *operands], keywords, place, node)

    def method_of(self, node: ast.Attribute) -> tuple[ast.AST, str]:
        """Split ``g.str.lower`` into g and the path from it."""
        inner = node.value
        is_accessor = isinstance(inner, ast.Attribute) and inner.attr in ("str", "dt", "cat")
        if is_accessor and spelling(inner, self.code) not in self.available:
            return inner.value, f"{inner.attr}.{node.attr}"  # type: ignore[attr-defined]
        return inner, self.code.resolve(node.attr)

    def attribute(self, node: ast.Attribute) -> _Call:
        target, path = self.method_of(node)
        self.attributes -= 1
        if path in ATTRIBUTES:
            return _Call(ATTRIBUTES[path], [target], place=self.attributes)
        return _Call(foreign.attribute_runner(path), [target, Constant(path)], node=node)

    def syntax(self, node: ast.AST) -> _Call:
        """Leave to Python what the table has no operation for, such as a lambda."""
        if isinstance(node, ast.Subscript):
            runner = foreign.subscript_runner(node, self.is_outside(node.value))
            return _Call(runner, [node.value, node.slice], node=node)
        if isinstance(node, ast.Slice):
            parts = [part or Constant(None) for part in (node.lower, node.upper, node.step)]
            return _Call(foreign.SLICE, parts, node=node)
        names = foreign.free_names(node)
        operands = [Constant(_written(node)), Constant(names), *map(ast.Name, names)]
        return _Call(foreign.PYTHON, operands, node=node)

    def apply(self, call: _Call) -> None:
        own, count = call.operation, len(call.operands)
        start = len(self.reaches) - count
        reaches, by_row = self.reaches[start:], _by_row(call, self.code)
        del self.reaches[start:]
        if call.node is not None and self.python is None:
            self.python = self.code.spelt(_written(call.node))
        operands = self.steps[len(self.steps) - count :]
        if own in OPERATORS.values() and all(_is_number(step) for step in operands):
            self.steps[len(self.steps) - count :] = [self.folded(own, operands)]
            self.reaches.append(Reach.NOTHING)
            return
        pairs = list(zip(reaches, by_row, strict=True))
        reach = max((r for r, varies in pairs if varies), default=Reach.NOTHING)
        if any(r for r, varies in pairs if not varies):
            self.settled = True
            reach = reach if own.reach in ("settled", "summary") else Reach.BATCH
        single = [i for i, (r, varies) in enumerate(pairs) if reach and varies and not r]
        if not own.is_ours or own in DISPLAYS.values():
            single = []
        if reach and not own.is_ours:
            reach = max(reach, Reach.UNKNOWN if own.reach == "unknown" else Reach.BATCH)
        if own.reach == "summary":  # of one column; with another as its argument, it is no constant
            reach = Reach.BATCH if any(reaches[1:]) else Reach.NOTHING
        self.reaches.append(reach)
        single = single[own is chain :]
        varying = tuple(i for i, r in enumerate(reaches) if r)
        self.steps.append(Apply(own, count, call.keywords, call.place, varying, tuple(single)))

    def folded(self, own: Callable[..., Any], operands: Sequence[Any]) -> Constant:
        try:
            with np.errstate(all="ignore"):
                value = own(*(step.value for step in operands))
        except (Misuse, OverflowError, TypeError):
            value = np.nan
        if not abs(value + 0) < np.inf:
            raise self.refuse("arithmetic on numbers that has no finite value")
        return Constant(value.item() if isinstance(value, np.generic | np.ndarray) else value)


def _display(node: ast.AST) -> _Call | None:
    """Return the call that builds a list, a tuple, a set or a dict."""
    match node:
        case ast.List() | ast.Tuple() | ast.Set() if not foreign.is_unpacking(node):
            return _Call(DISPLAYS[type(node)], node.elts)
        case ast.Dict(keys=keys, values=values) if None not in keys:
            return _Call(DISPLAYS[ast.Dict], [*keys, *values])
    return None


def _is_number(step: Instruction) -> bool:
    return isinstance(step, Constant) and isinstance(step.value, int | float)


def _written(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except RecursionError:
        return "..."


@lru_cache(maxsize=1024)
def compiled(
    code: Code, available: frozenset[str], known: tuple[tuple[str, Operation], ...] = ()
) -> Program:
    """Compile a factor, given the columns and the names of functions that are in the table."""
    compiler = _Compiler(code, available, dict(known))
    compiler.run()
    steps, first, last = compiler.steps, compiler.steps[0], compiler.steps[-1]
    levelled = None
    if isinstance(last, Apply) and last.operation in _FACTORS and isinstance(first, Variable):
        match syntax(code):
            case ast.Call(args=[argument, *_]) if spelling(argument, code) == first.name:
                levelled = first.name
    return Program(
        tuple(steps),
        tuple({s.name: None for s in steps if isinstance(s, Variable)}),
        tuple({s.name: None for s in steps if isinstance(s, Name)}),
        frozenset(compiler.called),
        frozenset(compiler.foreign),
        compiler.reaches[0],
        levelled,
        compiler.settled,
        compiler.python,
    )
