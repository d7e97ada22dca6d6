"""Witness programs: what is left of a circuit's computation once all that depends on no input is done."""
