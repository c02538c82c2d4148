"""Fits on a real cluster of two worker processes."""

import pickle

import dask
import dask.dataframe as dd
import pytest
from distributed import Client, LocalCluster

import glmstats as gs
from glmstats.dask import partitions
from glmstats.dask.parcels import Parcel
from glmstats.errors import DataError, SeparationWarning
from tests.conftest import simulate
from tests.model.test_partitioned import SHUFFLES, close, same


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    # Even without a dashboard the scheduler serves HTTP, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **options
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    ("response", "family", "memory"),
    [
        ("count", gs.NegativeBinomial(), None),
        ("choice", gs.Multinomial(), None),
        ("amount", gs.Gamma("log"), 0),
    ],
    ids=str,
)
def test_the_same_answers(client, table, tmp_path, response, family, memory):
    dd.from_pandas(table, 4).to_parquet(tmp_path)
    lazy, clustered = dd.read_parquet(tmp_path), {"groups": "rating"}
    formula = f"{response} ~ ns(x, df=2) + g + halve(z)"
    options = {"freq_weights": "f", "context": {"halve": lambda z: z / 2}}
    with dask.config.set({"glmstats.memory": memory}):
        names = ["params", "bse", "llf", "resid_pearson"]
        ours, theirs = same(formula, lazy, table, family, names, **options)
    assert ours._fit.sample.source.streams == (memory == 0)
    close(*(r.fit(cov_type="cluster", cov_kwds=clustered).bse for r in (ours, theirs)))
    close(theirs.predict(lazy), theirs.predict(table))


def test_a_join_may_stream(client, table):
    with dask.config.set({"glmstats.memory": 0}):
        same("count ~ x", SHUFFLES["merge"](dd.from_pandas(table, 4)), table, gs.Poisson())


def test_separation_and_errors(client, table):
    data = table.assign(count=table["count"] * (table.g != "b"))
    lazy = dd.from_pandas(data, 3)
    with pytest.warns(SeparationWarning):
        same("count ~ x + g", lazy, data, gs.Poisson())
    with pytest.raises(DataError, match="needs a response"):
        gs.glm("x ~ z", lazy, gs.Poisson())


def test_results_outlive_the_client(cluster, table):
    with Client(cluster):
        res = gs.glm("count ~ x + g", dd.from_pandas(table, 3), gs.Poisson())
        stored = pickle.dumps(res)
    expected = gs.glm("count ~ x + g", table, gs.Poisson())
    for ours in (res, pickle.loads(stored)):
        close(ours.llnull, expected.llnull)
        close(ours.fittedvalues, expected.fittedvalues)


def test_only_small_functions_go_out_and_only_sums_come_back(client, monkeypatch):
    data, sizes = simulate(n=40_000), []
    tasks, total = partitions.tasks, partitions.total

    def measured_tasks(name, f, *columns):
        sizes.append(len(pickle.dumps(f if isinstance(f, Parcel) else Parcel(f))))
        return tasks(name, f, *columns)

    def measured_total(terms):
        sizes.append(len(pickle.dumps(result := total(terms))))
        return result

    monkeypatch.setattr(partitions, "tasks", measured_tasks)
    monkeypatch.setattr(partitions, "total", measured_total)
    res = gs.glm("event ~ x + z + g", dd.from_pandas(data, 2), gs.Binomial(), cov_type="HC3")
    res.summary().as_text()
    res.fit(cov_type="cluster", cov_kwds={"groups": "f"})
    assert len(sizes) > 20
    assert max(sizes) < len(data)  # less than a byte a row


def test_a_fit_survives_the_loss_of_a_worker(client, table):
    model = gs.GLM.from_formula("count ~ x + g", dd.from_pandas(table, 8), gs.Poisson())
    expected, lost = model.fit(), []
    held = {part.key for part in model._rows.source.store.parts}
    victim, keys = max(client.has_what().items(), key=lambda item: len(held & set(item[1])))
    assert held & set(keys)
    total, calls = partitions.total, []

    def interrupted(terms):
        calls.append(1)
        if len(calls) == 3:
            # Unlike retiring a worker, this gives it no chance to hand over what it holds.
            lost.append(client.restart_workers([victim]))
        return total(terms)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "total", interrupted)
        res = model.fit()
    assert lost
    assert len(calls) > 3
    assert victim not in client.nthreads()
    assert res.params.equals(expected.params)
    assert res.bse.equals(expected.bse)
