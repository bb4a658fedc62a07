"""What the subcommands share."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._base.errors import MEMORY_LIMITS, T7Error
from .._base.files import name_of
from .._base.options import Options
from .._lazy.base import Lazy
from .._lazy.column import Column
from .._lazy.file import File
from .._objects.values import describe
from .._read.detect import detect
from .._read.document import Document, read_all, read_document
from .._sources.source import Source, open_source
from .._write.output import blaming, is_stream

if TYPE_CHECKING:
    from .._sources.source import Use


class CommandError(Exception):
    """A request that cannot be carried out, explained for the person who made it."""


def shown(name: str) -> str:
    return name_of(name)


def open_input(name: str, options: Options, use: "Use" = "browse") -> Source:
    with blaming("standard input" if name == "-" else shown(name)):
        return open_source(sys.stdin.buffer if name == "-" else name, options, use)


def require_replaceable(name: str, force: bool) -> None:
    """A stream loses nothing by being written to, unless it is a disk."""
    if not force and (Path(name).is_block_device() if is_stream(name) else os.path.lexists(name)):
        raise CommandError(f"{shown(name)} exists; pass --force to replace it")


def look_up(file: File, key: str, keep_columns: bool = False) -> Any:
    try:
        value = file[key]
    except KeyError as error:
        raise CommandError(error.args[0]) from None
    if keep_columns or not isinstance(value, Column):
        return value
    return value[:] if value._is_array and value.dtype != object else value._items(slice(None))


def load_networks(file: File, key: str) -> Any:
    """A string from a file must not reach `t7fast.nn`, which would take it for a path."""
    value = look_up(file, key)
    if not isinstance(value, Lazy):
        raise CommandError(f"there is no network there, only {describe(value)}")
    return value.load()


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{name_of(error.filename)}: {error.strerror}"
    return f"out of memory, or the process is at {MEMORY_LIMITS}" if isinstance(error, MemoryError) else str(error)


def read_first(name: str, options: Options) -> Document:
    return read_document(open_input(name, options), options)


def read_for_listing(source: Source, options: Options) -> tuple[Document, T7Error | None]:
    """The first object; or for a cut file what precedes the cut, even in a network, and the error."""
    try:
        return read_document(source, options), None
    except T7Error as error:
        if error._is_salvageable:
            from .. import _salvage

            options = options._replace(partial=True)
            with suppress(T7Error):
                if options.objects == "all":
                    return read_document(source, options), error
                tried = detect(source, options)
                return _salvage.first_value(source, tried, options, keeps_cut_networks=True), error
        raise


def read_whole(name: str, options: Options, parse_text: bool = False) -> Document:
    """Every object in a file, or the error that says why there is none."""
    source = open_input(name, options, "browse" if options.partial else "check")
    if options.objects == "all" and not parse_text:
        return read_document(source, options)
    document, damage = read_all(source, options, parse_text)
    if damage is not None:
        raise damage
    return document
