"""Fit and certify random small problems: python -m validation.stress.study [count] [first seed]"""

import sys
import time
from collections import Counter

import pandas as pd

from validation.stress.certify import certify
from validation.stress.problems import problem


def main(count=5000, first=0):
    tally, slowest = Counter(), 0.0
    for seed in range(first, first + count):
        case, started = problem(seed), time.perf_counter()
        try:
            outcomes = certify(case) or ["Regular"]
        except Exception as error:
            outcomes = ["Failed"]
            reason = f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
            print(seed, case.family, case.link, f"[{case.terms}]", len(case.data), reason)
        slowest = max(slowest, time.perf_counter() - started)
        tally.update((case.family, outcome) for outcome in ["Problems", *outcomes])
    columns = ["Problems", "Regular", "Aliasing", "Boundary", "Separation", "Rivals", "Failed"]
    table = pd.Series(tally).unstack().reindex(columns=columns).fillna(0).astype(int)
    table.loc["All"] = table.sum()
    print(table.to_markdown(), f"\nThe slowest, with its checks, took {slowest:.1f} s.")
    return int(table.Failed["All"] > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
