"""`t7fast check`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from .._base.errors import T7Error
from .._base.options import Options
from .._base.progress import ProgressBar
from .._base.text import printable
from .._salvage.kept import doubtful_zeros
from .._unpack.compression import LONG_ZERO_TAIL, zero_tail
from .common import explain, read_whole, shown
from .process import show
from .read_options import options_of


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("check", help="validate files, and print each dialect or diagnosis")
    parser.add_argument("files", metavar="FILE", nargs="+", help="a .t7 file, or - for standard input")
    return parser


def run(arguments: Namespace) -> int:
    failed = False
    with ProgressBar(len(arguments.files), "file") as bar:
        for name in arguments.files:
            try:
                verdict = f"ok: {_summary(name, options_of(arguments))}"
            except (T7Error, OSError, MemoryError) as error:
                failed, verdict = True, f"FAILED: {explain(error)}"
            bar.clear()
            show(printable(f"{shown(name)}: {verdict}"), flush=True)
            bar.update(1)
    return int(failed)


def _summary(name: str, options: Options) -> str:
    document = read_whole(name, options, parse_text=True)
    zeros = zero_tail(document.source.memory)
    details = [str(document.dialect.format)]
    if document.source.had_crlf:
        details.append("CRLF line ends")
    if document.source.compression:
        details.append(f"compressed with {document.source.compression}")
    if document.root_count > 1:
        details.append(f"{document.root_count:,} top-level objects")
    if zeros >= LONG_ZERO_TAIL:
        return f"{', '.join(details)}, but its {doubtful_zeros(zeros)}"
    return ", ".join(details)
