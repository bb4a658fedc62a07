from typing import Any

from .directory import Directory

class Arrays:
    def __init__(
        self, directory: Directory, zero_copy: bool, long_width: int, parsed: dict[int, Any] | None = None
    ) -> None: ...
    @property
    def directory(self) -> Directory: ...
