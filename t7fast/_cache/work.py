"""Doing a piece of work once among all the processes that want it.

A lock only saves work. A process that cannot have it, or sees its holder make no progress, does the work itself.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, cycle
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._base.files import name_of
from .._base.options import Options
from .._base.progress import ProgressBar
from .._base.threads import beside, no_fork
from .._sources.origin import Identity, Origin
from .._sources.source import spool
from .entries import WRITE_SIZE, Draft, Entry, Slot
from .folder import size_limit

Result = TypeVar("Result")
Append = Callable[[NDArray[Any]], None]

# All in seconds.
UNLOCKED_WORK = 0.15  # A process does this much before it takes locks, since importing filelock costs a fifth of that.
PATIENCE = 5
HEARTBEAT, POLL = 0.5, 0.01

WRITER_NAME = "t7fast-cache"

_seconds_worked = 0.0
_writers: dict[threading.Thread, str] = {}  # With the kinds of their entries, until something has waited for them.


def _wait_for_writers() -> None:
    if threading.current_thread().name != WRITER_NAME:  # The collector may call from any thread.
        for writer in _writers.copy():
            writer.join()
            _writers.pop(writer, None)


if hasattr(os, "register_at_fork"):  # A child would inherit the lock, and nobody to release it.
    os.register_at_fork(before=_wait_for_writers)


def cached(
    key: Identity | None,
    kind: str,
    source: str,
    restore: Callable[[Entry], Result | None],
    build: Callable[[Work], Result],
) -> Result:
    """What `restore` makes of the entry for `key`; or, if that is None or there is no entry, what `build` gives.

    `build` may keep an entry through the Work that it gets. `kind` and `source` are for bars and listings.
    """
    if kind in _writers.copy().values():  # It may be this very entry.
        _wait_for_writers()
    work = Work(key, kind, source, restore)
    result: Result | None = work.restored()
    if result is not None:
        return result
    with work:
        try:
            return build(work)
        except _DoneElsewhere as done:
            theirs: Result = done.args[0]
    return theirs


class _DoneElsewhere(Exception):
    """Its argument is the result."""


class Work:
    def __init__(self, key: Identity | None, kind: str, source: str, restore: Callable[[Entry], Any]) -> None:
        self._kind, self._source, self._restore = kind, source, restore
        self._slot: Slot | None = None
        if key is not None and size_limit():
            with suppress(OSError, RuntimeError):  # Either, for a user without a home folder.
                self._slot = Slot(key)
        self._has_claimed = False
        self._lock: Any = None
        self._postponed: Callable[[], None] | None = None

    def __enter__(self) -> None:
        self._cleanup = ExitStack()
        self._cleanup.callback(self._unlock)
        self._bar = ProgressBar(None, description=f"{self._source}: {self._kind}")
        self._started = self._last_beat = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        global _seconds_worked  # noqa: PLW0603
        if self._has_claimed or self._bar.done:
            _seconds_worked += time.monotonic() - self._started
        with self._bar:
            if self._postponed is None:
                self._cleanup.close()
                return
        writer = threading.Thread(target=self._finish, name=WRITER_NAME)
        try:
            writer.start()
            _writers[writer] = self._kind
        except RuntimeError:  # Python is ending, or can have no more threads.
            self._finish()

    def keep_behind(self, keep: Callable[[], None], result: object) -> None:
        """Have a thread call `keep` while `result` is in use. Dropping that waits for it, as a fork does."""
        self._postponed = keep
        weakref.finalize(result, _wait_for_writers)

    def _finish(self) -> None:
        keep, self._postponed = self._postponed, None
        with self._cleanup:
            assert keep is not None
            keep()

    def restored(self) -> Any:
        if self._slot is not None:
            with suppress(OSError, ValueError):
                return self._restore(self._slot.open())
        return None

    def advance(self, done: int, total: int | None) -> None:
        """Tell of progress, in bytes. Like `claim`, it ends the work by an exception if another process has done it."""
        now = time.monotonic()
        if now - self._started >= max(UNLOCKED_WORK - _seconds_worked, UNLOCKED_WORK / 10):  # A lock takes 1 ms.
            self.claim()
        self._bar.total = total
        self._bar.update(done - self._bar.done)
        if self._lock is not None and now - self._last_beat >= HEARTBEAT:
            self._last_beat = now
            with suppress(OSError):
                os.utime(self._lock.lock_file)

    def watched(self, chunks: Iterable[bytes], total: int | None) -> Iterator[bytes]:
        done = 0
        self.advance(done, total)
        for chunk in chunks:
            self.advance(done := done + len(chunk), total)
            yield chunk

    def claim(self) -> None:
        """Wait for any other process that is at this work."""
        if self._slot is None or self._has_claimed:
            return
        self._has_claimed = True
        with suppress(OSError, RuntimeError):  # filelock's NotImplementedError is one.
            self._take_lock(self._slot)
        if (result := self.restored()) is not None:
            raise _DoneElsewhere(result)

    def _take_lock(self, slot: Slot) -> None:
        """One that had to be waited for is not kept: if its holder has left no entry, a queue would only take turns."""
        with no_fork:
            import filelock

        os.makedirs(slot.folder, 0o700, exist_ok=True)
        path = slot.path("lock")
        # A soft lock outlives a killed holder.
        lock = filelock.FileLock(path, mode=0o600, fallback_to_soft=False, thread_local=False)
        progress, deadline, has_waited = None, time.monotonic() + PATIENCE, False
        while True:
            with suppress(filelock.Timeout):
                lock.acquire(timeout=0)
                break
            with suppress(FileNotFoundError):
                if progress != (progress := os.stat(path).st_mtime_ns):
                    deadline = time.monotonic() + PATIENCE
            if time.monotonic() > deadline:
                return
            self._bar.update(0)
            time.sleep(POLL)
            has_waited = True
        self._lock = lock
        if has_waited:
            self._unlock()

    def _unlock(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            with suppress(OSError):
                lock.release()
            with suppress(OSError):
                os.unlink(lock.lock_file)

    def draft(self, least_size: int) -> Draft | None:
        """None if the cache cannot take the entry."""
        if self._slot is None:
            return None
        try:
            draft = Draft(self._slot, least_size)
        except OSError:
            self._unlock()  # Nothing will come of waiting for this work.
            self._has_claimed = True
            return None
        self._cleanup.callback(draft.discard)
        return draft

    def publish(self, draft: Draft, facts: dict[str, Any]) -> Entry:
        """Gives the entry of any builder without a lock that has finished first, so that all share one."""
        self._has_claimed = True
        with suppress(OSError, ValueError):
            if self._slot is not None and (entry := self._slot.open()).facts == facts:
                return entry
        return draft.publish(self._kind, self._source, facts)

    def keep(self, facts: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """Make the entry, if the cache can take it."""
        if (draft := self.draft(sum(array.nbytes for array in arrays.values()))) is None:
            return
        with suppress(OSError):
            for name, array in arrays.items():
                draft.add_array(name, array)
            self.publish(draft, facts)

    def keep_array(
        self, dtype: np.dtype[Any], shape: tuple[int, ...], make: Callable[[Append], object]
    ) -> NDArray[Any] | None:
        """The array whose parts `make` appends, as `only_array` gives it; or None if the cache cannot take it.

        Any thread may append, one at a time.
        """
        size = dtype.itemsize * int(np.prod(shape, dtype=np.int64))
        self.advance(0, size)
        if (draft := self.draft(size)) is None:
            return None
        caller = get_ident()

        def append(part: NDArray[Any]) -> None:
            draft.append(part)
            if get_ident() == caller:  # It may take the lock, or wait for it until Ctrl-C.
                self.advance(draft.size, size)

        with suppress(OSError):  # The caller then reads the source without the cache, and meets any error of that.
            draft.begin_array("values", dtype, shape)
            make(append)
            return only_array(self.publish(draft, {}))
        return None


def only_array(entry: Entry) -> NDArray[Any]:
    return entry.arrays()["values"]


def cached_bytes(
    key: Identity | None,
    kind: str,
    label: Any,
    options: Options,
    make: Callable[[Work, dict[str, Any]], Iterable[bytes]],
    min_size: int = 1 << 20,
) -> tuple[Origin, dict[str, Any]]:
    """The bytes that `make(work, facts)` yields for the file with this `label`, and the facts that it notes on the way.

    If they are fewer than `min_size`, or the cache cannot take them, they last only as long as they are read.
    """

    def restore(entry: Entry) -> tuple[Origin, dict[str, Any]]:
        return entry.origin(label), entry.facts

    def build(work: Work) -> tuple[Origin, dict[str, Any]]:
        facts: dict[str, Any] = {}
        chunks, held = iter(make(work, facts)), bytearray()
        while len(held) < min_size and (chunk := next(chunks, None)) is not None:
            held += chunk
        chunks = chain([bytes(held)], chunks)
        if len(held) >= min_size and (draft := work.draft(len(held))) is not None:
            if (rest := _append_all(draft, chunks)) is None:
                with suppress(OSError):
                    return restore(work.publish(draft, facts))
            chunks = chain(draft.read_back(), rest or ())
        return spool(chunks, label, options), facts

    origin, facts = cached(key, kind, name_of(label), restore, build)
    origin.identity = key
    return origin, facts


def _append_all(draft: Draft, chunks: Iterator[bytes]) -> Iterator[bytes] | None:
    """A thread writes each part while the next is made. Gives the bytes that did not fit, if any."""
    parts, unwritten = _in_parts(chunks), []

    def write(part: memoryview) -> None:
        try:
            draft.append(part)
        except OSError:
            unwritten.append(part)

    part = next(parts)
    while part and not unwritten:
        part = beside(partial(write, part), partial(next, parts, memoryview(b"")))
    return map(bytes, chain(unwritten, [part], parts)) if unwritten else None


def _in_parts(chunks: Iterator[bytes]) -> Iterator[memoryview]:
    """Two buffers take turns. Holding on to the chunks instead would have malloc fault in new pages for each."""
    buffers = cycle([np.empty(WRITE_SIZE, np.uint8).data for _ in range(2)])
    buffer, size = next(buffers), 0
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            count = min(len(rest), WRITE_SIZE - size)
            buffer[size : size + count] = rest[:count]
            rest, size = rest[count:], size + count
            if size == WRITE_SIZE:
                yield buffer
                buffer, size = next(buffers), 0
    yield buffer[:size]
