"""The command's surroundings: its standard streams, any of which may be closed, full or broken, and signals."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from .._base.text import printable
from .._write.output import blaming, discard_unfinished

ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")]


def prepare_streams() -> None:
    """Fill the places of closed streams, or the next files to be opened would take them.

    Input and output are opened the wrong way round, so that using them is an error. Messages are just dropped.
    """
    for name, flags, mode in (("stdin", os.O_WRONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode, errors="backslashreplace"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def show(line: str, flush: bool = False) -> None:
    with blaming("standard output"):
        print(line, flush=flush)


def flush_output() -> None:
    with blaming("standard output"):
        sys.stdout.flush()


def report_line(kind: str, message: object) -> str:
    return f"t7fast: {kind}: {printable(str(message))}\n"


def report(kind: str, message: object, *more_lines: str) -> None:
    with suppress(OSError):  # There is nowhere left to say so.
        sys.stderr.write(report_line(kind, message) + "".join(f"{printable(line)}\n" for line in more_lines))


def settle(stream: TextIO) -> None:
    """Drop what a stream cannot write, or Python complains again as it exits."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    """Leave no temporary file if told to end. A signal that is ignored, as under nohup, stays ignored."""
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
