"""The readers that build all of a file's values at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.errors import T7Error
from .._base.files import FilePath, Readable
from .._base.options import ByteOrder, Caching, options_from
from .._sources.source import from_buffer, lend
from .document import Document, read_all, read_document

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def load(
    source: FilePath | Readable,
    *,
    mmap: bool | None = None,
    long_size: int | None = None,
    int_size: int = 4,
    byteorder: ByteOrder | None = None,
    long_dtype: DTypeLike | None = np.int64,
    encoding: str | None = "utf-8",
    max_depth: int = 5_000_000,
    max_decompressed_size: int = 128 << 30,
    storage_options: Mapping[str, Any] | None = None,
    partial: bool = False,
    cache: Caching = True,
) -> Any:
    """Read a Torch7 file into dicts, lists and NumPy arrays. Its dialect and any compression are detected.

    Args:
        source: A path, a URL or a binary file object.
        mmap: None makes arrays views on a copy-on-write mapping, for a file of 16 MiB or more that can be protected
            from being rewritten. True maps any file, and False gives arrays aligned memory of their own.
        long_size: The bytes in the writer's C `long`, 4 or 8. None detects it.
        int_size: The bytes in the writer's C `int`, 4 or 8.
        byteorder: "little" or "big". None detects it.
        long_dtype: For LongTensors: np.int64, np.int32, or None for the stored width.
        encoding: For strings. None gives bytes.
        max_depth: Refuse a file that is nested deeper.
        max_decompressed_size: Refuse a file that unpacks to more bytes.
        storage_options: For a URL, what fsspec is to be given, such as credentials.
        partial: True gives what precedes the cut of a truncated file, with a T7Warning that says what is lost.
        cache: False neither reads nor writes what is kept between runs. "all" also keeps a whole copy of a URL.

    Returns:
        The file's first object. If more follow, a T7Warning says so.

    >>> t7fast.save("scores.t7", {"epoch": 3, "loss": np.array([0.5, 0.25])})
    >>> t7fast.load("scores.t7")["loss"].tolist()
    [0.5, 0.25]
    """
    options = options_from(
        mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
        storage_options, partial, cache,
    )  # fmt: skip
    return read_document(source, options, "load").build_first()


def loads(
    buffer: Any,
    *,
    mmap: bool | None = None,
    long_size: int | None = None,
    int_size: int = 4,
    byteorder: ByteOrder | None = None,
    long_dtype: DTypeLike | None = np.int64,
    encoding: str | None = "utf-8",
    max_depth: int = 5_000_000,
    max_decompressed_size: int = 128 << 30,
    storage_options: Mapping[str, Any] | None = None,
    partial: bool = False,
    cache: Caching = True,
) -> Any:
    """Read a Torch7 object from bytes, such as those of `torch.serialize`.

    Args:
        buffer: Any bytes-like object. The keywords are those of `load`.

    Returns:
        The first object. It shares no memory with `buffer`.

    >>> t7fast.loads(t7fast.dumps(["cat", "dog"]))
    ['cat', 'dog']
    """
    options = options_from(
        mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
        storage_options, partial, cache,
    )  # fmt: skip
    return read_document(from_buffer(buffer, options), options).build_first()


def load_all(
    source: FilePath | Readable,
    *,
    mmap: bool | None = None,
    long_size: int | None = None,
    int_size: int = 4,
    byteorder: ByteOrder | None = None,
    long_dtype: DTypeLike | None = np.int64,
    encoding: str | None = "utf-8",
    max_depth: int = 5_000_000,
    max_decompressed_size: int = 128 << 30,
    storage_options: Mapping[str, Any] | None = None,
    partial: bool = False,
    cache: Caching = True,
) -> Iterator[Any]:
    """Read each object of a file that holds several.

    Args:
        source: A path, a URL or a binary file object. The keywords are those of `load`.

    Returns:
        An iterator over the objects. If one is damaged, it yields those before it and then raises T7Error.

    >>> with open("log.t7", "wb") as file:
    ...     size = file.write(t7fast.dumps({"epoch": 1}) + t7fast.dumps({"epoch": 2}))
    >>> list(t7fast.load_all("log.t7"))
    [{'epoch': 1}, {'epoch': 2}]
    """
    options = options_from(
        mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
        storage_options, partial, cache,
    )  # fmt: skip
    document, damage = read_all(source, options)
    lend(document.source.memory, bool(options.mmap))  # Now, so that no later write can disturb the iteration.
    return _build_all(document, damage)


def _build_all(document: Document, damage: T7Error | None) -> Iterator[Any]:
    for part in document.parts():
        builder = part.builder()
        for root in part.roots:
            yield part.build(builder, root)
    if damage is not None:
        raise damage
