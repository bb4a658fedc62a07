"""Undoes gzip, bzip2 and xz compression."""

from collections.abc import Iterator
from importlib import import_module

from .._base.errors import T7Error
from .._base.options import Options
from .._format.dialects import guess_dialect
from .source import CHUNK_SIZE, Source
from .stream import MemoryStream

HEAD_SIZE = 4096
MAX_LAYERS = 4  # A web server may compress a compressed file again; a file can also decompress to itself.

_COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz"}
_FIRST_BYTES = tuple(magic[:2] for magic in _COMPRESSIONS)
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}


def _compression_of(head: bytes) -> str | None:
    """A head that is only the start of a signature counts too, since that is a cut-off file."""
    if not head.startswith(_FIRST_BYTES):
        return None
    for magic, name in _COMPRESSIONS.items():
        if head[: len(magic)] == magic[: len(head)]:
            return name
    return None


def decompressed(source: Source, options: Options) -> Source:
    """The source itself, if it is not compressed."""
    for _ in range(MAX_LAYERS):
        compression = _compression_of(source.memory.peek(0, 8))
        if compression is None:
            return source
        source = _decompress(source, compression, options)
    if _compression_of(source.memory.read(0, 8)):
        raise T7Error(f"{source.name} is compressed more than {MAX_LAYERS} times over. Decompress it first.", 0)
    return source


def _decompress(source: Source, compression: str, options: Options) -> Source:
    """Stops early if the beginning is not that of a Torch7 file, since the rest would be refused anyway."""
    cut_short = False

    def chunks() -> Iterator[bytes]:
        nonlocal cut_short
        head, size = b"", 0
        with import_module(_MODULES[compression]).open(MemoryStream(source.memory)) as stream:
            while len(head) < HEAD_SIZE or guess_dialect(head, options.int_size) or _compression_of(head):
                try:
                    chunk = stream.read1(CHUNK_SIZE)
                except EOFError:
                    cut_short = True
                    return
                except MemoryError:
                    raise
                except Exception as error:  # Each module has error types of its own.
                    message = f"{source.name} is a damaged {compression} file: {error}. Get a new copy."
                    raise T7Error(message, size) from None
                if not chunk:
                    return
                head += chunk[: HEAD_SIZE - len(head)]
                size += len(chunk)
                if size > options.max_decompressed_size:
                    raise T7Error(
                        f"{source.name} decompresses to more than the limit of {options.max_decompressed_size:,} "
                        "bytes. Raise max_decompressed_size, or decompress the file first.",
                        options.max_decompressed_size,
                    )
                yield chunk

    result = source.rewritten(chunks(), options)
    result.compression = compression
    result.cut_short |= cut_short
    return result
