"""Running the pieces of a job on the workers of a Dask cluster."""
