"""The eager readers."""

from collections.abc import Iterator
from typing import Any, Unpack

from ._attempt import Attempt
from ._core.arrays import Arrays
from ._core.build import Builder
from ._core.directory import Directory
from ._detect import scan_all, scan_first
from ._errors import Failure
from ._options import Options, ReadOptions, check_options
from ._source import FilePath, Readable, Source, from_buffer, from_path_or_stream


def load(source: FilePath | Readable, **options: Unpack[ReadOptions]) -> Any:
    """Read a Torch7 file, given as a path or a binary file object, into dicts, lists and NumPy arrays.

    The dialect and any compression are detected. Options:

    mmap: True makes arrays views on a copy-on-write mapping, False gives them aligned memory of their own,
        and None (the default) maps files of 16 MiB and more.
    long_size, int_size, byteorder: the writer's C `long` and `int` in bytes, and its byte order.
    long_dtype: np.int64 (the default), np.int32, or None for the stored width.
    encoding: for strings, "utf-8" by default; None gives bytes.
    max_depth, max_decompressed_size: limits, far above real use by default.
    """
    checked = check_options(options)
    return _build_first(scan_first(from_path_or_stream(source, checked), checked), checked)


def loads(buffer: Any, **options: Unpack[ReadOptions]) -> Any:
    """Like `load`, from a bytes-like object. The result shares no memory with it."""
    checked = check_options(options)
    return _build_first(scan_first(from_buffer(buffer), checked), checked)


def load_all(source: FilePath | Readable, **options: Unpack[ReadOptions]) -> Iterator[Any]:
    """Iterate over the objects of a file that holds several. If one is damaged, those before it come first."""
    checked = check_options(options)
    return _build_all(scan_all(from_path_or_stream(source, checked), checked), checked)


def _build_first(attempt: Attempt, options: Options) -> Any:
    directory = attempt.directory
    return build(_builder(directory, options), directory.root(0), attempt.source)


def _build_all(attempt: Attempt, options: Options) -> Iterator[Any]:
    error = None
    if not attempt.is_whole:
        from ._diagnose import scan_error

        error = scan_error(attempt, options)
    # A failure that is not about a damaged object discredits what was read before it.
    if error is None or (attempt.failure is not None and error.offset == attempt.failure.offset):
        for directory in attempt.directories:
            builder = _builder(directory, options)
            for position in range(directory.root_count):
                yield build(builder, directory.root(position), attempt.source)
    if error is not None:
        raise error


def _builder(directory: Directory, options: Options) -> Builder:
    zero_copy = directory.memory.mapped and options.mmap is not False
    return Builder(Arrays(directory, zero_copy, options.long_width), options.codec)


def build(builder: Builder, offset: int, source: Source, nested: bool = False) -> Any:
    try:
        return builder.build(offset, nested)
    except Failure as failure:
        from ._messages import to_error

        raise to_error(failure, source, builder.directory) from None
