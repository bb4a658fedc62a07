"""The classes of `torch.legacy.nn`, for `isinstance` and for building on a loaded network."""

import sys
from typing import Any

from ._classes import CLASSES

__all__ = [name.removeprefix("nn.") for name in sorted(CLASSES)]

for _name in __all__:
    globals()[_name] = CLASSES[f"nn.{_name}"]
    # Each class had a file of its own, so scripts write `from torch.legacy.nn.Sequential import Sequential`.
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    raise AttributeError(f"{__name__} has the classes of PyTorch 0.4.1's torch.legacy.nn, and {name!r} is not one")
