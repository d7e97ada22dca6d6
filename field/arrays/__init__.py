"""Vectors of field elements and of points that behave like NumPy's arrays. `field` exports them."""
