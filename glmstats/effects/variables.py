"""The variables of a model, and the way from each of them to the columns of X."""

import copy
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Computed
from glmstats.data.columns import REAL, Column
from glmstats.data.frame import Frame
from glmstats.data.labels import place_of, places
from glmstats.data.reading import read
from glmstats.errors import DataError, InputError, nearest
from glmstats.formula.factors import Factor
from glmstats.formula.new_rows import conform
from glmstats.model.specification import Specification


@dataclass(frozen=True)
class Input:
    """A function of some variables: one of the encoder's factors, or an offset.

    Without a ``factor``, it is its one variable or, if ``logged``, the logarithm of that. A factor
    that is ``detached`` reads its own levels, as a variable, and not those that it was made from.
    """

    name: str
    reads: tuple[str, ...]
    factor: Factor | None = None
    logged: bool = False
    detached: bool = False

    @property
    def levels(self) -> tuple[Any, ...] | None:
        return None if self.factor is None else self.factor.levels

    @property
    def is_variable(self) -> bool:
        """Whether it is a variable as it stands, or that variable's levels."""
        if self.factor is None:
            return not self.logged
        expression = self.factor.expression
        return self.detached or expression.is_column or expression.levelled is not None

    @property
    def is_condition(self) -> bool:
        """Whether it is False or True."""
        return self.factor is not None and self.factor.indicator

    @property
    def made_from(self) -> tuple[str, ...]:
        """The columns of the data behind it."""
        return self.reads if self.factor is None else self.factor.expression.columns

    def evaluate(self, frame: Frame) -> Any:
        """Return level codes, or a list of numeric columns."""
        if self.factor is None:
            x = frame[self.reads[0]].numbers(self.name)
            return [np.log(x) if self.logged else x]
        if self.detached:
            return frame[self.name].labels().with_levels(self.levels or ()).values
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
        self._encoder = encoder = spec.encoder
        self.columns, self.strips = encoder.names, encoder.structure.strips
        self.constant = encoder.intercept[1] if encoder.intercept else 1.0
        self.schema, self._factors = dict(encoder.variables), len(encoder.factors)
        self.inputs = [
            Input(f.name, f.expression.columns, f) for f in (*encoder.factors, *encoder.offsets)
        ]
        self._derived: dict[str, Callable[[Frame], Column]] = {}
        for role in ("offset", "exposure"):
            if role in spec.roles:
                name = spec.roles[role] or _free_name(role, self.schema)
                self.inputs.append(Input(role, (name,), logged=role == "exposure"))
                if name not in self.schema:
                    self.schema[name], self._derived[name] = REAL, partial(_in_role, role)
        self._connect()

    def _connect(self) -> None:
        """Index the ways from variables to inputs, and from inputs to strips."""
        self.offsets = range(self._factors, len(self.inputs))
        self.readers: dict[str, list[int]] = defaultdict(list)
        for f, source in enumerate(self.inputs):
            for name in source.reads:
                self.readers[name].append(f)
        self.holders: dict[int, list[int]] = defaultdict(list)
        for s, strip in enumerate(self.strips):
            for f in (*strip.categorical, *(f for f, _ in strip.numeric)):
                self.holders[f].append(s)
        self.predictors = [v for v, inputs in self.readers.items() if inputs[0] < self._factors]

    def read(self, frame: Frame, names: Sequence[str]) -> dict[str, Column]:
        """Return some variables, given the frame of a block."""
        own = self._encoder.read(frame, [name for name in names if name not in self._derived])
        return {name: own[name] if name in own else self._derived[name](frame) for name in names}

    def named(self, name: Any) -> str:
        """Return the variable that a name, the name of its factor, or a role stands for."""
        if not isinstance(name, Hashable):
            raise InputError(f"A variable has one name, not {name!r}.")
        if name in self.schema:
            return str(name)
        for source in self.inputs:
            if source.name == name and (source.is_variable or source.factor is None):
                return source.reads[0]
        made = [s.name for s in self.inputs if s.detached and s.made_from == (name,)]
        if len(made) == 1:
            return made[0]
        raise InputError(f"The model has no variable {name!r}. {nearest(name, self.schema)}")

    def several(self, names: Any) -> list[str]:
        """Return the distinct variables that one name, or a list of them, stands for."""
        return list(dict.fromkeys(map(self.named, as_list(names))))

    def strips_of(self, name: str) -> set[int]:
        """Return the strips that are made from a variable."""
        return {s for f in self.readers[name] for s in self.holders.get(f, ())}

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

    def _value(self, f: int, frame: Frame) -> Computed:
        """Evaluate an input, given the frame of a block."""
        source = self.inputs[f]
        return source.evaluate(Frame(self.read(frame, source.reads), frame.size))

    def size(self, offsets: Sequence[int], frame: Frame) -> Column:
        """Return the exposure that some offsets add up to, given the frame of a block."""
        logarithm = sum((self._value(f, frame)[0] for f in offsets), np.zeros(frame.size))
        return Column(np.exp(logarithm), "real")

    def _levels(self, f: int, frame: Frame) -> Column:
        return Column(self._value(f, frame), "category", self.inputs[f].levels or ())

    def _with(
        self, inputs: list[Input], name: str, like: Column, derive: Callable[[Frame], Column]
    ) -> "Variables":
        """Return the same model over other inputs, one of which reads a new variable."""
        new, read = copy.copy(self), {v for source in inputs for v in source.reads}
        new.inputs, new._derived = inputs, self._derived | {name: derive}
        new.schema = {v: c for v, c in (self.schema | {name: like}).items() if v in read}
        new._connect()
        return new

    def with_exposure(self, offsets: Sequence[int]) -> tuple["Variables", str]:
        """Return the model with one exposure in place of some offsets, and that variable's name."""
        inputs = [source for f, source in enumerate(self.inputs) if f not in offsets]
        taken = {v for source in inputs for v in source.reads}
        own = [self.inputs[f].reads[0] for f in offsets if self.inputs[f].logged]
        name = next((v for v in own if v not in taken), _free_name("exposure", taken))
        inputs.append(Input("exposure", (name,), logged=True))
        return self._with(inputs, name, REAL, partial(self.size, offsets)), name

    def with_detached(self, f: int) -> "Variables":
        """Return the model in which a factor that a call makes is a variable, as a column is."""
        inputs, name = list(self.inputs), self.inputs[f].name
        inputs[f] = replace(inputs[f], reads=(name,), detached=True)
        like = Column(np.empty(0, dtype=int), "category", inputs[f].levels or ())
        return self._with(inputs, name, like, partial(self._levels, f))

    def settings(self, at: Any) -> dict[str, Column]:
        """Read a mapping from variables to their values."""
        return {(v := self.named(name)): self.column(v, x) for name, x in as_mapping(at).items()}


def _free_name(role: str, taken: Container[str]) -> str:
    """Name the variable that has a role: after the role, unless a column is already."""
    return _free_name(f"{role}=", taken) if role in taken else role


def _in_role(role: str, frame: Frame) -> Column:
    return frame.roles[role]


def as_mapping(at: Any) -> Mapping[Any, Any]:
    """Check the argument that sets variables."""
    if not isinstance(at, Mapping | None):
        raise InputError(f"at must map variables to values, as in {{'age': [40, 60]}}, not {at!r}.")
    return at or {}


def as_list(names: Any) -> list[Any]:
    """Read one name, several or none."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def labels_of(column: Column) -> list[Any]:
    """Return a column's values as the user wrote them."""
    if column.is_labelled:
        return [column.levels[code] for code in column.values.tolist()]
    if column.width < 8:
        return labels_of(column.labels())
    values = column.values.astype(bool) if column.kind == "boolean" else column.values
    return list(values.tolist())
