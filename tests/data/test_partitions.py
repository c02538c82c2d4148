"""The pieces from which a Dask frame is learned and summed."""

import pickle

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from glmstats.dask import states
from glmstats.dask.parcels import Parcel
from glmstats.dask.partitions import Partition, Partitioned, Store
from glmstats.data.learners import together
from glmstats.data.sources import InMemory
from glmstats.formula.functions import PROVIDED


def run(learner, x, w, cuts):
    """Return what a learner finds in these pieces of x, and the passes that it takes."""
    pieces = [p for p in zip(np.split(x, cuts), np.split(w, cuts), strict=True) if len(p[0])]
    total, passes = None, 0
    try:
        while True:
            f = learner.send(total)
            total, passes = InMemory(pieces).sum(lambda piece, f=f: f(*piece)), passes + 1
    except StopIteration as done:
        return done.value, passes


@given(st.integers(0, 10**6), st.integers(1, 400), st.sampled_from([0, 1, 9]), st.booleans())
def test_quantiles_are_those_of_the_repeated_values(seed, n, digits, in_order):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(n).round(digits) * (rng.random(n) < 0.7)
    x, w = np.sort(x) if in_order else x, rng.geometric(rng.choice([1, 0.5, 0.01], n))
    levels, cuts = np.linspace(0, 1, 8), np.sort(rng.integers(0, n, 5))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(states, "SKETCH", 8)
        found, _ = run(states.quantiles(levels, -np.inf, np.inf), x, w * 1.0, cuts)
    assert_allclose(found, np.quantile(np.repeat(x, w), levels), rtol=1e-12, atol=1e-14)


def test_quantiles_of_a_million_values_take_three_passes():
    x, levels = np.random.default_rng(0).lognormal(size=10**6), np.array([0.25, 0.5])
    found, passes = run(states.quantiles(levels, 0.5, 9), x, np.ones(len(x)), 4)
    assert_allclose(found, np.quantile(x[(x >= 0.5) & (x <= 9)], levels), rtol=1e-15)
    assert passes <= 3


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_orthogonal_polynomials_take_one_pass(seed, degree):
    rng = np.random.default_rng(seed)
    x, poly, whole = np.sort(rng.lognormal(size=200).round(1)) + 2000, PROVIDED["poly"], {}
    learner = states.LEARNERS[poly](poly, degree)
    state, passes = run(learner, x, np.ones(200), np.sort(rng.integers(0, 200, 9)))
    assert_allclose(poly(x, degree, _state=state), poly(x, degree, _state=whole), atol=1e-9)
    assert passes == 1


def test_knots_among_very_many_distinct_values_do_not_depend_on_the_partitions(monkeypatch):
    monkeypatch.setattr(states, "DISTINCT", 2000)
    x, cr = np.random.default_rng(0).random(20_000), PROVIDED["cr"]
    a, b = (
        run(states.LEARNERS[cr](cr, df=4), values, np.ones(len(x)), cuts)[0]
        for values, cuts in ((x, 2), (np.sort(x), 10))
    )
    assert a["knots"] == b["knots"]
    assert a["knots"][::4] == [x.min(), x.max()]
    assert_allclose(a["knots"], np.linspace(0, 1, 5), atol=0.03)
    assert_allclose([column.mean() for column in cr(x, df=4, _state=a).values()], 0, atol=1e-14)


def test_learners_share_passes():
    def learner(rounds):
        found = []
        for k in range(rounds):
            found.append((yield lambda item, k=k: item**k))
        return found

    assert together([learner(3), learner(0), learner(1)], InMemory([2, 3])) == [[2, 5, 13], [], [2]]


def numbers(n):
    parts = [dask.delayed(Partition)([2 * i, 2 * i + 1] if i % 5 else []) for i in range(n)]
    return Partitioned(Store(parts))


def test_lists_are_joined_in_the_order_of_the_blocks():
    assert numbers(70).sum(lambda i: [i]) == [i for i in range(140) if i // 2 % 5]


def test_a_map_uses_its_variables_as_they_were():
    factor = 2
    doubled = numbers(2).map(lambda i: factor * i)
    factor = 100
    assert doubled.sum(lambda i: [i]) == [4, 6]


def test_a_parcel_leaves_rows_and_graphs_behind():
    holder = {"rows": InMemory([np.zeros(10**5)]), "graph": numbers(100), "factor": 3}
    packed = pickle.dumps(Parcel(lambda i: holder["factor"] * i))
    assert len(packed) < 2000
    assert pickle.loads(packed)(2) == 6
