"""From anywhere to a file's bytes, and how to find the same bytes again."""
