"""What the subcommands share."""

import os
import sys
from typing import Any, Self

from .._attempt import Attempt
from .._detect import scan_all
from .._diagnose import scan_error
from .._lazy.file import File
from .._options import Options
from .._paths import printable
from .._source import Readable, from_path_or_stream

PROGRESS_DELAY = 0.5  # Seconds. Quick work shows no bar.


class CommandError(Exception):
    """A request that cannot be carried out, explained for the person who made it."""


def input_named(name: str) -> str | Readable:
    return sys.stdin.buffer if name == "-" else name


def look_up(file: File, key: str) -> Any:
    try:
        return file[key]
    except KeyError as error:
        raise CommandError(error.args[0]) from None


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{os.fsdecode(error.filename)}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def report(kind: str, message: object) -> None:
    print(f"t7fast: {kind}: {printable(str(message))}", file=sys.stderr)


def scan_whole(name: str, parse_text: bool = False) -> Attempt:
    """A scan of every object in a file, or the error that says why there is none."""
    options = Options()
    attempt = scan_all(from_path_or_stream(input_named(name), options), options)
    if attempt.is_whole and parse_text and attempt.dialect.ascii:
        attempt = Attempt(attempt.source, attempt.dialect, options, attempt.extent, parse_text=True)
    if not attempt.is_whole:
        raise scan_error(attempt, options)
    return attempt


class ProgressBar:
    """A tqdm bar on a terminal, and nothing anywhere else."""

    def __init__(self, total: int | None, unit: str = "B") -> None:
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit=unit, unit_scale=unit == "B", delay=PROGRESS_DELAY, leave=False)

    def update(self, amount: int) -> None:
        if self._bar is not None:
            self._bar.update(amount)

    def print(self, line: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        print(line, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
