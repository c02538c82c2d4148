"""Fit logistic models to Dask frames: memory and time against the rows, and dask-glm's time.

    python -m validation.large_data                       # up to 100,000,000 rows; 9 GB of disk
    python -m validation.large_data --rows 2e6 4e6 8e6 --memory 0

The data is synthetic, with 10 predictors, in Parquet files in a temporary directory. Each fit
runs in a process of its own, on Dask's threaded scheduler, and its peak resident memory is that
of the whole process. The exit status is 1 if a target is missed. Needs Linux or macOS.
"""

import argparse
import multiprocessing
import pickle
import platform
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from tabulate import tabulate

from glmstats import Binomial, glm
from glmstats.dask import partitions
from glmstats.dask.parcels import Parcel
from validation.speed.run import TURNS

NAMES = [f"x{j}" for j in range(10)]
FORMULA = f"y ~ {' + '.join(NAMES)}"
BETA = np.array([-0.5, *np.linspace(-0.5, 0.5, 10)])
FILE_ROWS = 500_000
MOST_BYTES, MOST_SPREAD, LEAST_SPEEDUP = 2e9, 1.25, 4


def simulate(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((len(NAMES), FILE_ROWS))
    y = rng.random(FILE_ROWS) < 1 / (1 + np.exp(-BETA[0] - BETA[1:] @ X))
    return pd.DataFrame({"y": y.astype(float), **dict(zip(NAMES, X, strict=True))})


def write(paths):
    for seed, path in enumerate(paths):
        simulate(seed).to_parquet(path, index=False, use_dictionary=["y"])


class Traffic(Callback):
    """Counts the reads of the files, and what each sum would send between machines."""

    def __init__(self):
        self.reads, self.sums, self.out, self.back = 0, 0, 0, 0

    def _posttask(self, key, result, *_):
        step = key.split("-")[0] if isinstance(key, str) else None
        self.reads += step in ("survey", "read")
        if step == "sum":
            self.sums += 1
            self.back += len(pickle.dumps(result))

    def tasks(self, name, f, parts, *more, make=partitions.tasks):
        if name == "sum":
            self.out += len(parts) * len(pickle.dumps(Parcel(f)))
        return make(name, f, parts, *more)


def fit_files(paths, memory):
    dask.config.set({"glmstats.memory": memory})
    with Traffic() as traffic, mock.patch.object(partitions, "tasks", traffic.tasks):
        start = time.perf_counter()
        res = glm(FORMULA, dd.read_parquet(paths), Binomial())
        errors = (res.params - BETA) / res.bse
        fitted, reads = time.perf_counter(), traffic.reads
        parts = len(res._fit.sample.source.store.recipe)
        out, back = (parts * sent / traffic.sums / 1e3 for sent in (traffic.out, traffic.back))
        res.summary().as_text()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "rows": res.nobs,
        "fit, s": fitted - start,
        "s per 10⁶ rows": (fitted - start) / res.nobs * 1e6,
        "passes": reads / parts,
        "kB out a pass": out,
        "kB back a pass": back,
        "summary, s": time.perf_counter() - fitted,
        "its passes": (traffic.reads - reads) / parts,
        "peak MB": peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
        "largest error, se": errors.abs().max(),
    }


def compare(rows):
    """Time both packages on data that is already in memory, each in the form that it takes."""
    from dask_glm import algorithms, families

    files = range(rows // FILE_ROWS)
    frame = dd.from_map(simulate, files, meta=simulate(0).iloc[:0]).persist()
    X = frame.assign(one=1.0)[["one", *NAMES]].to_dask_array(lengths=True).persist()
    y = frame["y"].to_dask_array(lengths=True).persist()
    fits = {
        "glmstats": lambda: glm(FORMULA, frame, Binomial()).tidy().iloc[:, 0].to_numpy(),
        "dask-glm, newton": lambda: algorithms.newton(X, y, family=families.Logistic),
        "dask-glm, lbfgs": lambda: algorithms.lbfgs(X, y, family=families.Logistic),
    }
    times, betas = {name: [] for name in fits}, {}
    # They take turns, since a machine's speed drifts. Each turn is two runs: the first also pays
    # for any memory that a virtual machine has handed back to its host.
    for name in np.tile(np.repeat(list(fits), 2), TURNS):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            betas[name] = np.asarray(fits[name]())
        times[name].append(time.perf_counter() - start)
    return [
        {
            "fit": name,
            "s": min(times[name]),
            "first of a turn, s": min(times[name][::2]),
            "difference": np.abs(beta - betas["glmstats"]).max(),
        }
        for name, beta in betas.items()
    ]


def alone(f, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(f, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, nargs="*", default=[1e7, 3e7, 1e8])
    parser.add_argument("--compare", type=float, default=5e6, help="rows for dask-glm; 0 for none")
    parser.add_argument("--memory", help="the glmstats.memory setting; 0 streams at any size")
    parser.add_argument("--directory", help="where to put the temporary files")
    args = parser.parse_args()
    print(f"{platform.platform()}, {CPU_COUNT} threads, Dask {dask.__version__}\n")
    targets = {}
    if args.rows:
        counts = [max(1, int(rows) // FILE_ROWS) for rows in args.rows]
        with tempfile.TemporaryDirectory(dir=args.directory) as directory:
            paths = [str(Path(directory, f"{i:05}.parquet")) for i in range(max(counts))]
            alone(write, paths)
            table = [alone(fit_files, paths[:count], args.memory) for count in counts]
        print(tabulate(table, "keys", "github", floatfmt=",.2f", intfmt=","), end="\n\n")
        peak = max(row["peak MB"] for row in table)
        rates = [row["s per 10⁶ rows"] for row in table]
        spread = max(rates) / rates[0]
        targets[f"peak memory {peak:,.0f} MB"] = peak * 1e6 <= MOST_BYTES
        targets[f"time per row at most {spread:.2f} times the first size's"] = spread <= MOST_SPREAD
        targets["estimates near the truth"] = all(row["largest error, se"] < 5 for row in table)
    if args.compare:
        ours, *theirs = table = alone(compare, int(args.compare))
        print(tabulate(table, "keys", "github", floatfmt=".3g"), end="\n\n")
        speedup = min(row["s"] for row in theirs) / ours["s"]
        targets[f"{speedup:.1f} times as fast as dask-glm's best"] = speedup >= LEAST_SPEEDUP
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
