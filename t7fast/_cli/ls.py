"""`t7fast ls`."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from .._base.printing import byte_size
from .._lazy.file import file_of
from .._read.document import Document
from .common import look_up, read_for_listing
from .listing import as_json, as_tree, nodes
from .streams import show

DEFAULT_DEPTH = 10
PLAIN_BRANCHES = str.maketrans("├└│─", "|`|-")


def _depth(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("ls", help="show a file's dialect and contents")
    parser.add_argument("file", metavar="FILE", help="a .t7 file, or - for standard input")
    parser.add_argument("key", metavar="KEY", nargs="?", default="", help="show only this part, such as train/data")
    parser.add_argument("--depth", type=_depth, default=DEFAULT_DEPTH, help="levels to show (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON, with one entry for each line of the tree")
    return parser


def run(arguments: Namespace) -> int:
    document, cut = read_for_listing(arguments.file)
    _list(document, arguments)
    if cut is not None:
        raise cut
    return 0


def _list(document: Document, arguments: Namespace) -> None:
    with file_of(document) as file:
        listed = nodes(look_up(file, arguments.key), arguments.key.strip("/"), arguments.depth)
        if arguments.json:
            show(as_json(listed, file.format))
            return
        source = document.source
        packed = f" once decompressed from {source.compression}" if source.compression else ""
        show(f"{source.name}: {file.format}, {byte_size(source.memory.size)}{packed}")
        can_draw = "├".encode(sys.stdout.encoding or "ascii", "ignore") != b""
        for line in as_tree(listed):
            show(line if can_draw else line.translate(PLAIN_BRANCHES))
