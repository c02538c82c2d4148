"""The variables of a model, and the way from each of them to the columns of X."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.data.encoders import SPARSE, FormulaEncoder, MatrixEncoder
from glmstats.data.factors import Factor
from glmstats.data.frame import ONES, Frame
from glmstats.data.labels import place_of, places
from glmstats.data.new_rows import EXPOSURE, OFFSET, conform
from glmstats.data.reading import read
from glmstats.data.structure import Strip
from glmstats.errors import DataError, InputError, nearest
from glmstats.inference.specification import Specification

_REAL = Column(np.empty(0), "real")


@dataclass(frozen=True)
class Input:
    """A function of some variables: a factor of the formula, a column of a matrix, or an offset.

    Without a ``factor``, it is its one variable or, if ``logged``, the logarithm of that.
    """

    name: str
    reads: tuple[str, ...]
    factor: Factor | None = None
    logged: bool = False

    @property
    def levels(self) -> tuple[Any, ...] | None:
        return None if self.factor is None else self.factor.levels

    @property
    def is_variable(self) -> bool:
        """Whether it is a variable as it stands, or that variable's levels."""
        if self.factor is None:
            return not self.logged
        expression = self.factor.expression
        return expression.is_column or expression.levelled is not None

    def evaluate(self, frame: Frame) -> Array:
        """Return level codes, or a list of numeric columns."""
        if self.factor is None:
            x = frame[self.reads[0]].numbers(self.name)
            return [np.log(x) if self.logged else x]
        return self.factor.evaluate(frame)


class Variables:
    """What a model's predictors and offset are made from.

    Attributes
    ----------
    inputs : list of Input
        The factors to which ``strips`` refer, and then the ``offsets``.
    schema : dict
        Each variable, as a column without rows.
    predictors : list of str
        The variables that reach X, in the formula's order.
    readers : dict
        The inputs that read each variable.
    holders : dict
        The strips that hold each input.
    """

    def __init__(self, spec: Specification) -> None:
        encoder = spec.encoder
        self.columns, self.is_formula = encoder.names, isinstance(encoder, FormulaEncoder)
        self._stored: dict[str, str | int] = {}  # a name in the frame, or a sparse column's place
        if isinstance(encoder, FormulaEncoder):
            self._of_formula(encoder)
        else:
            assert isinstance(encoder, MatrixEncoder)
            self._of_matrix(encoder)
        for role, key in (("offset", OFFSET), ("exposure", EXPOSURE)):
            if role in spec.beside:
                name = spec.beside[role] or (key if role in self.schema else role)
                self.inputs.append(Input(role, (name,), logged=role == "exposure"))
                if name not in self.schema:
                    self.schema[name], self._stored[name] = _REAL, key
        self.offsets = range(self._factors, len(self.inputs))
        self.readers: dict[str, list[int]] = defaultdict(list)
        for f, source in enumerate(self.inputs):
            for name in source.reads:
                self.readers[name].append(f)
        self.holders: dict[int, list[int]] = defaultdict(list)
        for s, strip in enumerate(self.strips):
            for f in _held(strip):
                self.holders[f].append(s)
        self.predictors = [v for v, inputs in self.readers.items() if inputs[0] < self._factors]

    def _of_formula(self, encoder: FormulaEncoder) -> None:
        self.inputs = [
            Input(f.name, f.expression.columns, f) for f in (*encoder.factors, *encoder.offsets)
        ]
        self.strips, self.schema = encoder.structure.strips, dict(encoder.schema)
        self._factors, self.constant = len(encoder.factors), 1.0

    def _of_matrix(self, encoder: MatrixEncoder) -> None:
        keys = (ONES, *encoder.given) if ONES in encoder.stack else encoder.given
        constant, self.constant = encoder.intercept or (-1, 1.0)
        places = np.argsort(encoder.layout.position) - len(encoder.stack)
        self.inputs, strips = [], []
        for j, (name, key) in enumerate(zip(encoder.names, keys, strict=True)):
            numeric = () if j == constant else ((len(self.inputs), 0),)
            strips.append(Strip((), numeric, None, np.array([j])))
            if numeric:
                self.inputs.append(Input(name, (name,)))
                self._stored[name] = key if places[j] < 0 else int(places[j])
        self.strips, self.schema = tuple(strips), dict.fromkeys(self._stored, _REAL)
        self._factors = len(self.inputs)

    def read(self, frame: Frame, names: Iterable[str]) -> dict[str, Column]:
        """Return some variables, given the frame of a block."""
        columns, rest = {}, None
        for name in names:
            key = self._stored.get(name, name)
            if isinstance(key, int):
                rest = sparse.csc_array(frame[SPARSE].values) if rest is None else rest
                columns[name] = Column(rest[:, [key]].toarray()[:, 0], "real")
            else:
                columns[name] = frame[key]
        return columns

    def named(self, name: Any) -> str:
        """Return the variable that a name, the name of its factor, or a role stands for."""
        if name in self.schema:
            return str(name)
        for f, source in enumerate(self.inputs):
            if source.name == name and (source.is_variable or f in self.offsets):
                return source.reads[0]
        known = [name for name in self.schema if not name.startswith("\0")]
        raise InputError(f"The model has no variable {name!r}. {nearest(name, known)}")

    def several(self, names: Any) -> list[str]:
        """Return the distinct variables that one name, or a list of them, stands for."""
        names = names if pd.api.types.is_list_like(names) else [names]
        return list(dict.fromkeys(map(self.named, names)))

    def behind(self, strip: Strip) -> set[str]:
        """Return the variables that a strip is made from."""
        return {name for f in _held(strip) for name in self.inputs[f].reads}

    def factor_of(self, name: str) -> Factor | None:
        """Return the factor that has a level for each of a variable's values, if there is one."""
        for f in self.readers[name]:
            source = self.inputs[f]
            if source.levels is not None and source.is_variable and source.reads[0] == name:
                return source.factor
        return None

    def is_measured(self, name: str) -> bool:
        """Say whether a variable is a quantity, which can take values between those seen."""
        return self.schema[name].kind in ("real", "integer") and self.factor_of(name) is None

    def linear_column(self, name: str) -> int | None:
        """Return the column of X that is the variable, if it enters the model in no other way."""
        f, *others = self.readers[name]
        if others or len(self.holders[f]) != 1 or not self.inputs[f].is_variable:
            return None
        strip = self.strips[self.holders[f][0]]
        return None if strip.categorical or len(strip.numeric) > 1 else int(strip.position[0])

    def column(self, name: str, values: Any) -> Column:
        """Read one or several values that a variable is to take."""
        several = pd.api.types.is_list_like(values) and getattr(values, "ndim", 1)
        column = read(list(values) if several else [np.asarray(values)[()]], name)
        if not len(column.values) or column.gaps().any():
            raise DataError(f"The values given for {name!r} must not be empty or missing.")
        factor = self.factor_of(name)
        if factor is not None:
            column = self._as_levels(column, factor, name)
        return conform(column, self.schema[name], name, levelled=False)

    @staticmethod
    def _as_levels(column: Column, factor: Factor, name: str) -> Column:
        """Return the levels that some values name, and refuse any that names none."""
        own, levels = column.labels(), factor.levels or ()
        found = places(own.levels, levels)
        if -1 in found:
            place_of(own.levels[found.index(-1)], levels, name)
        named = tuple(levels[i] for i in found)
        return column if named == own.levels else read([named[i] for i in own.values], name)

    def sets_exposure(self, names: Iterable[str]) -> bool:
        """Say whether the model has an exposure, and it is among these variables."""
        return any(source.logged and set(source.reads) & set(names) for source in self.inputs)

    def settings(self, at: Any) -> dict[str, Column]:
        """Read a mapping from variables to their values."""
        if not isinstance(at, Mapping | None):
            raise InputError(
                f"at must map variables to values, as in {{'age': [40, 60]}}, not {at!r}."
            )
        return {(v := self.named(name)): self.column(v, x) for name, x in (at or {}).items()}


def _held(strip: Strip) -> tuple[int, ...]:
    """Return the inputs that a strip multiplies together."""
    return (*strip.categorical, *(f for f, _ in strip.numeric))


def labels_of(column: Column) -> list[Any]:
    """Return a column's values as the user wrote them."""
    if column.is_labelled:
        return [column.levels[code] for code in column.values.tolist()]
    if column.width < 8:
        return labels_of(column.labels())
    return list(
        column.values.astype(bool).tolist() if column.kind == "boolean" else column.values.tolist()
    )
