"""`Document`, the scanned file, and the eager readers."""
