"""Leaves no temporary file when the command is told to end."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._write.output import discard_unfinished

ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays ignored."""
    may_handle = threading.current_thread() is threading.main_thread()
    handled = [number for number in ENDING_SIGNALS if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, _end)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def _end(number: int, _: object) -> None:
    """It raises nothing: a library's callback could swallow that, and unwinding could block on a full pipe."""
    discard_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container survives its own signal.
