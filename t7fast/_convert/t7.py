"""From one .t7 file to another."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .._attempt import Attempt
from .._core.emit import Emitter
from .._core.transcode import Transcoder
from .._errors import Failure, Unwritable
from .._lazy.handle import Handle
from .._lazy.reader import Reader
from .._messages import steps_to, to_error
from .._options import Options
from .._paths import spell_path
from .._save import unwritable_error
from .cpu import TENSOR_RENAMES, CudnnToNn


class Settings(NamedTuple):
    ascii: bool = False
    long_size: int | None = None  # None keeps the input's.
    cpu: bool = False
    strip_functions: bool = False


def transcode(attempt: Attempt, write: Callable[[memoryview], object], settings: Settings) -> list[str]:
    """Copy every object of a wholly scanned file, and return notes on what was left out or left alone."""
    emitter = Emitter(write, settings.ascii, settings.long_size or attempt.dialect.long_size)
    stripped, left = 0, Counter[str]()
    for directory in attempt.directories:
        layers = CudnnToNn(Handle(None, None, Options(), Reader(attempt.source, directory, Options())))
        renames, edit = (TENSOR_RENAMES, layers) if settings.cpu else ({}, None)
        transcoder = Transcoder(directory, emitter, settings.strip_functions, renames, edit)
        try:
            for position in range(directory.root_count):
                transcoder.copy(directory.root(position))
        except Failure as failure:
            raise to_error(failure, attempt.source, directory) from None
        except Unwritable as reason:
            path = spell_path(steps_to(transcoder.position, directory))
            raise unwritable_error(reason, path, transcoder.position) from None
        stripped += transcoder.stripped
        left += layers.left
    emitter.flush()
    notes = [
        f"nn cannot stand in for {name} here, so {count:,} of them still need cudnn" for name, count in left.items()
    ]
    return notes + [f"removed {stripped:,} reference{'s' * (stripped != 1)} to Lua functions"] * (stripped > 0)
