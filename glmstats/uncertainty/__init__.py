"""Estimates with their covariance: the sandwiches, and Wald's tests and intervals."""
