"""From a file's bytes to a directory of its objects."""
