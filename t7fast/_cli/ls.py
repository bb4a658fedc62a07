"""`t7fast ls`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from .._detect import scan_first
from .._load import _build_first
from .._options import Options
from .._source import from_path_or_stream
from .common import input_named
from .listing import as_tree, byte_size, nodes


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("ls", help="show a file's dialect and contents")
    parser.add_argument("file", help="a .t7 file, or - for standard input")
    return parser


def run(arguments: Namespace) -> int:
    attempt = scan_first(from_path_or_stream(input_named(arguments.file), Options()), Options())
    print(f"{attempt.source.name}: {attempt.dialect.format}, {byte_size(attempt.source.memory.size)}")
    for line in as_tree(nodes(_build_first(attempt, Options()), "", 10)):
        print(line)
    return 0
