"""The left side of a model, as columns that a family has yet to interpret."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.data.columns import REAL, Column
from glmstats.data.frame import Frame, require_finite
from glmstats.data.labels import place_of, places
from glmstats.errors import DataError, FormulaError
from glmstats.formula import factors
from glmstats.formula.algebra import is_offset
from glmstats.formula.code import WORD, Code, code_of, read_tree, shown
from glmstats.formula.contrasts import reference_of
from glmstats.formula.expressions import Expression
from glmstats.formula.functions import Levels


@dataclass(frozen=True)
class Response:
    """One column, or the two of successes and failures.

    ``stated`` says whether the formula chose the order of its levels, or a reference among them.
    """

    name: str
    parts: tuple[Column, ...]
    stated: Literal["order", "reference"] | None = None

    def take(self, rows: Array) -> "Response":
        return replace(self, parts=tuple(part.take(rows) for part in self.parts))

    def equals(self, other: "Response") -> bool:
        """Say whether two responses hold the same numbers or labels."""
        return all(
            np.array_equal(a.with_levels(b.levels).values, b.values)
            for a, b in zip(self.parts, other.parts, strict=True)
        )

    def require_reference(self) -> None:
        """Refuse a stated reference that no row holds. One partition of the rows may lack it."""
        if self.stated == "reference" and not (self.column.values == 0).any():
            place_of(self.column.levels[0], self.column.labels().levels, self.name)

    @property
    def column(self) -> Column:
        """The response, where it must be a single column."""
        if len(self.parts) != 1:
            raise DataError(
                f"The response {self.name!r} has {len(self.parts)} columns. Two columns are "
                "successes and failures, for family=Binomial(); other families take one."
            )
        return self.parts[0]

    def numbers(self, part: int | None = None) -> Array:
        """Return finite numbers, or say why the response is not that."""
        values = (self.column if part is None else self.parts[part]).numbers(self.name)
        require_finite(values, self.name)
        return values

    def no_trials(self) -> Computed:
        """Mark the rows with neither successes nor failures."""
        if len(self.parts) != 2:
            return np.False_
        return np.logical_and(*(part.numbers(self.name) == 0 for part in self.parts))


def name_of(left: str) -> str:
    """Return the name of the response, given the left side of a formula."""
    return (
        left[1:-1]
        if re.fullmatch("`[^`]+`", left)
        else " ".join(left.replace("^", "**").splitlines())
    )


@lru_cache(maxsize=256)
def parts_of(left: str, paired: bool) -> tuple[Code, ...]:
    """Split ``cbind(s, f)``, and also ``s + f`` for a family that takes a pair."""
    if re.fullmatch(WORD, left):
        return (Code(left, True),)
    tree, aliases = read_tree(left)
    match tree:
        case ast.Call(func=ast.Name(id="cbind"), args=nodes, keywords=keywords):
            nodes = [*nodes, *(keyword.value for keyword in keywords)]
        case ast.BinOp(left=first, op=ast.Add(), right=second) if paired:
            if isinstance(first, ast.BinOp) and isinstance(first.op, ast.Add):
                raise FormulaError(
                    f"{shown(left)} has more than successes and failures. Write cbind(s, f), "
                    "or put a sum inside I(...)."
                )
            nodes = [first, second]
        case ast.Set(elts=[node]) | node:  # braces are I(...)
            nodes = [node]
    parts = tuple(code_of(node, aliases) for node in nodes)
    if not parts or any(map(is_offset, parts)):
        raise FormulaError(f"{shown(left)} is not a response. Name a column before the ~.")
    return parts


def _in_stated_order(column: Column, asked: Levels, name: str) -> Column:
    """Obey ``levels=`` and ``Treatment(...)``, which decide the event or the reference class."""
    if asked.levels is not None:
        levels = factors.listed_levels(asked, column.labels().levels, name)
        if column.gaps().any():
            raise DataError(f"{name!r} gives some rows no level. List every level that occurs.")
        column = replace(column.with_levels(levels), ordered=True)
    if asked.contrasts is None:
        return column
    if not (reference := reference_of(asked.contrasts)):
        raise FormulaError(
            f"{name!r} gives the response contrasts, which only a term can have. To choose the "
            "first level, write C(y, Treatment('a')) or C(y, levels=[...])."
        )
    first = places(reference, column.levels)[0]
    others = (level for i, level in enumerate(column.levels) if i != first)
    return column.with_levels((column.levels[first] if first >= 0 else reference[0], *others))


def of_values(name: str, evaluated: Sequence[tuple[Any, factors.Value]]) -> Response:
    """Return the response, given what each of its parts returned and the normal form of that."""
    parts: list[Column] = []
    stated: Literal["order", "reference"] | None = None
    for raw, value in evaluated:
        own = list(map(REAL.holding, value.values())) if isinstance(value, dict) else [value]
        if isinstance(raw, Levels) and (raw.levels is not None or raw.contrasts is not None):
            own = [_in_stated_order(own[0], raw, name)]
            stated = "order" if raw.contrasts is None else "reference"
        parts += own
    return Response(name, tuple(parts), stated)


def evaluate(
    name: str, expressions: Sequence[Expression], frame: Frame, new: bool = False
) -> Response:
    """Evaluate the left side. Transforms without a state learn from these rows, unless ``new``."""
    if new and not all(e.rowwise for e in expressions):
        raise factors.not_rowwise(name, "it cannot be applied to new rows")
    raw = [e(frame) if new or e.state else e.learn(frame)[1] for e in expressions]
    pairs = zip(raw, expressions, strict=True)
    return of_values(name, [(r, factors.normalise(r, e, frame)) for r, e in pairs])
