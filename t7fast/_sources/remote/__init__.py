"""Files at URLs. Only `address` is imported before a URL is opened."""
