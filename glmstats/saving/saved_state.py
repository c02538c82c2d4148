"""What a transform learned from the fitted rows, in the textbook's terms.

formulaic computes some transforms, and keeps their state in a form of its own. Only this module
translates between that form and a file's.
"""

from functools import cache
from typing import Annotated, Any

import numpy as np
import pandas as pd
from msgspec import Meta

from glmstats.data import limits
from glmstats.formula.expressions import Expression
from glmstats.formula.functions import LIBRARY
from glmstats.saving.schema import Record, require, require_labels
from glmstats.saving.values import Section

_KNOTS = limits.BASIS + 2 * limits.SPLINE_DEGREE + 4
_SAME_AS = {"center": "scale", "standardize": "scale", "cs": "cr"}


class SavedState(Record):
    """What the step at ``place`` in a factor's code learned, in the fields that it uses."""

    place: int = 0
    center: Any = None
    scale: Any = None
    alpha: tuple[float, ...] = ()  # the three-term recurrence of orthogonal polynomials,
    norms: tuple[float, ...] = ()  # and their squared norms
    knots: Annotated[tuple[float, ...], Meta(max_length=_KNOTS)] = ()  # with those at the bounds
    constraints: np.ndarray | None = None  # C, where Cβ = 0 centres a cubic spline
    edges: Annotated[tuple[Any, ...], Meta(max_length=limits.COEFFICIENTS + 1)] = ()
    levels: list[Any] | None = None
    value: Any = None  # a summary, or the whole state of a transform of the user's

    def __post_init__(self) -> None:
        for value in (self.center, self.scale):
            is_vector = isinstance(value, np.ndarray) and value.ndim <= 1
            require(is_vector or isinstance(value, int | float | None), "a scale is not a number")
        C = self.constraints
        require(C is None or (C.ndim == 2 and max(C.shape) <= _KNOTS), "a constraint is too large")
        require_labels(self.levels)

    def restored(self, transform: str | None) -> dict[str, Any]:
        """Return the state in the form that the transform takes. A user's own has no name."""
        match transform:
            case "scale":
                return {"center": self.center, "scale": self.scale, "ddof": 0}
            case "poly":
                return {"alpha": dict(enumerate(self.alpha)), "norms2": dict(enumerate(self.norms))}
            case "ns" | "bs" | "cr" | "cc":
                low, *_, high = t = list(self.knots)
                spline = {"knots": t, "lower_bound": low, "upper_bound": high}
                return spline | {"constraints": self.constraints, "cyclic": transform == "cc"}
            case "cut" | "pandas.cut" | "pandas.qcut":
                return {"edges": list(self.edges)}
            case ".cat.codes":
                return {"levels": self.levels}
        return dict(self.value) if transform is None else {"value": self.value}


def _transforms(expression: Expression) -> dict[int, str]:
    """Name the built-in transform that does the arithmetic of each step that learns."""
    steps = () if expression.is_column else expression.program.learners
    names = {step.place: step.operation.name.removeprefix("uncentred ") for step in steps}
    return {place: _SAME_AS.get(name, name) for place, name in names.items()}


def write_states(expression: Expression) -> list[Section]:
    """Return what each step of a factor has learned."""
    transforms, sections = _transforms(expression), []
    for place, state in expression.state.items():
        if place not in transforms:
            state = {"value": state}
        elif transforms[place] == "poly":
            alpha, norms = (
                [own[k] for k in sorted(own)] for own in (state["alpha"], state["norms2"])
            )
            state = {"alpha": alpha, "norms": norms}
        fields = {name: state.get(name) for name in SavedState.__struct_fields__}
        sections.append(Section(fields, place=place))
    return sections


def read_states(expression: Expression, saved: list[SavedState]) -> dict[int, dict[str, Any]]:
    """Return the state of each step of a factor."""
    transforms = _transforms(expression)
    for transform in _KNOWN_ANSWERS.keys() & transforms.values():
        _require_same_basis(transform)
    return {own.place: own.restored(transforms.get(own.place)) for own in saved}


# A state, some arguments, and a weighted sum of the basis that they gave when the format was fixed.
_CUBIC = (0.0, 0.3, 0.5, 1.0)
_KNOWN_ANSWERS = {
    "scale": (SavedState(center=0.3, scale=2.0), {}, -0.9486571318),
    "poly": (SavedState(alpha=(0.5, 0.4), norms=(9.0, 2.0, 0.5)), {"degree": 2}, -0.6017835191),
    "bs": (SavedState(knots=(0.0,) * 3 + _CUBIC + (1.0,) * 3), {"df": 5}, 0.1825024675),
    "cr": (
        SavedState(knots=_CUBIC, constraints=np.array([[1.0, 2, 3, 4]])),
        {"df": 3},
        -1.7396793947,
    ),
    "cc": (SavedState(knots=_CUBIC, constraints=np.array([[1.0, 2, 3]])), {"df": 2}, -1.7359250891),
}


@cache
def _require_same_basis(transform: str) -> None:
    """Refuse a formulaic that makes other columns of a state, as the coefficients would not fit."""
    state, arguments, expected = _KNOWN_ANSWERS[transform]
    x = np.array([-0.2, 0.1, 0.4, 0.9, 1.3])
    basis = LIBRARY[transform].apply(x, **arguments, _state=state.restored(transform))
    values = np.ravel(pd.DataFrame(getattr(basis, "__wrapped__", basis)))
    if not abs(values @ np.cos(np.arange(values.size)) - expected) < 1e-9:
        raise RuntimeError(
            f"The installed formulaic computes {transform}() differently from the release that "
            "model files rely on, so predictions would be wrong. Install formulaic 1.2."
        )
