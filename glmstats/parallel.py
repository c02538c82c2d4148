"""Run blocks of rows on all cores, with an answer that does not depend on how many there are."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache
from typing import Any, TypeVar
from weakref import WeakSet, ref

import numpy as np

from glmstats import blas

T = TypeVar("T")


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from handing each block's working arrays back to the system, to be fetched again.

    It does that until it has seen a larger array freed. This one is never touched, and saves up to
    a third of a fit.
    """
    np.empty(24 * 2**20, dtype=np.uint8)


class _Hold:
    """Holds BLAS to one thread from the first caller's entry until the last one's exit.

    Our own threads live as long, so that passes share them and none is left to hinder a fork.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = WeakSet[object]()  # so that Ctrl-C cannot leave one here for good
        self.saved: blas.Settings = []
        self.pool: ThreadPoolExecutor | None = None

    def enter(self, token: object) -> None:
        with self.lock:
            self.holders.add(token)
            if not self.saved:
                self.saved = blas.settings(per_thread=False)
                blas.hold(self.saved)

    def leave(self, token: object) -> None:
        with self.lock:
            self.holders.discard(token)
            if not self.holders:
                blas.release(self.saved)
                self.saved = []
            spent, self.pool = (None, self.pool) if self.holders else (self.pool, None)
        if spent is not None:
            spent.shutdown()

    def helpers(self, count: int) -> ThreadPoolExecutor:
        with self.lock:
            self.pool = self.pool or ThreadPoolExecutor(count)
            return self.pool

    def forget(self) -> None:
        """Start afresh in a forked child, which has none of its parent's other threads."""
        self.lock, self.holders, self.pool = threading.Lock(), WeakSet(), None
        _THREAD.outer = _Thread.outer
        self.leave(self)


class _Thread(threading.local):
    """What one thread is within."""

    outer: Callable[[], object] = staticmethod(lambda: None)
    saved: blas.Settings = ()
    threads = 1


_HOLD, _THREAD = _Hold(), _Thread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_HOLD.forget)


class numerics:
    """Hold BLAS to one thread, silence NumPy's warnings, and give the threads to use.

    That number is BLAS's own, so ``OMP_NUM_THREADS`` and ``threadpool_limits`` set it.
    Overflow is routine at a trial point, and callers test their results for it.
    """

    quiet: Any = None  # stays None within another, which has done all this already

    def __enter__(self) -> int:
        if _THREAD.outer() is None:
            _keep_freed_memory()
            self.quiet, _THREAD.outer = np.errstate(all="ignore"), ref(self)
            self.quiet.__enter__()
            try:
                _THREAD.saved = blas.settings(per_thread=True)
                blas.hold(_THREAD.saved)
                _HOLD.enter(self)
                _THREAD.threads = blas.threads([*_HOLD.saved, *_THREAD.saved])
            except BaseException:  # Ctrl-C
                self.__exit__()
                raise
        return _THREAD.threads

    def __exit__(self, *error: object) -> None:
        if self.quiet is None:
            return
        _THREAD.outer = _Thread.outer
        try:
            _HOLD.leave(self)
        except KeyboardInterrupt:
            _HOLD.leave(self)
            raise
        finally:
            blas.release(_THREAD.saved)
            _THREAD.saved = ()
            self.quiet.__exit__(None, None, None)


def _next(todo: deque[int]) -> int | None:
    try:
        return todo.popleft()
    except IndexError:
        return None


def _shared(f: Callable[[T], Any], items: Sequence[T], threads: int) -> Generator[Any, None, None]:
    """Yield ``f`` of each item, in order. The caller works too, which beats waking it to wait."""
    todo = deque(range(len(items)))  # without the GIL, threads cannot share an iterator
    ready: dict[int, Any] = {}
    failed: dict[int, BaseException] = {}

    def work() -> Iterator[None]:
        while (i := _next(todo)) is not None:
            try:
                ready[i] = f(items[i])
            except BaseException as error:
                failed[i] = error
                todo.clear()
            yield

    def finish() -> None:
        with numerics():  # each thread has its own error state, and perhaps its own BLAS limit
            deque(work(), 0)

    turn, helpers, pool = 0, list[Future[Any]](), _HOLD.helpers(threads - 1)
    try:
        with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
            helpers.extend(pool.submit(finish) for _ in range(min(threads, len(items)) - 1))
        for _ in work():
            while turn in ready:
                yield ready.pop(turn)
                turn += 1
    finally:
        todo.clear()
        wait([helper for helper in helpers if not helper.cancel()])
    if failed:
        raise failed[min(failed)]
    yield from (ready.pop(i) if i in ready else f(items[i]) for i in range(turn, len(items)))


def each(
    f: Callable[[T], Any],
    items: Sequence[T],
    consume: Callable[..., Any],
    threaded: bool = True,
) -> Any:
    """Apply ``f`` to the items in threads, and hand the results, in order, to ``consume``."""
    with numerics() as threads:
        if min(threads, len(items)) <= 1 or not threaded:
            return consume(map(f, items))
        with closing(_shared(f, items, threads)) as results:
            return consume(results)


def add(a: Any, b: Any) -> Any:
    """Add two partial results: tuples by element, lists end to end, None as nothing."""
    if a is None or b is None:
        return b if a is None else a
    return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b
