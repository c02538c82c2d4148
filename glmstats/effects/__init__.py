"""Marginal effects, average predictions and marginal means.

Each is a weighted average over rows, of a function of η, with some variables set to other values.
`variables` says how the variables reach X, `scenarios` changes them, `linear` carries η and its
gradient, `populations` chooses the rows, and `averages` takes the average.
"""
