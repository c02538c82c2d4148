"""Time glmstats beside its peers: python -m validation.speed.run [workload ...] [--peers a,b]

Each contender runs alone, in a process of its own, on the same table. Its time is the best of as
many runs as fit in two seconds, and at least two unless the first takes over five. A machine's
speed drifts, so glmstats and the peers that it is judged against take three turns each. Peers that
are not installed are left out; R's need Rscript on the PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from validation.speed.contenders import PYTHON
from validation.speed.workloads import WORKLOADS

R_PEERS = {
    "R glm": ("binomial", "poisson", "gamma", "negbin"),
    "fastglm": ("binomial", "poisson", "gamma", "negbin"),
    "fixest": ("binomial", "poisson", "gamma", "negbin"),
    "ordinal": ("ordinal",),
}
TIME_LIMIT = 60  # seconds
TURNS = 3
AGREEMENT = 1e-3  # of the largest slope


def best_time(f, budget=2.0):
    """Return the least time of a few runs, and the answer."""
    times = []
    while len(times) < 300 and (sum(times) < budget or (len(times) < 2 and sum(times) < 5)):
        started = time.perf_counter()
        answer = f()
        times.append(time.perf_counter() - started)
    return min(times), answer


def peak_memory(f):
    """Return the most bytes that a call holds at once, beyond what was there."""
    tracemalloc.start()
    f()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def contend(peer, name):
    """Run in the contender's own process."""
    w = WORKLOADS[name]
    warnings.simplefilter("ignore")
    fits = PYTHON[peer](w, w.table())
    if fits:
        seconds, slopes = min(map(best_time, fits), key=lambda run: run[0])
        memory = [peak_memory(fits[0])] if peer == "glmstats" else []
        print("\n" + json.dumps([seconds, np.asarray(slopes)[: w.numeric].tolist(), *memory]))


def launch(command):
    """Return a contender's last line, or None if it has no way, fails or takes too long."""
    # These settings choose slower BLAS kernels.
    env = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return [np.inf, None]
    if done.returncode:
        print(
            "  failed:", (done.stderr.strip().splitlines() or ["killed"])[-1][:150], file=sys.stderr
        )
    return json.loads(done.stdout.splitlines()[-1]) if done.stdout and not done.returncode else None


def commands(name, folder):
    w = WORKLOADS[name]
    for peer in PYTHON:
        yield peer, [sys.executable, "-m", "validation.speed.run", name, "--contend", peer]
    if shutil.which("Rscript"):
        for j, (column, values) in enumerate(w.table().items()):
            values = values.cat.codes if values.dtype == "category" else values
            values.to_numpy(float).tofile(Path(folder, f"{j:04}-{column}"))
        for peer, families in R_PEERS.items():
            if w.family in families and (peer == "fixest" or sum(w.levels) * w.rows < 5e8):
                yield (
                    peer,
                    ["Rscript", Path(__file__).with_name("contenders.R"), peer, w.family, folder],
                )


def measure(name, peers):
    w, row = WORKLOADS[name], {}
    with tempfile.TemporaryDirectory() as folder:
        ways = dict(commands(name, folder))
        for peer, command in ways.items():
            if (not peers or peer in [*peers, "glmstats"]) and (found := launch(command)):
                seconds, slopes = found[:2]
                if peer == "glmstats":
                    ours, used = np.array(slopes), 8 * w.rows * (1 + w.numeric + len(w.levels))
                    row["memory"] = found[2] / used
                gap = np.abs((slopes or ours) - ours).max() / np.abs(ours).max()
                print(f"{name:12}{peer:13}{seconds:9.4f} s, slopes differ by {gap:.0e}", flush=True)
                row[peer] = seconds if gap < AGREEMENT else np.nan
        rivals = pd.Series(row).drop(["glmstats", "memory"]).dropna().sort_values()
        close = {*rivals.index[:1], *w.targets} & {*rivals.index[rivals < TIME_LIMIT]}
        for peer in (TURNS - 1) * ["glmstats", *sorted(close)]:
            row[peer] = min(row[peer], launch(ways[peer])[0])
    return row


def shown(seconds):
    if not np.isfinite(seconds):
        return f"over {TIME_LIMIT} s" if seconds == np.inf else ""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def report(table):
    peers, verdict = table.drop(columns=["glmstats", "memory"]), {}
    for name, times in peers.iterrows():
        ratios = (times / table.glmstats[name]).dropna()
        targets = {p: t for p, t in WORKLOADS[name].targets.items() if p in ratios}
        verdict[name] = {
            "glmstats": shown(table.glmstats[name]),
            "Fastest peer": ratios.idxmin() if len(ratios) else "",
            "Its time over ours": f"{ratios.min():.1f}",
            "Against the target": "; ".join(
                f"{p} {ratios[p]:.1f} ({t})" for p, t in targets.items()
            ),
            "Memory": f"{table.memory[name]:.2f}",
        }
    print(pd.DataFrame(verdict).T.to_markdown(disable_numparse=True), end="\n\n")
    print(table.drop(columns="memory").map(shown).to_markdown())


def chart(table, path):
    import matplotlib.pyplot as plt

    ratios = table.drop(columns=["glmstats", "memory"]).div(table.glmstats, axis=0)[::-1]
    _, ax = plt.subplots(figsize=(8, 4.4), layout="constrained")
    for (peer, values), marker in zip(ratios.items(), "osD^v<>PX", strict=False):
        ax.scatter(values, ratios.index, label=peer, marker=marker, alpha=0.85, zorder=3)
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xscale="log", xlabel="The peer's time over that of glmstats")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.grid(color="0.9")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    plt.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--peers", type=lambda text: text.split(","))
    parser.add_argument("--chart", help="a file to draw the ratios in")
    parser.add_argument("--contend", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contend:
        return contend(options.contend, *options.workloads)
    table = pd.DataFrame({name: measure(name, options.peers) for name in options.workloads}).T
    report(table)
    if options.chart:
        chart(table, options.chart)


if __name__ == "__main__":
    main()
