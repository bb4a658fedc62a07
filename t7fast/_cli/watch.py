"""Notices an input that is overwritten while the command reads it."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from .._base.errors import T7Error
from .._sources.local_file import split_local
from .._sources.stamp import was_written
from .bus_errors import failing_on_bus_error
from .streams import report_line


@contextmanager
def watching(name: str) -> Iterator[None]:
    """Raises at the end of the block if the input has changed. A change also takes the blame for any other error."""
    shown = "standard input" if name == "-" else name
    if name != "-" and (split := split_local(name)):
        name = split[0]  # A member changes with its archive.
    advice = "Try again when nothing is writing to it."
    truncated = f"{shown} changed while it was being read, or its disk failed. {advice}"
    with failing_on_bus_error(report_line("error", truncated)), ExitStack() as stack:
        before = None
        with suppress(OSError):  # Reading it will say what is wrong.
            if name == "-":
                descriptor = sys.stdin.fileno()
                before = os.fstat(descriptor)
            elif os.path.isfile(name):
                # Held open, since a file that is renamed or deleted is still the one being read.
                descriptor = stack.enter_context(open(name, "rb", buffering=0)).fileno()
                before = os.fstat(descriptor)

        def require_unchanged() -> None:
            if before is None or not stat.S_ISREG(before.st_mode):
                return
            if was_written(before, os.fstat(descriptor), was_moved=name != "-" and not _leads_to(name, before)):
                raise T7Error(f"{shown} changed while it was being read. {advice}")

        try:
            yield
        except Exception:
            require_unchanged()
            raise
        require_unchanged()


def _leads_to(name: str, status: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(name), status)
    except OSError:
        return False
