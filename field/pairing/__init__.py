"""The pairing of either curve, by kernels on the host: `ate` computes it, and its value is a `gt.Gt`."""
