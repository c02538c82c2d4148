"""Response distributions."""

from glmstats import links
from glmstats.families.base import BaseFamily
from glmstats.families.binomial import Binomial
from glmstats.families.categorical import Multinomial, Ordinal
from glmstats.families.negative_binomial import NegativeBinomial
from glmstats.families.power_variance import Gamma, Gaussian, InverseGaussian, Poisson
from glmstats.families.quasi import Quasi, QuasiBinomial, QuasiPoisson
from glmstats.families.scalar import Family
from glmstats.families.suggest import Suggestion, suggest_family
from glmstats.families.support import Support
from glmstats.families.tweedie import Tweedie

__all__ = [
    "BaseFamily",
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "InverseGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "Suggestion",
    "Support",
    "Tweedie",
    "links",
    "suggest_family",
]
