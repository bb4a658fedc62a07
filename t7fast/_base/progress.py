"""A progress bar for long work, which shows only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from .threads import no_fork

PROGRESS_DELAY = 0.5  # Seconds. Quick work shows no bar, and does not import tqdm.

_shows_transfers = ContextVar("shows_transfers", default=False)


class ProgressBar:
    def __init__(self, total: int | None, unit: str = "B", description: str | None = None) -> None:
        self.total, self.done = total, 0
        self._settings = {"unit": unit, "unit_scale": unit == "B", "desc": description, "leave": False}
        self._due = time.monotonic() + PROGRESS_DELAY
        self._bar: Any = None

    def update(self, amount: int) -> None:
        self.done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() >= self._due and sys.stderr is not None and sys.stderr.isatty():
            with no_fork:
                from tqdm import tqdm

            # tqdm's own lock would fix multiprocessing's start method, and its monitor is a thread that never ends.
            kind = type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": no_fork})
            self._bar = kind(total=self.total, initial=self.done, miniters=1, **self._settings)

    def clear(self) -> None:
        """Make way for a line of output."""
        if self._bar is not None:
            self._bar.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def showing_transfers() -> Iterator[None]:
    """For the command. In a training loop, a bar for each slow batch would only be noise."""
    token = _shows_transfers.set(True)
    try:
        yield
    finally:
        _shows_transfers.reset(token)


@contextmanager
def transfer_progress(total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with each number of bytes that has arrived."""
    with ProgressBar(total) as bar:
        yield bar.update if _shows_transfers.get() else lambda amount: None
