"""Where statsmodels keeps `add_constant`."""

from glmstats.constant import add_constant

__all__ = ["add_constant"]
