from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["discard_on_bus_error", "failing_on_bus_error"]

@contextmanager
def failing_on_bus_error(message: str) -> Iterator[None]: ...
def discard_on_bus_error(path: str) -> None: ...
