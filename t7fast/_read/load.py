"""The eager readers."""

from collections.abc import Iterator
from typing import Any, Unpack

from .._base.errors import T7Error
from .._base.files import FilePath, Readable
from .._base.options import ReadOptions, check_options
from .._sources.opening import from_buffer, open_source
from .document import Document
from .scanning import scan_all, scan_first


def load(source: FilePath | Readable, **options: Unpack[ReadOptions]) -> Any:
    """Read a Torch7 file, given as a path or a binary file object, into dicts, lists and NumPy arrays.

    The dialect and any compression are detected. Options:

    mmap: True makes arrays views on a copy-on-write mapping, False gives them aligned memory of their own,
        and None (the default) maps files of 16 MiB and more.
    long_size, int_size, byteorder: the writer's C `long` and `int` in bytes, and its byte order.
    long_dtype: np.int64 (the default), np.int32, or None for the stored width.
    encoding: for strings, "utf-8" by default; None gives bytes.
    max_depth, max_decompressed_size: limits, far above real use by default.
    storage_options: for a URL, what fsspec is to be given, such as credentials.
    partial: True gives what precedes the cut of a truncated file, with a T7Warning that says what is lost.
    """
    checked = check_options(options)
    return scan_first(open_source(source, checked, at_once=True), checked).build_first()


def loads(buffer: Any, **options: Unpack[ReadOptions]) -> Any:
    """Like `load`, from a bytes-like object. The result shares no memory with it."""
    checked = check_options(options)
    return scan_first(from_buffer(buffer), checked).build_first()


def load_all(source: FilePath | Readable, **options: Unpack[ReadOptions]) -> Iterator[Any]:
    """Iterate over the objects of a file that holds several. If one is damaged, those before it come first."""
    checked = check_options(options)
    return _build_all(*scan_all(open_source(source, checked), checked))


def _build_all(document: Document, damage: T7Error | None) -> Iterator[Any]:
    for part in document.parts():
        builder = part.builder()
        with part:
            yield from map(builder.build, part.roots)
    if damage is not None:
        raise damage
