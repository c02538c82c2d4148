"""Profile likelihoods, and the intervals that invert the likelihood-ratio test.

The signed root is z(b) = sign(b − θ̂ⱼ) √((D(b) − D) / φ), where D(b) is the least deviance with
θⱼ = b. It is nearly linear in b, so a few secant steps solve z(b) = c, each step one warm refit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Computed, dense
from glmstats.caching import cached_property
from glmstats.errors import ConvergenceError, InputError, listing, nearest
from glmstats.fitted.driver import Driver
from glmstats.fitted.fit import Fit
from glmstats.fitted.fitted_model import FittedModel
from glmstats.fitted.refits import Refit, Refits, Subspace, has_deviance, require_likelihood
from glmstats.fitted.rivals import NotHighestError
from glmstats.inference import warn_inference
from glmstats.inference.frames import ResultFrame
from glmstats.model.hypotheses import spellings
from glmstats.model.terms import Terms
from glmstats.parallel import numerics
from glmstats.progress import Progress
from glmstats.solver.maximum import Control
from glmstats.uncertainty.distributions import critical

_TOLERANCE = 1e-9  # in z
_FAR = 1e9  # a limit this many standard errors away is infinite


@dataclass(eq=False)
class Curve:
    """The profile of one parameter. It keeps the maxima that it has found, to start from."""

    refits: Refits
    j: int
    visited: dict[float, Array] = field(default_factory=dict)
    wary: bool = False  # whether to try several starts

    @cached_property
    def estimate(self) -> float:
        fit = self.refits.fit
        if self.j < len(fit.spec.names):
            return float(fit.location.values()[self.j])
        return next(iter(fit.shape.values()))[0]

    @cached_property
    def _row(self) -> Array:
        return np.eye(1, len(self.refits.fit.spec.parameters), self.j)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether it is aliased, or set by a constraint."""
        return not dense(self.refits.equations(self._row, np.zeros(1))[0]).any()

    @cached_property
    def unit(self) -> float:
        """A change that matters: the standard error if there is one."""
        fit, f = self.refits.fit, self.refits.objective
        with numerics():
            root = fit.solution.covariance_root(fit.information, np.array([self.j]))
        se = float(np.linalg.norm(dense(root)) * fit.scale**0.5)
        if np.isfinite(self.estimate) and 0 < se < np.inf:
            return se
        A = dense(self.refits.equations(self._row, np.zeros(1))[0])
        return float(f.unit * np.abs(A / f.x_scale).max())

    def _guess(self, b: float) -> Computed | None:
        """Interpolate the maxima at the nearest values, or go a little beyond them."""
        known = {self.estimate: self.refits.x, **self.visited}
        near = sorted(filter(np.isfinite, known), key=lambda a: abs(a - b))[:2]
        if len(near) < 2 or abs(b - near[0]) > 3 * abs(near[1] - near[0]):
            return None
        t = (b - near[0]) / (near[1] - near[0])
        return (1 - t) * known[near[0]] + t * known[near[1]]

    def root(self, b: float) -> float:
        """Return |z(b)|, which is infinite where no means are valid."""
        refits, fit = self.refits, self.refits.fit
        space = Subspace.solving(
            *refits.equations(self._row, np.array([b])), refits.objective.x_scale
        )
        starts = [self._guess(b), *([None, refits.x] if self.wary else [])]
        tries = (Refit(refits, space, x, self.wary and not i) for i, x in enumerate(starts))
        refit = min(tries, key=lambda refit: refit.loss)
        refit.require_below()
        if refit.maximum is not None and refit.maximum.separation is None:
            self.visited[b] = space.origin + space.basis @ refit.maximum.x
        return float(np.sqrt(2 * max(refit.loss - fit.solution.maximum.loss, 0) / fit.scale))

    def _inside(self, c: float) -> tuple[float, float]:
        """Return a finite value with |z| < c, and its |z|."""
        if np.isfinite(self.estimate):
            return self.estimate, 0.0
        step = np.sign(self.estimate) * self.unit
        b = 0.0
        while (z := self.root(b)) >= c:
            b, step = b + step, 2 * step
            if abs(step) > _FAR * self.unit:
                raise ConvergenceError("The profile does not approach the likelihood's supremum.")
        return b, z

    def limit(self, side: int, c: float) -> float:
        """Return the b below (−1) or above (+1) the estimate at which |z(b)| = c."""
        if self.is_fixed:
            return self.estimate
        if np.isnan(self.estimate) or self.estimate == side * np.inf:
            return side * np.inf
        if not self.refits.fit.scale > 0:
            return self.estimate + self.refits.fit.scale  # a perfect fit, or NaN without residuals
        centre, z = self._inside(c)
        low, high = self._search(lambda t: self.root(centre + side * t), z, c, abs(centre))
        if low == high:
            b = centre + side * low
            if self._is_misled(b, c):
                return replace(self, visited={}, wary=True).limit(side, c)
            return b
        # z jumps past c: at a boundary, or from one local maximum of the likelihood to another.
        half, last, beyond = (self.root(centre + side * t) for t in (low / 2, low, high))
        if beyond < np.inf and not self.wary:
            return replace(self, visited={}, wary=True).limit(side, c)
        if last > 1e-3 and abs(last - half) < 1e-6:  # it had levelled off, until a mean underflowed
            return side * np.inf
        return centre + side * low * (low > 1e-8 * self.unit)

    def _is_misled(self, b: float, c: float) -> bool:
        """Say whether a search from other starts shows that |z(b)| is less than the c found."""
        if self.wary or self.refits.objective.family.is_unimodal or np.isinf(b):
            return False
        return replace(self, wary=True).root(b) < c - 1e-3

    def _search(
        self, root: Callable[[float], float], z: float, c: float, size: float
    ) -> tuple[float, float]:
        """Bracket the t > 0 at which root(t) reaches c from z. The ends are equal if it is hit."""
        points, low, high, t = [(0.0, z)], 0.0, np.inf, c * self.unit
        for count in range(200):
            z = root(t)
            low, high = (t, high) if z < c else (low, t)
            points = [*points[-2:], (t, z)] if z < np.inf else points
            ahead = _interpolate(points, c) if z < np.inf else np.nan
            if abs(z - c) < _TOLERANCE:
                return t, t
            if abs(z - c) < 1e3 * _TOLERANCE and len(points) > 2 and low <= ahead <= high:
                return ahead, ahead
            if high - low <= 1e-11 * self.unit + 1e-15 * (size + low):
                return low, high
            if low > _FAR * self.unit:
                return np.inf, np.inf
            if high == np.inf:
                t = min(ahead, 4 * t) if ahead > t else 4 * t
            else:
                t = ahead if low < ahead < high and (count < 8 or count % 2) else (low + high) / 2
        raise ConvergenceError("The profile's limit was not found.")

    def grid(self, c: float, points: int) -> Array:
        """Return values that span |z| ≤ c, as far as that is finite."""
        ends, b = [self.limit(side, c) for side in (-1, 1)], self.estimate
        if np.isinf(b):  # follow it until it is all but flat
            return np.sort(
                np.linspace(ends[b < 0], self.limit(-int(np.sign(b)), c / 50), 2 * points + 1)
            )
        b = 0.0 if np.isnan(b) else b
        ends = [b + np.sign(e) * 10 * self.unit if np.isinf(e) else e for e in ends]
        return np.unique([np.linspace(b, end, points + 1) for end in ends])

    def z(self, b: float) -> float:
        """Return the signed root."""
        if b == self.estimate or np.isnan(self.estimate):
            return 0.0
        return float(np.sign(b - self.estimate)) * self.root(b)


def _interpolate(points: list[tuple[float, float]], c: float) -> float:
    """Return t at z = c, on the polynomial t(z) through the points; NaN if there is none."""
    t, z = np.array(points).T
    weights = [np.prod(np.delete((c - z) / (z[i] - z), i)) for i in range(len(z))]
    return float(t @ weights)


@dataclass(frozen=True, repr=False, eq=False)
class Profile:
    """The profile likelihoods of some parameters.

    Attributes
    ----------
    names : list of str
        The parameters, named as in a hypothesis.
    alpha : float
        `table` spans the interval of coverage 1 − alpha.
    """

    curves: Sequence[Curve]
    names: Sequence[str]
    df: float
    alpha: float
    points: int

    @property
    def estimates(self) -> pd.Series:
        """Where each profile has its maximum."""
        return pd.Series([c.estimate for c in self.curves], pd.Index(self.names, name="term"))

    def critical(self, alpha: float = 0.05) -> float:
        """Return the |z| at the limits: from t if the fit's tests use it, and else the normal."""
        return critical(alpha, self.df)

    def _each(self, work: Any, failed: Any) -> list[Any]:
        """Apply ``work`` to each curve. One that cannot be followed does not stop the others."""
        results, lost = [], []
        if self.curves and not has_deviance(self.curves[0].refits.fit):
            warn_inference("A negative response has no deviance to profile. Use Wald's.")
            return [failed] * len(self.curves)
        with numerics(), Progress("Profiling", "parameters", len(self.curves)) as progress:
            for name, curve in zip(self.names, self.curves, strict=True):
                try:
                    results.append(work(replace(curve, visited={})))
                except NotHighestError:
                    raise
                except ConvergenceError:
                    results.append(failed)
                    lost.append(name)
                progress.update(len(results))
        if lost:
            warn_inference(f"There is no profile of {listing(lost)}: a refit did not converge.")
        return results

    @cached_property
    def table(self) -> pd.DataFrame:
        """The curves, with columns ``term``, ``value`` and ``z``, the signed root."""
        c = self.critical(self.alpha)

        def trace(curve: Curve) -> list[tuple[float, float]]:
            if curve.is_fixed or not curve.refits.fit.scale > 0:
                return []
            return [(b, curve.z(b)) for b in curve.grid(c, self.points).tolist()]

        traces = zip(self.names, self._each(trace, []), strict=True)
        rows = [(name, *point) for name, points in traces for point in points]
        return pd.DataFrame(rows, columns=["term", "value", "z"])

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the limits in columns 0 and 1. They are solved for, not read off `table`."""
        c = self.critical(alpha)
        limits = self._each(lambda curve: [curve.limit(-1, c), curve.limit(1, c)], [np.nan] * 2)
        return pd.DataFrame(np.reshape(limits, (-1, 2)), self.estimates.index)

    def __repr__(self) -> str:
        table = self.conf_int().set_axis(["conf_low", "conf_high"], axis=1)
        table.insert(0, "estimate", self.estimates)
        return repr(ResultFrame(table).titled("Profile likelihood, 95% intervals"))


def _chosen(fit: FittedModel, terms: Any) -> dict[int, str]:
    """Return the parameters that some coefficients, terms or a shape parameter stand for."""
    names = fit.spec.names
    if terms is None:
        return dict(enumerate(names))
    known, layout = spellings(fit.spec), Terms(fit.spec)
    known = {**{term: layout.parameters([term]).tolist() for term in layout.names}, **known}
    for j in fit.spec.parameters.shapes.tolist():
        shape = fit.spec.parameters.labels[j]
        known, names = {shape: [j], **known}, [*names, shape]
    chosen = {}
    for term in [terms] if isinstance(terms, str) else terms:
        key = "::".join(map(str, term)) if isinstance(term, tuple) else term
        if key not in known:
            raise InputError(f"{term!r} is not a coefficient or a term. {nearest(key, known)}")
        chosen.update({j: names[j] for j in known[key]})
    return chosen


def profile(fit: Fit, terms: Any = None, alpha: float = 0.01, points: int = 10) -> Profile:
    """Profile the likelihood: z(b) = sign(b − θ̂) √((D(b) − D) / φ).

    D(b) is the least deviance with the parameter held at b. Where z is straight, Wald
    intervals are accurate.

    Parameters
    ----------
    terms : str or list of str, optional
        Coefficients, whole terms, or the negative binomial's ``"alpha"``. By default, every
        coefficient.
    alpha : float, default 0.01
        The curves span the intervals of coverage 1 − alpha.
    points : int, default 10
        How many values to take on each side of the estimate.

    Returns
    -------
    Profile
        With ``table``, a frame of ``term``, ``value`` and ``z``, and ``conf_int()``.
    """
    require_likelihood(fit, "A profile likelihood")
    if not (isinstance(points, int | np.integer) and points > 0):
        raise InputError(f"points must be a positive whole number, not {points!r}.")
    refits, chosen = Refits(fit), _chosen(fit, terms)
    curves = [Curve(refits, j) for j in chosen]
    return Profile(curves, list(chosen.values()), fit.coefficients.df, alpha, points)


def var_power_conf_int(fit: FittedModel, alpha: float = 0.05) -> tuple[float, float]:
    """Return the profile-likelihood interval for an estimated Tweedie power.

    It holds each p whose log-likelihood, maximised over β and φ, is within χ²₁(1 − alpha)/2
    of the maximum. A limit of 1 or 2 means that the data do not bound p on that side.
    """
    from scipy.optimize import brentq

    if (shape := fit.spec.family.shape_range) is None:
        raise InputError("This needs a power that was estimated: use family=Tweedie().")
    fit = fit.with_rows()
    if fit.is_sampled:
        raise InputError(
            "The power's interval is a profile likelihood's, which sample_weights rule out."
        )
    name, low, high = shape
    z, (centre, se) = critical(alpha, np.inf), fit.shape[name]
    llf_at = Driver(fit.spec, fit.sample, fit.options, Control(fit.options.tol)).profile(shape)

    def excess(p: float) -> float:
        """Return √(2(ℓ(p̂) − ℓ(p))) − z, which is nearly linear in p on each side."""
        drop = 0.0 if p == centre else fit.llf - llf_at(p)
        return float(np.sqrt(2 * max(drop, 0.0)) - z)

    def limit(end: float) -> float:
        near = float(
            np.clip(centre + np.sign(end - centre) * 1.3 * z * np.nan_to_num(se), low, high)
        )
        for inner, outer in ((centre, near), (near, end)):
            if excess(outer) > 0:
                return float(brentq(excess, inner, outer, xtol=1e-8))
        return float(round(end))

    with numerics():
        return limit(low), limit(high)
