"""Linear dependence among parameters, as far as some contrasts of the rows' η can tell."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmstats import parallel
from glmstats.arrays import Array, Matrix, dense
from glmstats.data.sources import Block, Source
from glmstats.families.base import RowTerms
from glmstats.linalg import rank
from glmstats.linalg.rank import Products
from glmstats.solver.objective import Objective

# Gives an item's block, and the contrasts c of its η, of shape (contrasts, K, rows).
Contrasts = Callable[[Any], tuple[Block, Array]]


def normal_equations(
    f: Objective, source: Source[Any], contrasts: Contrasts
) -> tuple[Matrix, Products]:
    """Return AᵀA and the products that `rank.dependence` needs, where A has rows ∂(cᵀη)/∂x.

    Any penalty adds rows of its own, since a penalised direction is determined and cannot run off.
    """

    def weights(item: Any) -> tuple[Block, RowTerms]:
        block, c = contrasts(item)
        return block, RowTerms(0.0, None, f.outer(c))

    def products(U: Array) -> tuple[Array, Array]:
        s, prepared = U.shape[1], f.predictor.prepare(f.direction(U).T)

        def sums(item: Any) -> Any:
            (block, c), total = contrasts(item), None
            for rows, X in block.X.chunks(s * c.shape[1] // 4):
                AU = np.einsum("rkm,skm->srm", c[..., rows], f.predictor.change(X, prepared))
                u, flat = np.einsum("rkm,srm->skm", c[..., rows], AU), AU.reshape(s, -1)
                total = parallel.add(total, (f.predictor.score_sums(X, u), flat @ flat.T))
            return total

        g, S = source.sum(sums)
        C = f.predictor.score(g, (s,)).T
        return (C if f.basis is None else f.basis.T @ C), S

    G = f.pull(f.accumulate(source, weights)).information
    if f.penalty is None:
        return G, products
    return rank.with_rows(
        G, products, f.penalty.rows if f.basis is None else f.penalty.rows @ f.basis
    )


def undetermined(f: Objective) -> Array:
    """Return, as columns, the directions of x that change no row's η and carry no penalty."""
    identity = np.eye(f.family.K)[..., None]
    each = normal_equations(f, f.source, lambda b: (b, identity * np.ones(len(b))))
    return dense(rank.dependence(*each, error=f.column_error).null)
