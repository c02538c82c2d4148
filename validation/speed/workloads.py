"""The benchmark's tables. Predictors are correlated and not centred, and levels are skewed."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Workload:
    rows: int
    numeric: int
    family: str
    levels: tuple[int, ...] = ()
    targets: dict[str, float] = field(default_factory=dict)  # how many times as fast as each peer

    @property
    def xs(self):
        return [f"x{j}" for j in range(self.numeric)]

    @property
    def gs(self):
        return [f"g{j}" for j in range(len(self.levels))]

    @property
    def formula(self):
        return "y ~ " + " + ".join(self.xs + self.gs)

    def table(self, seed=0):
        rng, n = np.random.default_rng(seed), self.rows
        shared, columns = rng.normal(size=n), {}
        eta = np.zeros((4 if self.family == "multinomial" else 1, n))
        for name in self.xs:
            z = 0.55 * shared + 0.84 * rng.normal(size=n)
            columns[name] = rng.uniform(0.5, 10) * (z + rng.uniform(-3, 3))
            eta += rng.normal(0, 0.6 / self.numeric**0.5, (len(eta), 1)) * z
        for name, k in zip(self.gs, self.levels, strict=True):
            share = rng.permutation(1 / np.arange(1, k + 1) ** 0.8)
            codes = rng.choice(k, n, p=share / share.sum())
            columns[name] = pd.Categorical.from_codes(codes, [f"L{i:04}" for i in range(k)])
            eta += rng.normal(0, 0.25, k)[codes]
        return pd.DataFrame({"y": self._response(rng, eta), **columns})

    def _response(self, rng, eta):
        n, mu = self.rows, np.exp(eta[0] - 0.5)
        match self.family:
            case "binomial":
                return 1.0 * (rng.random(n) < mu / (1 + mu))
            case "poisson":
                return 1.0 * rng.poisson(mu)
            case "negbin":
                return 1.0 * rng.negative_binomial(2, 2 / (2 + 4 * mu))
            case "gamma":
                return rng.gamma(2, 500 * mu)
            case "ordinal":
                return np.digitize(eta[0] + rng.logistic(size=n), [-1.5, -0.5, 0.5, 1.5])
        return (np.vstack([0 * mu, eta]) + rng.gumbel(size=(5, n))).argmax(axis=0)


WORKLOADS = {
    "small": Workload(200, 4, "binomial", (3,), {"statsmodels": 4}),
    "medium": Workload(20_000, 10, "binomial", (5, 12), {"scikit-learn": 2}),
    "dense": Workload(1_000_000, 50, "binomial", (), {"scikit-learn": 6}),
    "wide": Workload(100_000, 400, "binomial", (), {"scikit-learn": 2.5}),
    "gamma": Workload(1_000_000, 20, "gamma", (), {"scikit-learn": 4}),
    "tariff": Workload(1_000_000, 4, "poisson", (22, 11, 6, 2, 12, 8, 30, 50), {"glum": 10}),
    "levels": Workload(1_000_000, 5, "poisson", (2000, 50), {"fixest": 2, "glum": 6}),
    "negbin": Workload(500_000, 20, "negbin", (), {"fastglm": 6, "statsmodels": 13}),
    "multinomial": Workload(200_000, 20, "multinomial", (), {"scikit-learn": 4}),
    "ordinal": Workload(200_000, 20, "ordinal", (), {"ordinal": 15, "statsmodels": 200}),
}
