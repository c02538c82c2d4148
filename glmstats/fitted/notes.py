"""Say, in the user's terms, what was unusual about a fit."""

import numpy as np

from glmstats.errors import AliasingWarning, BoundaryWarning, SeparationWarning, count, listing
from glmstats.fitted.fitted_model import FittedModel


def _aliasing(fit: FittedModel) -> Warning:
    names = fit.spec.names
    dropped = [names[j] for j in fit.location.aliased]
    cause = (
        f"There are more coefficients ({len(names):,}) than rows ({fit.account['rows']:,}). "
        if len(names) > fit.account["rows"] * fit.family.K
        else ""
    )
    if fit.absorbed:
        term, factor = next(iter(fit.absorbed.items()))
        cause = (
            f"The effect of {listing(fit.absorbed)} cannot be estimated beside {factor!r}, which "
            f"absorbs it: as when {term!r} is constant within each level. Its coefficient only "
            f"stands in for a level, and has no test. Remove one of the two terms. {cause}"
        )
    return AliasingWarning(
        f"{cause}Dropped {count(len(dropped), 'aliased column')}, with NaN as the estimate: "
        f"{listing(dropped)}. {'Each' if len(dropped) > 1 else 'It'} is zero, or a linear "
        "combination of earlier columns, whose coefficients now include its effect."
    )


def _separation_remedy(fit: FittedModel) -> str:
    if (net := fit.options.penalty) is not None:
        remedy = "do without refit" if net.refit else "give them a positive alpha"
        return f"Those terms carry no penalty. For finite estimates, {remedy}."
    firth = ", or pass firth=True" if fit.spec.family.n_nuisance == 0 else ""
    return (
        "Likelihood-ratio tests and profile intervals still apply. For finite estimates, merge "
        f"sparse levels{firth}."
    )


def _separation(fit: FittedModel) -> Warning:
    names, values = fit.spec.names, fit.location.values()
    lost = np.setdiff1d(np.flatnonzero(~np.isfinite(values)), fit.location.aliased)
    words = {np.inf: "is +inf", -np.inf: "is -inf"}
    shown = [f"{names[j]!r} {words.get(values[j], 'is undetermined')}" for j in lost[:8]]
    more = f", and {len(lost) - 8:,} more" if len(lost) > 8 else ""
    return SeparationWarning(
        f"The likelihood has no finite maximum, because the predictors rule out some outcomes in "
        f"{fit.account['separated']:,.0f} of {count(fit.n, 'row')}: {', '.join(shown)}{more}. "
        f"Everything else takes its limiting value. {_separation_remedy(fit)}"
    )


def _boundary(fit: FittedModel) -> Warning:
    withheld, parts = fit.coefficients.withheld, [fit.family.shape_at_boundary] * fit.is_shape_bound
    affected = [] if withheld is None else [fit.spec.names[j] for j in np.flatnonzero(withheld)]
    if fit.options.penalty is not None and not parts:
        rows = count(fit.account["on_boundary"], "row")
        parts.append(
            f"The estimates are a constrained minimum: the fitted mean is at the end of its range "
            f"in {rows}."
        )
    if affected:
        rows = "" if parts else f" in {count(fit.account['on_boundary'], 'row')}"
        where = (
            "The likelihood is level along a ridge that ends on a boundary, so the estimates are "
            "only one of many maxima."
            if fit.account["ridge"]
            else f"The maximum is on a boundary: the fitted mean is at the end of its range{rows}. "
            "The estimates are the constrained maximum."
        )
        parts.append(
            f"{where} Wald inference is not valid there, so standard errors are withheld for "
            f"{listing(affected)}. Use profile intervals, or {fit.family.boundary_remedy}."
        )
    return BoundaryWarning(" ".join(parts))


def diagnose(fit: FittedModel) -> list[Warning]:
    """Return the warnings that a fit deserves, at most one of each kind."""
    location, is_shrunk = fit.location, fit.options.penalty is not None
    is_touched = fit.account["on_boundary"] or fit.account["ridge"]
    is_bound = is_touched and (is_shrunk or fit.coefficients.withheld is not None)
    due = [
        (len(location.aliased) > 0, _aliasing),
        (location.cone is not None, _separation),
        (is_bound or fit.is_shape_bound, _boundary),
    ]
    return [*fit.spec.notes, *(explain(fit) for applies, explain in due if applies)]
