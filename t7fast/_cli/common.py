"""What the subcommands share."""

import os
import sys

from .._paths import printable
from .._source import Readable


class CommandError(Exception):
    """A request that cannot be carried out, explained for the person who made it."""


def input_named(name: str) -> str | Readable:
    return sys.stdin.buffer if name == "-" else name


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{os.fsdecode(error.filename)}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)


def report(kind: str, message: object) -> None:
    print(f"t7fast: {kind}: {printable(str(message))}", file=sys.stderr)
