"""Blocks of rows in the partitions of a Dask graph: one more source."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar, cast

import cloudpickle
import dask
import pandas as pd
from dask.base import get_scheduler
from dask.delayed import delayed
from dask.utils import parse_bytes

from glmstats import parallel
from glmstats.dask.parcels import Parcel, Stays
from glmstats.data.sources import Block, Source, common_rows, mixed_sources, split
from glmstats.errors import InputError
from glmstats.model.sample import Idle
from glmstats.progress import ON_PASS

T = TypeVar("T", covariant=True)
R = TypeVar("R")

FAN_IN = 8  # fixed, so that the order of additions does not depend on the schedule
LOCAL_BYTES = 750 * 10**6
CLUSTER_SHARE = 0.25


def client() -> Any:
    """Return the client that Dask would compute on now, or None."""
    return getattr(get_scheduler(), "__self__", None)


def allowance() -> float:
    """Return how many bytes of encoded rows may be kept in memory between passes."""
    if (given := dask.config.get("glmstats.memory", None)) is not None:
        return parse_bytes(given)
    if (cluster := client()) is None:
        return LOCAL_BYTES
    workers = cluster.scheduler_info(n_workers=-1)["workers"].values()
    return CLUSTER_SHARE * sum(worker["memory_limit"] or 0 for worker in workers) or LOCAL_BYTES


@dataclass(frozen=True)
class Partition:
    """What one partition holds.

    Attributes
    ----------
    items : sequence
        Its blocks; none, if no row counts.
    index : Index
        The labels of its complete rows.
    note : object
        What was found while it was read.
    """

    items: Sequence[Any]
    nbytes: float = 0
    index: pd.Index | None = None
    idle: Idle | None = None
    note: Any = None

    def __sizeof__(self) -> int:
        return int(self.nbytes)  # by which a cluster decides what to move and what to spill


def run(f: Callable[..., Any], *args: Any) -> Any:
    """Do a task's work, and say of an error in the data that it speaks of one partition."""
    with parallel.numerics():
        try:
            return f(*args)
        except InputError as error:
            error.add_note("Any count of rows above is for one partition of the Dask frame.")
            raise


def tasks(name: str, f: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
    """Return a task for ``f`` of each row of arguments."""
    task, parcel = delayed(run, name=name), f if isinstance(f, Parcel) else Parcel(f)
    return [
        task(parcel, *args, dask_key_name=f"{name}-{parcel.token}-{i}")
        for i, args in enumerate(zip(*columns, strict=True))
    ]


def persist(parts: list[Any]) -> list[Any]:
    """Compute some tasks, and keep their results where they are."""
    return list(dask.base.persist(*parts))


def _add(*terms: Any) -> Any:
    return reduce(parallel.add, terms, None)


def total(terms: list[Any]) -> Any:
    """Compute the sum of some tasks' results, in order."""
    add = delayed(_add)
    while len(terms) > 1:
        terms = [add(*terms[i : i + FAN_IN]) for i in range(0, len(terms), FAN_IN)]
    with parallel.numerics():  # or else BLAS would be resized between one task and the next
        return terms[0].compute()


class Store(Stays):
    """The tasks that make each `Partition`, and perhaps their results, held in memory.

    What is held serves only the scheduler that holds it. Under any other, as after a cluster
    has closed or the store has been pickled, the tasks run again.
    """

    def __init__(self, recipe: list[Any], held: list[Any] | None = None) -> None:
        self.recipe, self.held = recipe, held
        self.holder = None if held is None else client()

    @property
    def streams(self) -> bool:
        return self.held is None or self.holder is not client()

    @property
    def parts(self) -> list[Any]:
        return self.recipe if self.held is None or self.streams else self.held

    def then(self, name: str, f: Callable[..., Partition], *more: Any, hold: bool) -> "Store":
        """Return the store of ``f`` of each part, and of its entry in each of ``more``."""
        held = persist(tasks(name, f, self.parts, *more)) if hold else None
        return Store(tasks(name, f, self.recipe, *more), held)

    def __reduce__(self) -> tuple[Any, ...]:
        # The user's graph may hold lambdas, which pickle alone refuses.
        return _restore, (cloudpickle.dumps(self.recipe),)


def _restore(recipe: bytes) -> Store:
    return Store(cloudpickle.loads(recipe))


def laid_from(start: int, blocks: Sequence[Block]) -> list[Block]:
    """Give blocks their places among the fitted rows, end to end from ``start``."""
    ends = pairwise(accumulate(map(len, blocks), initial=start))
    return [replace(block, rows=slice(*span)) for block, span in zip(blocks, ends, strict=True)]


def through(steps: Sequence[Parcel], items: Iterable[Any]) -> Iterator[Any]:
    """Pass each item through all the steps before the next, so that it stays in cache."""
    for item in items:
        yield reduce(lambda value, step: step(value), steps, item)


@dataclass(frozen=True)
class Partitioned(Stays, Generic[T]):
    """Blocks that Dask's threads or workers hold or read. A map runs within each later pass.

    ``ends`` gives the partitions' boundaries among the fitted rows.
    """

    store: Store
    steps: tuple[Parcel, ...] = ()
    ends: Sequence[int] = ()

    @property
    def streams(self) -> bool:
        return self.store.streams

    def sum(self, f: Callable[[T], Any]) -> Any:
        steps = self.steps

        def add_up(part: Partition) -> Any:
            return reduce(parallel.add, map(f, through(steps, part.items)), None)

        ON_PASS.get()()
        return total(tasks("sum", add_up, self.store.parts))

    def map(self, f: Callable[[T], R]) -> Source[R]:
        return Partitioned[Any](self.store, (*self.steps, Parcel.sealed(f)), self.ends)

    def alongside(self, *others: Source[Block]) -> Source[tuple[Block, ...]]:
        sources = [self, *others]
        if not all(isinstance(source, Partitioned) for source in sources):
            raise mixed_sources()
        steps = [source.steps for source in cast(list[Partitioned[Block]], sources)]

        def meet(*parts: list[Partition]) -> Partition:
            blocks = (
                list(through(own, (block for part in some for block in part.items)))
                for own, some in zip(steps, parts, strict=True)
            )
            return Partition(common_rows(*blocks), sum(part.nbytes for part in parts[0]))

        spans = [span for span in pairwise(self.ends) if span[0] < span[1]]
        needed = [source._covering(spans) for source in cast(list[Partitioned[Block]], sources)]
        return Partitioned[Any](Store(tasks("meet", meet, *needed)))

    def _covering(self, spans: list[tuple[int, int]]) -> list[list[Any]]:
        """Return the tasks that hold the fitted rows in each span."""
        parts, ends = self.store.parts, self.ends
        return [parts[bisect_right(ends, a) - 1 : bisect_left(ends, b)] for a, b in spans]

    def thin(self, k: int) -> Source[Any]:
        steps = self.steps

        def few(part: Partition) -> Partition:
            own = list(through(steps, part.items))
            blocks = split(Block.thinned(own, k)).blocks if own else []
            return Partition([replace(block, rows=None) for block in blocks], part.nbytes / k)

        return Partitioned[Any](self.store.then("thin", few, hold=True))
