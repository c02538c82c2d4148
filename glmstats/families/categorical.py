"""Families for a response that is one of several classes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NoReturn, Self

import numpy as np

from glmstats import links
from glmstats.arrays import Array, Computed, Information, Numbers
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.labels import places
from glmstats.errors import (
    DataError,
    FormulaError,
    InputError,
    LimitError,
    NotApplicableError,
    listing,
    nearest,
)
from glmstats.families.base import BaseFamily, Boundary, LinkContrasts, Residual, RowTerms, weighted
from glmstats.families.equation import Equation
from glmstats.families.support import Classes
from glmstats.formula.response import Response
from glmstats.links.multinomial import CategoricalLink
from glmstats.links.names import as_link

_LOGIT = links.Logit()


class Categorical(BaseFamily):
    """One draw from K + 1 classes, with probabilities π that a `CategoricalLink` gives.

    As an exponential family, T(y) is the indicator of each class but the first, θ_k is
    log(π_k / π_0), a(θ) = log(1 + Σ exp θ_k) and h(y) = 1. Classes are along the first axis.
    """

    link: CategoricalLink
    impossible_mean = "The prediction is NaN, because a probability would be negative,"
    _classes: tuple[Any, ...] = ()  # in the response's order
    _first: int = 0  # the class that is coded 0

    def natural_parameter(self, pi: Array) -> Array:
        """Return θ_k = log(π_k / π_0)."""
        return links.Softmax()(pi)

    def sufficient_statistic(self, y: Array, classes: int | None = None) -> Computed:
        """Return the indicators of classes 1 to K, given class codes."""
        return (np.arange(1, classes or self.K + 1)[:, None] == y).astype(float)

    def log_partition(self, theta: Array) -> Computed:
        """Return a(θ) = log(1 + Σ exp θ_k)."""
        return np.logaddexp(0, np.logaddexp.reduce(theta, axis=0))

    def log_base_measure(self, y: Array, phi: Numbers = 1.0) -> Array:
        """Return log h(y) = 0."""
        return np.zeros(np.shape(y))

    def base_measure(self, y: Array, phi: Numbers = 1.0) -> Array:
        """Return h(y) = 1."""
        return np.ones(np.shape(y))

    def variance(self, pi: Array) -> Array:
        """Return the covariance of T(y), diag(π) − ππᵀ without the first class."""
        return links.Softmax().inverse_deriv(self.natural_parameter(pi))[1:]

    def _with_classes(self, classes: tuple[Any, ...], name: str, first: int = 0) -> Self:
        if len(classes) > limits.CLASSES:
            raise LimitError(
                f"The response {name!r} has {len(classes):,} classes, and the limit is "
                f"{limits.CLASSES}. Group them or, for a measurement, choose another family."
            )
        if len(classes) < 2:
            raise DataError(f"The response {name!r} has a single class, {listing(classes)}.")
        return self.evolve(_classes=classes, _first=first)

    @property
    def K(self) -> int:  # type: ignore[override]
        return len(self._classes) - 1

    @property
    def outcomes(self) -> tuple[Any, ...]:
        return self._classes

    @property
    def classes(self) -> Classes:
        return Classes(self._classes)

    def as_exponential(self, what: str) -> NoReturn:
        raise NotApplicableError(
            f"{what} is for counts. In one draw from several classes, the probabilities fix "
            "the whole distribution."
        )

    @property
    def _order(self) -> Array:
        """The link's place for each class: the reference goes first."""
        return np.insert(np.arange(1, self.K + 1), self._first, 0)

    def encode(self, response: Response) -> tuple[Array, Array | None]:
        column = _labelled(response)
        codes = column.with_levels(self._classes).values
        if codes.min(initial=0) < 0:
            raise DataError(
                f"{response.name!r} holds {listing(column.take(codes < 0).labels().levels)}, "
                f"but its levels are {listing(self._classes)}."
            )
        return self._order[codes], None

    @property
    def is_canonical(self) -> bool:
        return self.link.canonical

    @property
    def is_concave(self) -> bool:
        return self.link.log_concave

    def saturated(self, y: Array, eta0: Array) -> Array:
        return self.link(0.95 * np.eye(self.K + 1) + 0.05 * self.link.inverse(eta0[:, None]))[:, y]

    def tally(self, y: Array, w: Array | None) -> Array:
        return np.bincount(y, w, self.K + 1)

    def start(self, tally: Array) -> Array:
        return self.link(np.maximum(tally / tally.sum(), 1e-12))

    def terms(
        self, y: Array, eta: Array, w: Array | None, information: Information | None
    ) -> RowTerms:
        if self.is_bounded and (eta[1:] < eta[:-1]).any():
            return RowTerms(np.inf, eta, None)
        log_pi, u, W = self.link.log_probability(y, eta, information)
        return weighted(-log_pi, u, W, w)

    def bias_score(self, eta: Array, Q: Array) -> Array:
        # ½ Σ s tr(Q π″) over the classes, where s = π′/π and π″/π = ssᵀ − W for observed W.
        (k, j), total = self.pairs, np.zeros_like(eta)
        full, entries = np.ascontiguousarray(Q.T), (Q[:, k, j] * (1 + (k != j))).T
        for y in range(self.K + 1):
            log_pi, s, W = self.link.log_probability(np.full(len(Q), y), eta, "observed")
            trace = np.einsum("km,klm,lm->m", s, full, s) - (entries * W).sum(axis=0)
            total += s * (0.5 * np.exp(log_pi) * trace)
        return total

    def escapes(self, y: Array, eta: Array) -> tuple[Array, Array]:
        gains = self.link.gains(self.K)
        return np.moveaxis(gains, 0, -1)[:, :, y], (np.abs(gains).sum(axis=2) > 0).T[:, y]

    def is_at_limit(self, divergence: Array) -> Array:
        return np.zeros(divergence.shape[-1], dtype=bool)  # other classes may still be possible

    def _possible(self, eta: Array) -> Array:
        """Return η, with NaN in the rows where a probability would be negative."""
        return eta if (valid := self.is_valid(eta)).all() else np.where(valid, eta, np.nan)

    def mean(self, eta: Array) -> Array:
        pi = self.link.inverse(self._possible(eta))
        return pi[self._order] if self._first else pi

    def mean_deriv(self, eta: Array) -> Array:
        return self.link.inverse_deriv(np.clip(self._possible(eta), -1e100, 1e100))[self._order]

    def log_mean_deriv(self, eta: Array) -> Array:
        pi = self.mean(eta)
        ratio = self.mean_deriv(eta) / np.where(pi > 0, pi, np.nan)[:, None]
        for m in np.flatnonzero((pi == 0).any(axis=1)):
            rows = np.flatnonzero(pi[m] == 0)
            y = np.full(len(rows), self._order[m])
            ratio[m][:, rows] = self.link.log_probability(y, eta[:, rows], None)[1]
        return ratio

    def interval_about(self, mu: Array, margin: Array) -> tuple[Array, Array]:
        z, half = _LOGIT(mu), margin / (mu * (1 - mu))
        return _LOGIT.inverse(z - half), _LOGIT.inverse(z + half)

    def is_valid(self, eta: Array) -> Computed:
        if not self.link.increasing:
            return super().is_valid(eta)
        return ~(eta[1:] < eta[:-1] - 1e-9).any(axis=0)

    def row_deviance(self, y: Array, eta: Array) -> Array:
        return -2 * self.link.log_probability(y, eta, None)[0]

    def residuals(self, kind: Residual, y: Array, eta: Array) -> Computed:
        if kind == "deviance":
            return np.sqrt(np.abs(self.row_deviance(y, eta)))
        if kind == "working":
            return self.link.working_residuals(y, eta)
        pi, seen = self.mean(eta), self.observed(y)
        if kind == "response":
            return seen - pi
        # A class's indicator counts as a Poisson count.
        r = (
            (seen - pi) / np.sqrt(pi)
            if kind == "pearson"
            else 1.5 * (seen - pi ** (2 / 3)) / pi ** (1 / 6)
        )
        return np.where(seen == pi, 0.0, r)

    def cdf_bounds(self, y: Array, eta: Array, w: Numbers, phi: float) -> tuple[Array, Array]:
        pi, own = self.mean(eta), (np.argsort(self._order)[y], np.arange(len(y)))
        upper = np.cumsum(pi, axis=0)[own]
        return upper - pi[own], upper

    def sample(self, eta: Array, w: Numbers, phi: float, rng: np.random.Generator) -> Computed:
        below = np.cumsum(self.link.inverse(eta), axis=0)[:-1]
        return (below < rng.random(eta.shape[1])).sum(axis=0)

    def decode(self, y: Array) -> Array:
        return np.array(self._classes, dtype=object)[np.argsort(self._order)[y]]

    def observed(self, y: Array) -> Computed:
        return self._order[:, None] == y


def _labelled(response: Response) -> Column:
    if response.column.is_numeric:
        response.numbers()
    return response.column.labels()


class Multinomial(Categorical):
    """The multinomial family, for unordered classes: log(π_k / π_reference) = xβ_k.

    An offset is added to each of those log-odds. With a link for ordered classes, such as
    ``links.Cumulative("probit")``, this is `Ordinal`.

    Parameters
    ----------
    link : CategoricalLink, default Softmax
    reference : optional
        The class that the others are compared with. By default, the first.
    """

    ratio_name = "odds ratio"

    def __new__(cls, link: Any = None, reference: Any = None) -> Any:
        if link is None or not getattr(as_link(link), "ordered", False):
            return super().__new__(cls)
        if reference is not None:
            raise InputError("Ordered classes have no reference. Use Ordinal(levels=[...]).")
        return Ordinal(link)

    def __init__(self, link: Any = None, reference: Any = None) -> None:
        # For classes, "logit" means the baseline-category logit.
        self.link = links.Softmax() if link is None or as_link(link) == _LOGIT else as_link(link)
        if not isinstance(self.link, CategoricalLink):
            raise InputError(
                f"Multinomial takes the softmax link, not {self.link.name!r}. For ordered "
                f"classes, use Ordinal({self.link.name!r})."
            )
        self.reference = reference

    def learn(self, response: Response) -> Self:
        classes = _labelled(response).levels
        (first,) = [0] if self.reference is None else places([self.reference], classes)
        if first < 0:
            raise DataError(
                f"The reference {self.reference!r} is not a class of {response.name!r}. "
                + nearest(self.reference, classes)
            )
        if first and response.stated == "reference":
            raise FormulaError(f"{response.name!r} and reference= name two references. Give one.")
        return self._with_classes(classes, response.name, first)

    def require_rows(self, n: float, response: str) -> None:
        if max(20, n / 2) < self.K:
            raise LimitError(
                f"The response {response!r} has {self.K + 1} classes in {n:,.0f} rows, so most "
                "occur once. Group them or, for a measurement, choose another family."
            )

    def describe(self) -> dict[str, str]:
        return {"Reference": str(self._classes[self._first])}

    def link_contrasts(self, parallel: bool) -> LinkContrasts:
        # Each class's log-probability, less the mean of them all.
        own = np.eye(self.K + 1)[self._order, 1:]
        return LinkContrasts(own - own.mean(axis=0), self._classes)

    @property
    def equations(self) -> tuple[Equation, ...]:
        others = self._classes[: self._first] + self._classes[self._first + 1 :]
        return (Equation(link=self.link, labels=others),)


class Ordinal(Categorical):
    """Ordered classes, by default with proportional odds: P(y ≤ k) = F(cut_k − xβ).

    The cut points take the place of the intercept, and an offset is added to xβ.

    Parameters
    ----------
    link : Link, CategoricalLink or str, default Logit
        A binary link stands for ``links.Cumulative(link)``. The others are
        `links.AdjacentCategory` and `links.ContinuationRatio`.
    levels : sequence, optional
        The classes from lowest to highest. Numbers and ordered categoricals need none.
    nonparallel : sequence of str, or True
        Terms that get a slope of their own at each cut, named as ``x[low/medium]``; True for all.
    """

    boundary_remedy = "fewer nonparallel terms or the 'adjacent' link, since two curves have met"
    default_information: Information = "observed"

    def __init__(
        self,
        link: Any = None,
        levels: Sequence[Any] | None = None,
        nonparallel: Sequence[str] | bool = (),
    ) -> None:
        link = as_link("logit" if link is None else link)
        self.link = link if isinstance(link, CategoricalLink) else links.Cumulative(link)
        if not self.link.ordered:
            raise InputError(f"The {self.link.name} link ignores order. Use Multinomial().")
        self.levels = None if levels is None else tuple(np.array(levels, dtype=object).tolist())
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise InputError(f"levels names a class twice: {listing(self.levels)}.")
        if isinstance(nonparallel, str):
            nonparallel = [nonparallel]
        self.nonparallel = nonparallel if isinstance(nonparallel, bool) else tuple(nonparallel)

    def learn(self, response: Response) -> Self:
        column = _labelled(response)
        classes = column.levels
        if response.stated == "reference":
            raise FormulaError(
                f"{response.name!r} names a reference, which ordered classes do not have. Give "
                "their order with levels=[lowest, ..., highest]."
            )
        if self.levels is not None:
            self.evolve(_classes=self.levels).encode(response)  # refuses a class not listed
            order = places(classes, self.levels)
            if response.stated and order != sorted(order):
                raise FormulaError(
                    f"{response.name!r} and Ordinal(levels=) differ. Give one order."
                )
            classes = tuple(self.levels[i] for i in sorted(order))
        elif all(isinstance(level, int | float) for level in classes) and not column.ordered:
            classes = tuple(sorted(classes))
        elif not column.ordered:
            raise DataError(
                f"The labels of {response.name!r} ({listing(classes)}) have no order. Give it "
                "as Ordinal(levels=[lowest, ..., highest]), or use an ordered categorical."
            )
        return self._with_classes(classes, response.name)

    def describe(self) -> dict[str, str]:
        shown = self._classes if self.K < 8 else (*self._classes[:3], "...", *self._classes[-2:])
        return {"Levels": " < ".join(map(str, shown))}

    @property
    def ratio_name(self) -> str:
        return "odds ratio" if self.link.name.endswith("logit") else "exp(coef)"

    @property
    def classes(self) -> Classes:
        return Classes(self._classes or self.levels or (), ordered=True)

    def link_contrasts(self, parallel: bool) -> LinkContrasts:
        if parallel:  # the latent variable, xβ less the mean cut point
            return LinkContrasts(np.full((1, self.K), -1 / self.K))
        return LinkContrasts(np.eye(self.K), self.predictor_names, "cut")

    @property
    def equations(self) -> tuple[Equation, ...]:
        cuts = tuple(f"{a}/{b}" for a, b in pairwise(self._classes))
        return (Equation(link=self.link, labels=cuts, cuts=True, nonparallel=self.nonparallel),)

    def for_null(self) -> BaseFamily:
        return self.evolve(nonparallel=())

    def boundaries(self, y: Array) -> list[Boundary]:
        gaps = np.diff(np.eye(self.K), axis=0) if self.link.increasing else ()
        return [
            Boundary(c, 0.0, y != k + 1 if self.is_bounded else False) for k, c in enumerate(gaps)
        ]

    @property
    def is_bounded(self) -> bool:
        return bool(self.nonparallel) and self.link.increasing and self.K > 1
