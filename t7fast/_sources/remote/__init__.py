"""Files at URLs. The library imports only `address` before a URL is opened."""
