"""The results' marginal effects, average predictions and marginal means."""

from glmstats.results.base import Part


class Effects(Part):
    """Marginal effects, average predictions and marginal means."""
