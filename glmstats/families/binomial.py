"""The binomial family."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy  # loads scipy.stats, which is slow, only when it is used
from scipy import special

from glmstats import links
from glmstats.arrays import Array, Computed, Information, Numbers
from glmstats.data.columns import Column
from glmstats.errors import DataError, listing
from glmstats.families.counts import Lattice, are_fractional
from glmstats.families.power_variance import poisson_peak
from glmstats.families.scalar import Family
from glmstats.families.support import Support
from glmstats.formula.response import Response
from glmstats.special import log_positive


def _entropy(y: Array) -> Computed:
    return -(y * log_positive(y) + (1 - y) * log_positive(1 - y))


class Binomial(Family):
    """The binomial family, for events and proportions: V(μ) = μ(1 − μ).

    The response is 0 and 1; False and True; two labels, of which the second is the event; a
    proportion, with the trials as ``var_weights``; or two columns, of successes and failures.
    A proportion of n trials has φ = 1/n.

    Parameters
    ----------
    link : Link or str, default Logit
    """

    support = Support(0.0, 1.0)
    default_link = links.Logit
    dispersion: float | None = 1.0
    takes_pairs = True
    ratio_names: ClassVar = {"logit": "odds ratio", "log": "risk ratio", "cloglog": "hazard ratio"}
    remedy = (
        "Recode two values as 0 and 1, or write C(y) to make the higher one the event; "
        "for counts of successes, write cbind(successes, failures)."
    )
    _labels: tuple[Any, ...] | None = None

    def learn(self, response: Response) -> Self:
        if len(response.parts) == 2:
            return self.evolve(_labels=None)
        column = response.column
        if not column.is_labelled:
            y = column.numbers(response.name)
            binary = bool(((y == 0) | (y == 1)).all())
            labels = (False, True) if column.kind == "boolean" else (0, 1) if binary else None
            return self.evolve(_labels=labels)
        declared = column.kind == "category" and len(column.levels) == 2
        labels = column.levels if declared else column.labels().levels
        if len(labels) != 2:
            advice = " For more, use Multinomial() or Ordinal()." if len(labels) > 2 else ""
            raise DataError(
                f"A binomial response has two labels, but {response.name!r} has {len(labels)}: "
                f"{listing(labels)}.{advice}"
            )
        return self.evolve(_labels=labels)

    def encode(self, response: Response) -> tuple[Array, Array | None]:
        if len(response.parts) == 2:
            successes, failures = response.numbers(0), response.numbers(1)
            if (least := np.minimum(successes, failures).min(initial=0)) < 0:
                raise DataError(
                    f"{response.name!r} holds the negative count {least:g}. Its columns are the "
                    "successes and the failures, not the successes and the trials."
                )
            return successes / (successes + failures), successes + failures
        if response.column.is_labelled:
            codes = response.column.with_levels(self._labels or ()).values
            response = Response(response.name, (Column(codes, "integer"),))
        return super().encode(response)

    def lacks_counts(self, y: Array, w: Array | None) -> bool:
        if self.dispersion is None:
            return False
        # Rounding excuses a proportion only of whole trials.
        has_trials = w is None or not are_fractional(w, None)
        return are_fractional(y, w) if has_trials else are_fractional(y * w, None)

    @property
    def may_overdisperse(self) -> bool:
        return self.dispersion is not None and self._labels is None  # single trials cannot

    @property
    def labels(self) -> tuple[Any, ...] | None:
        return self._labels

    def describe(self) -> dict[str, str]:
        if self._labels is None:
            return {}
        return {"Event": f"{self._labels[1]} (against {self._labels[0]})"}

    def variance(self, mu: Array) -> Computed:
        return mu * (1 - mu)

    def log_variance_deriv(self, mu: Array) -> Computed:
        return (1 - 2 * mu) / self.variance(mu)

    def unit_deviance(self, y: Array, mu: Array) -> Computed:
        return 2 * (special.rel_entr(y, mu) + special.rel_entr(1 - y, 1 - mu))

    def natural_parameter(self, mu: Array) -> Computed:
        return special.logit(mu)

    def log_partition(self, theta: Array) -> Array:
        return np.logaddexp(0, theta)

    def log_density(self, y: Array, mu: Array, phi: Numbers = 1.0) -> Computed:
        misfit = 0.0 if mu is y else self.unit_deviance(y, mu) / (2 * phi)
        if not np.any(y * (1 - y)):  # there is one way for all trials to agree
            return np.zeros_like(y) - misfit
        # A binomial is two Poisson counts given their sum. Rounding keeps whole counts whole.
        n = np.round(np.broadcast_to(1 / phi, np.shape(y)), 9)
        k = np.round(n * y, 9)
        return poisson_peak(k) + poisson_peak(n - k) - poisson_peak(n) - misfit

    def distribution(self, mu: Array, phi: Numbers = 1.0) -> Any:
        trials = Lattice(None, phi).count(np.ones_like(mu))
        return Lattice(scipy.stats.binom(trials.astype(int), mu), phi)

    def anscombe(self, y: Array, mu: Array) -> Computed:
        a = 2 / 3
        return special.beta(a, a) * (special.betainc(a, a, y) - special.betainc(a, a, mu))

    @property
    def canonical_slope(self) -> float | None:
        return 1.0 if type(self.link) is links.Logit else None

    @property
    def is_concave(self) -> bool:
        return self.link.log_concave

    def _interior(
        self, y: Array, eta: Array, information: Information | None
    ) -> tuple[Array, Array, Array | None]:
        s = 2 * y - 1
        binary = np.dot(s, s) == len(s)
        if binary and self.link.symmetric and (information != "expected" or self.is_canonical):
            # The likelihood is F(sη), so the other tail need not be computed.
            loss, u, W = self.link.surprise(s * eta, information is not None)
            return loss, np.multiply(u, s, out=u), W
        log_p, log_q, a, b = self.link.tails(eta)
        z = 1 - y
        loss = -(y * log_p + z * log_q)
        if not binary:
            loss -= _entropy(y)
        up, down = y * a, z * b
        if information == "observed" and not self.is_canonical:
            c = self.link.curvature(eta)
            return loss, up - down, up * (a - c) + down * (b + c)
        return loss, up - down, None if information is None else a * b

    def _error_and_variance(self, y: Array, eta: Array) -> tuple[Array, Array]:
        p, q = self.link.inverse(eta), self.link.complement(eta)
        return y * q - (1 - y) * p, p * q
