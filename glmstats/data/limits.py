"""The stated limits on a model's size."""

COEFFICIENTS = 15_000
TERMS = 15_000
FACTORS_IN_A_TERM = 10
CLASSES = 200
