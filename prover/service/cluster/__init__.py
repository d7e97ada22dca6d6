"""Provers on the workers of a Dask cluster."""
