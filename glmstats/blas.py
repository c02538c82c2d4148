"""Hold BLAS to one thread, so that blocks of rows can have the cores, and give its setting back."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the libraries are listed)
from threadpoolctl import ThreadpoolController

Settings = Sequence[tuple[Any, int]]  # libraries, each with its number of threads


@cache
def libraries() -> list[Any]:
    """Return the BLAS libraries that can be controlled. Apple's Accelerate is not one."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def has_small_kernels() -> bool:
    """Say whether BLAS multiplies small matrices without repacking: OpenBLAS does, with AVX-512."""
    kernels = {getattr(library, "architecture", None) for library in libraries()}
    return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def _is_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


def _set(library: Any, threads: int) -> None:
    # From threadpoolctl 3.8, the thread that sets OpenBLAS owns it, and others are ignored. A hold
    # may end in another thread than it began in, and the user's limits must work after it.
    disown = getattr(library, "clear_controlling_thread", lambda force: None)
    disown(force=True)
    library.set_num_threads(threads)
    disown(force=True)


def settings(per_thread: bool) -> Settings:
    """Read the libraries that each thread sets for itself, or those that the process shares."""
    own = (library for library in libraries() if _is_per_thread(library) == per_thread)
    return [(library, library.get_num_threads() or 1) for library in own]


def hold(saved: Settings) -> None:
    """Put some libraries on one thread."""
    for library, threads in saved:
        if threads > 1:
            _set(library, 1)


def release(saved: Settings) -> None:
    """Undo `hold`, unless the user has chosen another number since."""
    for library, threads in saved:
        if threads > 1 and library.get_num_threads() == 1:
            _set(library, threads)


def threads(saved: Settings) -> int:
    """Return how many threads the user allows: BLAS's own number, if there is a known BLAS."""
    if saved:
        return min(count for _, count in saved)
    for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(name, "").split(",")[0].strip()
        if outermost.isdecimal() and int(outermost):
            return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
