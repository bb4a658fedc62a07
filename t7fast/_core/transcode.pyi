from collections.abc import Callable
from typing import final

from .directory import Directory
from .emit import Emitter

@final
class Transcoder:
    def __init__(
        self,
        directory: Directory,
        emitter: Emitter,
        strip_functions: bool,
        renames: dict[bytes, bytes],
        edit: Callable[[int, str], tuple[bytes, bytes | None, dict[bytes, float]] | None] | None,
    ) -> None: ...
    @property
    def stripped(self) -> int: ...
    @property
    def position(self) -> int: ...
    def copy(self, offset: int) -> None: ...
