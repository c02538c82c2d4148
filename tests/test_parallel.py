"""Work that threads share comes back in order, and leaves none of them behind."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from glmstats import blas, parallel


@pytest.fixture(autouse=True)
def four_threads():
    before = threading.active_count()
    with threadpool_limits(4):
        yield
    assert threading.active_count() == before


def late(i):
    time.sleep(0.003 * (3 - i % 3))
    return i, threading.get_ident()


@pytest.mark.parametrize("n", [4, 20])
def test_results_come_in_order(n):
    items, threads = zip(*parallel.each(late, range(n), list), strict=True)
    assert items == tuple(range(n))
    assert len(set(threads)) > 1


def test_the_earliest_error_is_raised():
    def fail(i):
        if late(i)[0] >= 6:
            raise ValueError(i)

    with pytest.raises(ValueError, match=r"^6$"):
        parallel.each(fail, range(20), list)


def test_a_pass_may_run_within_another():
    found = parallel.each(lambda i: parallel.each(lambda j: i * j, range(8), sum), range(8), list)
    assert found == [28 * i for i in range(8)]


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_is_silent():
    python(
        "import os, warnings, glmstats\n"
        "warnings.simplefilter('ignore', DeprecationWarning)\n"
        "os.wait() if os.fork() else os._exit(0)"
    )


def test_a_thread_may_outlive_the_main_one():
    code = """
import threading
from threadpoolctl import threadpool_limits
from glmstats import parallel
def job():
    threading.main_thread().join()
    with threadpool_limits(4):
        print(parallel.each(abs, range(100), sum))
threading.Thread(target=job).start()
"""
    assert python(code) == "4950"


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


@pytest.mark.skipif(not blas.libraries(), reason="needs a BLAS that can be controlled")
def test_overlapping_holds_give_blas_back_to_the_user():
    second = parallel.numerics()
    with ThreadPoolExecutor(1) as other:
        with parallel.numerics():
            assert other.submit(second.__enter__).result() == 4
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.__exit__).result()
        assert blas_threads() == {4}
        with threadpool_limits(3), parallel.numerics() as threads:
            assert threads == 3


class PerThread(threading.local):
    """A library that each thread limits for itself, as MKL is."""

    internal_api, threads = "mkl", 4

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


def test_a_library_with_a_limit_for_each_thread(monkeypatch):
    library = PerThread()
    monkeypatch.setattr(blas, "libraries", lambda: [library])
    seen = parallel.each(lambda i: (late(i)[1], library.threads), range(20), set)
    assert len(seen) > 1
    assert {threads for _, threads in seen} == {1}
    assert library.threads == 4


@pytest.mark.parametrize(("setting", "expected"), [("1", 1), ("3,2", 3)])
def test_the_environment_decides_without_a_known_blas(setting, expected, monkeypatch):
    monkeypatch.setattr(blas, "libraries", list)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    with parallel.numerics() as threads:
        assert threads == expected


def test_no_item_is_lost_or_repeated():
    for _ in range(200):
        done = []
        assert parallel.each(lambda i, d=done: d.append(i) or i, range(300), list) == [*range(300)]
        assert len(done) == 300
