"""Host and device memory: planned first, then allocated once."""
