import io
from collections.abc import Iterable

__all__ = ["read_spans", "with_own_position"]

def with_own_position(descriptor: int) -> io.FileIO | None: ...
def read_spans(descriptor: int, start: int, spans: Iterable[tuple[int, int]], target: memoryview) -> int: ...
