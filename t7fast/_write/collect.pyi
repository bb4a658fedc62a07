from typing import final

__all__ = ["Collector"]

@final
class Collector:
    def write(self, chunk: memoryview) -> None: ...
    def finish(self) -> bytes: ...
