"""The groups that rows are clustered in, and sums within them."""

from collections.abc import Container
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmstats.arrays import Array, Computed, Matrix, join, selection
from glmstats.data.sources import Block, Source
from glmstats.model.sample import Sample

Labelled = Source[tuple[Block, list[Array]]]  # each block, with its rows' labels in each grouping


def groupings(groups: Any) -> list[Any]:
    """Return the ways of clustering, given one or several."""
    if isinstance(groups, pd.DataFrame):
        return [column for _, column in groups.items()]
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    several = isinstance(groups, list | tuple) and 0 < len(groups) <= 6
    if several and all(isinstance(g, str) or np.ndim(g) == 1 for g in groups):
        return list(groups)
    return [groups]


def columns_of(way: Any, names: Container[str]) -> list[Any]:
    """Return the columns behind one way of clustering: for ``"a:b"``, both."""
    crossed = isinstance(way, str) and way not in names
    return [name.strip() for name in way.split(":")] if crossed else [way]


def hashed(labels: Array) -> Computed:
    """Return a number for each label that is the same in every block and partition.

    A gap in one partition makes its integers floats or objects, which must not change their number.
    """
    values = pd.Index(labels).infer_objects().to_numpy()
    if values.dtype.kind not in "iuf":
        return pd.util.hash_array(values)
    whole = (values % 1 == 0) & (values.dtype.kind != "f" or np.abs(values) < 2.0**63)
    own = pd.util.hash_array(np.where(whole, values, 0).astype(np.int64))
    return own if whole.all() else np.where(whole, own, pd.util.hash_array(values.astype(float)))


def labelled(sample: Sample, source: Source[Block], groups: Any) -> Labelled:
    """Pair each block with its rows' labels in each way of clustering."""
    ways = [columns_of(way, sample.table.names) for way in groupings(groups)]
    paired = sample.with_labels(source, [column for way in ways for column in way], "groups")
    sizes = list(map(len, ways))

    def crossed(item: tuple[Block, list[Array]]) -> tuple[Block, list[Array]]:
        rest = iter(item[1])
        own = [[next(rest) for _ in range(size)] for size in sizes]
        return item[0], [reduce(lambda a, b: hashed(hashed(a) // 3 + hashed(b)), o) for o in own]

    return paired if max(sizes) == 1 else paired.map(crossed)


def _sum_by(keys: list[Array], S: Matrix) -> tuple[list[Array], Matrix]:
    """Add up the rows of S that agree in every key, and return each sum with its keys."""
    codes, size = np.zeros(S.shape[0], dtype=np.intp), 1
    for key in keys:
        own, labels = pd.factorize(key)
        codes, size = own if size == 1 else pd.factorize(codes * len(labels) + own)[0], 2
    member = np.empty(codes.max(initial=-1) + 1, dtype=np.intp)
    member[codes] = np.arange(len(codes))
    indicator = selection(len(member), codes)
    indicator = indicator if isinstance(S, np.ndarray) else sparse.csr_array(indicator)
    return [key[member] for key in keys], indicator @ S


@dataclass(frozen=True)
class GroupSums:
    """Rows summed by group. The parts merge as they add up, to stay near one row a group."""

    parts: list[tuple[list[Array], Matrix]]

    @staticmethod
    def of(keys: list[Array], S: Matrix) -> "GroupSums":
        return GroupSums([_sum_by(keys, S)])

    def merged(self) -> tuple[list[Array], Matrix]:
        if len(self.parts) == 1:
            return self.parts[0]
        keys = [np.concatenate(key) for key in zip(*(keys for keys, _ in self.parts), strict=True)]
        return _sum_by(keys, join([[S] for _, S in self.parts]))

    def __add__(self, other: "GroupSums") -> "GroupSums":
        both = GroupSums(self.parts + other.parts)
        first, *rest = (S.shape[0] for _, S in both.parts)
        # Waiting until the rest outgrow the first keeps the total work linear.
        return GroupSums([both.merged()]) if sum(rest) >= first else both
