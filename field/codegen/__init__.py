"""The field's primitives as machine code: written once in `formulas`, lowered by `ptx` and by `native`."""
