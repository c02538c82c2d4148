"""Where the rows live. A source sums a function over its blocks, always in the same order."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from glmstats import parallel
from glmstats.arrays import Array, Computed, thinned
from glmstats.data.design import Design
from glmstats.data.frame import Frame
from glmstats.errors import InputError

T = TypeVar("T", covariant=True)
R = TypeVar("R")

BLOCK_ROWS = 2**15
BLOCK_VALUES = 2**21
_ARRAYS = ("y", "var_weights", "freq_weights", "offset", "divergence")


def is_dask(data: Any) -> bool:
    """Say whether ``data`` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


@dataclass(frozen=True)
class Block:
    """Some rows of a model. A weight or offset that is absent is None.

    Attributes
    ----------
    y : ndarray
        The response as its family encodes it: numbers, proportions or class codes. New rows
        have none.
    freq_weights : ndarray, optional
        How often each row counts in a sum: its frequency, or its sampling weight over their mean.
    divergence : ndarray, optional
        Under separation, where each row's linear predictors run to.
    variables : Frame, optional
        The columns that X was made from.
    rows : slice, optional
        The block's place among the rows that were fitted.
    """

    X: Design
    y: Array = field(default_factory=lambda: np.empty(0))
    var_weights: Array | None = None
    freq_weights: Array | None = None
    offset: Array | None = None
    divergence: Array | None = None
    variables: Frame | None = None
    rows: slice | None = None

    def __len__(self) -> int:
        return len(self.X)

    @property
    def place(self) -> slice:
        """`rows`, for a block that is one of those fitted."""
        assert self.rows is not None
        return self.rows

    @property
    def precisions(self) -> Array:
        """Each row's variance weight, or 1."""
        return np.ones(len(self)) if self.var_weights is None else self.var_weights

    @property
    def frequencies(self) -> Array:
        """How often each row counts in a sum, or 1."""
        return np.ones(len(self)) if self.freq_weights is None else self.freq_weights

    @property
    def weights(self) -> Array | None:
        """What multiplies each row's log-likelihood: the two kinds of weight together."""
        if self.var_weights is None or self.freq_weights is None:
            return self.freq_weights if self.var_weights is None else self.var_weights
        return self.var_weights * self.freq_weights

    def total(self, values: ArrayLike) -> Computed:
        """Sum over the last axis, counting each row as often as its frequency."""
        f = self.freq_weights
        return np.sum(values, axis=-1) if f is None else np.matmul(values, f)

    def _arrays(self) -> dict[str, Array]:
        return {name: a for name in _ARRAYS if (a := getattr(self, name)) is not None}

    def take(self, rows: Array | slice) -> "Block":
        """Select rows."""
        return Block(
            self.X.take(rows),
            variables=None if self.variables is None else self.variables.take(rows),
            rows=rows if isinstance(rows, slice) and self.rows is None else None,
            **{name: a[..., rows] if a.size else a for name, a in self._arrays().items()},
        )

    @staticmethod
    def thinned(parts: Sequence["Block"], k: int) -> "Block":
        """Put about one row in ``k`` of some blocks end to end, without their variables."""
        arrays: dict[str, Any] = {
            name: thinned([getattr(part, name) for part in parts], k) for name in _ARRAYS
        }
        return Block(Design.thinned([part.X for part in parts], k), **arrays)


class Source(Protocol[T]):
    """Blocks of rows, here or on other machines."""

    @property
    def streams(self) -> bool:
        """Whether each pass reads the rows again, which then costs more than its arithmetic."""

    def sum(self, f: Callable[[T], Any]) -> Any:
        """Add up ``f`` over the blocks, as `parallel.add` does."""

    def map(self, f: Callable[[T], R]) -> "Source[R]":
        """Return the source of ``f`` of each block."""

    def thin(self, k: int) -> "Source[T]":
        """Return about one row in ``k``, always the same ones."""

    def alongside(self, *others: "Source[Block]") -> "Source[tuple[Block, ...]]":
        """Return tuples of blocks with the same rows, from sources that have as many in all."""


def common_rows(*sources: Sequence[Block]) -> list[tuple[Block, ...]]:
    """Cut the first run of blocks, and the others that cover it, at each one's boundaries."""
    starts = [[block.place.start for block in blocks] for blocks in sources]
    first, last = starts[0][0], starts[0][-1] + len(sources[0][-1])
    cuts = sorted({last, *(a for own in starts for a in own if first <= a < last)})

    def piece(blocks: Sequence[Block], own: list[int], a: int, b: int) -> Block:
        i = bisect_right(own, a) - 1
        if b - a == len(blocks[i]):
            return blocks[i]
        return replace(blocks[i].take(slice(a - own[i], b - own[i])), rows=slice(a, b))

    return [
        tuple(piece(*source, a, b) for source in zip(sources, starts, strict=True))
        for a, b in pairwise(cuts)
    ]


def mixed_sources() -> InputError:
    """Return the error for pairing rows in memory with rows in partitions."""
    return InputError(
        "One model was fitted to a Dask frame and the other to data in memory. To compare their "
        "rows, fit both to the same frame."
    )


@dataclass(frozen=True)
class InMemory(Generic[T]):
    """Blocks in this process, worked on by threads."""

    blocks: Sequence[T]
    streams = False

    def sum(self, f: Callable[[T], Any]) -> Any:
        return parallel.each(f, self.blocks, partial(reduce, parallel.add))

    def map(self, f: Callable[[T], R]) -> Source[R]:
        return InMemory[Any](parallel.each(f, self.blocks, list))

    def thin(self, k: int) -> Source[Any]:
        blocks = cast(Sequence[Block], self.blocks)
        n = min(2 * -(-len(blocks) // (2 * k)), len(blocks))
        return InMemory([blocks[i::n] for i in range(n)]).map(partial(Block.thinned, k=k))

    def alongside(self, *others: Source[Block]) -> Source[tuple[Block, ...]]:
        if not all(isinstance(source, InMemory) for source in others):
            raise mixed_sources()
        sources = cast(list[InMemory[Block]], [self, *others])
        return InMemory[Any](common_rows(*(source.blocks for source in sources)))


def split(block: Block, predictors: int = 1) -> InMemory[Block]:
    """Cut rows into blocks whose working arrays stay in cache. The cuts depend on shape alone."""
    n, layout = len(block), block.X.layout
    width = 2 * layout.n_dense + predictors * (predictors + 25)
    # Each block builds its own cross-tables of the factors, which more rows pay for.
    most = BLOCK_ROWS * (2 if len(layout.codings) > 1 else 1)
    size = min(most, max(4096, BLOCK_VALUES // width))
    count = 1 if n <= size else 2 * -(-n // (2 * size))
    whole = 1024 if n > 8192 * count else 1  # so that products by runs leave no remainder
    size = max(1, whole * -(-n // (whole * count)))
    return InMemory([block.take(slice(a, min(a + size, n))) for a in range(0, max(n, 1), size)])
