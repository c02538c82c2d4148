"""What a model is, apart from its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import pandas as pd

from glmstats.errors import InputError
from glmstats.families.base import BaseFamily
from glmstats.formula.encoders import Encoder
from glmstats.model.parameters import Parameters


def _index(names: tuple[Any, ...]) -> pd.Index:
    # Labels that are not text can be equal, as 1 and True are, without being the same.
    return _text_index(names) if names and isinstance(names[0], str) else pd.Index(list(names))


@lru_cache(maxsize=64)
def _text_index(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


@dataclass(frozen=True)
class Specification:
    """A model without its rows.

    Attributes
    ----------
    family : BaseFamily
        With the response's labels, but no estimated shape.
    roles : dict
        For each of offset, exposure and kind of weight that the model has, the name of its column,
        or None if it was given as values.
    plain : bool
        Whether the user gave plain arrays, and so gets plain arrays back.
    notes : tuple of Warning
        What was doubtful in the data.
    constraints : Hypothesis, optional
        Independent restrictions that the fit must meet.
    uncounted : bool
        Whether the family's variance is that of counts, and the response is not made of any.
    formulas : dict
        The text of each later equation's formula, by its name, as in ``{"sigma": "~ z"}``.
    """

    encoder: Encoder
    family: BaseFamily
    parameters: Parameters
    response: str
    formula: str | None
    roles: Mapping[str, str | None]
    plain: bool = False
    notes: tuple[Warning, ...] = ()
    constraints: Any = None
    uncounted: bool = False
    formulas: Mapping[str, str] = field(default_factory=dict)

    @property
    def reported(self) -> Parameters:
        """The parameters that ``params`` holds, which are all but any shapes."""
        return self.parameters.reported

    def rank(self, aliased: int) -> int:
        """Count the reported parameters that are neither among those aliased nor constrained."""
        held = 0 if self.constraints is None else len(self.constraints.q)
        return len(self.reported) - aliased - held

    def df_model(self, rank: float) -> int:
        """Return how much of a rank is not intercepts or cut points."""
        return max(0, int(rank - (~self.reported.is_slope).sum()))

    def with_family(self, family: BaseFamily) -> "Specification":
        """Return the model with the same columns under another family."""
        table = Parameters.of(family.equations, self.encoder.sides, self.encoder.names)
        return replace(self, family=family, parameters=table)

    @property
    def index(self) -> pd.Index:
        """The reported parameters' labels; a class's are (level, term)."""
        index = _index(tuple(self.reported.labels)).copy()
        return index.set_names(["level", "term"]) if index.nlevels == 2 else index

    @property
    def names(self) -> list[str]:
        """Each reported parameter's name in a hypothesis; a class's is ``level::column``."""
        return [n if isinstance(n, str) else f"{n[0]}::{n[1]}" for n in self.reported.labels]


def require_log_link(family: BaseFamily) -> None:
    """Refuse an exposure where its logarithm would not multiply the mean."""
    if family.link.name != "log":
        raise InputError(
            f"An exposure multiplies the mean, which needs the log link, not {family.link.name}. "
            "To add its logarithm to the linear predictor all the same, pass that as the offset."
        )
