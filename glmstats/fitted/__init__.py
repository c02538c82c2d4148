"""Fit a model, and hold the result: with its rows, or apart from them."""
