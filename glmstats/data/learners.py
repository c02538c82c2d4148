"""Learn from rows in several passes, where many such jobs share each pass."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from glmstats.data.sources import Source

T = TypeVar("T")
# Yields a function of one block, is sent its sum over them all, and at last returns a T.
Learner: TypeAlias = Generator[Callable[..., Any], Any, T]


def together(learners: Sequence[Learner[T]], source: Source[Any]) -> list[T]:
    """Run learners side by side, so that each pass serves all that still need one."""
    results: dict[int, T] = {}
    sums: dict[int, Any] = dict.fromkeys(range(len(learners)))
    while sums:
        asked = {}
        for i, total in sums.items():
            try:
                asked[i] = learners[i].send(total)
            except StopIteration as done:
                results[i] = done.value
        each = partial(_each, list(asked.values()))
        sums = dict(zip(asked, source.sum(each), strict=True)) if asked else {}
    return [results[i] for i in range(len(learners))]


def _each(functions: list[Callable[[Any], Any]], item: Any) -> tuple[Any, ...]:
    return tuple(f(item) for f in functions)
