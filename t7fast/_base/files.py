"""What names a file."""

import os
import re
from typing import Any, Protocol, TypeGuard

from .printing import printable

FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PATH_TYPES = (str, bytes, os.PathLike)

_SCHEME = r"(\w+::)*[A-Za-z][\w+.-]+://"


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


def name_of(label: Any) -> str:
    return printable(os.fsdecode(label)) if isinstance(label, PATH_TYPES) else "the input"


def is_url(path: object) -> TypeGuard[str]:
    return isinstance(path, str) and "://" in path and bool(re.match(_SCHEME, path)) and not os.path.lexists(path)
