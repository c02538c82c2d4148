"""What the rest of the package asks of a family.

A row has K linear predictors: one for most families, and one per class or cut point for the
categorical ones. So ``eta`` always has shape (K, rows). A family never sees X, and holds no rows.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from glmstats.arrays import Array, Computed, Information, Numbers
from glmstats.errors import InputError, NotApplicableError
from glmstats.families.equation import Equation
from glmstats.families.support import Classes, Support
from glmstats.formula.response import Response
from glmstats.links.link import Link, Value

if TYPE_CHECKING:
    from glmstats.families.scalar import Family

Residual = Literal["response", "pearson", "deviance", "working", "anscombe"]
# Sums f(y, eta, w) over the fitted rows, where w is the variance weight or 1.
Total = Callable[[Callable[[Array, Array, Any], Array]], Any]


class RowTerms(NamedTuple):
    """A block's share of the objective, in terms of η."""

    loss: float  # half the deviance, plus what depends on a shape parameter
    score: Array | None  # −∂loss/∂η, of shape (K, rows)
    weight: Array | None  # the information in η at the family's `pairs`, (pairs, rows)


def weighted(loss: Array, score: Array, weight: Array | None, w: Array | None) -> RowTerms:
    """Multiply each row's terms by its prior weight, and sum the loss."""
    if w is not None:
        score, weight = score * w, None if weight is None else weight * w
    total = float(loss.sum() if w is None else np.dot(loss, w))
    return RowTerms(total, np.atleast_2d(score), None if weight is None else np.atleast_2d(weight))


class Boundary(NamedTuple):
    """The constraint cᵀη ≥ bound, on every row."""

    c: Array
    bound: float
    reachable: Array | bool  # the rows whose likelihood is still positive at the bound


class ShapeRange(NamedTuple):
    """A shape parameter that the outer loop chooses, and the interval that it searches."""

    name: str
    low: float
    high: float


class LinkContrasts(NamedTuple):
    """The combinations Cη that emmeans reports, with a heading and labels if they are several."""

    C: Array
    labels: Sequence[Any] | None = None
    heading: str = "outcome"


class BaseFamily(Value, ABC):
    """The interface of every family. To add one for a numeric response, subclass `Family`.

    Attributes
    ----------
    dispersion : float or None
        The fixed value of φ, or None where it is estimated.
    has_likelihood : bool
        False for a family that specifies only a mean and a variance.
    K : int
        The number of linear predictors.
    """

    link: Any
    support: Support = Support()
    dispersion: float | None = 1.0
    has_likelihood: bool = True
    least_deviance: float = 0.0  # −∞ if it is not measured from a saturated model
    default_information: Information = "expected"
    takes_pairs: bool = False  # successes and failures
    K: int = 1
    ratio_names: ClassVar[dict[str, str]] = {"log": "mean ratio", "logit": "odds ratio"}
    remedy: ClassVar[str] = ""  # advice for a response outside the support
    impossible_mean: str = "The predicted mean is outside its possible range"
    boundary_remedy: str = "a link that keeps the mean in range"
    rival_remedy: str = "Look at the rows that fit worst, or try another link or family."
    shape_at_boundary: str = ""  # what it means for an estimated shape to be on its boundary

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

    def as_exponential(self, what: str) -> "Family":
        """Return the family, if it has a variance function V(μ), or else refuse a diagnostic."""
        raise NotApplicableError(
            f"{what} rests on a variance that is a function of the mean alone, which the "
            f"{self.name} family does not have."
        )

    # The response

    def learn(self, response: Response) -> Self:
        """Return the family with the response's labels, if it has any."""
        return self

    def encode(self, response: Response) -> tuple[Array, Array | None]:
        """Check the response, and return it as numbers, with the trials if it holds them."""
        return self.support.require(response, self.name, self.remedy), None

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
    def classes(self) -> Classes | None:
        """The classes, if the means are their probabilities."""
        return None

    @property
    def predictor_names(self) -> list[Any] | None:
        """The labels of the linear predictors that are reported, unless there is just one."""
        own = [equation for equation in self.equations if equation.reported]
        names = [name for equation in own for name in equation.labels or [equation.name]]
        return names if len(own) > 1 or own[0].labels else None

    def decode(self, y: Array) -> Array:
        """Return an encoded response as the user would write it."""
        return y

    def observed(self, y: Array) -> Array:
        """Return an encoded response as what the means are the means of, (outcomes, rows)."""
        return y[None]

    def describe(self) -> dict[str, str]:
        """Return the facts about the response that a summary should state."""
        return {}

    @property
    def ratio_name(self) -> str:
        """What an exponentiated coefficient is."""
        return self.ratio_names.get(self.link.name, "exp(coef)")

    # The parameters

    @property
    def equations(self) -> tuple[Equation, ...]:
        """The parts of the model, in the order of their linear predictors."""
        return (Equation(link=self.link),)

    @property
    def shape_range(self) -> ShapeRange | None:
        """Any estimated shape that each run of the solver must hold fixed."""
        return None

    @property
    def n_shape(self) -> int:
        """The number of estimated shape parameters, which count in the AIC."""
        return sum(not e.reported for e in self.equations) + (self.shape_range is not None)

    @property
    def pairs(self) -> tuple[Array, Array]:
        """The entries (k, l), k ≤ l, of a row's information that can be non-zero."""
        return self.link.pairs(self.K)  # type: ignore[no-any-return]

    def with_shape(self, values: Array, se: float = np.nan) -> "BaseFamily":
        """Return the family with its shapes fixed. ``se`` is that of one from the outer loop."""
        return self

    def shape_estimates(self, se: float) -> dict[str, tuple[float, float]]:
        """Return each shape parameter with its standard error, given that of the fitted one."""
        return {}

    def for_null(self) -> "BaseFamily":
        """Return the family for a model without terms."""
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

    def weight(
        self, y: Array, eta: Array, w: Array | None, kind: Information = "expected"
    ) -> Array:
        """Return just the weights of `terms`, which are NaN if η is not valid."""
        W = self.terms(y, eta, w, kind).weight
        return np.full((len(self.pairs[0]), len(y)), np.nan) if W is None else W

    @property
    def is_canonical(self) -> bool:
        """Whether observed and expected information are the same."""
        return False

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

    def bias_score(self, eta: Array, Q: Array) -> Array:
        """Return Firth's addition to the score at unit weight, given η's covariance Q."""
        raise InputError(f"The {self.name} family has no bias reduction. Use firth=False.")

    # Where a maximum may fail to be interior or finite

    def boundaries(self, y: Array) -> list[Boundary]:
        """Return the constraints on η."""
        return []

    @property
    def is_bounded(self) -> bool:
        """Whether a maximum can lie on a boundary."""
        return False

    @property
    def is_linear_at_boundary(self) -> bool:
        """Whether a row's loss can be linear all the way to a boundary, so that maxima may tie."""
        return self.is_bounded

    def snap(self, y: Array, eta: Array, tol: float) -> Array:
        """Put exactly on a boundary the rows that are within ``tol`` of it.

        One that may not reach it must be nearer still, and then has infinite loss: a step must
        not leave it at a distance that is only rounding error.
        """
        for c, bound, reachable in self.boundaries(y):
            k = np.flatnonzero(c)[-1]
            rest = bound - c[:k] @ eta[:k] if c[:k].any() else bound
            near = np.abs(c[k] * eta[k] - rest) <= tol * (0.1 + 0.9 * reachable)
            eta[k] = np.where(near, rest / c[k], eta[k])
        return eta

    def escapes(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """Return the contrasts cᵀη that a row's likelihood depends on, and which may run to +∞.

        The shapes are (contrasts, K, rows) and (contrasts, rows).
        """
        return np.eye(self.K)[..., None] * np.ones(len(y)), np.zeros(eta.shape, dtype=bool)

    @property
    def can_separate(self) -> bool:
        """Whether any row can ever escape."""
        return True

    def is_at_limit(self, divergence: Array) -> Computed:
        """Mark the rows that separation leaves with no residual to estimate a dispersion from."""
        return divergence[0] != 0

    # Means and fit

    @property
    def mean_link(self) -> Link | None:
        """The g with g(μ) = η₁, or None if the means are not functions of one predictor."""
        return None

    def mean(self, eta: Array) -> Computed:
        """Return the means, of shape (outcomes, rows)."""
        return self.link.inverse(eta[:1])

    @abstractmethod
    def mean_deriv(self, eta: Array) -> Array:
        """Return ∂μ/∂η, of shape (outcomes, K, rows)."""

    def log_mean_deriv(self, eta: Array) -> Array:
        """Return ∂log μ/∂η, at any limit where μ has gone to 0, and NaN where μ is negative."""
        mu = self.mean(eta)
        return self.mean_deriv(eta) / np.where(mu > 0, mu, np.nan)[:, None]

    def mean_deriv2(self, eta: Array, first: Array, log: bool) -> Callable[[Array], Array]:
        """Return the map from a direction in η to the derivative of ``first`` along it.

        That is `mean_deriv` or, with ``log``, `log_mean_deriv`. Central differences are accurate
        to about 1e-11.
        """
        f, scale = self.log_mean_deriv if log else self.mean_deriv, self._eta_scale(eta)

        def along(d: Array) -> Computed:
            size = np.abs(d / scale).max(axis=0)
            step = 1e-5 * np.where(size > 0, d / size, 0.0)
            return (f(eta + step) - f(eta - step)) * (size / 2e-5)

        return along

    def _eta_scale(self, eta: Array) -> Numbers:
        """Return the distance in each predictor over which the means can change much."""
        return 1.0

    def mean_interval(self, eta: Array, margin: Array) -> tuple[Array, Array]:
        """Return limits for the means at η, given their margins of error."""
        return self.interval_about(self.mean(eta), margin)

    @abstractmethod
    def interval_about(self, mu: Array, margin: Array) -> tuple[Array, Array]:
        """Return limits for any means, which a link keeps within their range."""

    def link_contrasts(self, parallel: bool) -> LinkContrasts:
        """Return what marginal means are on the link scale, given whether slopes are shared."""
        if self.mean_link is None:
            raise InputError(
                f"The {self.name} family's mean depends on several linear predictors, so it has "
                "no link scale. Use scale='response'."
            )
        return LinkContrasts(np.eye(1, self.K))

    def is_valid(self, eta: Array) -> Array:
        """Mark the rows whose means are possible; NaN counts as possible."""
        return np.ones(eta.shape[1:], dtype=bool)

    def row_variance(self, eta: Array) -> Array:
        """Return the variance of each row's response, at unit weight and dispersion."""
        raise InputError(f"The {self.name} family has no single variance for a row.")

    @abstractmethod
    def row_deviance(self, y: Array, eta: Array) -> Array:
        """Return each row's deviance at unit weight."""

    def row_loglike(self, y: Array, eta: Array, w: Numbers, phi: float) -> Array:
        """Return each row's log-likelihood, with variance weight ``w`` and dispersion ``phi``."""
        return -0.5 * w * self.row_deviance(y, eta)

    @abstractmethod
    def residuals(self, kind: Residual, y: Array, eta: Array) -> Array:
        """Return residuals at unit weight and dispersion, of shape (rows,) or (columns, rows)."""

    def ml_dispersion(self, total: Total, deviance: float, n: float) -> float:
        """Return the φ that maximises the likelihood at the fitted means."""
        return self.dispersion or 1.0

    def law(self, eta: Array, w: Numbers, phi: float) -> Any:
        """Return each row's distribution, as an object with SciPy's ``cdf`` and ``rvs``."""
        raise InputError(f"The {self.name} family does not define a distribution to draw from.")

    def cdf_bounds(self, y: Array, eta: Array, w: Numbers, phi: float) -> tuple[Array, Array]:
        """Return P(Y < y) and P(Y ≤ y)."""
        law = self.law(eta, w, phi)
        upper = law.cdf(y)
        return (upper - law.pmf(y) if hasattr(law, "pmf") else upper), upper

    def tail_score(self, y: Array, eta: Array, w: Numbers, phi: float) -> Array:
        """Return |Φ⁻¹(P(Y ≤ y))| far out in a tail, where the deviance is its leading term."""
        return np.sqrt(np.abs(self.row_deviance(y, eta)) * w / phi)

    def sample(self, eta: Array, w: Numbers, phi: float, rng: np.random.Generator) -> Array:
        """Draw a response for each row, encoded as `encode` does."""
        law = self.law(eta, w, phi)
        return np.asarray(law.rvs(size=eta.shape[1], random_state=rng), dtype=float)
