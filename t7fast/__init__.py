"""A fast reader for Lua Torch7's .t7 files."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._classes import register_class, torch_class
from ._errors import NotT7Error, T7Error, T7Warning, TruncatedError
from ._load import load, load_all, loads
from ._objects import Key, LuaFunction, Storage, TorchObject, class_version, fields, typename, walk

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

# These are imported on first use, which keeps `import t7fast` short.
_DEFERRED = {
    "Dataset": "_dataset",
    "File": "_lazy.file",
    "LazyTensor": "_lazy.tensor",
    "open": "_lazy.file",
    "dumps": "_save",
    "save": "_save",
}

if _TYPE_CHECKING:
    from . import compat as compat
    from . import nn as nn
    from ._dataset import Dataset
    from ._lazy.file import File, open
    from ._lazy.tensor import LazyTensor
    from ._save import dumps, save
else:

    def __getattr__(name: str) -> object:
        if name in ("compat", "nn"):
            return _import_module(f"t7fast.{name}")
        if name not in _DEFERRED:
            raise AttributeError(f"module 't7fast' has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(f"t7fast.{_DEFERRED[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
