"""One meaning for a model's exposure, however the model spells it.

``exposure="t"``, ``offset=np.log(t)``, ``offset(log(t))`` and the rate n / t with weights t are
one model. Each can be asked about "exposure", and each has the same weighted averages.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from glmstats.data.columns import Column
from glmstats.effects.populations import Population
from glmstats.effects.variables import Variables
from glmstats.errors import InputError
from glmstats.fitted.fitted_model import FittedModel

PER_UNIT = "Per unit of exposure, with each row weighted by its own."


def _has_weights(fit: FittedModel) -> bool:
    """Say whether the rows have variance weights, as the trials behind a probability are."""
    return "var_weights" in fit.spec.roles or fit.family.classes is not None


def _offsets(fit: FittedModel, variables: Variables, fixed: set[str]) -> list[int]:
    """Return the offsets that make up the logarithm of the exposure.

    They are those of `exposure_of`. Beside variance weights, an offset is as likely to be a known
    relativity, so it is the exposure only if the question sets it.
    """
    inputs = {f: variables.inputs[f] for f in variables.offsets}
    if stated := [f for f, source in inputs.items() if source.logged]:
        return stated
    if not _has_weights(fit):
        return list(inputs)
    own = fixed - set(variables.predictors)
    return [f for f, source in inputs.items() if own & set(source.reads)]


def _as_set(population: Population, offsets: list[int], fixed: set[str]) -> Population:
    """Let the rows weigh as the exposures do that the question replaces, by their own variables."""
    variables = population.variables
    free = [v for f in offsets for v in variables.inputs[f].reads if v not in fixed]
    if free and population.weighted:
        raise InputError(
            f"at sets only part of the exposure, which also depends on {free[0]!r}. Set that too, "
            "or set 'exposure' itself."
        )
    return population if free else replace(population, exposure=partial(variables.size, offsets))


def _as_one(population: Population, offsets: list[int], is_set: bool) -> Population:
    """Put one variable in place of the offsets. Unless it is set, weighted means are per unit."""
    variables, name = population.variables.with_exposure(offsets)
    per_unit = population.weighted and bool(offsets) and not is_set
    return replace(
        population,
        variables=variables,
        exposure=partial(population.variables.size, offsets) if is_set or per_unit else None,
        held={name: Column(np.ones(1), "real")} if per_unit else {},
    )


def posed(
    fit: FittedModel, population: Population, setting: Collection[Any], asking: Collection[Any] = ()
) -> Population:
    """Prepare for a question that sets some variables, and asks about others.

    Unless it names the variables behind the exposure, the exposure becomes one variable.
    """
    variables = population.variables
    if fit.family.link.name != "log" or not (variables.offsets or _has_weights(fit)):
        return population
    role = [] if "exposure" in variables.schema else ["exposure"]
    is_set, is_asked = (any(v in role for v in names) for names in (setting, asking))
    fixed, asked = ({variables.named(v) for v in vs if v not in role} for vs in (setting, asking))
    offsets = _offsets(fit, variables, fixed)
    behind = {v for f in offsets for v in variables.inputs[f].reads}
    own = behind - set(variables.predictors)
    if fixed & behind and not is_set:
        replaced = [f for f in offsets if fixed & set(variables.inputs[f].reads)]
        return _as_set(population, replaced, fixed)
    if fixed & own:
        raise InputError(f"The exposure is set twice: as 'exposure', and by {min(fixed & own)!r}.")
    if population.weighted and not is_set and (is_asked or asked & own):
        raise InputError(
            "Weighted effects are per unit of exposure, so the exposure itself has none. Leave out "
            "weighted=True."
        )
    if (is_set or is_asked) and variables.offsets and not offsets:
        raise InputError(
            "The model has both weights and an offset, and either could be its exposure. Set "
            f"{variables.inputs[variables.offsets[0]].reads[0]!r} instead, or fit with exposure=."
        )
    is_apart = behind == own and not asked & behind
    if is_set or is_asked or (offsets and (population.weighted or is_apart)):
        return _as_one(population, offsets, is_set)
    return population
