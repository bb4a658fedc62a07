"""The `t7fast` command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .._base.errors import T7Error, T7Warning
from .._base.extras import MissingExtraError
from .._base.version import VERSION
from . import check, convert, ls
from .common import CommandError, explain, report

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141  # argparse exits with 2 on a usage error.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="t7fast", description="Inspect and convert Lua Torch7's .t7 files.")
    parser.add_argument("--version", action="version", version=f"t7fast {VERSION}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in (ls, check, convert):
        command.add_parser(subparsers).set_defaults(run=command.run)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    report("warning", message)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", T7Warning)
            warnings.showwarning = _show_warning
            status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python complains again as it exits.
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except (T7Error, CommandError, MissingExtraError, OSError, MemoryError) as error:
        report("error", explain(error))
        return FAILED
