"""Check the user's input, and assemble a model from it."""
