"""The keyword options that every reader takes."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .files import may_pickle_credentials
from .threads import no_fork

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

ByteOrder = Literal["little", "big"]
Caching = bool | Literal["all"]
# What the top level is in a file with several objects: the first, with a warning; an error; or the list of them all.
Objects = Literal["first", "only", "all"]


class Options:
    """Checked options, in the form that the compiled core takes. They are shared, and so frozen.

    It is no dataclass, since making one takes a tenth of the package's import.
    """

    mmap: bool | None
    long_size: int | None
    int_size: int
    byteorder: ByteOrder | None
    long_width: int
    encoding: str | None
    max_depth: int
    max_decompressed_size: int
    storage_options: dict[str, Any]
    partial: bool
    cache: Caching = True
    objects: Objects = "first"

    def __init__(
        self,
        mmap: bool | None = None,
        long_size: int | None = None,
        int_size: int = 4,
        byteorder: ByteOrder | None = None,
        long_dtype: DTypeLike | None = np.int64,
        encoding: str | None = "utf-8",
        max_depth: int = 5_000_000,
        max_decompressed_size: int = 128 << 30,
        storage_options: Mapping[str, Any] | None = None,
        partial: bool = False,
        cache: Caching = True,
    ) -> None:
        require("mmap", mmap, (None, True, False))
        require("long_size", long_size, (None, 4, 8))
        require("int_size", int_size, (4, 8))
        require("byteorder", byteorder, (None, "little", "big"))
        require("partial", partial, (True, False))
        require("cache", cache, (True, False, "all"))
        vars(self).update(
            mmap=None if mmap is None else bool(mmap),
            long_size=long_size and int(long_size),
            int_size=int(int_size),
            byteorder=byteorder,
            long_width=_long_width(long_dtype),
            encoding=_codec_name(encoding),
            max_depth=_limit("max_depth", max_depth),
            max_decompressed_size=_limit("max_decompressed_size", max_decompressed_size),
            storage_options=_storage_options(storage_options),
            partial=bool(partial),
            cache="all" if cache == "all" else bool(cache),
        )

    def with_all_objects(self, all_objects: bool, otherwise: Objects = "first") -> Options:
        """Add the keyword that `load` does not have."""
        require("all_objects", all_objects, (True, False))
        objects = "all" if all_objects else otherwise
        return self if objects == self.objects else self._replace(objects=objects)

    def token(self) -> list[tuple[str, Any]]:
        """The options that decide what is read, without the credentials that only give access to it."""
        return sorted(item for item in vars(self).items() if item[0] != "storage_options")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if may_pickle_credentials() else vars(self) | {"storage_options": {}}

    def _replace(self, **changes: Any) -> Options:
        options = Options.__new__(Options)
        vars(options).update(vars(self), **changes)
        return options

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"options are shared, so {name} cannot be changed")


def require(name: str, value: object, allowed: tuple[object, ...]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")


def _limit(name: str, value: int) -> int:
    if isinstance(value, float) and value % 1 == 0:  # To `options_from`, 1e9 is the same key as its integer.
        value = int(value)
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be positive, not {value!r}")
    return min(operator.index(value), 2**62)


def _storage_options(given: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"storage_options must be a dict, not {type(given).__name__}")
    return dict(given or {})


def _long_width(long_dtype: DTypeLike | None) -> int:
    """In bytes; 0 keeps the stored width."""
    if long_dtype is None:
        return 0
    dtype = np.dtype(long_dtype)
    if dtype not in (np.dtype(np.int32), np.dtype(np.int64)):
        raise ValueError(f"long_dtype must be np.int64, np.int32 or None, not {dtype}")
    return dtype.itemsize


def _codec_name(encoding: str | None) -> str | None:
    if encoding is None:
        return None
    with no_fork:  # It may import the codec.
        name = codecs.lookup(encoding).name
    "".encode(name)  # Refuses codecs such as "hex", which are not text encodings.
    return name


_remembered = lru_cache(maxsize=32)(Options)


def options_from(*values: Any) -> Options:
    """Check the keywords of `load`, given in its order. It is slow beside a small load, so it is done once."""
    storage_options, _, _ = values[-3:]
    if storage_options is None:  # Credentials are not kept.
        try:
            return _remembered(*values)
        except TypeError:  # A value cannot be hashed.
            pass
    return Options(*values)
