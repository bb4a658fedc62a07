"""Lets the command show a bar for a download that begins far below it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_make_bar: ContextVar[Callable[[int | None], Any] | None] = ContextVar("make_bar", default=None)


@contextmanager
def showing_downloads(make_bar: Callable[[int | None], Any]) -> Iterator[None]:
    """`make_bar(total)` gives a context manager with a method `update(amount)`."""
    token = _make_bar.set(make_bar)
    try:
        yield
    finally:
        _make_bar.reset(token)


@contextmanager
def download_progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with each number of bytes that has arrived."""
    make_bar = _make_bar.get()
    if make_bar is None:
        yield lambda amount: None
    else:
        with make_bar(total) as bar:
            yield bar.update
