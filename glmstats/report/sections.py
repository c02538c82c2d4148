"""The headings under which coefficients are shown: equations, classes and cut points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glmstats.arrays import Array, Computed
from glmstats.families.equation import Equation
from glmstats.model.parameters import CUT
from glmstats.model.specification import Specification

CUTS = "Cut points"


class TableSection(NamedTuple):
    """A run of parameters that are shown together. The first equation's slopes have no title."""

    start: int
    names: list[str]
    title: str = ""
    level: str | None = None  # the class, if each has its own coefficients


def equation_title(equation: Equation) -> str:
    """Name an equation and its scale."""
    return f"{equation.name}, {equation.link.name} link"


def sections(spec: Specification) -> Iterator[TableSection]:
    """Divide the reported parameters into sections, in their order."""
    table, columns = spec.reported, spec.encoder.names
    for e, equation in enumerate(table.equations):
        own, title = table.equation == e, equation_title(equation) if e else ""
        if equation.labels and not equation.cuts:
            for k, level in enumerate(equation.labels):
                if len(at := np.flatnonzero(own & (table.predictor == k))):
                    yield TableSection(
                        at[0], [columns[j] for j in table.column[at]], title, str(level)
                    )
            continue
        for heading, is_cut in ((title, False), (CUTS, True)):
            if len(at := np.flatnonzero(own & ((table.role == CUT) == is_cut))):
                yield TableSection(at[0], table.labels[at[0] : at[-1] + 1], heading)


def is_ratio(spec: Specification) -> Computed:
    """Mark the parameters whose exponentials are the family's ratios: those without a title."""
    return (spec.reported.equation == 0) & (spec.reported.role != CUT)


def as_ratios(spec: Specification, values: Array) -> Array:
    """Exponentiate those rows of ``values`` that give ratios."""
    with np.errstate(over="ignore"):
        return np.where(is_ratio(spec), np.exp(values.T), values.T).T
