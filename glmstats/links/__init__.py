"""Link functions: η = g(μ)."""

from glmstats.links.link import Link
from glmstats.links.multinomial import CategoricalLink, Softmax
from glmstats.links.ordered import AdjacentCategory, ContinuationRatio, Cumulative
from glmstats.links.power import Identity, InversePower, InverseSquared, Log, Power, Sqrt
from glmstats.links.probability import Cauchy, CLogLog, Logit, LogLog, Probit

# statsmodels' older spellings
identity, log, sqrt = Identity, Log, Sqrt
inverse_power, inverse_squared = InversePower, InverseSquared
logit, probit, cloglog, loglog, cauchy = Logit, Probit, CLogLog, LogLog, Cauchy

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
