"""Building on a Dask cluster."""
