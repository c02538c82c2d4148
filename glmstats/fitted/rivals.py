"""Say when a likelihood has other maxima that matter, or a fit proves not to be the highest."""

from dataclasses import replace

import numpy as np

from glmstats.arrays import Array
from glmstats.errors import ConvergenceError, InferenceWarning
from glmstats.fitted.fit import Fit
from glmstats.fitted.goodness import Goodness
from glmstats.model.specification import Specification
from glmstats.parallel import numerics
from glmstats.solver.maximum import Maximum
from glmstats.solver.search import CHI2, LocalMaximum, dispersion, resolution
from glmstats.solver.solution import Solution

_OPENING = "The likelihood has more than one maximum"


class NotHighestError(ConvergenceError):
    """A model under restrictions fits better than the model without them."""


def _dips(maximum: Maximum, gap: Array, loss: float) -> bool:
    """Say whether the likelihood dips on the way to another maximum, unlike on a plateau."""
    f, floor = maximum.objective, loss + resolution(maximum.objective, loss)
    shares = (0.5, 0.25, 0.75, 0.1, 0.9, 0.03, 0.97)
    return any(f.likelihood(maximum.theta + t * gap, None).loss > floor for t in shares)


def _nearest_rival(solution: Solution) -> LocalMaximum | None:
    """Return the highest other maximum that the likelihood allows but Wald's test would reject."""
    maximum = solution.maximum
    f, phi = maximum.objective, dispersion(maximum.objective, maximum.loss)
    close = [other for other in solution.others if 2 * (other.loss - maximum.loss) < CHI2 * phi]
    if not close or (H := f.likelihood(maximum.theta, "expected").information) is None:
        return None
    scale = f.family.dispersion or Goodness.at(maximum).pearson_chi2 / f.n
    for other in sorted(close, key=lambda other: other.loss):
        gap = solution.basis.from_user(other.x) - maximum.theta
        is_far = gap @ (H @ gap) > CHI2 * scale + resolution(f, maximum.loss)
        if is_far and _dips(maximum, gap, other.loss):
            return other
    return None


def _chief_difference(spec: Specification, solution: Solution, other: Array) -> str:
    """Name the coefficient whose change moves η most, with its two values."""
    own, f = solution.theta, solution.objective
    for j in spec.parameters.shapes:
        if abs(own[j] - other[j]) > 0.5 * max(own[j], other[j]):
            return f", where {spec.parameters.labels[j]} is {other[j]:.3g} and not {own[j]:.3g}"
    if solution.maximum.separation is not None or solution.basis.lift is not None:
        return ""
    j = int((np.abs(own - other) * f.scale)[: len(spec.names)].argmax())
    return f", where {spec.names[j]!r} is {other[j]:.3g} and not {own[j]:.3g}"


def with_rivals(spec: Specification, solution: Solution) -> Specification:
    """Return the model with a note on this solution's other maxima, and on no earlier fit's."""
    notes = tuple(note for note in spec.notes if not str(note).startswith(_OPENING))
    rival = None
    if solution.others:
        with numerics():
            rival = _nearest_rival(solution)
    if rival is None:
        return spec if notes == spec.notes else replace(spec, notes=notes)
    loss = solution.maximum.loss
    fall = max(rival.loss - loss, 0.0) / dispersion(solution.objective, loss)
    warning = InferenceWarning(
        f"{_OPENING}. The estimates are at the highest that a search from several starts found, "
        f"but the log-likelihood is only {fall:.2g} lower at another"
        f"{_chief_difference(spec, solution, rival.x)}. The data do not choose between them, and "
        f"standard errors describe only the first. {solution.objective.family.rival_remedy}"
    )
    return replace(spec, notes=(*notes, warning))


def require_highest(fit: Fit, small: float, big: float, theta: Array | None = None) -> None:
    """Refuse a test in which the smaller model has the lower loss. ``theta`` is its maximum."""
    f = fit.solution.objective
    if f.family.is_unimodal:  # any shortfall is rounding error
        return
    if not small < big - 10 * resolution(f, big, fit.options.tol):
        return
    remedy = (
        "Fit the larger model again with start_params at the smaller one's estimates"
        if theta is None
        else "Fit the model again with start_params set to this error's `params`"
    )
    raise NotHighestError(
        "A smaller model fits better than one that contains it, so the larger one is not at its "
        f"highest maximum, and its estimates and tests are wrong. {remedy}, or use a link whose "
        "likelihood has one maximum.",
        None if theta is None else fit.solution.basis.to_user(theta),
    )
