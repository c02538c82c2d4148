"""The stated limits on a model's size."""

COEFFICIENTS = 15_000
TERMS = 15_000
FACTORS_IN_A_TERM = 10
CLASSES = 200
BASIS = 500  # the columns of one spline
POLYNOMIAL_DEGREE = 100
SPLINE_DEGREE = 20
CHARACTERS = 1_000_000  # in a formula
BRACKETS = 100  # within one another
DEPTH = 2_000  # operations within one another, as in a sum inside I(...)
