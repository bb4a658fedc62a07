"""A fast reader for Lua Torch7's .t7 files."""

from ._classes import register_class, torch_class
from ._dataset import Dataset
from ._errors import NotT7Error, T7Error, T7Warning, TruncatedError
from ._lazy.file import File, open
from ._lazy.tensor import LazyTensor
from ._load import load, load_all, loads
from ._objects import Key, LuaFunction, Storage, TorchObject, class_version, fields, typename, walk
from ._save import dumps, save

__version__ = "0.1.0"

__all__ = [
    "Dataset",
    "File",
    "Key",
    "LazyTensor",
    "LuaFunction",
    "NotT7Error",
    "Storage",
    "T7Error",
    "T7Warning",
    "TorchObject",
    "TruncatedError",
    "class_version",
    "dumps",
    "fields",
    "load",
    "load_all",
    "loads",
    "open",
    "register_class",
    "save",
    "torch_class",
    "typename",
    "walk",
]
