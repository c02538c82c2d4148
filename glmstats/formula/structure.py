"""Which columns each term has, what they are called, and how they are stored.

All of it depends on the formula and the levels alone, so it is cached between fits.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, dense
from glmstats.data import limits
from glmstats.data.design import Layout
from glmstats.errors import DataError, FormulaError, LimitError
from glmstats.formula import marginality as margins
from glmstats.formula.contrasts import Coding, Contrasts
from glmstats.formula.factors import Factor
from glmstats.lazy import cached_property

MERGED_CELLS = 400  # small factors share one code up to this many cells: fewer pairs to count


@dataclass(frozen=True)
class Shape:
    """What the structure needs to know of a factor."""

    name: str
    labels: tuple[str, ...] | None  # of its levels or its columns
    categorical: bool
    spans_intercept: bool
    contrasts: Contrasts | None = None
    indicator: bool = False

    @staticmethod
    def of(factor: Factor) -> "Shape":
        if factor.levels is None:
            return Shape(factor.name, factor.fields, False, factor.spans_intercept)
        labels = tuple(map(str, factor.levels))
        return Shape(factor.name, labels, True, True, factor.contrasts, factor.indicator)

    def width(self, reduced: bool) -> int:
        """Return the most columns that the factor has, in full or reduced."""
        most = len(self.labels or "x") - reduced
        return max(most, len(self.contrasts.reduced.labels)) if self.contrasts else most

    def columns(self, reduced: bool) -> tuple[list[str], Matrix | None]:
        """Return the names of the factor's columns, and its coding matrix if it has levels."""
        if self.labels is None:
            return [self.name], None
        if not self.categorical:
            return [f"{self.name}[{label}]" for label in self.labels[reduced:]], None
        if self.contrasts is None:
            coding = Coding.treatment(self.labels, reduced)
        else:
            coding = self.contrasts.reduced if reduced else self.contrasts.full
        return [self.name] if self.indicator and reduced else coding.names(self.name), coding.matrix


@dataclass(frozen=True)
class Strip:
    """Columns of X that are one coding of some factors' joint cells, times some numeric columns.

    ``numeric`` lists (factor, column). The first of the ``categorical`` factors varies fastest.
    A ``binary`` strip is one column, in which each of them stands as 0 or 1.
    """

    categorical: tuple[int, ...]
    numeric: tuple[tuple[int, int], ...]
    coding: Matrix | None
    position: Array
    binary: bool = False

    @property
    def is_dense(self) -> bool:
        """Whether it is always stored as numbers, and never as cells."""
        return self.binary or not self.categorical

    @cached_property
    def table(self) -> Array:
        """The coding, dense, by column and cell."""
        return np.ascontiguousarray(dense(self.coding).T)


@dataclass(frozen=True)
class Structure:
    """The columns of X.

    Attributes
    ----------
    terms : dict
        The positions of each term's columns, by the term's name.
    factors : dict
        The factors in each term, by their place in the encoder.
    """

    names: tuple[str, ...]
    terms: dict[str, Array]
    factors: dict[str, tuple[int, ...]]
    strips: tuple[Strip, ...]
    sizes: tuple[int, ...] = field(repr=False)  # each factor's number of levels

    @cached_property
    def expanded(self) -> Layout:
        """The layout in which every column is numeric."""
        position = np.concatenate([np.empty(0, np.intp), *(s.position for s in self.strips)])
        return Layout(position, len(position))

    @cached_property
    def groups(self) -> list[Strip]:
        """The strips that have cells, with the small ones merged."""
        groups = [s for s in self.strips if not s.is_dense and s.numeric]
        merged: list[Strip] = []
        plain = (s for s in self.strips if not s.is_dense and not s.numeric)
        for strip in sorted(plain, key=lambda s: -self._cells(s.categorical)):
            for i, other in enumerate(merged):
                factors = tuple(dict.fromkeys(other.categorical + strip.categorical))
                if factors == other.categorical or self._cells(factors) <= MERGED_CELLS:
                    codings = [self._widened(s, factors) for s in (other, strip)]
                    position = np.concatenate([other.position, strip.position])
                    merged[i] = Strip(factors, (), sparse.hstack(codings, format="csr"), position)
                    break
            else:
                merged.append(strip)
        return merged + groups

    def _cells(self, factors: tuple[int, ...]) -> int:
        return math.prod(self.sizes[f] for f in factors)

    def _widened(self, strip: Strip, factors: tuple[int, ...]) -> Matrix:
        """Return a strip's coding for the joint cells of more factors."""
        shape = [self.sizes[f] for f in factors]
        codes = np.unravel_index(np.arange(math.prod(shape)), shape, order="F")
        return strip.coding[self.joint(strip, dict(zip(factors, codes, strict=True)))]  # type: ignore[index]

    def joint(self, strip: Strip, codes: Any) -> Array:
        """Return each row's cell in a strip, given each factor's codes."""
        cell = codes[strip.categorical[-1]]
        for f in strip.categorical[-2::-1]:
            cell = np.multiply(cell, self.sizes[f], dtype=np.int32)
            cell += codes[f]
        return cell

    @cached_property
    def coded(self) -> Layout:
        """The layout in which factors stay as codes."""
        numeric = [s.position for s in self.strips if s.is_dense]
        position = np.concatenate(
            [np.empty(0, np.intp), *numeric, *(g.position for g in self.groups)]
        )
        codings = tuple(compact(g.coding) for g in self.groups)
        return Layout(position, len(numeric), codings, tuple(g.categorical for g in self.groups))


def _check_size(terms: tuple[tuple[int, ...], ...], shapes: tuple[Shape, ...]) -> None:
    """Refuse too many columns before any is named, by a count that is never too high."""
    for shape in shapes:
        if shape.categorical and len(shape.labels or ()) < 2:
            raise DataError(
                f"{shape.name!r} has a single level, {(shape.labels or '?')[0]!r}, in the rows "
                "used, so its effect cannot be estimated. Remove it from the formula."
            )
    widths = [s.width(s.spans_intercept) for s in shapes]
    sizes = {term: math.prod(widths[f] for f in term) for term in terms}
    for term in terms:
        if sum(shapes[f].spans_intercept for f in term) > limits.FACTORS_IN_A_TERM:
            name = ":".join(shapes[f].name for f in term)
            raise LimitError(
                f"{name!r} crosses over {limits.FACTORS_IN_A_TERM} factors, the limit."
            )
    if sum(sizes.values()) > limits.COEFFICIENTS:
        raise too_wide({":".join(shapes[f].name for f in t): n for t, n in sizes.items()})


def too_wide(sizes: dict[str, int]) -> LimitError:
    """Return the error for a model with these numbers of coefficients in its terms."""
    largest = max(sizes, key=sizes.__getitem__)
    return LimitError(
        f"The model has {sum(sizes.values()):,} coefficients or more, and the limit is "
        f"{limits.COEFFICIENTS:,}. The largest term, {largest!r}, has {sizes[largest]:,}. If that "
        "is an identifier, leave it out or cluster by it; otherwise group its rare levels."
    )


@lru_cache(maxsize=64)
def structure(terms: tuple[tuple[int, ...], ...], shapes: tuple[Shape, ...]) -> Structure:
    """Lay out the columns of the terms, whose factors are places in ``shapes``."""
    _check_size(terms, shapes)
    labels = [":".join(shapes[f].name for f in term) or "Intercept" for term in terms]
    scopes, sizes, total = [], {}, 0
    for label, parts in zip(
        labels, margins.parts(terms, [s.spans_intercept for s in shapes]), strict=True
    ):
        scopes.append(parts)
        sizes[label] = sum(math.prod(shapes[f].width(r) for f, r in part) for part in parts)
        if (total := total + sizes[label]) > limits.COEFFICIENTS:
            raise too_wide(sizes)
    names: list[str] = []
    strips: list[Strip] = []
    positions = {}
    for label, parts in zip(labels, scopes, strict=True):
        start = len(names)
        for part in parts:
            columns = [shapes[f].columns(reduced) for f, reduced in part]
            binary = all(shapes[f].indicator and r for f, r in part if shapes[f].categorical)
            strips += _strips(part, columns, len(names), binary)
            crossed = product(*(c[0] for c in reversed(columns)))
            names += [":".join(reversed(pieces)) or "Intercept" for pieces in crossed]
        positions[label] = np.arange(start, len(names))
    if len(set(names)) < len(names):
        twice = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise FormulaError(f"Two columns of the model are named {twice!r}. Rename one.")
    levels = tuple(len(shape.labels or ()) for shape in shapes)
    factors = dict(zip(labels, terms, strict=True))
    return Structure(tuple(names), positions, factors, tuple(strips), levels)


def _strips(
    part: margins.Part, columns: list[tuple[list[str], Matrix | None]], start: int, binary: bool
) -> list[Strip]:
    """Cut a part of a term into one strip for each product of its numeric columns."""
    widths = [len(names) for names, _ in columns]
    position: Array = start + np.arange(math.prod(widths)).reshape(widths, order="F")
    codings = [C for _, C in columns if C is not None]
    coding = reduce(lambda A, B: sparse.kron(B, A, format="csr"), codings) if codings else None
    categorical = tuple(f for (f, _), (_, C) in zip(part, columns, strict=True) if C is not None)
    choices: list[Any] = [range(len(names)) if C is None else [slice(None)] for names, C in columns]
    return [
        Strip(
            categorical,
            tuple((f, j + r) for (f, r), j in zip(part, pick, strict=True) if isinstance(j, int)),
            coding,
            np.ravel(position[pick], order="F"),
            binary,
        )
        for pick in product(*choices)
    ]
