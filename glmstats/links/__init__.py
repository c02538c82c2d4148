"""Link functions: η = g(μ)."""

from glmstats.links.base import Link
from glmstats.links.categorical import CategoricalLink, Softmax
from glmstats.links.ordered import AdjacentCategory, ContinuationRatio, Cumulative
from glmstats.links.power import Identity, InversePower, InverseSquared, Log, Power, Sqrt
from glmstats.links.probability import Cauchy, CLogLog, Logit, LogLog, Probit

__all__ = [
    "AdjacentCategory",
    "CLogLog",
    "CategoricalLink",
    "Cauchy",
    "ContinuationRatio",
    "Cumulative",
    "Identity",
    "InversePower",
    "InverseSquared",
    "Link",
    "Log",
    "LogLog",
    "Logit",
    "Power",
    "Probit",
    "Softmax",
    "Sqrt",
]
