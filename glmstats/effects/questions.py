"""What a variable's marginal effect is: a slope, or the changes between some of its values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data.columns import Column
from glmstats.effects.populations import Population, reference_level
from glmstats.effects.scenarios import Grid, Scenarios
from glmstats.effects.variables import labels_of

Span = tuple[float, float]


@dataclass(frozen=True)
class Slope:
    """The derivative in a variable, through the inputs that are ``smooth``.

    ``span`` is the variable's range, if a transform has to be differentiated.
    """

    name: str
    smooth: list[int]
    span: Span | None = None

    @property
    def labels(self) -> list[str]:
        return [self.name]


@dataclass(frozen=True)
class Change:
    """The differences between some scenarios and the ``reference`` among them, times ``factor``.

    The scenarios set a variable to ``values``, force the input ``step`` to each of its
    ``levels``, or else move a variable down and up by one.
    """

    name: str
    labels: list[str]
    reference: int = 0
    values: Column | None = None
    step: int | None = None
    factor: float = 1.0

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def scenarios(self, base: Scenarios) -> Iterator[Scenarios]:
        if self.values is not None:
            yield from base.over(Grid({self.name: self.values}))
        elif self.step is not None:
            for code in np.arange(self.size).reshape(-1, 1, 1):
                yield replace(base, forced={self.step: code})
        else:
            yield from (replace(base, shifts={self.name: shift}) for shift in (-1.0, 1.0))


Question = Slope | Change


def _levels(name: str, levels: Sequence[Any], reference: int) -> list[str]:
    return [f"{name}[T.{level}]" for i, level in enumerate(levels) if i != reference]


def _between_levels(population: Population, name: str) -> Change:
    variables = population.variables
    factor = variables.factor_of(name)
    if variables.schema[name].kind == "boolean" and (factor is None or factor.indicator):
        return Change(name, [name], values=Column(np.array([False, True]), "boolean"))
    values = population.levels(name)
    reference = reference_level(factor, levels := labels_of(values))
    return Change(name, _levels(name, levels, reference), reference, values)


def _between_steps(population: Population, f: int) -> Change:
    source = population.variables.inputs[f]
    assert source.factor is not None
    if source.factor.indicator:
        return Change(source.name, [source.name], step=f)
    levels = source.levels or ()
    reference = reference_level(source.factor, levels)
    return Change(source.name, _levels(source.name, levels, reference), reference, step=f)


def _ranges(population: Population, names: list[str]) -> dict[str, tuple[Span, bool]]:
    """Return the range of each variable, and whether all its values are whole."""

    def extremes(columns: dict[str, Column], w: Array) -> list[Any]:
        x = [column.numbers(name) for name, column in columns.items()]
        return [[(v.min(), v.max(), (v == np.rint(v)).all()) for v in x]]

    if not names:
        return {}
    low, high, whole = np.transpose(population.overall(names, extremes))
    return {v: ((low[j].min(), high[j].max()), whole[j].all()) for j, v in enumerate(names)}


def _discrete(name: str, span: Span, dummy: bool, count: bool) -> Change | None:
    """Return the change that ``dummy`` or ``count`` asks for, in a variable of whole numbers."""
    if span == (0, 1):
        return Change(name, [name], values=Column(np.array([0.0, 1.0]), "real")) if dummy else None
    return Change(name, [name], factor=0.5) if count and 0 <= span[0] < span[1] else None


def ask(
    population: Population, names: Sequence[str], dummy: bool, count: bool
) -> tuple[list[Question], list[str]]:
    """Return the questions to ask of some variables, and notes on those that have none."""
    variables, questions, notes = population.variables, list[Question](), []
    measured, steps = [name for name in names if variables.is_measured(name)], set[int]()
    transformed = {v for source in variables.inputs if not source.is_variable for v in source.reads}
    ranges = _ranges(population, [v for v in measured if dummy or count or v in transformed])
    for name in names:
        span, whole = ranges.get(name, (None, False))
        is_time = variables.schema[name].kind == "time" and variables.factor_of(name) is None
        if not (is_time or variables.is_measured(name)):
            questions.append(_between_levels(population, name))
        elif span and whole and (change := _discrete(name, span, dummy, count)):
            questions.append(change)
        else:
            own = [f for f in variables.readers[name] if variables.inputs[f].levels is not None]
            smooth = [f for f in variables.readers[name] if f not in own]
            if smooth and is_time:
                notes.append(
                    f"{name!r} holds dates, which have no unit, so it has no slope. Convert it "
                    "to days or years before fitting."
                )
            elif smooth:
                questions.append(Slope(name, smooth, span))
            questions += [_between_steps(population, f) for f in own if f not in steps]
            steps.update(own)
    return [question for question in questions if question.labels], notes
