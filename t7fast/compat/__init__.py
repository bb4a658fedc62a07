"""Stand-ins for the readers that older code calls."""

from . import torchfile
from ._load_lua import load_lua

__all__ = ["load_lua", "torchfile"]
