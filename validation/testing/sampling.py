"""Models with sampling weights, whose answers sampling.R freezes from R's survey package.

python -m validation.testing.sampling [path to Rscript]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import glmstats as gs

HERE = Path(__file__).parent
# Each model's formula, our family and R's.
CASES = {
    "gaussian": ("bwt ~ age + race + smoke", gs.Gaussian(), "gaussian()"),
    "logit": ("low ~ lwt + race * smoke", gs.Binomial(), "quasibinomial()"),
    "probit": ("low ~ lwt + smoke", gs.Binomial("probit"), "quasibinomial('probit')"),
    "poisson": ("ftv ~ smoke + race + offset(log(age))", gs.Poisson(), "quasipoisson()"),
    "gamma": ("bwt ~ lwt + race", gs.Gamma("log"), "Gamma('log')"),
    "gaps": ("low ~ gappy + race", gs.Binomial(), "quasibinomial()"),
}


def table():
    """Return the birth weights, with invented sampling weights, sampling units and gaps."""
    births = gs.datasets.load("birthwt")
    row = np.arange(len(births))
    return births.assign(
        w=150.5 * (1 + row % 7) * (2 - births.low),
        unit=row * 11 % 63,
        gappy=births.lwt.where(row % 10 > 0),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table().to_csv(Path(folder, "births.csv"), index=False)
        cases = {name: {"formula": f, "family": r} for name, (f, _, r) in CASES.items()}
        Path(folder, "cases.json").write_text(json.dumps(cases))
        rscript = sys.argv[1] if len(sys.argv) > 1 else "Rscript"
        subprocess.run([rscript, HERE / "sampling.R", folder, HERE / "sampling.json"], check=True)
