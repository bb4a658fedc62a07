"""Tells the modules of `load_lua` that a converter is reading them, and so expects Torch7's own fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_converting = ContextVar("t7fast.nn is converting", default=False)


def is_converting() -> bool:
    return _converting.get()


@contextmanager
def converting() -> Iterator[None]:
    token = _converting.set(True)
    try:
        yield
    finally:
        _converting.reset(token)
