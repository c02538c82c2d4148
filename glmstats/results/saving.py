"""The results' files."""

from glmstats.results.base import Part


class Saving(Part):
    """Files."""
