"""Inference with generalized linear models: statsmodels' names, R's statistics."""

from glmstats import datasets, families, links, tools
from glmstats.constructors import GLM, glm
from glmstats.errors import (
    AliasingWarning,
    BoundaryWarning,
    ConvergenceError,
    DataError,
    DataWarning,
    FormulaError,
    GLMWarning,
    InferenceWarning,
    InputError,
    LimitError,
    SeparationWarning,
)
from glmstats.families import (
    Binomial,
    Family,
    Gamma,
    Gaussian,
    InverseGaussian,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Quasi,
    QuasiBinomial,
    QuasiPoisson,
    Support,
    Tweedie,
    suggest_family,
)
from glmstats.families.equation import Equation
from glmstats.families.multi_equation import MultiEquationFamily
from glmstats.links import Link
from glmstats.report.document import Table
from glmstats.results import GLMResults, RegularizedResults
from glmstats.results.several import anova, compare
from glmstats.tools import add_constant
from glmstats.uncertainty.multiplicity import adjust_pvalues

__version__ = "0.1.0"

load = GLMResults.load

__all__ = [
    "GLM",
    "AliasingWarning",
    "Binomial",
    "BoundaryWarning",
    "ConvergenceError",
    "DataError",
    "DataWarning",
    "Equation",
    "Family",
    "FormulaError",
    "GLMResults",
    "GLMWarning",
    "Gamma",
    "Gaussian",
    "InferenceWarning",
    "InputError",
    "InverseGaussian",
    "LimitError",
    "Link",
    "MultiEquationFamily",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Quasi",
    "QuasiBinomial",
    "QuasiPoisson",
    "RegularizedResults",
    "SeparationWarning",
    "Support",
    "Table",
    "Tweedie",
    "add_constant",
    "adjust_pvalues",
    "anova",
    "compare",
    "datasets",
    "families",
    "glm",
    "links",
    "load",
    "suggest_family",
    "tools",
]
