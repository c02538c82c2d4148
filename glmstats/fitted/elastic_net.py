"""Fits under an elastic-net penalty."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, dense, selection
from glmstats.errors import BoundaryWarning, InputError, SeparationWarning, count, listing, nearest
from glmstats.families.base import BaseFamily
from glmstats.fitted.driver import (
    doubts,
    estimate,
    not_converged,
    settle_shape,
    starting_values,
)
from glmstats.fitted.fit import Fit
from glmstats.fitted.notes import diagnose
from glmstats.lazy import cached_property
from glmstats.model.sample import Sample
from glmstats.model.specification import Options, Specification
from glmstats.parallel import numerics
from glmstats.progress import Progress
from glmstats.solver.conditioning import Basis
from glmstats.solver.maximum import Control, Maximum, StalledError, maximise
from glmstats.solver.objective import Objective, Quadratic, Ridge
from glmstats.solver.proximal import centred, proximal_newton
from glmstats.solver.solution import Solution, objective_for
from glmstats.solver.starts import InfeasibleError, constant_start, pilot, valid_start
from glmstats.uncertainty.coefficients import Coefficients


class NoInferenceError(InputError, AttributeError):
    """A penalised fit was asked for something that the penalty invalidates."""

    @staticmethod
    def about(what: str) -> "NoInferenceError":
        return NoInferenceError(
            f"A penalised fit has no {what}. The penalty biases the estimates and may have chosen "
            "the terms, so the usual standard errors, tests and intervals would be wrong. For "
            "inference, use fit(), or fit(firth=True) under separation."
        )


@dataclass(frozen=True)
class ElasticNet:
    """The penalty Σ αⱼ((1 − L1_wt) bⱼ²/2 + L1_wt |bⱼ|), with an α for each reported parameter."""

    alpha: Array
    L1_wt: float
    refit: bool

    @staticmethod
    def of(spec: Specification, alpha: Any, L1_wt: Any, refit: bool) -> "ElasticNet":
        """Read and check the user's arguments."""
        if not (isinstance(L1_wt, Real) and 0 <= float(L1_wt) <= 1):
            raise InputError(f"L1_wt must be between 0 (ridge) and 1 (lasso), not {L1_wt!r}.")
        try:
            values = _per_parameter(spec, alpha)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f"alpha must be a number or numbers, not {alpha!r}.") from None
        if (bad := ~((values >= 0) & (values < np.inf))).any():
            raise InputError(f"alpha must be zero or a positive number, not {values[bad][0]:g}.")
        return ElasticNet(values, float(L1_wt), bool(refit))


def _columns(spec: Specification) -> Array:
    """Return the column of X behind each reported parameter, or −1 for a cut point."""
    entries, p = spec.loadings.entries, len(spec.encoder.names)
    column = np.full(entries.max(initial=-1) + 2, -1)
    column[entries[: spec.loadings.slopes.shape[1] * p].reshape(-1, p)] = np.arange(p)
    return column[: len(spec.loadings.names)]


def _is_slope(spec: Specification) -> Array:
    """Mark the parameters that are neither intercepts nor cut points."""
    intercept = spec.encoder.intercept
    return ~np.isin(_columns(spec), [-1] if intercept is None else [-1, intercept[0]])


def _per_parameter(spec: Specification, alpha: Any) -> Array:
    names, column, slopes = spec.names, _columns(spec), _is_slope(spec)
    if isinstance(alpha, pd.DataFrame):
        alpha = {f"{level}::{term}": a for level in alpha for term, a in alpha[level].items()}
    if isinstance(alpha, Mapping) or (isinstance(alpha, pd.Series) and alpha.index.dtype != int):
        groups = {**spec.encoder.terms, **{n: [j] for j, n in enumerate(spec.encoder.names)}}
        values = np.zeros(len(names))
        for name, value in alpha.items():
            if name not in groups and name not in names:
                raise InputError(
                    f"alpha names {name!r}, not a term or a coefficient. "
                    + nearest(name, [*groups, *names])
                )
            values[np.isin(column, groups[name]) if name in groups else names.index(name)] = value
        return values
    values = np.asarray(alpha, dtype=float)
    if not values.ndim:
        return np.where(slopes | (not 0 <= values < np.inf), values, 0.0)
    if values.size == len(names):
        return values.ravel(order="F")
    skipped = int(spec.family.needs_constant)
    if values.shape == (len(spec.encoder.names) - skipped,):
        return np.where(column < 0, 0.0, values[column - skipped])
    raise InputError(
        f"alpha has {count(values.size, 'value')}, but the model has {len(names)} coefficients: "
        f"{listing(names)}."
    )


@dataclass(frozen=True, eq=False)
class PenalisedFit(Fit):
    """A fit whose estimates are shrunk or selected, and so have no covariance."""

    penalty: ElasticNet
    notes: tuple[Warning, ...] = ()

    @cached_property
    def coefficients(self) -> Coefficients:
        raise NoInferenceError.about("standard errors")

    @cached_property
    def caveats(self) -> list[str]:
        return []

    @cached_property
    def df_lost(self) -> float:
        return 0

    @property
    def is_robust(self) -> bool:
        return False

    @cached_property
    def nonzero(self) -> Array:
        """Mark the slopes that are in the model."""
        return _is_slope(self.spec) & (self.location.point[: len(self.spec.names)] != 0)

    @cached_property
    def rank(self) -> float:  # type: ignore[override]
        """The effective number of parameters, tr (H + K)⁻¹H over those that are not zero."""
        net, maximum = self.penalty, self.solution.maximum
        if not net.alpha.any():
            return len(net.alpha) - len(self.location.aliased)
        at = np.flatnonzero((maximum.theta[: len(net.alpha)] != 0) | (net.alpha * net.L1_wt == 0))
        k = self.n * net.alpha[at] * (1 - net.L1_wt) * (not net.refit)
        with numerics():
            H = maximum.objective.likelihood(maximum.theta, "expected").information
            H = dense(H[np.ix_(at, at)])
            s = (H.diagonal() + k + np.finfo(float).tiny) ** -0.5
            H, k = H * s * s[:, None], k * s**2
            values, vectors = np.linalg.eigh(H + np.diag(k))
        kept = values > 1e-13 * values.max(initial=0)
        return float(kept.sum() - k @ (vectors[:, kept] ** 2 / values[kept]).sum(axis=1))

    @cached_property
    def shape(self) -> dict[str, tuple[float, float]]:
        return {name: (v, np.nan) for name, (v, _) in self.family.shape_estimates(np.nan).items()}


def _on(f: Objective, free: Array) -> Objective:
    """Return the objective with all but these parameters held at zero."""
    return f.restrict(np.zeros(f.size), selection(f.size, np.flatnonzero(free)))


def _unpenalised(
    spec: Specification, f: Objective, free: Array, x: Array | None, control: Control, remedy: str
) -> Maximum:
    """Maximise the likelihood in some parameters, which must not be collinear."""

    def collinear() -> None:
        H = dense(_on(f, free)(valid_start(_on(f, free)), "expected").information)
        s = (H.diagonal() + np.finfo(float).tiny) ** -0.5
        values, vectors = np.linalg.eigh(H * s * s[:, None])
        involved = (np.abs(vectors[:, values < 1e-14 * len(s)]) > 1e-6).any(axis=1)
        if involved.any():
            names = [spec.names[j] for j in np.flatnonzero(free)[involved]]
            raise InputError(
                f"Without a penalty, the data cannot tell {listing(names)} apart: their columns "
                f"are collinear, or outnumber the rows. {remedy}"
            )

    x = None if x is None else x[free]
    return maximise(_on(f, free), x, replace(control, observe=None), on_singular=collinear)


def _require_minimum(
    spec: Specification, f: Objective, free: Array, x: Array | None, control: Control
) -> None:
    """Refuse unpenalised parameters that are collinear or separate: only they can run off."""
    remedy = "Give them a positive alpha, or leave one out."
    try:
        separation = _unpenalised(spec, f, free, x, control, remedy).separation
    except InfeasibleError:
        return
    if separation is not None:
        lost = np.flatnonzero(abs(separation.cone.null).sum(axis=1))
        raise InputError(
            f"The penalised likelihood has no finite maximum, because "
            f"{listing(spec.names[j] for j in lost)} can separate the outcomes and carry no "
            "penalty. Give them a positive alpha, in a vector or a dict."
        )


def _start(
    f: Objective, lam: Array, cold: Array | None, given: Array | None
) -> tuple[Array, Quadratic]:
    """Return a valid start, with its quadratic: the user's, a rough fit, or the constants."""
    if given is not None and cold is not None:
        # A start that is worse than the constants is only a longer way to the same answer.
        given = given if f(given).loss + lam @ np.abs(given) < f(cold).loss else None
    elif cold is not None and (rough := pilot(f, cold)) is not None:
        q = f(rough.x, "expected")
        if q.loss <= rough.ceiling or q.loss < f(cold).loss:
            return rough.x, q
    for x in (given, cold):
        if x is not None and (q := f(x, "expected")).loss < np.inf:
            return x, q
    x = valid_start(f)
    return x, f(x, "expected")


def _minimise(
    spec: Specification,
    sample: Sample,
    family: BaseFamily,
    net: ElasticNet,
    start: Any,
    control: Control,
) -> Solution:
    f, offset = objective_for(sample, family, spec.loadings)
    extra = (0, f.size - len(net.alpha))
    alpha, slopes = f.n * np.pad(net.alpha, extra), np.pad(_is_slope(spec), extra)
    intercept, basis = spec.encoder.intercept, Basis()
    if intercept is not None and not alpha[~slopes].any():
        f, basis = centred(f, intercept)
    cold = constant_start(f, intercept, offset)
    given = starting_values(spec, start, f.eta0[family.K - family.n_shape :])
    if checked := (slopes & (alpha == 0)).any():
        _require_minimum(spec, f, alpha == 0, cold, control)

    g, lam = replace(f, penalty=Ridge(alpha * (1 - net.L1_wt))), alpha * net.L1_wt
    x, q = _start(g, lam, cold, None if given is None else basis.from_user(given))
    # Constants alone run off only if the response never leaves an end of its range.
    doubtful = not checked and not alpha.all()
    try:
        maximum, step = proximal_newton(g, lam, x, q, control)
        doubtful &= float(np.abs(step) @ f.scale) > 1e-4 * f.unit
    except StalledError as stalled:
        stalled.history = [v._replace(theta=basis.to_user(v.theta)) for v in stalled.history]
        raise
    finally:
        if doubtful:
            _require_minimum(spec, f, alpha == 0, cold, control)
    if net.refit:
        remedy = "Raise alpha or L1_wt, or do without refit."
        maximum = _unpenalised(spec, f, (maximum.x != 0) | (lam == 0), maximum.x, control, remedy)
    return Solution(f, basis, maximum)


def regularize(
    spec: Specification, sample: Sample, net: ElasticNet, options: Options
) -> PenalisedFit:
    """Minimise loss/n plus the penalty."""
    if not net.alpha.any():
        plain = estimate(spec, sample, options)
        return PenalisedFit(plain.spec, options, plain.fitted, net, tuple(diagnose(plain)))
    with numerics(), Progress("Fitting", "passes") as progress:
        control = Control(options.tol, 200 if options.maxiter is None else options.maxiter)
        watched = replace(control, observe=lambda visits: progress.update(len(visits), ""))

        def solve(family: BaseFamily, start: Any) -> Solution:
            try:
                return _minimise(spec, sample, family, net, start, watched)
            except StalledError as stalled:
                raise not_converged(spec, stalled) from None

        family, notes = settle_shape(spec.family, solve)
        solution = solve(family, options.start_params)
    fit = PenalisedFit(spec, options, (sample, solution), net)
    return replace(fit, notes=(*spec.notes, *doubts(spec, sample), *notes, *_diagnose(fit)))


def _diagnose(fit: PenalisedFit) -> list[Warning]:
    """Return the warnings of a fit that has no Wald inference to withhold."""
    notes, maximum = list[Warning](), fit.solution.maximum
    if fit.location.cone is not None:
        names, values = fit.spec.names, fit.location.values()
        lost = [names[j] for j in np.flatnonzero(~np.isfinite(values))]
        notes.append(
            SeparationWarning(
                f"Without the penalty the chosen terms separate the outcomes, so {listing(lost)} "
                "have no finite estimate. For finite estimates, do without refit."
            )
        )
    if maximum.contact is not None:
        shape = maximum.objective.family.n_shape and maximum.contact.normal[-1] != 0
        rows = count(maximum.contact.rows, "row")
        notes.append(
            BoundaryWarning(
                fit.family.shape_at_boundary
                if shape
                else f"The estimates are a constrained minimum: the fitted mean is at the end of "
                f"its range in {rows}."
            )
        )
    return notes
