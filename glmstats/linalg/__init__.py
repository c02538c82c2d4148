"""Linear algebra that knows nothing of statistics."""
