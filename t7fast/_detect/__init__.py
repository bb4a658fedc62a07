"""Which dialect a file is in, or why it is in none."""
