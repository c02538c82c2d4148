"""A fitted model as a JSON file that holds no rows and runs no code."""
