"""Standard errors, tests, intervals and predictions, written once for every family."""
