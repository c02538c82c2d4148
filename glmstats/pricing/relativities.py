"""A multiplicative model as a tariff: a base rate, and a relativity for each level."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Matrix, selection
from glmstats.caching import cached_property
from glmstats.data.labels import place_of
from glmstats.data.sources import Block, Source
from glmstats.errors import InputError, nearest
from glmstats.fitted.fitted_model import FittedModel
from glmstats.formula.encoders import Encoder
from glmstats.formula.structure import MEAN, Strip
from glmstats.inference.frames import ResultFrame
from glmstats.parallel import numerics

Numeric = tuple[tuple[int, int], ...]


def exposure_of(fit: FittedModel) -> Callable[[Block], Array]:
    """Return the function that says how much business each row of a block stands for.

    It is the model's exposure times its weights. With neither an exposure nor variance weights,
    an offset under the log link is taken for the logarithm of the exposure.
    """
    logarithmic = fit.family.link.name == "log"

    def exposure(block: Block) -> Array:
        size = np.ones(len(block))
        if block.variables is not None and "exposure" in block.variables.roles:
            size = block.variables.roles["exposure"].values
        elif logarithmic and block.offset is not None and block.var_weights is None:
            size = np.exp(block.offset)
        return size if block.weights is None else size * block.weights

    return exposure


def _subsets(factors: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return (s for k in range(len(factors) + 1) for s in combinations(factors, k))


@dataclass(frozen=True)
class Tariff:
    """The linear predictor as a sum of tables, each zero wherever a factor is at its base.

    The table of some factors F is Σ (−1)^|F − S| η(the levels of S, the others at base) over the
    subsets S of F. That does not depend on the contrasts that the model was fitted with.
    """

    encoder: Encoder

    @cached_property
    def strips(self) -> list[Strip]:
        """Those of the mean's formula."""
        return [strip for term in self.encoder.sides[MEAN].strips.values() for strip in term]

    @property
    def tables(self) -> list[tuple[tuple[int, ...], Numeric]]:
        """The factors of each table, and the numeric columns that multiply it."""
        found: dict[Any, tuple[tuple[int, ...], Numeric]] = {}
        for strip in self.strips:
            for factors in _subsets(strip.categorical):
                key = frozenset(factors), frozenset(strip.numeric)
                found.setdefault(key, (factors, strip.numeric))
        return list(found.values())

    def shape(self, factors: Sequence[int]) -> list[int]:
        return [self.encoder.structure.sizes[f] for f in factors]

    def cells(self, factors: Sequence[int]) -> dict[int, Array]:
        """Return each factor's code in each cell of a table; the last varies fastest."""
        return {f: a.ravel() for f, a in zip(factors, np.indices(self.shape(factors)), strict=True)}

    def totals(self, source: Source[Block], size: Callable[[Block], Array]) -> dict[Any, Array]:
        """Add up the exposure in each cell of each table."""
        crossings = list(dict.fromkeys(factors for factors, _ in self.tables))

        def sums(block: Block) -> tuple[Array, ...]:
            assert block.variables is not None
            used = {f for factors in crossings for f in factors}
            codes = {f: self.encoder.factors[f].evaluate(block.variables) for f in used}
            w, totals = size(block), []
            for factors in crossings:
                if factors:
                    shape = self.shape(factors)
                    cell = np.ravel_multi_index([codes[f] for f in factors], shape)
                    totals.append(np.bincount(cell, w, math.prod(shape)))
                else:
                    totals.append(np.array([w.sum()]))
            return tuple(totals)

        return dict(zip(crossings, source.sum(sums), strict=True))

    def _columns(self, strip: Strip, codes: Mapping[int, Array], rows: int) -> Matrix:
        """Return a strip's part of the rows of X that have these levels."""
        place = sparse.csr_array(selection(len(self.encoder.names), strip.position).T)
        if strip.coding is None:
            return place[np.zeros(rows, dtype=int)]
        return strip.coding[strip.joint(codes)] @ place

    def contrasts(
        self, factors: tuple[int, ...], numeric: Numeric, base: Mapping[int, int]
    ) -> tuple[Matrix, Array]:
        """Return the L for which Lβ is a table, and mark the cells that are at a base."""
        cells, rows = self.cells(factors), math.prod(self.shape(factors))
        L = sparse.csr_array((rows, len(self.encoder.names)))
        for strip in self.strips:
            if set(strip.numeric) == set(numeric) and set(factors) <= set(strip.categorical):
                at_base = {f: np.full(rows, base[f]) for f in strip.categorical}
                for subset in _subsets(factors):
                    part = self._columns(strip, at_base | {f: cells[f] for f in subset}, rows)
                    L = L + (-1) ** (len(factors) - len(subset)) * part
        is_base = np.zeros(rows, dtype=bool)
        for f in factors:
            is_base |= cells[f] == base[f]
        return sparse.diags_array(1.0 * ~is_base).tocsr() @ L, is_base

    def labels(self, factors: tuple[int, ...], numeric: Numeric) -> list[tuple[str, Any]]:
        """Return the term and the level of each cell."""
        known = self.encoder.factors
        names = [known[f].name for f in factors]
        for f, j in numeric:
            fields = known[f].fields
            names.append(known[f].name + ("" if fields is None else f"[{fields[j]}]"))
        levels = [[(known[f].levels or ())[c] for c in at] for f, at in self.cells(factors).items()]
        if not factors:
            return [(":".join(names) or "Intercept", "per unit" if numeric else "base")]
        return [
            (":".join(names), cell[0] if len(cell) == 1 else ":".join(map(str, cell)))
            for cell in zip(*levels, strict=True)
        ]

    def bases(self, asked: Any, totals: Mapping[Any, Array]) -> dict[int, int]:
        """Choose each factor's base: by default, the level that its contrasts leave at zero."""
        known = self.encoder.factors
        base = {factors[0]: 0 for factors in totals if len(factors) == 1}
        if isinstance(asked, str) and asked == "largest":
            # Among totals that differ only by rounding, the first is the largest.
            return {f: int((totals[f,] >= totals[f,].max() * (1 - 1e-12)).argmax()) for f in base}
        if not isinstance(asked, Mapping | None):
            raise InputError(f"base must be 'largest' or a dict of levels, not {asked!r}.")
        for strip in self.strips:
            if len(strip.categorical) == 1 and strip.coding is not None:
                for level in np.flatnonzero(abs(strip.coding).sum(axis=1) == 0)[:1]:
                    base[strip.categorical[0]] = int(level)
        names = {known[f].expression.columns[0]: f for f in base} | {known[f].name: f for f in base}
        for name, level in (asked or {}).items():
            if name not in names:
                raise InputError(f"base names {name!r}, not a factor. {nearest(name, names)}")
            base[names[name]] = place_of(level, known[names[name]].levels or (), name)
        return base


def _index(labels: Sequence[tuple[str, Any]]) -> pd.MultiIndex:
    terms, levels = zip(*labels, strict=True)
    # Levels keep their own types, except that an index cannot tell True from 1.
    levels = tuple(str(level) if isinstance(level, bool) else level for level in levels)
    return pd.MultiIndex.from_arrays(
        [pd.Categorical(terms, list(dict.fromkeys(terms))), pd.Index(levels, dtype=object)],
        names=["term", "level"],
    )


def relativities(
    fit: FittedModel, base: str | Mapping[str, Any] | None = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Return the model as a tariff: what each level multiplies the mean by.

    A level's relativity is exp(η at that level − η at the base level), whatever the
    contrasts. ``Intercept`` is the rate with every factor at its base and every number at
    zero, a numeric term has its multiplier per unit, and an interaction has a further
    multiplier for each cell. Under the logit link, all of them multiply the odds.

    Parameters
    ----------
    base : "largest" or dict, optional
        The base levels: those with the most exposure, or ``{factor: level}``. By default,
        each factor's reference level.
    alpha : float, default 0.05
        One minus the intervals' coverage.

    Returns
    -------
    DataFrame
        Indexed by term and level, base levels included, with ``relativity``, ``conf_low``,
        ``conf_high``, ``pvalue``, ``exposure`` and ``base``. The exposure is the model's
        times any weights. With neither an exposure nor variance weights, it is exp(offset)
        under the log link, and otherwise the number of observations.
    """
    family = fit.family
    if family.mean_link is None or family.mean_link.name not in ("log", "logit"):
        raise InputError(
            "Relativities multiply one mean, under the log link, or its odds, under the logit. "
            f"This model is {family.name} with the {family.link.name} link: use tidy()."
        )
    if fit.spec.formula is None:
        raise InputError("Relativities need the levels of factors, so fit with a formula.")
    tariff = Tariff(fit.spec.encoder)
    with numerics():
        tables = tariff.tables
        if fit.rows is None and base != "largest":  # a saved model knows no exposures
            totals = {f: np.full(math.prod(tariff.shape(f)), np.nan) for f, _ in tables}
        else:
            totals = tariff.totals(fit.with_rows().sample.source, exposure_of(fit))
        bases = tariff.bases(base, totals)
        parts, is_base = zip(*(tariff.contrasts(*table, bases) for table in tables), strict=True)
        labels = [label for table in tables for label in tariff.labels(*table)]
        L, theta = sparse.vstack(parts, format="csr"), fit.spec.reported
        L = L[:, theta.column] @ sparse.diags_array(1.0 * (theta.equation == 0))
        estimate = fit.coefficients.linear(L, labels)
        values = np.exp(np.column_stack([estimate.value, estimate.conf_int(alpha)]))
    table = pd.DataFrame(values, _index(labels), ["relativity", "conf_low", "conf_high"]).assign(
        pvalue=estimate.pvalue,
        exposure=np.concatenate([totals[factors] for factors, _ in tables]),
        base=np.concatenate(is_base),
    )
    return ResultFrame(table)
