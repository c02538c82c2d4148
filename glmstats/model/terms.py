"""A model's terms, and the restrictions on its parameters that remove them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, compact, row_squares, selection
from glmstats.caching import cached_property
from glmstats.errors import InputError, nearest
from glmstats.formula.structure import Strip
from glmstats.model.parameters import ALL, CONSTANT, term_key
from glmstats.model.specification import Specification

# The numeric columns that a part of the model multiplies, and the factors that it varies with.
Component = tuple[frozenset[tuple[int, int]], frozenset[int]]


def _components(strip: Strip) -> list[Component]:
    factors = strip.categorical
    subsets = (s for k in range(len(factors) + 1) for s in combinations(factors, k))
    return [(frozenset(strip.numeric), frozenset(subset)) for subset in subsets]


def _effect(strip: Strip, factors: frozenset[int]) -> Matrix:
    """Return what a strip's columns add to the contrasts among the levels of some factors.

    Its other factors are averaged over with equal weights, as sum-to-zero coding has it.
    """
    if strip.coding is None:
        return sparse.csr_array(np.ones((1, 1)))

    sizes = dict(zip(strip.categorical, strip.sizes, strict=True))

    def operator(f: int) -> Matrix:
        k = sizes[f]
        if f not in factors:
            return sparse.csr_array(np.full((1, k), 1 / k))
        return sparse.eye_array(k - 1, k, k=1) - sparse.eye_array(k - 1, k)

    # Strips may hold the same factors in different orders, so take the cells in one order.
    order = sorted(strip.categorical)
    shape = [sizes[f] for f in order]
    codes = dict(zip(order, np.unravel_index(np.arange(np.prod(shape)), shape), strict=True))
    coding = sparse.csr_array(strip.coding)[strip.joint(codes)]
    effect = sparse.csr_array(reduce(sparse.kron, map(operator, order)) @ coding)
    return effect * (abs(effect) > 1e-13 * abs(coding).max())


@dataclass(frozen=True)
class Term:
    """One term of one equation. Each column of a matrix is a term by itself.

    Attributes
    ----------
    columns : ndarray
        Its columns of X, which are stored as ``strips`` if it comes from a formula.
    factors : frozenset of int
        What it crosses, by place in the encoder. The intercept crosses nothing.
    """

    equation: int
    columns: Array
    factors: frozenset[int]
    strips: tuple[Strip, ...]

    def contains(self, other: "Term") -> bool:
        """Say whether the other is a margin of this one, as ``a`` is of ``a:b``."""
        return self.equation == other.equation and other.factors < self.factors


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of all of a model's formulas. A later equation's names start with its own."""

    spec: Specification

    @cached_property
    def all(self) -> dict[str, Term]:
        """The terms in order, by name, with the intercepts."""
        table, found = self.spec.reported, {}
        for e, side in enumerate(table.sides):
            if side is None:
                found[f"{table.prefix(e)}Intercept"] = Term(
                    e, np.array([CONSTANT]), frozenset(), ()
                )
                continue
            for name, columns in side.terms.items():
                factors, strips = frozenset(side.factors[name]), side.strips.get(name, ())
                found[table.prefix(e) + name] = Term(e, columns, factors, strips)
        return found

    @cached_property
    def names(self) -> list[str]:
        """The terms in order, without the intercepts."""
        return [name for name, term in self.all.items() if term.factors]

    def named(self, given: Any) -> list[str]:
        """Return the terms that the user means, whatever the spaces or the order of factors."""
        known, found = {term_key(name): name for name in self.names}, []
        for name in [given] if isinstance(given, str) else given:
            if term_key(name) not in known:
                raise InputError(
                    f"{name!r} is not a term of the model. {nearest(name, self.names)}"
                )
            found.append(name if name in self.names else known[term_key(name)])
        return found

    def relatives(self, term: str) -> list[str]:
        """Return the interactions that contain a term."""
        own = self.all[term]
        return [name for name in self._interactions if self.all[name].contains(own)]

    @cached_property
    def _interactions(self) -> list[str]:
        return [name for name, term in self.all.items() if len(term.factors) > 1]

    def parameters(self, terms: Iterable[str]) -> Array:
        """Return the positions of the terms' parameters."""
        table, chosen = self.spec.reported, [self.all[term] for term in terms]
        marked = np.zeros((len(table.equations), len(self.spec.encoder.names) + 1), dtype=bool)
        for term in chosen:
            marked[term.equation, term.columns] = True
        return np.flatnonzero(marked[table.equation, table.column])

    def absorbed(self, null: Matrix | None, aliased: Array) -> dict[str, str]:
        """Return each term with a column that is constant within a later, larger one, and that one.

        It is a level of the factor that is dropped as aliased, but it is the smaller term whose
        coefficient then means nothing: it only stands in for that level.
        """
        if null is None:
            return {}
        found, is_aliased = dict[str, str](), np.isin(np.arange(null.shape[0]), aliased)
        for name, term in self.all.items():
            own = self.parameters([name] if any(s.categorical for s in term.strips) else [])
            if not is_aliased[own].any():
                continue
            directions = np.flatnonzero(row_squares(null[own[is_aliased[own]]].T))
            moved = (row_squares(null[:, directions]) > 0) & ~is_aliased
            for other, small in self.all.items():
                is_apart = len(small.columns) < len(term.columns) and small.factors - term.factors
                if is_apart and moved[self.parameters([other])].any():
                    found.setdefault(other, name)
        return dict(sorted(found.items(), key=lambda item: len(self.all[item[0]].columns)))

    def without(self, terms: Iterable[str]) -> Matrix:
        """Return the R for which Rθ = 0 drops the terms' columns, as they are coded."""
        return selection(len(self.spec.reported), self.parameters(terms)).T

    def without_averaged(self, name: str) -> Matrix:
        """Return the R for which Rθ = 0 would drop a term's columns in sum-to-zero coding.

        The term owns each component of the model that no earlier term spans. Later terms add to
        such a component unless their own coding sums to zero.
        """
        term, table = self.all[name], self.spec.reported
        if not term.strips:
            return self.without([name])
        peers = [other for other in self.all.values() if other.equation == term.equation]
        place = next(i for i, other in enumerate(peers) if other is term)
        before, own, after = (
            [(strip, _components(strip)) for other in some for strip in other.strips]
            for some in (peers[:place], [term], peers[place + 1 :])
        )
        taken = {c for _, components in before for c in components}
        owned = dict.fromkeys(c for _, components in own for c in components if c not in taken)
        if not any(c in owned for _, components in after for c in components):
            return self.without([name])
        p = len(self.spec.encoder.names)
        rows = [
            sum(
                _effect(strip, c[1]) @ sparse.csr_array(selection(p, strip.position).T)
                for strip, components in own + after
                if c in components
            )
            for c in owned
        ]
        R = sparse.vstack(rows, format="csc")
        # The same holds in each predictor. Where they share parameters, the copies are redundant.
        at = table.of_columns(R.nonzero()[1], term.equation)
        predictors = np.setdiff1d(table.predictor[at], ALL).tolist() or [ALL]
        copies = [at[np.isin(table.predictor[at], [k, ALL])] for k in predictors]
        blocks = [
            R[:, table.column[j]] @ sparse.csr_array(selection(len(table), j).T) for j in copies
        ]
        return compact(sparse.vstack(blocks, format="csr"))
