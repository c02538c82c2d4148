"""From a specification, its rows and the user's options to a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array
from glmstats.errors import BoundaryWarning, ConvergenceError, InputError, count, listing
from glmstats.families.base import BaseFamily
from glmstats.fitted.fit import Fit
from glmstats.fitted.goodness import Goodness
from glmstats.fitted.rivals import with_rivals
from glmstats.model.sample import Sample
from glmstats.model.specification import Options, Specification
from glmstats.parallel import numerics
from glmstats.progress import Progress
from glmstats.solver.firth import Firth
from glmstats.solver.maximum import ILL_CONDITIONED, Control, StalledError, Visit
from glmstats.solver.solution import FIRST_ORDER, Solution, objective_for, solve

Solver = Callable[[BaseFamily, Any], Solution]


def shaped(spec: Specification, values: Array) -> Any:
    """Present one value for each reported parameter: a Series, a frame by class, or an array."""
    names, classes = spec.loadings.names, spec.family.predictor_names
    values = np.array(values[: len(names)])
    if len(names) and isinstance(names[0], tuple) and classes is not None:
        return pd.DataFrame(values.reshape(len(classes), -1).T, list(spec.encoder.names), classes)
    return values if spec.plain else pd.Series(values, spec.index, copy=False)


def as_history(spec: Specification, visits: list[Visit]) -> dict[str, Any]:
    """Present the solver's path, in the user's parameters."""
    return {
        "iteration": max(len(visits) - 1, 0),
        "method": [visit.method for visit in visits],
        "params": [visit.theta[: len(spec.loadings.names)] for visit in visits],
        "deviance": [2 * visit.loss for visit in visits],
        "decrement": [visit.decrement for visit in visits],
    }


def starting_values(spec: Specification, given: Any, default: Array) -> Array | None:
    """Return the user's starting values as θ; ``default`` supplies any shape parameter."""
    if given is None:
        return None
    names = spec.names
    if isinstance(given, pd.Series) and set(given.index) == set(names):
        given = given[names]
    values = np.asarray(given, dtype=float).ravel(order="F")
    if len(values) not in (len(names), len(names) + len(default)):
        raise InputError(
            f"start_params has {len(values)} values, but the model has {len(names)}: "
            f"{listing(names)}."
        )
    values = np.append(values, default[len(values) - len(names) :])
    return np.where(np.isfinite(values), values, 0.0)


def not_converged(spec: Specification, stalled: StalledError) -> ConvergenceError:
    """Return the error for a solver that gave up, with its last iterate."""
    history = as_history(spec, stalled.history)
    return ConvergenceError(
        f"The fit did not converge after {count(history['iteration'], 'iteration')}: "
        f"{stalled}. Raise maxiter, or try another link. The last iterate is this error's "
        "`params`.",
        shaped(spec, history["params"][-1]) if stalled.history else None,
        history,
    )


def _cause(spec: Specification, sample: Sample) -> Exception | None:
    """Return the error for a fit that failed, if the family can blame the response."""
    return spec.family.explain_failure(sample.totals(spec.family.tally)[0], spec.response)


def doubts(spec: Specification, sample: Sample) -> tuple[Warning, ...]:
    """Return the family's warnings about a response that no likelihood would have allowed."""
    if spec.family.has_likelihood:
        return ()
    return spec.family.doubts(sample.totals(spec.family.tally)[0], spec.response)


def _is_stranded(solution: Solution) -> bool:
    """Say whether the solver stopped only because some means had vanished in rounding error."""
    goodness = Goodness.at(solution.maximum)
    return bool(goodness.total(lambda y, eta, w: goodness.family.is_stranded(y, eta)))


def maximiser(spec: Specification, sample: Sample, options: Options, control: Control) -> Solver:
    """Return the function that fits these rows under a family, from a start or None."""
    penalty = Firth.of(spec.family) if options.firth else None

    def maximise(family: BaseFamily, given: Any) -> Solution:
        f, offset = objective_for(sample, family, spec.loadings)
        start = starting_values(spec, given, f.eta0[family.K - family.n_shape :])
        try:
            return solve(f, spec.encoder.intercept, offset, control, start, penalty)
        except StalledError as stalled:
            cause = None if options.maxiter is not None else _cause(spec, sample)
            raise cause or not_converged(spec, stalled) from None

    return maximise


@dataclass
class ShapeProfile:
    """The log-likelihood as a function of a family's shape. Each fit starts from the last."""

    solver: Solver
    start: Array | None = None

    def __call__(self, family: BaseFamily) -> float:
        solution = self.solver(family, self.start)
        if solution.maximum.separation is None:
            self.start = solution.basis.to_user(solution.maximum.theta)
        return Goodness.at(solution.maximum).llf


def settle_shape(family: BaseFamily, solver: Solver) -> tuple[BaseFamily, tuple[Warning, ...]]:
    """Fix any shape that needs an outer search, and warn if it ends on a boundary."""
    chosen = family.choose_shape(ShapeProfile(solver))
    stranded = chosen is not family and chosen.shape_at_boundary
    return chosen, (BoundaryWarning(chosen.shape_at_boundary),) if stranded else ()


def estimate(spec: Specification, sample: Sample, options: Options) -> Fit:
    """Maximise the likelihood."""
    kind = options.information or spec.family.default_information
    maxiter = options.maxiter
    if maxiter is None:
        maxiter = 1200 if options.method in FIRST_ORDER else 200
    with numerics(), Progress("Fitting", "passes") as progress:

        def observe(visits: list[Visit]) -> None:
            remark = f"deviance {2 * visits[-1].loss:.10g}"
            progress.update(len(visits), remark)
            if options.disp:
                print(
                    f"iteration {len(visits) - 1}: {remark}, decrement {visits[-1].decrement:.2g}"
                )

        control = Control(options.tol, maxiter, options.method, kind, observe)
        quietly = replace(control, report=None, observe=None)
        family, notes = settle_shape(spec.family, maximiser(spec, sample, options, quietly))
        solution = maximiser(spec, sample, options, control)(family, options.start_params)
        factor, doubted = solution.maximum.factor(kind), doubts(spec, sample)
        stranded = doubted and _is_stranded(solution)
    if stranded or factor is None or factor.inflation > 1e5 * ILL_CONDITIONED:
        raise _cause(spec, sample) or ConvergenceError(
            "The information matrix is singular where the fit ended, so the data do not determine "
            "a maximum. Simplify the model, or try another link. The last iterate is this "
            "error's `params`.",
            shaped(spec, solution.basis.to_user(solution.maximum.theta)),
        )
    known = set(map(str, spec.notes))  # a model that is fitted again may have its notes already
    notes = tuple(note for note in (*doubted, *notes) if str(note) not in known)
    spec = replace(spec, notes=spec.notes + notes) if notes else spec
    return Fit(with_rivals(spec, solution), options, (sample, solution))
