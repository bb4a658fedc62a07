from typing import Any, final

from .emit import Emitter

@final
class Encoder:
    def __init__(self, emitter: Emitter) -> None: ...
    @property
    def path(self) -> list[Any]: ...
    def encode(self, value: Any) -> None: ...
