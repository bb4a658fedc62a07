"""From Python values to a file."""
