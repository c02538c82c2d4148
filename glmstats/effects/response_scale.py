"""Undo a transform of the response, as in ``log(y) ~ x``."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from glmstats.arrays import Array, Numbers
from glmstats.data.sources import Block
from glmstats.fitted.fit import Fit
from glmstats.formula.algebra import sides
from glmstats.formula.code import Code, spelling, syntax
from glmstats.formula.response import parts_of


class BackStep(NamedTuple):
    """One operation on the way back to the response: v + c, cv, vᶜ, or a function of v."""

    kind: Literal["add", "times", "power", "exp", "log", "sin", "expit"]
    c: float = 1.0

    @property
    def domain(self) -> tuple[float, float]:
        """The values that the transform which this undoes can have."""
        if self.kind == "sin":
            return -np.pi / 2, np.pi / 2
        return 0.0 if self.kind in ("power", "log") else -np.inf, np.inf

    def __call__(self, v: Array) -> tuple[Array, Numbers]:
        """Return the value and the derivative."""
        match self:
            case "add", c:
                return v + c, 1.0
            case "times", c:
                return c * v, c
            case "power", c:
                return v**c, c * v ** (c - 1)
            case "exp", _:
                return np.exp(v), np.exp(v)
            case "log", _:
                return np.log(v), 1 / v
            case "sin", _:
                return np.sin(v), np.cos(v)
        return special.expit(v), special.expit(v) * special.expit(-v)


def _antilog(base: float) -> list[BackStep]:
    return [BackStep("times", math.log(base)), BackStep("exp")]


_INVERSES = {
    "I": [],
    "log": [BackStep("exp")],
    "log2": _antilog(2),
    "log10": _antilog(10),
    "log1p": [BackStep("exp"), BackStep("add", -1)],
    "exp": [BackStep("log")],
    "expm1": [BackStep("add", 1), BackStep("log")],
    "sqrt": [BackStep("power", 2)],
    "cbrt": [BackStep("power", 3)],
    "square": [BackStep("power", 0.5)],
    "reciprocal": [BackStep("power", -1)],
    "arcsin": [BackStep("sin")],
    "asin": [BackStep("sin")],
    "logit": [BackStep("expit")],
}
_STANDARDISED = ("scale", "center", "standardize")
_ARITHMETIC: dict[type[ast.AST], Callable[[float, float], float]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}


def _number(node: ast.AST) -> float | None:
    """Return the value of arithmetic on literals."""
    match node:
        case ast.Constant(value=int(c) | float(c)):
            return float(c)
        case ast.UnaryOp(op=ast.USub(), operand=inner) if (a := _number(inner)) is not None:
            return -a
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            if (b := _number(right)) is not None and (a := _number(left)) is not None:
                return float(_ARITHMETIC[type(op)](a, b))
    return None


def _function(node: ast.AST, code: Code) -> str | None:
    """Return the name of the function that a node calls, without any module's."""
    name = spelling(node.func, code) if isinstance(node, ast.Call) else None
    return name and name.rpartition(".")[2]


def _undo_arithmetic(node: ast.BinOp) -> tuple[list[BackStep], ast.expr] | None:
    a, b = _number(node.left), _number(node.right)
    if b:
        after: dict[type[ast.AST], BackStep] = {
            ast.Add: BackStep("add", -b),
            ast.Sub: BackStep("add", b),
            ast.Mult: BackStep("times", 1 / b),
            ast.Div: BackStep("times", b),
            ast.Pow: BackStep("power", 1 / b),
        }
        return ([after[type(node.op)]], node.left) if type(node.op) in after else None
    if a:
        before: dict[type[ast.AST], list[BackStep]] = {
            ast.Add: [BackStep("add", -a)],
            ast.Sub: [BackStep("times", -1), BackStep("add", a)],
            ast.Mult: [BackStep("times", 1 / a)],
            ast.Div: [BackStep("power", -1), BackStep("times", a)],
        }
        return (before[type(node.op)], node.right) if type(node.op) in before else None
    return None


def _undo(node: ast.expr, code: Code) -> tuple[list[BackStep], ast.expr] | None:
    """Return the steps that undo the outermost operation, and what it was applied to."""
    name = _function(node, code)
    match node:
        case ast.Call(args=[inner], keywords=[]) if name in _INVERSES:
            return _INVERSES[name], inner
        case (
            ast.Call(args=[inner, c], keywords=[])
            | ast.Call(args=[inner], keywords=[ast.keyword(arg="base", value=c)])
        ) if number := _number(c):
            if name == "log":
                return _antilog(number), inner
            if name == "power":
                return [BackStep("power", 1 / number)], inner
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return [BackStep("times", -1)], inner
        case ast.BinOp():
            return _undo_arithmetic(node)
    return None


@dataclass(frozen=True)
class ResponseScale:
    """The way from the left side of the formula back to what it transforms.

    Attributes
    ----------
    fitted, name : str
        The left side, and what the ``steps`` lead back to.
    is_opaque : bool
        Whether that is still inside a function that cannot be undone.
    """

    fitted: str
    name: str
    steps: tuple[BackStep, ...] = ()
    is_opaque: bool = False

    def __call__(self, v: Array, clip: bool = False) -> tuple[Array, Numbers]:
        """Return the values and their derivatives, NaN beyond the transform's range or clipped."""
        slope = np.ones(np.shape(v))
        for step in self.steps:
            inside = np.clip(v, *step.domain)
            v, own = step(inside if clip else np.where(inside == v, v, np.nan))
            slope = slope * own
        return v, slope

    def exponent(self, link: str) -> float | None:
        """Return k if a difference d in η is a ratio exp(kd), of means or else of odds."""
        if link not in ("identity", "log"):
            return 1.0 if link == "logit" and not self.steps else None
        k, is_exponential = 1.0, link == "log"
        for kind, c in self.steps:
            if kind == "exp" and not is_exponential:
                is_exponential = True
            elif kind == ("power" if is_exponential else "times"):
                k *= c
            elif kind != ("times" if is_exponential else "add"):
                return None
        return k if is_exponential else None

    @property
    def note(self) -> str:
        """What a reader of back-transformed means must know."""
        if any(step.kind not in ("add", "times") for step in self.steps):
            return f"Back-transformed from {self.fitted}, so these are not arithmetic means."
        if self.steps:
            return f"Back-transformed from {self.fitted}."
        return f"The transform in {self.fitted} cannot be undone." * self.is_opaque


def _standardised(fit: Fit, name: str) -> list[BackStep]:
    """Return the steps back from a column that was centred and scaled, found from its extremes."""

    def ends(block: Block) -> list[Array]:
        assert block.variables is not None
        y = block.variables[name].numbers(name)
        return [np.array([y[i], block.y[i]]) for i in (y.argmin(), y.argmax())] if len(y) else []

    (low, z_low), *_, (high, z_high) = sorted(fit.sample.source.sum(ends), key=lambda e: e[0])
    return [
        BackStep("add", -z_low),
        BackStep("times", (high - low) / (z_high - z_low)),
        BackStep("add", low),
    ]


def _recovers(fit: Fit, scale: ResponseScale, name: str) -> bool:
    """Say whether the steps give the fitted rows their column back, as a root does not if y < 0."""

    def misses(block: Block) -> int:
        assert block.variables is not None
        y = block.variables[name].numbers(name)
        slack = 1e-6 * np.abs(y).max(initial=0)
        return int((~np.isclose(scale(block.y, clip=True)[0], y, atol=slack)).sum())

    return not fit.sample.source.sum(misses)


def response_scale(fit: Fit) -> ResponseScale:
    """Read the transform off the formula. A mere change of units, as in ``y / 1000``, stays."""
    spec, left = fit.spec, fit.spec.response
    if spec.formula is None or fit.family.labels:
        return ResponseScale(left, left)
    code, *failures = parts_of(sides(spec.formula)[0], fit.family.takes_pairs)
    if code.is_name or failures:
        return ResponseScale(left, left)
    node, steps = syntax(code), list[BackStep]()
    while undone := _undo(node, code):
        steps, node = steps + undone[0], undone[1]
    is_linear = all(step.kind in ("add", "times") for step in steps)
    match node:
        case ast.Call(args=[inner, *_]) if not steps and _function(node, code) in _STANDARDISED:
            if (name := spelling(inner, code)) and _is_column(fit, name):
                node, steps, is_linear = inner, _standardised(fit, name), False
    column, name = spelling(node, code), code.spelt(ast.unparse(node))
    is_call = column is None and isinstance(node, ast.Call)
    if is_linear:
        return ResponseScale(left, left, is_opaque=is_call)
    scale = ResponseScale(left, column or name, tuple(steps))
    if column is not None and _is_column(fit, column):
        is_right = _recovers(fit, scale, column)
    else:  # without the column to check against, an even power may have lost a sign
        is_right = not any(kind == "power" and abs(c) < 1 for kind, c in steps)
    return scale if is_right else ResponseScale(left, left, is_opaque=True)


def _is_column(fit: Fit, name: str) -> bool:
    """Say whether the fitted rows hold a column of numbers by this name."""

    def lacks(block: Block) -> int:
        columns = block.variables
        return int(columns is None or name not in columns or not columns[name].is_numeric)

    return not fit.sample.source.sum(lacks)
