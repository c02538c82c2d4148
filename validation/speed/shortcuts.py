"""Turn each of the solver's shortcuts off, and show how much longer the workloads then take."""

import time
from contextlib import ExitStack
from unittest.mock import patch

import pandas as pd

from glmstats.data import design
from glmstats.families.power_variance import PowerVariance
from glmstats.formula import encoders
from glmstats.linalg import products
from glmstats.solver import passes, solution, starts
from validation.speed import contenders
from validation.speed.workloads import WORKLOADS


def pilot_without_curvature(*args):
    rough = starts.pilot(*args)
    return rough and rough._replace(curvature=None)


def one_product(A, B):
    return A @ B.T


SHORTCUTS = {
    "": [],
    "A pilot fit to some of the rows": [(starts, "PILOT_ROWS", 1e18)],
    "Steering by the pilot's information": [(solution, "pilot", pilot_without_curvature)],
    "Passes that compute only the score": [(passes, "_information_cost", lambda f: -1)],
    "Single precision to steer": [(passes, "_allows_single", lambda *_: False)],
    "No pass after a step too short to matter": [(passes, "MANY_ROWS", 1e18)],
    "Constant weights, computed once": [(PowerVariance, "has_fixed_weights", False)],
    "Products by short runs": [(module, "by_runs", one_product) for module in (products, design)],
    "Products by strips": [(products, "has_small_kernels", lambda: False)],
    "Small designs written out": [(encoders, "EXPANDED_VALUES", 0)],
}


def ratios(workload, seconds=15):
    """Return the best time without each shortcut, over that with all. They take turns."""
    (fit,), times = contenders.glmstats(workload, workload.table()), []
    end = time.monotonic() + (seconds if workload.rows > 50_000 else 3)
    while len(times) < 5 or time.monotonic() < end:
        times.append({})
        for name, changes in SHORTCUTS.items():
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(patch.object(*change))
                started = time.perf_counter()
                fit()
                times[-1][name] = time.perf_counter() - started
    best = pd.DataFrame(times).min()
    return best.drop("") / best[""]


if __name__ == "__main__":
    table = pd.DataFrame({name: ratios(workload) for name, workload in WORKLOADS.items()})
    print(table.to_markdown(floatfmt=".2f"))
