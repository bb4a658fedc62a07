"""From a directory to arrays and Python values."""
