"""The verifier, its two kinds of arithmetic, the forms in which callers give it things, and forgeable keys."""
