"""Time a type 2 table and all profile intervals here and in R, on 100,000 rows and 20 terms.

    python validation/testing/speed.py [path to Rscript]

R needs the car package. Each side's time leaves out the first fit. Without a path, only glmstats
is timed. The model is a logistic regression with 16 numeric terms and 4 factors of 4 levels.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import glmstats as gs

ROWS = 100_000
R_CODE = """
arguments <- commandArgs(TRUE)
invisible(loadNamespace("car"))
m <- glm(y ~ ., binomial(), read.csv(arguments[1], stringsAsFactors = TRUE))
timed <- function(value) list(seconds = system.time(value)[["elapsed"]], value = unname(value))
cat(jsonlite::toJSON(digits = NA, auto_unbox = TRUE, list(
  timed(car::Anova(m)[["LR Chisq"]]), timed(suppressMessages(confint(m))))))
"""


def simulate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 16)) + 0.5 * rng.normal(size=(ROWS, 1))
    codes = rng.integers(4, size=(4, ROWS))
    eta = X @ rng.normal(0, 0.15, 16) + rng.normal(0, 0.2, (4, 4))[np.c_[:4], codes].sum(axis=0)
    columns = {f"x{j}": x for j, x in enumerate(X.T)}
    columns |= {f"g{j}": np.array(list("abcd"))[g] for j, g in enumerate(codes)}
    return pd.DataFrame(columns).assign(y=rng.binomial(1, 1 / (1 + np.exp(0.5 - eta))))


def in_r(rscript, data):
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(table := Path(folder, "data.csv"), index=False)
        (script := Path(folder, "speed.R")).write_text(R_CODE)
        run = subprocess.run([rscript, script, table], check=True, stdout=subprocess.PIPE)
    return json.loads(run.stdout)


def main():
    data = simulate()
    res = gs.glm("y ~ .", data, gs.Binomial())
    tasks = {
        "type 2 table": lambda: res.anova(2).statistic,
        "profile intervals": lambda: res.conf_int(method="profile"),
    }
    answers = in_r(sys.argv[1], data) if len(sys.argv) > 1 else [None] * len(tasks)
    for (name, task), r in zip(tasks.items(), answers, strict=True):
        wall, cpu = time.perf_counter(), time.process_time()
        value = np.asarray(task())
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        line = f"{name}: {wall:.2f} s ({cpu:.2f} s of CPU)"
        if r is not None:
            gap = np.abs(value - r["value"]).max()
            line += (
                f"; R {r['seconds']:.1f} s; ratio {r['seconds'] / wall:.0f}; differ by {gap:.1g}"
            )
        print(line)


if __name__ == "__main__":
    main()
