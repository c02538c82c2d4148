"""What only Dask data needs: partitions, and what is learned from them in passes."""
