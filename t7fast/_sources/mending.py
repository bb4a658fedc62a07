"""Changes to this process's private view of a cut file. The file itself is never written to."""

from collections.abc import Mapping
from itertools import chain

from .._base.options import Options
from .memory import Memory
from .source import CHUNK_SIZE, Source

LONG_ZERO_TAIL = 4096  # From this many bytes on, zeros at the end of a file's last tensor are worth a remark.


def zero_tail(memory: Memory) -> int:
    """How many zeros the bytes end with. A download that reserves its room first leaves them where it stopped."""
    end, size = memory.size, LONG_ZERO_TAIL
    while end:
        start = max(end - size, 0)
        chunk = memory.read(start, end - start)
        if chunk != bytes(len(chunk)):
            return memory.size - start - len(chunk.rstrip(b"\0"))
        end, size = start, min(4 * size, CHUNK_SIZE)
    return memory.size


def drop_tail(source: Source, size: int) -> None:
    """Every earlier scan of the source is void after this."""
    _settle_identity(source)
    source.memory.drop_tail(size)


def mended(source: Source, patches: Mapping[int, bytes], options: Options) -> Source:
    """With other bytes at some offsets, the last of which may be its end. A mapping copies only the pages changed."""
    _settle_identity(source)
    if source.memory.size in patches or not source.memory.is_private:
        had_crlf = source.had_crlf
        source = source.rewritten(chain(source.chunks(), [patches.get(source.memory.size, b"")]), options)
        source.had_crlf = had_crlf
    for offset, data in patches.items():
        source.memory.overwrite(offset, data)
    return source


def _settle_identity(source: Source) -> None:
    """Other processes recognise the file by the bytes that it really has."""
    if source.identify is not None:
        identity = source.identify()
        source.identify = lambda: identity
