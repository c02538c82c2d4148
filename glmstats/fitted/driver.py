"""From a specification, its rows and the user's options to a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmstats.arrays import Array, Information
from glmstats.errors import BoundaryWarning, ConvergenceError, DataError, InputError, count, listing
from glmstats.families.base import BaseFamily, ShapeRange
from glmstats.fitted.fit import Fit
from glmstats.fitted.goodness import Goodness
from glmstats.fitted.penalised import relaxed, require_determined
from glmstats.fitted.rivals import with_rivals
from glmstats.model.options import Options
from glmstats.model.sample import Sample
from glmstats.model.specification import Specification
from glmstats.parallel import numerics
from glmstats.progress import Progress
from glmstats.solver.descent import FIRST_ORDER
from glmstats.solver.firth import Firth
from glmstats.solver.maximum import ILL_CONDITIONED, Control, StalledError, Visit
from glmstats.solver.objective import Objective, objective_for
from glmstats.solver.outer import OuterLoop, peak
from glmstats.solver.penalty import Penalty
from glmstats.solver.solution import Solution, solve


def shaped(spec: Specification, values: Array) -> Any:
    """Present one value for each reported parameter: a Series, a frame by class, or an array."""
    names, classes = spec.reported.labels, spec.family.predictor_names
    values = np.array(values[: len(names)])
    if len(names) and isinstance(names[0], tuple) and classes is not None:
        return pd.DataFrame(values.reshape(len(classes), -1).T, list(spec.encoder.names), classes)
    return values if spec.plain else pd.Series(values, spec.index, copy=False)


def as_history(spec: Specification, visits: list[Visit]) -> dict[str, Any]:
    """Present the solver's path, in the user's parameters."""
    return {
        "iteration": max(len(visits) - 1, 0),
        "method": [visit.method for visit in visits],
        "params": [visit.theta[: len(spec.reported.labels)] for visit in visits],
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
    remedy = "Raise maxiter, or try" if "maxiter" in str(stalled) else "Try"
    return ConvergenceError(
        f"The fit did not converge after {count(history['iteration'], 'iteration')}: "
        f"{stalled}. {remedy} another link. The last iterate is this error's `params`.",
        shaped(spec, history["params"][-1]) if stalled.history else None,
        history,
    )


def _is_stranded(solution: Solution) -> bool:
    """Say whether the solver stopped only because some means had vanished in rounding error."""
    goodness = Goodness.at(solution.maximum)
    return bool(goodness.total(lambda y, eta, w: goodness.family.is_stranded(y, eta)))


@dataclass(frozen=True)
class Driver:
    """Fits one model to its rows, with or without a penalty."""

    spec: Specification
    sample: Sample
    options: Options
    control: Control

    @property
    def cause(self) -> Exception | None:
        """The error for a fit that has failed, if the family can blame the response."""
        return self.spec.family.explain_failure(self.sample.tally, self.spec.response)

    def _objective(self, family: BaseFamily) -> Objective:
        f, net = objective_for(self.sample, family, self.spec.parameters), self.options.penalty
        if self.options.firth:
            return replace(f, adjustment=Firth.of(self.spec.family))
        if net is None or not net.alpha.any():
            return f
        alpha = f.n * np.pad(net.alpha, (0, len(f.shapes)))
        return replace(f, penalty=Penalty.diagonal(alpha * (1 - net.L1_wt), alpha * net.L1_wt))

    def maximise(self, family: BaseFamily, given: Any) -> Solution:
        """Fit under a family that has no shape for the outer loop, from a start or None."""
        spec, f, net = self.spec, self._objective(family), self.options.penalty
        start = starting_values(spec, given, f.eta0[family.K - len(f.shapes) :])
        try:
            solution = solve(f, self.control, start)
            if net is None or f.penalty is None:
                return solution
            require_determined(
                spec, solution.basis.null, "Give them a positive alpha, or leave one out."
            )
            return relaxed(spec, solution, self.control) if net.refit else solution
        except StalledError as stalled:
            cause = self.cause if self.options.maxiter is None else None
            raise cause or not_converged(spec, stalled) from None

    def profile(self, shape: ShapeRange) -> OuterLoop[float]:
        """Return the log-likelihood as a function of a shape that each fit holds fixed."""
        family, quiet = self.spec.family, replace(self.control, report=None, observe=None)

        def fit(value: float, start: Array | None) -> Solution:
            return replace(self, control=quiet).maximise(
                family.with_shape(np.array([value])), start
            )

        def llf(solution: Solution) -> float:
            if not np.isfinite(value := Goodness.at(solution.maximum).llf):
                raise DataError(
                    f"The model fits the response exactly, so {shape.name} cannot be estimated. "
                    f"Give it, as in {family.name}({shape.name}={(shape.low + shape.high) / 2:g})."
                )
            return value

        return OuterLoop(fit, llf)

    def choose_shape(self) -> tuple[BaseFamily, tuple[Warning, ...]]:
        """Fix any shape that needs the outer loop, and warn if it ends on a boundary."""
        if (shape := self.spec.family.shape_range) is None:
            return self.spec.family, ()
        value, se = peak(self.profile(shape), shape.low, shape.high)
        family, is_at_end = self.spec.family.with_shape(np.array([value]), se), value in shape[1:]
        return family, (BoundaryWarning(family.shape_at_boundary),) if is_at_end else ()


def _control(spec: Specification, options: Options, progress: Progress) -> Control:
    """Translate the user's options for the solver."""

    def observe(visits: list[Visit]) -> None:
        remark = f"deviance {2 * visits[-1].loss:.10g}"
        progress.update(len(visits), remark)
        if options.disp:
            print(f"iteration {len(visits) - 1}: {remark}, decrement {visits[-1].decrement:.2g}")

    most = 1200 if options.method in FIRST_ORDER else 200
    maxiter = most if options.maxiter is None else options.maxiter
    kind = options.information or spec.family.default_information
    return Control(options.tol, maxiter, options.method, None if options.penalty else kind, observe)


def _is_singular(solution: Solution, kind: Information | None) -> bool:
    """Say whether the information that the covariance needs cannot be inverted."""
    if kind is None:
        return False
    factor = solution.maximum.factor(kind)
    return factor is None or factor.inflation > 1e5 * ILL_CONDITIONED


def estimate(spec: Specification, sample: Sample, options: Options) -> Fit:
    """Maximise the likelihood, less any penalty."""
    with numerics(), Progress("Fitting", "passes") as progress:
        driver = Driver(spec, sample, options, _control(spec, options, progress))
        family, notes = driver.choose_shape()
        solution = driver.maximise(family, options.start_params)
        doubted = spec.family.doubts(sample.tally, spec.response)
        failed = _is_singular(solution, driver.control.report) or (
            doubted and _is_stranded(solution)
        )
    if failed:
        raise driver.cause or ConvergenceError(
            "The information matrix is singular where the fit ended, so the data do not determine "
            "a maximum. Simplify the model, or try another link. The last iterate is this "
            "error's `params`.",
            shaped(spec, solution.theta),
        )
    known = set(map(str, spec.notes))  # a model that is fitted again may have its notes already
    notes = tuple(note for note in (*doubted, *notes) if str(note) not in known)
    spec = replace(spec, notes=spec.notes + notes) if notes else spec
    return Fit(with_rivals(spec, solution), options, sample, solution)
