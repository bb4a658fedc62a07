"""The types that name a file."""

import os
from typing import Protocol

FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PATH_TYPES = (str, bytes, os.PathLike)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...
