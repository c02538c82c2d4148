"""The model matrix X, held without dummy columns, and its three products.

X = [Dᵀ, S₁C₁, S₂C₂, …] up to the order of its columns. D holds the numeric columns. Each S is an
indicator matrix, stored as one cell code per row, and its coding matrix C holds the contrasts.
A block of rows yields small tables that add up across blocks, and the `Layout` applies the
contrasts to their sum.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from glmstats.arrays import Array, Matrix, dense, join, thinned
from glmstats.caching import cached_property
from glmstats.linalg.products import CACHE_VALUES, by_runs, grams

_TABLE_CELLS = 2**18  # a larger cross-table of two factors is held sparse
_SPARSE_ORDER = 500  # from this many columns on, a mostly empty XᵀWX is held sparse


@dataclass(frozen=True)
class Layout:
    """How the columns of X are stored. All blocks of one design share it.

    Attributes
    ----------
    position : ndarray
        The place in X of each stored column: first those of D, then those of each coding.
    codings : tuple of matrices
        For each group of columns, a matrix of cells by columns.
    keys : tuple
        Groups with the same key have the same cell codes.
    """

    position: Array
    n_dense: int
    codings: tuple[Matrix, ...] = ()
    keys: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        """The number of columns in X."""
        return len(self.position)

    @cached_property
    def order(self) -> Array | None:
        """The stored column at each place in X, or None if they are in order."""
        return None if (np.diff(self.position) > 0).all() else np.argsort(self.position)

    @cached_property
    def starts(self) -> Array:
        """Where each group's cells start among all the cells."""
        return np.cumsum([0, *(C.shape[0] for C in self.codings)], dtype=np.int32)

    @cached_property
    def coding(self) -> Matrix:
        """All the coding matrices, along one diagonal."""
        return sparse.block_diag([sparse.csr_array(C) for C in self.codings], format="csr")

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(len(self.codings)), 2))

    def spread(self, B: Array, magnitude: bool = False) -> tuple[Array, Array | None]:
        """Turn rows of coefficients into those of D and a value for each cell."""
        B = B if self.order is None else B[:, self.position]
        if not self.codings:
            return B, None
        coding = abs(self.coding) if magnitude else self.coding
        return B[:, : self.n_dense], coding @ B[:, self.n_dense :].T

    def collect(self, sums: tuple[Array, Array | None]) -> Array:
        """Turn the sums of `Design.tdot` into rows of UX."""
        UX = sums[0] if sums[1] is None else np.hstack([sums[0], (self.coding.T @ sums[1]).T])
        return UX if self.order is None else UX[:, self.order]

    def assemble(self, sums: tuple[Array, tuple[Any, ...] | None], s: int) -> Matrix:
        """Turn the sums of `Design.gram` into XᵀWX, for weight vector ``s``."""
        G = sums[0][s]
        if sums[1] is not None:
            cross, *tables = sums[1][s]
            grid: list[list[Any]] = [[G] * (len(self.codings) + 1) for _ in self.starts]
            for g, C in enumerate(self.codings):
                grid[g + 1][0] = C.T @ cross[self.starts[g] : self.starts[g + 1]]
                grid[0][g + 1] = grid[g + 1][0].T
            for (g, h), table in zip(self.pairs, tables, strict=True):
                left, right = self.codings[g].T, self.codings[h]
                block = (left * table if table.ndim == 1 else left @ table) @ right
                block = block if self.size >= _SPARSE_ORDER else dense(block)
                grid[g + 1][h + 1], grid[h + 1][g + 1] = block, block.T
            G = join(grid)
            G = dense(G) if G.size > self.size**2 / 4 else G  # a sparse size counts non-zeros
        return G if self.order is None else G[self.order][:, self.order]


@lru_cache(maxsize=8)
def _pattern(rows: int, groups: int) -> tuple[Array, Array]:
    """Return the values and row pointers of an indicator matrix; blocks of a size share them."""
    return np.ones(rows * groups), np.arange(0, rows * groups + 1, groups, dtype=np.int32)


@dataclass(frozen=True)
class Design:
    """Some rows of X.

    Attributes
    ----------
    D : ndarray
        The numeric columns, of shape (columns, rows).
    cells : ndarray or sparse matrix, optional
        Each row's cell in each group, of shape (groups, rows); or a user's own sparse columns.
    values : ndarray, optional
        What stands in those cells, if not 1: the numeric part of an interaction.
    squares : ndarray, optional
        `square_sums` of D, if they are known.
    """

    layout: Layout
    D: Array
    cells: Matrix = None
    values: Array | None = None
    squares: Array | None = None

    def __len__(self) -> int:
        return int(self.D.shape[1])

    def take(self, rows: Array | slice) -> "Design":
        """Select rows."""
        cells = self.cells
        if cells is not None:
            cells = cells[:, rows] if isinstance(cells, np.ndarray) else cells[rows]
        values = None if self.values is None else self.values[:, rows]
        return Design(self.layout, self.D[:, rows], cells, values)

    def chunks(self, width: int) -> Iterator[tuple[slice, "Design"]]:
        """Cut the rows so that an array with ``width`` values for each stays small."""
        step = max(64, 2**19 // max(width, 1))
        for start in range(0, max(len(self), 1), step):
            rows = slice(start, start + step)
            yield rows, self if step >= len(self) else self.take(rows)

    @staticmethod
    def thinned(parts: Sequence["Design"], k: int) -> "Design":
        """Put about one row in ``k`` of designs with one layout end to end."""
        D, cells, values = zip(*((part.D, part.cells, part.values) for part in parts), strict=True)
        if sparse.issparse(cells[0]):
            few = sparse.vstack([S[thinned([np.arange(S.shape[0])], k)] for S in cells], "csr")
        else:
            few = thinned(cells, k)
        return Design(parts[0].layout, thinned(D, k), few, thinned(values, k))

    @cached_property
    def S(self) -> Matrix:
        """The indicator matrices side by side, sparse."""
        if not isinstance(self.cells, np.ndarray):
            return self.cells
        ones, pointers = _pattern(len(self), len(self.cells))
        columns = np.empty((len(self), len(self.cells)), dtype=np.int32)
        for g, codes in enumerate(self.cells):
            np.add(codes, self.layout.starts[g], out=columns[:, g])
        values = ones if self.values is None else self.values.T.ravel()
        shape = (len(self), self.layout.starts[-1])
        return sparse.csr_array((values, columns.ravel(), pointers), shape=shape)

    @cached_property
    def St(self) -> Matrix:
        return self.S.T

    def dot(self, spread: tuple[Array, Array | None]) -> Array:
        """Return BXᵀ, given `Layout.spread` of B."""
        eta = spread[0] @ self.D
        if spread[1] is not None:
            eta += (self.S @ spread[1]).T
        return eta

    def magnitude(self, B: Array) -> Array:
        """Return |B||X|ᵀ, the size of the terms that add up to BXᵀ."""
        numeric, table = self.layout.spread(np.abs(B), magnitude=True)
        used = np.flatnonzero(numeric.any(axis=0))
        size = numeric[:, used] @ np.abs(self.D[used])
        return size if table is None else size + (abs(self.S) @ table).T

    def tdot(self, U: Array) -> tuple[Array, Array | None]:
        """Return the sums behind UX, for `Layout.collect`."""
        return by_runs(U, self.D), None if self.cells is None else self.St @ U.T

    def gram(self, W: Array, rough: bool = False) -> tuple[Array, tuple[Any, ...] | None]:
        """Return the sums behind XᵀWX for each row of weights, for `Layout.assemble`."""
        tables = None if self.cells is None else tuple(self._tables(w) for w in W)
        return grams(self.D, W, rough), tables

    def _tables(self, w: Array) -> tuple[Any, ...]:
        weighted = np.empty((len(self), len(self.D)))
        np.multiply(self.D, w, out=weighted.T)
        cross = self.St @ weighted
        if not isinstance(self.cells, np.ndarray):
            S = self.S
            Sw = sparse.csr_array(
                (S.data * np.repeat(w, np.diff(S.indptr)), S.indices, S.indptr), S.shape
            )
            return cross, self.St.tocsr() @ Sw
        return cross, *(self._table(g, h, w) for g, h in self.layout.pairs)

    def _table(self, g: int, h: int, w: Array) -> Matrix:
        """Cross-tabulate the weights by two groups' cells; a diagonal table is a vector."""
        assert self.cells is not None
        if self.values is not None:
            w = w * self.values[g] * self.values[h]
        a, b = self.cells[g], self.cells[h]
        shape = self.layout.codings[g].shape[0], self.layout.codings[h].shape[0]
        if self.layout.keys[g] == self.layout.keys[h]:
            return np.bincount(a, w, shape[0])
        if shape[0] * shape[1] > _TABLE_CELLS:
            return sparse.csr_array((w, (a, b)), shape=shape)
        joint = np.multiply(a, shape[1], dtype=np.intp)
        joint += b
        return np.bincount(joint, w, shape[0] * shape[1]).reshape(shape)

    def sizes(self) -> Array:
        """Return each column's sum of squares as if no entry were left out as zero."""
        parts = [np.vecdot(self.D, self.D) if self.squares is None else self.squares[0]]
        for g, C in enumerate(self.layout.codings):
            if not isinstance(self.cells, np.ndarray):
                entries = np.bincount(self.S.indices, minlength=C.shape[1])
                parts.append((self.S**2).sum(axis=0) / np.maximum(entries, 1) * len(self))
            else:
                total = len(self) if self.values is None else self.values[g] @ self.values[g]
                parts.append(np.full(C.shape[1], total))
        sizes = np.concatenate(parts)
        return sizes if self.layout.order is None else sizes[self.layout.order]

    def peaks(self) -> Array | None:
        """Return a bound on each column's largest size, if it is known without reading D."""
        if self.squares is None:
            return None
        parts = [np.sqrt(self.squares[1])]
        if self.cells is not None:
            entries = self.values if isinstance(self.cells, np.ndarray) else self.cells.data
            largest = 1.0 if entries is None else np.abs(entries).max(initial=0)
            parts += [largest * dense(abs(C).max(axis=0)).ravel() for C in self.layout.codings]
        peaks = np.concatenate(parts)
        return peaks if self.layout.order is None else peaks[self.layout.order]

    def matrix(self) -> Matrix:
        """Return these rows of X, sparse if the factors make them wide."""
        X = self.D.T
        if self.cells is not None:
            coded = self.S @ self.layout.coding
            narrow = coded.shape[1] <= 4 * max(8, len(self.D))
            small = len(self) * coded.shape[1] <= 4 * CACHE_VALUES
            X = join([[X, dense(coded) if narrow or small else coded]])
        return X if self.layout.order is None else X[:, self.layout.order]

    def with_columns(self, extra: Array, layout: Layout) -> "Design":
        """Append numeric columns, given the layout that `widen` made for them."""
        return replace(self, layout=layout, D=np.vstack([self.D, extra]), squares=None)


def widen(layout: Layout, k: int) -> Layout:
    """Return the layout with ``k`` more numeric columns at the end of X."""
    position = np.insert(layout.position, layout.n_dense, layout.size + np.arange(k))
    return replace(layout, position=position, n_dense=layout.n_dense + k)
