"""Formulas that R and glmstats must fit alike, each in both spellings.

`python -m validation.formulas.cases path/to/Rscript` writes R's answers to answers.json.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def table(n=160):
    rng = np.random.default_rng(12)
    data = pd.DataFrame(
        {
            **{name: rng.uniform(1, 9, n).round(2) for name in ("x", "a", "b", "t")},
            **{name: rng.random(n) < 0.45 for name in ("flag", "old")},
            "g": rng.choice(list("abc"), n),
            "s": rng.integers(0, 2, n),
            "k": rng.choice([4, 6, 8], n),
            "dose": rng.choice([0.4, 0.6, 0.8], n),
        }
    )
    eta = 0.15 * data.x * data.flag + 0.4 * (data.g == "b") + 0.5 * (data.dose > 0.6)
    status = np.where(eta + rng.logistic(size=n) > 0.6, "case", "control")
    return data.assign(y=rng.poisson(np.exp(0.5 + eta)), status=status)


M = "matrix(c(1, 0, -1, 0, 1, -2), 3)"
# The terms of a Poisson model for y, and R's where they are spelt otherwise.
TERMS = {
    "0 + flag": None,
    "0 + flag + old": None,
    "flag / x": None,
    "flag * old": None,
    "flag:old - 1": None,
    "x:flag": None,
    'x:I(g == "a")': None,
    "g + flag:g": None,
    "x %in% g": None,
    "0 + I(flag)": None,
    "(x - 1)": None,
    "C(g, [[1, 0], [0, 1], [-1, -2]]) / x": f"C(factor(g), {M}) / x",
    "0 + C(g, [[1, 0], [0, 1], [-1, -2]])": f"0 + C(factor(g), {M})",
    "I(s == 0 & flag)": None,
    "I(x > 3 & x < 7 | g == 'c')": None,
    "I(!flag & s == 1)": None,
    "I(!x > 4)": None,
    "I(3 < x < 7)": "I(3 < x & x < 7)",
    "I(g %in% c('a', 'c'))": None,
    "I(!k %in% c(4, 8))": None,
    "x + (k == 4)": None,
    "(g %in% c('a', 'b')) * x": "I(g %in% c('a', 'b')) * x",
    "I(dose > 0.6)": None,
    "I(dose <= 0.6 & dose != 0.4)": None,
    "cut(dose, c(0, 0.6, 1))": None,
    "pmax(x, a, b)": None,
    "pmin(x, a, b, 4)": None,
    "x + offset(-log(t))": None,
    "log(x, 2)": None,
    "log(x, base=10)": None,
    "sin(2 * pi * x / 12)": None,
    "poly(x, 2, raw=T)": None,
    "cut(x, c(-Inf, 3, 6, Inf))": None,
    "cut(k, c(4, 6, 8), right=F, include.lowest=TRUE)": None,
    "cut(x, breaks=3)": None,
    "cut(x, quantile(x), include.lowest=TRUE, labels=FALSE)": None,
    "factor(k, [8, 6, 4])": "factor(k, c(8, 6, 4))",
    "factor(k, levels=c(8, 6, 4), labels=c('hi', 'lo', 'lo'))": None,
    "relevel(factor(g), ref='b')": None,
    "as.factor(k)": None,
    "0 + as.numeric(flag)": None,
    "as.integer(x)": None,
    "I(k %% 4) + I(x %/% 3)": None,
    "I(x * k %in% c(4, 8)) + I(1 - g %in% c('a'))": None,
    "I(2 * k %% 3) + I(a / x %/% 0.7 * b) + I((2 * b) %% 3) + I(-t %% 3)": None,
    "I(k.astype(str) == '6')": "I(as.character(k) == '6')",
    "as.character(k %% 4)": None,
    "relevel(factor(k), ref='6') + I(x / mean(x, na.rm=TRUE))": None,
    "ifelse(flag, g, 0)": None,
    "floor(x) + ceiling(a) + round(sqrt(b), digits=1)": None,
    "ifelse(x > 4, 'high', ifelse(flag, 'mid', 'low'))": None,
    "I((x - mean(x)) / sd(x))": None,
    "I(x > x.median())": "I(x > median(x))",
    "np.minimum(k, k.quantile(0.5))": "pmin(k, quantile(k, 0.5))",
    "I(g.astype('category').cat.codes + 1)": "as.numeric(factor(g))",
    "ns(x, knots=quantile(x, c(0.3, 0.6)))": None,
    "(x + a + flag)^7": None,
}
CASES = {
    **{f"y ~ {ours}": (f"y ~ {theirs or ours}", "poisson") for ours, theirs in TERMS.items()},
    "factor(status, levels=['control', 'case']) ~ x": (
        "factor(status, levels=c('control', 'case')) ~ x",
        "binomial",
    ),
    "C(status, Treatment('control')) ~ x": ("relevel(factor(status), 'control') ~ x", "binomial"),
    "factor(s, c(1, 0)) ~ x": ("factor(s, c(1, 0)) ~ x", "binomial"),
    "status == 'case' & !old ~ x": ("status == 'case' & !old ~ x", "binomial"),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table().to_csv(rows := Path(folder, "rows.csv"), index=False)
        (cases := Path(folder, "cases.json")).write_text(json.dumps(CASES))
        subprocess.run(
            [sys.argv[1], HERE / "reference.R", rows, cases, HERE / "answers.json"], check=True
        )
