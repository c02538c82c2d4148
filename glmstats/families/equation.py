"""What a family says about each of the parts that it is made of."""

from dataclasses import dataclass
from typing import Any

from glmstats import links
from glmstats.formula.structure import MEAN


@dataclass(frozen=True)
class Equation:
    """One part of a model, g(parameter) = xβ + offset, with coefficients of its own.

    A family's first equation takes the model's formula. Each later one takes the formula that is
    passed to `glm` under its name, and without that it has only an intercept.

    Attributes
    ----------
    name : str
        The keyword for its formula, and the prefix of its coefficients.
    link : Link
    labels : tuple
        If it has several linear predictors, such as one for each class, their names. Only the
        first equation can.
    cuts : bool
        Whether each predictor is a cut point less xβ, so that the cuts replace the intercept.
    nonparallel : tuple of str, or bool
        With cuts, the terms that have a slope of their own at each cut; True for all.
    reported : bool
        False for a shape, such as the negative binomial's α, which stays out of ``params``. Shapes
        come after all other equations.
    """

    name: str = MEAN
    link: Any = links.Identity()  # noqa: RUF009  (a link never changes)
    labels: tuple[Any, ...] = ()
    cuts: bool = False
    nonparallel: tuple[str, ...] | bool = ()
    reported: bool = True

    @property
    def size(self) -> int:
        """The number of its linear predictors."""
        return len(self.labels) or 1
