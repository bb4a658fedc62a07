"""Stored pickles name this module."""

from ._network.overwriting import Guard  # noqa: F401
