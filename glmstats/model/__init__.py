"""What a model is before it is fitted, and how it is assembled from the input."""
