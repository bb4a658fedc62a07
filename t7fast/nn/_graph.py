"""Stored pickles name this module."""

from ._network.graph import GraphNode as Step  # noqa: F401
