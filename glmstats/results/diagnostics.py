"""The results' checks of the fit, and figures."""

from glmstats.results.base import Part


class Diagnostics(Part):
    """Checks of the fit, and figures."""
