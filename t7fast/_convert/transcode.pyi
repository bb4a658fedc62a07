from collections.abc import Callable
from typing import Self, final

from .._scan.directory import Directory
from .._write.emit import Emitter

__all__ = ["Transcoder"]

@final
class Transcoder:
    def __new__(
        cls,
        directory: Directory,
        emitter: Emitter,
        strip_functions: bool,
        renames: dict[bytes, bytes],
        edit: Callable[[int, str], tuple[bytes, bytes | None, dict[bytes, float]] | None] | None,
    ) -> Self: ...
    @property
    def stripped(self) -> int: ...
    @property
    def position(self) -> int: ...
    def copy(self, offset: int) -> None: ...
