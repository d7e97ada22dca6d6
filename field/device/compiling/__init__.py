"""Compiling kernels for either device, and the cache that keeps the results."""
