"""From one .t7 file to another."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .._base.errors import Unwritable
from .._lazy.handles import Handle
from .._read.document import Document
from .._write.emit import Emitter
from .._write.save import unwritable_error
from .cpu import TENSOR_RENAMES, CudnnToNn
from .transcode import Transcoder


class Settings(NamedTuple):
    ascii: bool = False
    long_size: int | None = None  # None keeps the input's.
    cpu: bool = False
    strip_functions: bool = False


def transcode(document: Document, write: Callable[[memoryview], object], settings: Settings) -> list[str]:
    """Copy every object of a wholly scanned file, and return notes on what was left out or left alone."""
    emitter = Emitter(write, settings.ascii, settings.long_size or document.dialect.long_size)
    stripped, left = 0, Counter[str]()
    for part in document.parts():
        layers = CudnnToNn(Handle.of(part))
        renames, edit = (TENSOR_RENAMES, layers) if settings.cpu else ({}, None)
        transcoder = Transcoder(part.directory, emitter, settings.strip_functions, renames, edit)
        try:
            with part:
                for root in part.roots:
                    transcoder.copy(root)
        except Unwritable as reason:
            raise unwritable_error(reason, part.path_to(transcoder.position), transcoder.position) from None
        stripped += transcoder.stripped
        left += layers.left
    emitter.flush()
    notes = [
        f"nn cannot stand in for {name} here, so {count:,} of them still need cudnn" for name, count in left.items()
    ]
    return notes + [f"removed {stripped:,} reference{'s' * (stripped != 1)} to Lua functions"] * (stripped > 0)
