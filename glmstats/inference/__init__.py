"""Tests, intervals and predictions from a fitted model."""
