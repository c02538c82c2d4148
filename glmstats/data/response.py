"""The left side of a model, as columns that a family has yet to interpret."""

import ast
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from glmstats.arrays import Array
from glmstats.data import factors
from glmstats.data.columns import Column
from glmstats.data.expressions import Expression, syntax
from glmstats.data.formula import Code
from glmstats.data.frame import Frame, require_finite
from glmstats.errors import DataError, FormulaError


@dataclass(frozen=True)
class Response:
    """One column, or the two of successes and failures."""

    name: str
    parts: tuple[Column, ...]

    def take(self, rows: Array) -> "Response":
        return replace(self, parts=tuple(part.take(rows) for part in self.parts))

    def equals(self, other: "Response") -> bool:
        """Say whether two responses hold the same numbers or labels."""
        return all(
            np.array_equal(a.with_levels(b.levels).values, b.values)
            for a, b in zip(self.parts, other.parts, strict=True)
        )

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

    def no_trials(self) -> Array:
        """Mark the rows with neither successes nor failures."""
        if len(self.parts) != 2:
            return np.False_
        return np.logical_and(*(part.numbers(self.name) == 0 for part in self.parts))


@lru_cache(maxsize=256)
def parts_of(left: Code, paired: bool) -> tuple[Code, ...]:
    """Split ``cbind(s, f)``, and also ``s + f`` for a family that takes a pair."""
    if left.is_name:
        return (left,)
    match syntax(left):
        case ast.Call(func=ast.Name(id="cbind"), args=nodes, keywords=keywords):
            nodes = [*nodes, *(keyword.value for keyword in keywords)]
        case ast.BinOp(left=first, op=ast.Add(), right=second) if paired:
            if isinstance(first, ast.BinOp) and isinstance(first.op, ast.Add):
                raise FormulaError(
                    f"{left.name!r} has more than successes and failures. Write cbind(s, f), "
                    "or put a sum inside I(...)."
                )
            nodes = [first, second]
        case node:
            nodes = [node]
    return tuple(Code(ast.unparse(n), isinstance(n, ast.Name), left.aliases) for n in nodes)


def evaluate(name: str, expressions: tuple[Expression, ...], frame: Frame) -> Response:
    """Evaluate the left side. Its transforms learn from these rows, unless they have a state."""
    parts = []
    for expression in expressions:
        raw = expression(frame) if expression.state else expression.learn(frame)[1]
        value = factors.normalise(raw, expression, frame)
        parts += [Column(v, "real") for v in value.values()] if isinstance(value, dict) else [value]
    return Response(name, tuple(parts))
