"""A fast reader for Lua Torch7's .t7 files."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import _format as _format  # First, since it says what to do if nothing is compiled.
from . import _stored_names
from ._base import VERSION as _VERSION
from ._base.errors import NotT7Error, T7Error, T7Warning, TruncatedError
from ._base.threads import no_fork as _no_fork
from ._objects.values import Key, LuaFunction, Storage
from ._read.load import load, load_all, loads

__version__ = _VERSION

_stored_names.install()

__all__ = [
    "Column",
    "Dataset",
    "Field",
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
    "Column": "_lazy.column",
    "Dataset": "_datasets.dataset",
    "Field": "_datasets.field",
    "File": "_lazy.file",
    "LazyTensor": "_lazy.tensor",
    "open": "_lazy.file",
    **dict.fromkeys(("register_class", "torch_class"), "_objects.hierarchy"),
    **dict.fromkeys(("TorchObject", "class_version", "fields", "typename"), "_objects.instances"),
    "walk": "_objects.walk",
    "dumps": "_write.save",
    "save": "_write.save",
}

if _TYPE_CHECKING:
    from . import compat as compat
    from . import nn as nn
    from ._datasets.dataset import Dataset
    from ._datasets.field import Field
    from ._lazy.column import Column
    from ._lazy.file import File, open
    from ._lazy.tensor import LazyTensor
    from ._objects.hierarchy import register_class, torch_class
    from ._objects.instances import TorchObject, class_version, fields, typename
    from ._objects.walk import walk
    from ._write.save import dumps, save
else:

    def __getattr__(name: str) -> object:
        if name in ("compat", "nn"):
            return _import_module(f"t7fast.{name}")
        if name not in _DEFERRED:
            raise AttributeError(f"module 't7fast' has no attribute {name!r}")
        with _no_fork:
            value = globals()[name] = getattr(_import_module(f"t7fast.{_DEFERRED[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
