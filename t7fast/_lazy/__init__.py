"""Lazy access: values that stay in the file until they are asked for."""
