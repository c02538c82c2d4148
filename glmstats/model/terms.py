"""A model's terms, and the restrictions on its parameters that remove them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, row_squares, selection
from glmstats.errors import InputError, nearest
from glmstats.formula.encoders import FormulaEncoder
from glmstats.formula.structure import Strip, Structure
from glmstats.lazy import cached_property
from glmstats.model.specification import Specification
from glmstats.uncertainty.coefficients import Location

# The numeric columns that a part of the model multiplies, and the factors that it varies with.
Component = tuple[frozenset[tuple[int, int]], frozenset[int]]


def _components(strip: Strip) -> list[Component]:
    factors = strip.categorical
    subsets = (s for k in range(len(factors) + 1) for s in combinations(factors, k))
    return [(frozenset(strip.numeric), frozenset(subset)) for subset in subsets]


def _effect(structure: Structure, strip: Strip, factors: frozenset[int]) -> Matrix:
    """Return what a strip's columns add to the contrasts among the levels of some factors.

    Its other factors are averaged over with equal weights, as sum-to-zero coding has it.
    """
    if strip.coding is None:
        return sparse.csr_array(np.ones((1, 1)))

    def operator(f: int) -> Matrix:
        k = structure.sizes[f]
        if f not in factors:
            return sparse.csr_array(np.full((1, k), 1 / k))
        return sparse.eye_array(k - 1, k, k=1) - sparse.eye_array(k - 1, k)

    # Strips may hold the same factors in different orders, so take the cells in one order.
    order = sorted(strip.categorical)
    shape = [structure.sizes[f] for f in order]
    codes = dict(zip(order, np.unravel_index(np.arange(np.prod(shape)), shape), strict=True))
    coding = sparse.csr_array(strip.coding)[structure.joint(strip, codes)]
    effect = sparse.csr_array(reduce(sparse.kron, map(operator, order)) @ coding)
    return effect * (abs(effect) > 1e-13 * abs(coding).max())


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of a formula. Each column of a matrix is a term by itself."""

    spec: Specification

    @cached_property
    def names(self) -> list[str]:
        """The terms in order, without the intercept."""
        encoder = self.spec.encoder
        constant = [] if encoder.intercept is None else [encoder.intercept[0]]
        return [name for name, at in encoder.terms.items() if at.tolist() != constant]

    @cached_property
    def _structure(self) -> Structure | None:
        encoder = self.spec.encoder
        return encoder.structure if isinstance(encoder, FormulaEncoder) else None

    @cached_property
    def _grid(self) -> Array:
        """The parameter behind each column of X in each predictor, or −1."""
        loadings, p = self.spec.loadings, len(self.spec.encoder.names)
        return loadings.entries[: loadings.slopes.shape[1] * p].reshape(-1, p)

    def named(self, given: Any) -> list[str]:
        """Return the terms that the user means, whatever the spaces or the order of factors."""

        def key(name: str) -> frozenset[str]:
            return frozenset(str(name).replace(" ", "").split(":"))

        known, found = {key(name): name for name in self.names}, []
        for name in [given] if isinstance(given, str) else given:
            if key(name) not in known:
                raise InputError(
                    f"{name!r} is not a term of the model. {nearest(name, self.names)}"
                )
            found.append(name if name in self.names else known[key(name)])
        return found

    def relatives(self, term: str) -> list[str]:
        """Return the interactions that contain a term."""
        if self._structure is None:
            return []
        factors = self._structure.factors
        return [other for other in self.names if set(factors[term]) < set(factors[other])]

    def parameters(self, terms: Iterable[str]) -> Array:
        """Return the positions of the terms' parameters."""
        columns = [j for term in terms for j in self.spec.encoder.terms[term].tolist()]
        at = np.unique(self._grid[:, columns])
        return at[at >= 0]

    def absorbed(self, location: Location) -> dict[str, str]:
        """Return each term with a column that is constant within a later, larger one, and that one.

        It is a level of the factor that is dropped as aliased, but it is the smaller term whose
        coefficient then means nothing: it only stands in for that level.
        """
        encoder, null = self.spec.encoder, location.null
        if null is None or not isinstance(encoder, FormulaEncoder):
            return {}
        factors, found = encoder.structure.factors, dict[str, str]()
        size = {term: len(columns) for term, columns in encoder.terms.items()}
        aliased = np.isin(np.arange(null.shape[0]), location.aliased)
        for term in size:
            own = self.parameters([term])
            if aliased[own].any() and any(encoder.factors[f].levels for f in factors[term]):
                directions = np.flatnonzero(row_squares(null[own[aliased[own]]].T))
                moved = (row_squares(null[:, directions]) > 0) & ~aliased
                for other in size:
                    is_apart = not set(factors[other]) <= set(factors[term])
                    if (
                        is_apart
                        and size[other] < size[term]
                        and moved[self.parameters([other])].any()
                    ):
                        found.setdefault(other, term)
        return dict(sorted(found.items(), key=lambda item: size[item[0]]))

    def without(self, terms: Iterable[str]) -> Matrix:
        """Return the R for which Rθ = 0 drops the terms' columns, as they are coded."""
        return selection(len(self.spec.loadings.names), self.parameters(terms)).T

    def without_averaged(self, term: str) -> Matrix:
        """Return the R for which Rθ = 0 would drop a term's columns in sum-to-zero coding.

        The term owns each component of the model that no earlier term spans. Later terms add to
        such a component unless their own coding sums to zero.
        """
        structure = self._structure
        if structure is None or not len(own := structure.terms[term]):
            return self.without([term])
        parts = [(strip, _components(strip)) for strip in structure.strips]
        taken = {c for strip, cs in parts if strip.position[0] < own[0] for c in cs}
        owned = [c for strip, cs in parts if strip.position[0] in own for c in cs if c not in taken]
        if not any(c in owned for strip, cs in parts if strip.position[0] > own[-1] for c in cs):
            return self.without([term])
        p, size = len(structure.names), len(self.spec.loadings.names)
        rows = [
            sum(
                _effect(structure, strip, c[1]) @ sparse.csr_array(selection(p, strip.position).T)
                for strip, cs in parts
                if c in cs
            )
            for c in dict.fromkeys(owned)
        ]
        R = sparse.vstack(rows, format="csr")
        # The same holds in each predictor. Where they share parameters, the copies are redundant.
        used = np.unique(R.nonzero()[1])
        copies = np.unique(self._grid[:, used], axis=0)
        blocks = [R[:, used] @ sparse.csr_array(selection(size, at).T) for at in copies]
        return compact(sparse.vstack(blocks, format="csr"))
