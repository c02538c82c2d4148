"""Response distributions."""

from glmstats import links
from glmstats.families.base import BaseFamily
from glmstats.families.binomial import Binomial
from glmstats.families.categorical import Multinomial, Ordinal
from glmstats.families.negative_binomial import NegativeBinomial
from glmstats.families.power import Gamma, Gaussian, InverseGaussian, Poisson
from glmstats.families.scalar import Family, Support
from glmstats.families.suggest import Suggestion, suggest_family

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
    "Suggestion",
    "Support",
    "links",
    "suggest_family",
]
