"""Which columns each term has, what they are called, and how they are stored.

All of it depends on the formula and the levels alone, so it is cached between fits.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Computed, Matrix, compact, dense
from glmstats.caching import cached_property
from glmstats.data import limits
from glmstats.data.design import Layout
from glmstats.errors import DataError, FormulaError, LimitError
from glmstats.formula import marginality
from glmstats.formula.contrasts import Coding, Contrasts
from glmstats.formula.factors import Factor

T = TypeVar("T")
MEAN = "mean"  # the name of the first equation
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

    ``numeric`` lists (factor, column). The ``categorical`` factors have ``sizes`` levels, and the
    first varies fastest. A ``binary`` strip is one column, in which each of them is 0 or 1.
    """

    categorical: tuple[int, ...]
    numeric: tuple[tuple[int, int], ...]
    coding: Matrix | None
    position: Array
    binary: bool = False
    sizes: tuple[int, ...] = ()

    @property
    def is_dense(self) -> bool:
        """Whether it is always stored as numbers, and never as cells."""
        return self.binary or not self.categorical

    def joint(self, codes: Any) -> Computed:
        """Return each row's cell, given each factor's codes."""
        cell = codes[self.categorical[-1]]
        for f, size in zip(self.categorical[-2::-1], self.sizes[-2::-1], strict=True):
            cell = np.multiply(cell, size, dtype=np.int32)
            cell += codes[f]
        return cell

    @cached_property
    def table(self) -> Array:
        """The coding, dense, by column and cell."""
        return np.ascontiguousarray(dense(self.coding).T)


class Formula(NamedTuple, Generic[T]):
    """One equation's terms, each as the factors that it crosses.

    Its ``offsets`` become columns of X. The first equation has none here, because its offset can
    also be given outside the formula, and so has an array of its own.
    """

    equation: str
    terms: tuple[tuple[T, ...], ...]
    offsets: tuple[T, ...] = ()


@dataclass(frozen=True, eq=False)
class RightSide:
    """The columns of X that one equation uses, in its own order.

    Attributes
    ----------
    intercept : tuple of (int, float) or None
        The position and the value of its constant column.
    terms, factors, strips : dict
        By each term's name: its columns, the factors that it crosses, and how it is stored.
    offsets : tuple of int
        Further columns, which have a coefficient of 1.
    """

    columns: Array
    intercept: tuple[int, float] | None = None
    terms: Mapping[str, Array] = field(default_factory=dict)
    factors: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    strips: Mapping[str, tuple[Strip, ...]] = field(default_factory=dict)
    offsets: tuple[int, ...] = ()


@dataclass(frozen=True)
class Structure:
    """The columns of X, and those that each equation uses."""

    names: tuple[str, ...]
    sides: dict[str, RightSide]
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
                    coding, sizes = sparse.hstack(codings, format="csr"), self._sizes(factors)
                    merged[i] = Strip(factors, (), coding, position, sizes=sizes)
                    break
            else:
                merged.append(strip)
        return merged + groups

    def _sizes(self, factors: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(self.sizes[f] for f in factors)

    def _cells(self, factors: tuple[int, ...]) -> int:
        return math.prod(self._sizes(factors))

    def _widened(self, strip: Strip, factors: tuple[int, ...]) -> Matrix:
        """Return a strip's coding for the joint cells of more factors."""
        shape = self._sizes(factors)
        codes = np.unravel_index(np.arange(math.prod(shape)), shape, order="F")
        return strip.coding[strip.joint(dict(zip(factors, codes, strict=True)))]  # type: ignore[index]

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


def _parts(terms: tuple[tuple[int, ...], ...], shapes: tuple[Shape, ...]) -> dict[str, Any]:
    """Return the parts of each term that give its formula full rank, by the term's name."""
    _check_size(terms, shapes)
    labels = [":".join(shapes[f].name for f in term) or "Intercept" for term in terms]
    found, sizes, total = {}, {}, 0
    spans = [shape.spans_intercept for shape in shapes]
    for label, parts in zip(labels, marginality.parts(terms, spans), strict=True):
        if label in found:
            raise FormulaError(f"Two columns of the model are named {label!r}. Rename one.")
        found[label] = parts
        sizes[label] = sum(math.prod(shapes[f].width(r) for f, r in part) for part in parts)
        if (total := total + sizes[label]) > limits.COEFFICIENTS:
            raise too_wide(sizes)
    return found


@dataclass
class _Columns:
    """Collects the columns of X. Those that several equations use are made once."""

    shapes: tuple[Shape, ...]
    names: list[str] = field(default_factory=list)
    made: dict[Any, tuple[list[Strip], range]] = field(default_factory=dict)

    def add(self, part: marginality.Part) -> tuple[list[Strip], range]:
        """Return the strips and the positions of a part of a term."""
        if (key := tuple(part)) not in self.made:
            shapes, start = self.shapes, len(self.names)
            columns = [shapes[f].columns(reduced) for f, reduced in part]
            binary = all(shapes[f].indicator and r for f, r in part if shapes[f].categorical)
            crossed = product(*(c[0] for c in reversed(columns)))
            self.names += [":".join(reversed(pieces)) or "Intercept" for pieces in crossed]
            self.made[key] = _strips(part, columns, start, binary), range(start, len(self.names))
        return self.made[key]

    def side(self, formula: Formula[int]) -> RightSide:
        """Add a formula's columns."""
        terms, strips = {}, {}
        for label, parts in _parts(formula.terms, self.shapes).items():
            added = [self.add(part) for part in parts]
            terms[label] = np.array([j for _, at in added for j in at], dtype=np.intp)
            strips[label] = tuple(strip for some, _ in added for strip in some)
        columns = np.concatenate([np.empty(0, np.intp), *terms.values()])
        if (twice := (names := pd.Index(self.names)[columns]).duplicated()).any():
            raise FormulaError(
                f"Two columns of the model are named {names[twice][0]!r}. Rename one."
            )
        for shape in map(self.shapes.__getitem__, formula.offsets):
            if shape.labels is not None:
                raise DataError(f"{shape.name!r} must be one column of numbers.")
        offsets = tuple(self.add([(f, False)])[1][0] for f in formula.offsets)
        intercept = (int(columns[0]), 1.0) if () in formula.terms[:1] else None
        factors = dict(zip(terms, formula.terms, strict=True))
        return RightSide(columns, intercept, terms, factors, strips, offsets)


@lru_cache(maxsize=64)
def structure(formulas: tuple[Formula[int], ...], shapes: tuple[Shape, ...]) -> Structure:
    """Lay out the columns of some formulas, whose factors are places in ``shapes``."""
    columns = _Columns(shapes)
    sides = {formula.equation: columns.side(formula) for formula in formulas}
    strips = tuple(strip for some, _ in columns.made.values() for strip in some)
    levels = tuple(len(shape.labels or ()) for shape in shapes)
    return Structure(tuple(columns.names), sides, strips, levels)


def _strips(
    part: marginality.Part, columns: list[tuple[list[str], Matrix | None]], start: int, binary: bool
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
            tuple(C.shape[0] for C in codings),
        )
        for pick in product(*choices)
    ]
