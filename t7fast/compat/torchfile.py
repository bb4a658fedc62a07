"""A drop-in for the torchfile package: `from t7fast.compat import torchfile`."""

from typing import Any

from .._base.errors import T7Error as T7ReaderException
from .._base.files import FilePath
from ._handlers import add_storage_reader, add_tensor_reader, register_handler, type_handlers
from ._reader import T7Reader
from ._types import LuaFunction, TorchObject, hashable_uniq_dict

__all__ = [
    "LuaFunction",
    "T7Reader",
    "T7ReaderException",
    "TorchObject",
    "add_storage_reader",
    "add_tensor_reader",
    "hashable_uniq_dict",
    "load",
    "register_handler",
    "type_handlers",
]


def load(filename: FilePath, **kwargs: Any) -> Any:
    """The first object in a file. The keyword arguments are those of `T7Reader`."""
    return T7Reader(filename, **kwargs)._read_only_object()
