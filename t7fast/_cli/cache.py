"""`t7fast cache`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from .._base.text import byte_size, printable
from .._cache import cache_folder, clear, describe, stored_entries
from .process import show


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("cache", help="list what is kept between runs, or remove it")
    parser.add_argument("--clear", action="store_true", help="remove the entries; programs that use one keep it")
    return parser


def run(arguments: Namespace) -> int:
    folder = cache_folder()
    if arguments.clear:
        clear(folder)
    entries = stored_entries(folder)
    for entry in reversed(entries):
        kind, source = describe(entry)
        show(printable(f"{byte_size(entry.size):>8}  {kind:<12}  {source}".rstrip()))
    count = "1 entry" if len(entries) == 1 else f"{len(entries):,} entries"
    show(printable(f"{count}, {byte_size(sum(entry.size for entry in entries))} in {folder}"))
    if arguments.clear and not all(entry.may_be_removed for entry in entries):
        show("Another machine may be using these. Clear them there, or delete the folder when nothing runs.")
    return 0
