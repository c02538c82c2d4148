"""Prepare a model: select its rows, learn from them, specify it, and encode and measure them.

`assemble` takes these steps in order. A `Preparation` says only where the rows are kept.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmstats.arrays import Array
from glmstats.data import limits
from glmstats.data.columns import Column
from glmstats.data.design import Design
from glmstats.data.frame import Frame
from glmstats.data.kept import KeptTable
from glmstats.data.labels import lookalikes
from glmstats.data.sources import Block, split
from glmstats.data.table import DataTable
from glmstats.errors import InputError, nearest
from glmstats.families.base import BaseFamily
from glmstats.formula.encoders import Encoder
from glmstats.formula.new_rows import given_offset
from glmstats.formula.response import Response
from glmstats.formula.structure import MEAN, too_wide
from glmstats.model.parameters import Parameters
from glmstats.model.recipes import Recipe
from glmstats.model.sample import Sample
from glmstats.model.selection import Request, RowCounts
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


class Measures(NamedTuple):
    """What a fit must know of the encoded rows. Those of partitions add up, field by field.

    Attributes
    ----------
    sizes : ndarray
        The sum of squares of each column of X; ``peaks`` lists each partition's largest values.
    tally, offset_sums : ndarray
        As in `Sample`.
    uncounted : int
        Positive if the family's variance is that of counts, and the response is not made of any.
    """

    sizes: Array
    peaks: list[Any]
    tally: Array
    offset_sums: Array
    uncounted: int

    @staticmethod
    def of(block: Block, family: BaseFamily) -> "Measures":
        offset = np.zeros(1) if block.offset is None else block.offset
        return Measures(
            block.X.sizes(),
            [block.X.peaks()],
            family.tally(block.y, block.weights),
            np.array([offset.sum(), offset @ offset]),
            int(family.lacks_counts(block.y, block.var_weights)),
        )


class Preparation(Protocol):
    """The rows of a model, once they have been selected: in memory, or in Dask's partitions."""

    counts: RowCounts
    plain: bool  # whether the user gave plain arrays

    @property
    def request(self) -> Request[Recipe]: ...

    def learn(self) -> tuple[Response, Encoder]:
        """Return a response that holds all that a family learns from, and the encoder."""

    def encode(self, family: BaseFamily) -> tuple[Measures, Callable[..., Sample]]:
        """Encode the rows. Return their measures, and a `Sample` that lacks only the counts."""


def assemble(rows: Preparation, family: BaseFamily) -> tuple[Specification, Sample]:
    """Learn a model from its rows, and check and encode them."""
    request, counts = rows.request, rows.counts
    counts.require_rows()
    response, encoder = rows.learn()
    response.require_reference()
    spec = _specify(rows, encoder, family.learn(response))
    measures, sample = rows.encode(spec.family)
    sampled = "sample_weights" in request.roles
    spec = replace(spec, uncounted=True) if measures.uncounted else spec
    return spec, sample(
        rows=counts.fitted,
        n=counts.n,
        scale=np.sqrt(measures.sizes / counts.fitted),
        peaks=reduce(np.maximum, measures.peaks),
        tally=measures.tally,
        offset_sums=measures.offset_sums,
        missing=counts.missing,
        gaps=dict(counts.gaps),
        weightless=counts.weightless,
        drawn=counts.size - counts.gaps[request.name_of("sample_weights")] if sampled else 0,
    )


def _specify(rows: Preparation, encoder: Encoder, family: BaseFamily) -> Specification:
    request, recipe = rows.request, rows.request.recipe
    if "exposure" in request.roles:
        require_log_link(family)
    parameters = _parameters(encoder, family)
    family.require_rows(rows.counts.n, recipe.name)
    notes = (*encoder.notes(), *lookalikes(family.labels or (), recipe.name))
    roles = {role: own if isinstance(own, str) else None for role, own in request.roles.items()}
    return Specification(
        encoder,
        family,
        parameters,
        recipe.name,
        recipe.formula,
        roles,
        rows.plain,
        notes,
        formulas=recipe.others,
    )


def _parameters(encoder: Encoder, family: BaseFamily) -> Parameters:
    """Tabulate the parameters, unless there are too many."""
    # The count is needed before the labels, which could be millions.
    first, sides = family.equations[0], encoder.sides
    copies = dict.fromkeys(sides, 1) | {MEAN: 1 if first.cuts else first.size}
    if sum(copies[name] * len(side.columns) for name, side in sides.items()) > limits.COEFFICIENTS:
        raise too_wide(
            {
                term if name == MEAN else f"{name}_{term}": copies[name] * len(at)
                for name, side in sides.items()
                for term, at in side.terms.items()
            }
        )
    parameters = Parameters.of(family.equations, sides, encoder.names)
    is_split = first.nonparallel and first.size * len(encoder.names) > 2 * limits.COEFFICIENTS
    if is_split or len(parameters) > 2 * limits.COEFFICIENTS:
        raise too_wide({name: family.K * len(at) for name, at in encoder.terms.items()})
    return parameters


def to_block(
    frame: Frame,
    response: Response,
    design: tuple[Design, Array | None],
    family: BaseFamily,
    counts: RowCounts,
) -> Block:
    """Join X and the formula's offset to the response, the weights and any other offset.

    Sampling weights, over their mean in all the rows, count in every sum as frequencies do.
    """
    y, trials = family.encode(response)
    w = frame.role("var_weights")
    w = w if trials is None else trials if w is None else w * trials
    f, sampling = frame.role("freq_weights"), frame.role("sample_weights")
    f = f if sampling is None else sampling / (counts.sampled / counts.fitted)
    return Block(design[0], y, w, f, given_offset(frame, design[1]), variables=frame)


class _MemoryPreparation:
    """Rows in memory. They are one partition, which is encoded as it is learned from."""

    def __init__(
        self, request: Request[Recipe], table: DataTable, columns: Mapping[str, Column]
    ) -> None:
        if not len(table):
            RowCounts(0, Counter()).require_rows()
        self.request, self.rows = request, request.select(table, columns)
        self.counts, self.rest = self.rows.counts, table.without(columns)
        self.plain = not (table.labelled or request.recipe.named)

    def learn(self) -> tuple[Response, Encoder]:
        recipe, frame = self.request.recipe, self.rows.frame
        if "freq_weights" in self.request.roles:
            self.rows = self.rows.with_response(recipe.response(frame, weighted=True))
        encoder, X, offset = recipe.learn(frame)
        self.design = X, offset
        return self.rows.response, encoder

    def encode(self, family: BaseFamily) -> tuple[Measures, Callable[..., Sample]]:
        rows = self.rows
        block = to_block(rows.frame, rows.response, self.design, family, self.counts)
        return Measures.of(block, family), partial(
            Sample,
            source=split(block, family.K),
            layout=block.X.layout,
            table=KeptTable(self.rest, rows.frame, rows.positions, self.request.roles.values()),
            index=None if self.plain else rows.index,
            positions=rows.positions,
            idle=rows.idle,
        )


def in_memory(
    table: DataTable, read: Callable[[str], Column], request: Request[Recipe], family: BaseFamily
) -> tuple[Specification, Sample]:
    """Prepare a model of a table in memory, given the way to ``read`` each variable."""
    columns = {name: read(name) for name in request.recipe.variables}
    with numerics():
        return assemble(_MemoryPreparation(request, table, columns), family)
