"""What the rest of the package asks of a family.

A row has K linear predictors: one for most families, and one per class or cut point for the
categorical ones. So ``eta`` always has shape (K, rows). A family never sees X, and holds no rows.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from glmstats.arrays import Array, Information
from glmstats.formula.response import Response
from glmstats.links.link import Value
from glmstats.links.multinomial import Sign, send_to_infinity, signs_of_each

Residual = Literal["response", "pearson", "deviance", "working", "anscombe"]
# Sums f(y, eta, w) over the fitted rows, where w is the variance weight or 1.
Total = Callable[[Callable[[Array, Array, Array], Array]], Any]


class RowTerms(NamedTuple):
    """A block's share of the objective, in terms of η."""

    loss: float  # half the deviance, plus what depends on a shape parameter
    score: Array  # −∂loss/∂η, of shape (K, rows)
    weight: Array  # the information in η at the family's `pairs`, (pairs, rows); or None


def weighted(loss: Array, score: Array, weight: Array | None, w: Array | None) -> RowTerms:
    """Multiply each row's terms by its prior weight, and sum the loss."""
    if w is not None:
        score, weight = score * w, None if weight is None else weight * w
    total = float(loss.sum() if w is None else np.dot(loss, w))
    return RowTerms(total, np.atleast_2d(score), None if weight is None else np.atleast_2d(weight))


class Wall(NamedTuple):
    """The constraint cᵀη ≥ bound, on every row."""

    c: Array
    bound: float
    reachable: Array | bool  # the rows whose likelihood is still positive at the bound


class Loadings(NamedTuple):
    """How parameters make the predictors: η = slopes · BXᵀ + constants · a + offset · o.

    ``entries`` gives the parameter behind each entry of B, row by row, and then of a; −1 holds an
    entry at zero. ``names`` names the parameters that are reported; any others come last.
    """

    slopes: Array
    constants: Array
    offset: Array
    entries: Array
    names: Sequence[Any]


class BaseFamily(Value, ABC):
    """The interface of every family. To add one for a numeric response, subclass `Family`.

    Attributes
    ----------
    dispersion : float or None
        The fixed value of φ, or None where it is estimated.
    has_likelihood : bool
        False for a family that specifies only a mean and a variance.
    n_shape : int
        The number of estimated shape parameters, which count in the AIC.
    K : int
        The number of linear predictors.
    """

    link: Any
    dispersion: float | None = 1.0
    has_likelihood: bool = True
    n_shape: int = 0
    default_information: Information = "expected"
    takes_pairs: bool = False  # successes and failures
    needs_constant: bool = False  # its own constants stand in for the intercept
    K: int = 1
    wall_remedy: str = "a link that keeps the mean in range"
    rival_remedy: str = "Look at the rows that fit worst, or try another link or family."
    shape_at_boundary: str = ""  # what it means for an estimated shape to be on its wall

    @property
    def name(self) -> str:
        """The name that summaries print."""
        return type(self).__name__

    @property
    def n_nuisance(self) -> int:
        """The parameters that the likelihood has beside the coefficients."""
        return (self.dispersion is None) + self.n_shape

    def evolve(self, **attributes: Any) -> Self:
        """Return a copy with some attributes changed."""
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    # The response

    def learn(self, response: Response) -> Self:
        """Return the family with the response's labels, if it has any."""
        return self

    @abstractmethod
    def encode(self, response: Response) -> tuple[Array, Array | None]:
        """Check the response, and return it as numbers, with the trials if it holds them."""

    def lacks_counts(self, y: Array, w: Array | None) -> bool:
        """Say whether the variance is that of a count, y × w, which in some row is not whole."""
        return False

    @property
    def may_overdisperse(self) -> bool:
        """Whether the family fixes the variance of a count, so that Pearson's χ² can dispute it."""
        return False

    def require_rows(self, n: float, response: str) -> None:
        """Refuse a response that ``n`` observations could not begin to model."""
        return None

    @property
    def outcomes(self) -> tuple[Any, ...] | None:
        """The labels of the means, where a row has one for each class."""
        return None

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The response's labels that `learn` found, in order."""
        return self.outcomes

    @property
    def predictor_names(self) -> list[Any] | None:
        """The labels of the linear predictors, where the means have several."""
        return None

    def decode(self, y: Array) -> Array:
        """Return an encoded response as the user would write it."""
        return y

    def describe(self) -> dict[str, str]:
        """Return the facts about the response that a summary should state."""
        return {}

    @property
    def ratio_name(self) -> str:
        """What an exponentiated coefficient is."""
        return "exp(coef)"

    # The parameters

    def loadings(self, columns: Sequence[str], terms: Mapping[str, Array]) -> Loadings:
        """Lay out the parameters for these columns of X."""
        one = np.ones((1, 1))
        return Loadings(one, np.empty((1, 0)), one[0], np.arange(len(columns)), columns)

    @property
    def pairs(self) -> tuple[Array, Array]:
        """The entries (k, l), k ≤ l, of a row's information that can be non-zero."""
        return np.zeros(1, dtype=int), np.zeros(1, dtype=int)

    def with_shape(self, values: Array) -> "BaseFamily":
        """Return the family with its unreported parameters fixed at these values."""
        return self

    def shape_estimates(self, se: float) -> dict[str, tuple[float, float]]:
        """Return each shape parameter with its standard error, given that of the fitted one."""
        return {}

    def for_null(self) -> "BaseFamily":
        """Return the family for a model without terms."""
        return self

    def choose_shape(self, fit: Callable[["BaseFamily"], float]) -> "BaseFamily":
        """Fix a shape parameter that needs an outer search; ``fit`` gives a log-likelihood."""
        return self

    # The objective

    @abstractmethod
    def tally(self, y: Array, w: Array | None) -> Array:
        """Return the sums over a block that `start` needs."""

    @abstractmethod
    def start(self, tally: Array) -> Array:
        """Return a valid η that suits all rows, of shape (K,)."""

    def doubts(self, tally: Array, response: str) -> tuple[Warning, ...]:
        """Return warnings about a response that only the lack of a likelihood lets in."""
        return ()

    def is_stranded(self, y: Array, eta: Array) -> Array:
        """Mark the rows of such a response whose means have run off until only rounding is left."""
        return np.zeros(len(y), dtype=bool)

    def explain_failure(self, tally: Array, response: str) -> Exception | None:
        """Return the error for a fit that found no maximum, if the response is the likely cause."""
        return None

    @property
    def has_pole(self) -> bool:
        """Whether the mean is infinite at some η, across which no step can lead."""
        return False

    @abstractmethod
    def terms(
        self, y: Array, eta: Array, w: Array | None, information: Information | None
    ) -> RowTerms:
        """Return the loss, the score and, if asked, the weights. An invalid η has infinite loss."""

    @property
    @abstractmethod
    def is_canonical(self) -> bool:
        """Whether observed and expected information are the same."""

    @property
    def is_concave(self) -> bool:
        """Whether, at any one shape, each row's log-likelihood is concave in η.

        If so, a maximum is the only one. If not, the fit searches from several starts.
        """
        return self.is_canonical

    @property
    def is_unimodal(self) -> bool:
        """Whether the likelihood is known to have one maximum in all its parameters together."""
        return self.is_concave and not self.n_shape

    def saturated(self, y: Array, eta0: Array) -> Array:
        """Return a valid η at which each row fits about as well as it can, to start from."""
        return np.repeat(eta0[:, None], len(y), axis=1)

    def shape_grid(self, y: Array) -> Array:
        """Return rising values of a fitted shape, so close that no maximum hides between two."""
        return np.empty(0)

    def shape_cost(self, y: Array, w: Array | None, shape: float) -> float:
        """Return the part of the loss that is not deviance. It rises with the shape, from 0."""
        return 0.0

    @property
    def has_fixed_weights(self) -> bool:
        """Whether the expected information is the same at every η."""
        return False

    @property
    def is_quadratic(self) -> bool:
        """Whether the observed information is, too."""
        return self.has_fixed_weights and self.is_canonical

    @property
    def unit(self) -> float:
        """1 if η is a pure number, and 0 if it has units."""
        return 1.0

    @abstractmethod
    def bias_score(self, eta: Array, Q: Array) -> Array:
        """Return Firth's addition to the score at unit weight, given η's covariance Q."""

    # Where a maximum may fail to be interior or finite

    def walls(self, y: Array) -> list[Wall]:
        """Return the constraints on η."""
        return []

    @property
    def is_walled(self) -> bool:
        """Whether a maximum can lie on a wall."""
        return False

    @property
    def can_be_level(self) -> bool:
        """Whether a row's loss can be linear all the way to a wall, so that maxima may tie."""
        return self.is_walled

    def snap(self, y: Array, eta: Array, tol: float) -> Array:
        """Put exactly on a wall the rows that are within ``tol`` of it.

        One that may not reach it must be nearer still, and then has infinite loss: a step must
        not leave it at a distance that is only rounding error.
        """
        for c, bound, reachable in self.walls(y):
            k = np.flatnonzero(c)[-1]
            rest = bound - c[:k] @ eta[:k] if c[:k].any() else bound
            near = np.abs(c[k] * eta[k] - rest) <= tol * (0.1 + 0.9 * reachable)
            eta[k] = np.where(near, rest / c[k], eta[k])
        return eta

    @abstractmethod
    def escapes(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the contrasts cᵀη that a row's likelihood depends on, and which may run to +∞.

        The shapes are (contrasts, K, rows) and (contrasts, rows).
        """

    @property
    def can_separate(self) -> bool:
        """Whether any row can ever escape."""
        return True

    def fate(self, sign: Sign) -> Array:
        """Summarise where each row's η goes under separation, for `limit`."""
        return signs_of_each(self.K, sign)

    def limit(self, eta: Array, fate: Array) -> Array:
        """Return an η at which the means take their limits."""
        return send_to_infinity(eta, fate)

    # Means and fit

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Return the means, of shape (outcomes, rows)."""

    @abstractmethod
    def mean_deriv(self, eta: Array) -> Array:
        """Return ∂μ/∂η, of shape (outcomes, K, rows)."""

    @abstractmethod
    def mean_interval(self, eta: Array, margin: Array) -> tuple[Array, Array]:
        """Return limits for the means, given their margins of error, by way of the link scale."""

    @abstractmethod
    def is_valid(self, eta: Array) -> Array:
        """Mark the rows whose means are possible; NaN counts as possible."""

    @abstractmethod
    def row_deviance(self, y: Array, eta: Array) -> Array:
        """Return each row's deviance at unit weight."""

    @abstractmethod
    def row_loglike(self, y: Array, eta: Array, w: Array, phi: float) -> Array:
        """Return each row's log-likelihood, with variance weight ``w`` and dispersion ``phi``."""

    @abstractmethod
    def residuals(self, kind: Residual, y: Array, eta: Array) -> Array:
        """Return residuals at unit weight and dispersion, of shape (rows,) or (columns, rows)."""

    def ml_dispersion(self, total: Total, deviance: float, n: float) -> float:
        """Return the φ that maximises the likelihood at the fitted means."""
        return self.dispersion or 1.0

    @abstractmethod
    def cdf_bounds(self, y: Array, eta: Array, w: Array, phi: float) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y ≤ y)."""

    @abstractmethod
    def sample(self, eta: Array, w: Array, phi: float, rng: np.random.Generator) -> Array:
        """Draw a response for each row, encoded as `encode` does."""
