"""Stand-ins for the readers that older code calls."""

from . import torchfile

__all__ = ["torchfile"]
