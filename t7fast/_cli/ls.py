"""`t7fast ls`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from .._base.files import name_of
from .._base.text import byte_size
from .._lazy.column import Column
from .._lazy.file import File, file_of
from .._lazy.outlines import Outliner
from .._objects.listing import as_json, as_tree, nodes, with_fields
from .._read.document import Document
from .._sources.source import Source, source_of
from .._unpack import Archive, decompressed, open_as_it_is, unwrap
from .._write.output import blaming
from .column_rows import ColumnRows
from .common import look_up, read_for_listing
from .members import members_as_json, members_as_lines
from .process import show
from .read_options import count, options_of
from .statistics import with_statistics

DEFAULT_DEPTH = 10
PLAIN_BRANCHES = str.maketrans("├└│─", "|`|-")


def add_parser(subparsers: Any) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser("ls", help="show a file's dialect and contents")
    parser.add_argument("file", metavar="FILE", help="a .t7 file, an archive, or - for standard input")
    parser.add_argument("key", metavar="KEY", nargs="?", default="", help="show only this part, such as train/data")
    parser.add_argument("--depth", type=count, default=DEFAULT_DEPTH, help="levels to show (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON, with an entry for each value shown")
    parser.add_argument("--stats", action="store_true", help="read each tensor for its min, max, mean and NaN count")
    return parser


def run(arguments: Namespace) -> int:
    options = options_of(arguments)
    with blaming("standard input" if arguments.file == "-" else name_of(arguments.file)):
        opened = open_as_it_is(sys.stdin.buffer if arguments.file == "-" else arguments.file, options, "browse")
    opened = decompressed(*opened, options)
    archive = None if arguments.key else Archive.of(*opened)
    if archive is None or archive.is_another_format:
        _show_contents(unwrap(*opened, options, "browse"), arguments, {})
        return 0
    if not arguments.json:
        for line in members_as_lines(archive):
            show(line)
    members = members_as_json(archive) if arguments.json else {}
    if len(archive.torch7_names) == 1 and (only := archive.open_only(options, "browse")) is not None:
        _show_contents(source_of(only, options, "browse"), arguments, members)
    elif arguments.json:
        _show_json(members)
    if archive.fault is not None:
        raise archive.fault
    return 0


def _show_json(value: dict[str, Any]) -> None:
    show(json.dumps(value, indent=1, allow_nan=False))


def _show_contents(source: Source, arguments: Namespace, members: dict[str, Any]) -> None:
    document, cut = read_for_listing(source, options_of(arguments))
    _list(document, arguments, members)
    if cut is not None:
        raise cut


def _value_at(file: File, path: str) -> Any:
    if not isinstance(value := look_up(file, path, keep_columns=True), Column):
        return value
    if value._is_array and value.dtype != object and None not in value.shape:
        return value[:]
    return ColumnRows(file.root, path, value)


def _list(document: Document, arguments: Namespace, members: dict[str, Any]) -> None:
    with file_of(document) as file:
        shows_entries, outliner = arguments.json or arguments.stats, Outliner()
        path, depth = arguments.key.strip("/"), arguments.depth
        listed = nodes(_value_at(file, path), path, depth, summarize=None if shows_entries else outliner)
        if arguments.stats:
            listed = with_statistics(listed, document.source.memory.size)
        if arguments.json:
            _show_json(members | as_json(with_fields(listed, depth, outliner), file.format))
            return
        source = document.source
        packed = f" once decompressed from {source.compression}" if source.compression else ""
        show(f"{source.name}: {file.format}, {byte_size(source.memory.size)}{packed}")
        can_draw = "├".encode(sys.stdout.encoding or "ascii", "ignore") != b""
        for line in as_tree(listed):
            show(line if can_draw else line.translate(PLAIN_BRANCHES))
