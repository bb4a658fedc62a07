"""The `t7fast` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from .._base import VERSION
from .._base.errors import MissingExtraError, T7Error, T7Warning, advising_flags
from .._base.progress import showing_transfers
from .._remote.filesystem import without_secrets
from . import cache, check, convert, ls, picture, read_options, sample, summary
from .common import CommandError, explain
from .process import flush_output, prepare_streams, report, settle

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141  # argparse exits with 2 on a usage error.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse quotes the arguments that it does not understand, and one may be a URL."""
        super().error(without_secrets(message, "", {}))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="t7fast", description="Inspect and convert Lua Torch7's .t7 files.")
    parser.add_argument("--version", action="version", version=f"t7fast {VERSION}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for command in (ls, summary, picture, check, convert, sample):
        subparser = command.add_parser(subparsers)
        subparser.set_defaults(run=command.run)
        read_options.add_arguments(subparser)
    cache.add_parser(subparsers).set_defaults(run=cache.run)
    return parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    report("warning", message)


def _run(argv: Sequence[str] | None) -> int:
    arguments = _parser().parse_args(argv)
    with warnings.catch_warnings(), showing_transfers(), advising_flags(read_options.FLAGS):
        warnings.simplefilter("always", T7Warning)
        warnings.showwarning = _show_warning
        status: int = arguments.run(arguments)
    flush_output()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    prepare_streams()
    try:
        return _run(argv)
    except BrokenPipeError:
        return PIPE_CLOSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except (T7Error, CommandError, MissingExtraError, OSError, MemoryError) as error:
        has_lines = isinstance(error, T7Error) and error._has_lines
        report("error", *(str(error).split("\n") if has_lines else [explain(error)]))
        return FAILED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        report("internal error", f"{type(error).__name__}: {error}. Set PYTHONDEVMODE=1 for the traceback.")
        return FAILED
    finally:
        settle(sys.stdout)
        settle(sys.stderr)
