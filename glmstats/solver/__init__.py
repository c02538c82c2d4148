"""Find the maximum of a likelihood, or show that it is not finite or not interior."""
