from collections.abc import Iterable

__all__ = ["read_spans"]

def read_spans(descriptor: int, start: int, spans: Iterable[tuple[int, int]], target: memoryview) -> int: ...
