"""The result types that Python and NumPy do not already have, and the functions that look inside them."""
