"""Tests, intervals and predictions from a fitted model."""

from glmstats.errors import InferenceWarning, warn


def warn_inference(message: str) -> None:
    """Give an `InferenceWarning`."""
    warn(InferenceWarning(message))
