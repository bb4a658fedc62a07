"""From one .t7 file to another."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .._base.errors import T7Error, Unwritable
from .._base.text import counted
from .._read.document import Document
from .._write.emit import Emitter
from .._write.save import unwritable_error
from .editors import GpuToCpu, ScratchReset, needs_gpu
from .edits import Edit
from .plan import excess_of
from .transcode import Transcoder, least_size


class Settings(NamedTuple):
    ascii: bool = False
    long_size: int | None = None  # None keeps the input's.
    cpu: bool = False
    strip_functions: bool = False
    contiguous: bool = False
    align: bool = False


class _Plan:
    """What the settings change in one part of a file, besides its dialect."""

    def __init__(self, part: Document, settings: Settings) -> None:
        self.renames: dict[bytes, bytes] = {}
        self.editors: dict[str, Callable[[int, str], Edit | None]] = {}
        self.notes: list[str] = []
        names = [spec.name for spec in part.object_index.classes]
        if settings.long_size == 4 and not settings.ascii:
            scratch = ScratchReset(part)
            self.editors |= {name: scratch.edit for name in names if scratch.concerns(name)}
        if settings.cpu:
            to_cpu = GpuToCpu(part, names)
            self.renames, self.notes = to_cpu.renames, to_cpu.notes
            self.editors |= {name: to_cpu.edit for name in names if to_cpu.concerns(name)}


def _least_size(part: Document, settings: Settings) -> int:
    with part:
        long_size = settings.long_size or part.dialect.long_size
        return least_size(part.object_index, settings.ascii, long_size, settings.contiguous)


def _require_bounded_growth(document: Document, settings: Settings) -> None:
    size = sum(_least_size(part, settings) for part in document.parts())
    if reason := excess_of(size, document.source.memory.size):
        raise T7Error(f"cannot make the tensors contiguous: {reason}. `t7fast ls` marks those that are not.")


def least_output_size(document: Document, settings: Settings) -> int:
    """The bytes that `transcode` is sure to write. It cannot tell for a part from which it may leave objects out."""
    return sum(
        _least_size(part, settings)
        for part in document.parts()
        if not settings.strip_functions and not _Plan(part, settings).editors
    )


def transcode(document: Document, write: Callable[[memoryview], object], settings: Settings) -> list[str]:
    """Copy every object of a wholly scanned file, and return notes on what was left out, left alone or changed."""
    if settings.contiguous:
        _require_bounded_growth(document, settings)
    emitter = Emitter(write, settings.ascii, settings.long_size or document.dialect.long_size, settings.align)
    stripped, detached, unedited, changed = 0, 0, Counter[str](), set[str]()
    for part in document.parts():
        plan = _Plan(part, settings)
        transcoder = Transcoder(
            part.object_index, emitter, settings.strip_functions, settings.contiguous, plan.renames, plan.editors
        )
        try:
            with part:
                for root in part.roots:
                    transcoder.copy(root)
        except Unwritable as reason:
            raise unwritable_error(reason, part.path_to(transcoder.position), transcoder.position) from None
        stripped += transcoder.stripped
        detached += transcoder.detached
        unedited.update(transcoder.unedited)
        changed.update(plan.notes)
    emitter.flush()
    notes = [
        f"nn cannot stand in for {name} here, so {count:,} of them still need a GPU"
        for name, count in unedited.items()
        if needs_gpu(name)
    ]
    notes += sorted(changed)
    if detached:
        notes.append(f"{detached:,} of the tensors made contiguous shared a storage; only equal views still share it")
    if stripped:
        notes.append(f"removed {counted(stripped, 'reference')} to Lua functions")
    return notes
