"""Work that threads share comes back in order, and leaves none of them behind."""

import threading
import time

import pytest
from threadpoolctl import threadpool_limits

from glmstats import parallel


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
