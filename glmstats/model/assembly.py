"""Put a recipe, a family and a table in memory together."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.design import Design
from glmstats.data.kept import KeptTable
from glmstats.data.labels import lookalikes
from glmstats.data.sources import Block, split
from glmstats.data.table import Table
from glmstats.errors import InputError, nearest
from glmstats.families.base import BaseFamily
from glmstats.formula.encoders import Encoder
from glmstats.formula.new_rows import total_offset
from glmstats.formula.structure import too_wide
from glmstats.model.parameters import Parameters
from glmstats.model.recipes import Recipe
from glmstats.model.sample import Sample
from glmstats.model.selection import Rows, no_rows, select_rows
from glmstats.model.specification import Specification, require_log_link
from glmstats.parallel import numerics


def as_family(family: Any) -> BaseFamily:
    """Return the family that an instance, a class or a name stands for. None is Gaussian."""
    from glmstats import families

    if family is None or isinstance(family, str):
        classes = [getattr(families, name) for name in families.__all__]
        known = {
            c.__name__.lower(): c
            for c in classes
            if isinstance(c, type) and issubclass(c, BaseFamily)
        }
        known = {name: c for name, c in known.items() if not c.__abstractmethods__}
        name = "".join(filter(str.isalpha, (family or "gaussian").lower()))
        if name not in known:
            raise InputError(f"There is no family named {family!r}. {nearest(name, known)}")
        family = known[name]
    if isinstance(family, type) and issubclass(family, BaseFamily):
        family = family()
    if not isinstance(family, BaseFamily):
        kind = f"{type(family).__module__}.{type(family).__name__}"
        raise InputError(
            f"family must be one of glmstats', such as glmstats.Poisson(), not {kind}."
        )
    return family


def to_block(
    rows: Rows, family: BaseFamily, X: Design, offset: Array | None, mean_weight: float
) -> Block:
    """Join encoded predictors to the response, the weights and the offset.

    Sampling weights, over their mean in all the rows, count in every sum as frequencies do.
    """
    y, trials = family.encode(rows.response)
    w = rows.role("var_weights")
    w = w if trials is None else trials if w is None else w * trials
    offset = total_offset(offset, rows.offset, None)
    sampling = rows.role("sample_weights")
    f = rows.role("freq_weights") if sampling is None else sampling / mean_weight
    return Block(X, y, w, f, offset, variables=rows.frame)


def drawn(size: int, gaps: Mapping[str, int], roles: Mapping[str, Any]) -> int:
    """Count the rows that have a sampling weight, given the table's size and its gaps."""
    if (given := roles.get("sample_weights")) is None:
        return 0
    return size - gaps.get(given if isinstance(given, str) else "sample_weights", 0)


def specify(
    recipe: Recipe,
    encoder: Encoder,
    family: BaseFamily,
    roles: Mapping[str, Any],
    n: float,
    notes: list[Warning],
    plain: bool = False,
) -> Specification:
    """Describe a model of ``n`` observations, and refuse one with too many coefficients."""
    if "exposure" in roles:
        require_log_link(family)
    # The count is needed before the labels, which could be millions.
    first = family.equations[0]
    copies = 1 if first.cuts else first.size
    if copies * len(encoder.names) > limits.COEFFICIENTS:
        raise too_wide({name: copies * len(at) for name, at in encoder.terms.items()})
    parameters = Parameters.of(family.equations, encoder.sides, encoder.names)
    is_split = first.nonparallel and first.size * len(encoder.names) > 2 * limits.COEFFICIENTS
    if is_split or len(parameters) > 2 * limits.COEFFICIENTS:
        raise too_wide({name: family.K * len(at) for name, at in encoder.terms.items()})
    family.require_rows(n, recipe.name)
    notes = notes + lookalikes(family.labels or (), recipe.name)
    named = {role: given if isinstance(given, str) else None for role, given in roles.items()}
    return Specification(
        encoder,
        family,
        parameters,
        recipe.name,
        recipe.formula,
        named,
        plain,
        tuple(notes),
        formulas=recipe.others,
    )


def assemble(
    recipe: Recipe,
    table: Table,
    columns: dict[str, Column],
    family: BaseFamily,
    roles: Mapping[str, Any],
    subset: Any,
    missing: str,
) -> tuple[Specification, Sample]:
    """Copy, check and encode the rows."""
    if not len(table):
        raise no_rows(0, {}, False)
    with numerics():
        rows = select_rows(recipe, table, columns, roles, subset, missing)
        if not rows.frame.size:
            raise no_rows(len(table), rows.gaps, rows.idle is not None)
        if "freq_weights" in roles:
            rows = rows.with_response(recipe.response(rows.frame, rows.repeats))
        rows.response.require_reference()
        family = family.learn(rows.response)
        encoder, X, offset, notes = recipe.learn(rows.frame, rows.repeats)
        plain = recipe.formula is None and not table.labelled and not recipe.named
        spec = specify(recipe, encoder, family, roles, rows.n, notes, plain)
        block = to_block(rows, family, X, offset, rows.sampled / rows.frame.size)
        spec = replace(spec, uncounted=family.lacks_counts(block.y, block.var_weights))
        index = table.index if rows.complete is None else table.index[rows.complete]
        return spec, Sample(
            source=split(block, family.K),
            layout=X.layout,
            rows=len(block),
            n=rows.n,
            scale=np.sqrt(X.sizes() / len(block)),
            missing=rows.missing,
            gaps=rows.gaps,
            weightless=0 if rows.idle is None else int(rows.idle.mask.sum()),
            table=KeptTable(table.without(columns), rows.frame, rows.positions, roles.values()),
            index=None if plain else index,
            positions=rows.positions,
            idle=rows.idle,
            peaks=X.peaks(),
            drawn=drawn(len(table), rows.gaps, roles),
        )
