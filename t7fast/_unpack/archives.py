"""An archive that has been listed, the origins that are its members, and how a listing is used again."""

from __future__ import annotations

import errno
import sys
from collections import OrderedDict
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from .._base.errors import NotT7Error, T7Error, TruncatedError, warn_caller
from .._base.options import Options
from .._base.text import printable
from .._base.threads import no_fork
from .._cache import Work, cached, cached_bytes
from .._sources.memory import Memory
from .._sources.origin import Identity, LocalFile, Origin
from .._sources.source import Source, memory_of, open_source, spool
from .compression import decompressed, require_unpackable
from .members import (
    HEAD_SIZE,
    TAR_BLOCK_SIZE,
    Index,
    archive_kind,
    has_tar_signature,
    is_another_format,
    listed,
    steps_of,
    torch7_members,
)

if TYPE_CHECKING:
    from .._sources.source import Use

MAX_LINKS = 40  # As in Linux.
MIN_KEPT_CHECK = 4 << 20  # The size of a member whose CRC is worth checking only once.

# Every archive that is alive: by its home's token, and by any path or URL that led to it.
_listed: WeakValueDictionary[tuple[Any, ...], Archive] = WeakValueDictionary()
_held: ContextVar[Container[object]] = ContextVar("held", default=())  # By the dataset that is opening a file.


class Archive:
    """Safe to share between threads. It holds no memory that a caller's arrays can lie in."""

    def __init__(self, origin: Origin, kind: str, index: Index) -> None:
        self.name, self.home, self.compression = origin.name, origin.home, origin.compression
        self.kind = kind
        self.entries, self.fault = index
        self._lost_member, self._identity = origin.lost_member, origin.identity
        # By its path, a local file needs nothing held open, so it can be deleted or replaced.
        self._origin = self.home if isinstance(self.home, LocalFile) and not self.compression else origin
        self.is_costly = not isinstance(self._origin, LocalFile)  # It holds more than its index.
        self._inner: dict[str, Archive | None] = {}
        self._verified: set[str] = set()
        if self.home is not None:
            _listed[self.home.token()] = self

    @classmethod
    def of(cls, memory: Memory, origin: Origin) -> Archive | None:
        """None for any other kind of file, and for a zip file in which no member can be found."""
        if (kind := archive_kind(memory.peek(0, TAR_BLOCK_SIZE))) is None:
            return None
        with no_fork:
            from . import tars, zips

        index = tars.read_tar(memory, origin) if kind == "tar" else zips.read_zip(memory, origin)
        return None if index is None else cls(origin, kind, index)

    @classmethod
    def required(cls, memory: Memory, origin: Origin, options: Options) -> Archive | None:
        """Like `of`, for a caller who has named a member, and so is told about an archive that cannot be listed."""
        memory, origin = decompressed(memory, origin, options)
        if (archive := cls.of(memory, origin)) is not None:
            return archive
        head = memory.read(0, TAR_BLOCK_SIZE)
        if archive_kind(head) == "zip":
            reason = "zip archive: the index at its end is missing or invalid"
        elif origin.cut_short or has_tar_signature(head):
            reason = "archive: its first header cannot be read"
        else:
            return None
        raise TruncatedError(f"{origin.name} is a truncated or damaged {reason}. Get a new copy.", memory.size)

    @property
    def is_another_format(self) -> bool:
        return is_another_format(self.entries)

    @property
    def is_intact(self) -> bool:
        """False once the entry of the cache that it reads has been damaged."""
        try:
            if not isinstance(self._origin, LocalFile):
                self._origin.descriptor()
        except T7Error:
            return False
        return True

    @cached_property
    def torch7_names(self) -> list[str]:
        return torch7_members(self.entries, self._head)

    def open_only(self, options: Options, use: Use) -> Origin | None:
        """The one Torch7 file, or None if it has none."""
        names = self.torch7_names
        if len(names) > 1:
            raise NotT7Error(
                f"{self.name} is not a Torch7 file: it is a {self.kind} archive that holds {listed(names)}. "
                f"Name one of them, as in {self._path_of(names[0])}.",
                0,
            )
        member = self._open(names[0], names[0], options, use) if names else None
        is_cut_member = member is not None and member.cut_short
        if self.fault is not None and not is_cut_member and not self.is_another_format:  # There may be others.
            raise self._fault_with_members()
        return member

    def open(self, path: str, options: Options, use: Use) -> Origin:
        _recent.keep(self)
        name, rest = self._resolve(path)
        if not rest:
            member = self._open(name, path, options, use)
            if self.fault is not None and not member.cut_short:
                if use == "check":
                    raise self._fault_with_members()
                warn_caller(f"{self.fault} The member {printable(name)} is whole, and lies before that point.")
            return member
        if (inner := self._inner.get(name)) is None or not inner.is_intact:
            origin = self.open(name, options, "browse")
            self._inner[name] = Archive.required(memory_of(origin, options, "browse"), origin, options)
        if (inner := self._inner[name]) is None:
            raise NotADirectoryError(errno.ENOTDIR, "Not a folder or an archive", self._path_of(name))
        return inner.open("/".join(rest), options, use)

    def reopen(self, name: str, options: Options) -> Origin:
        """A member that was verified when it was first opened, perhaps in another process."""
        _recent.keep(self)
        return self._open(name, name, options, "browse", verify=False)

    def link_target(self, name: str) -> str:
        return self.entries[name].link_target(self._origin, self._path_of(name))

    def _open(self, name: str, path: str, options: Options, use: Use, verify: bool = True) -> Origin:
        label, entry = self._path_of(path), self.entries[name]
        identity = self._identity and self._identity.of("member", name) if options.cache else None

        def keep(chunks: Iterator[bytes]) -> Origin:
            require_unpackable(entry.size, label, options)
            unpacked, _ = cached_bytes(
                identity, "unpacked", label, options, lambda work, _: work.watched(chunks, entry.size)
            )
            return unpacked

        member = entry.contents(self._origin, label, keep)
        compression, cut_short = member.compression, member.cut_short
        verify = verify and not compression and name not in self._verified
        if verify and (chunks := entry.checked(member.chunks(), label)):
            if not member.is_remote:
                _check_once(chunks, identity if member.size >= MIN_KEPT_CHECK else None, member)
                self._verified.add(name)
            elif use in ("load", "check"):  # The point of reading by ranges is that most bytes are never fetched.
                member = spool(chunks, label, options)
        member.home = None if self.home is None else MemberHome(self.home, name, member.size)
        member.identity = identity
        member.compression, member.cut_short = compression or self.compression, cut_short
        member.lost_member = self._lost_member and use == "check"  # It holds nothing of a whole member.
        return member

    def _resolve(self, path: str) -> tuple[str, list[str]]:
        """The file that a path leads to, and the steps that go on into it. Links are looked up in the index alone."""
        if (entry := self.entries.get(path)) is not None and not entry.is_link:
            return path, []
        walked: list[str] = []
        steps, links = steps_of(path)[::-1], 0
        while steps:
            if (step := steps.pop()) == "..":
                if not walked:
                    raise self._leads_out(path)
                walked.pop()
                continue
            walked.append(step)
            if (entry := self.entries.get(name := "/".join(walked))) is None:
                continue
            if not entry.is_link:
                return name, steps[::-1]
            if (links := links + 1) > MAX_LINKS:
                raise OSError(errno.ELOOP, "Too many levels of symbolic links", self._path_of(path))
            if (target := self.link_target(name)).startswith("/"):
                raise self._leads_out(path)
            walked.pop()
            steps += steps_of(target)[::-1]
        raise self._missing(path, "/".join(walked))

    def _leads_out(self, path: str) -> OSError:
        reason = "It leads out of the archive, where links are not followed"
        return FileNotFoundError(errno.ENOENT, reason, self._path_of(path))

    def _missing(self, path: str, name: str) -> Exception:
        if inside := [each for each in self.entries if not name or each.startswith(f"{name}/")]:
            return IsADirectoryError(errno.EISDIR, f"Is a folder that holds {listed(inside)}", self._path_of(path))
        if self.fault is not None:
            return self._fault_with_members()
        # The likeliest mistake is a missing folder, so those with the same last step come first.
        leaf = name.rpartition("/")[2]
        names = sorted(self.entries, key=lambda each: each.rpartition("/")[2] != leaf)
        reason = f"No such member in the archive, which holds {listed(names) or 'no files'}"
        return FileNotFoundError(errno.ENOENT, reason, self._path_of(path))

    def _fault_with_members(self) -> T7Error:
        assert self.fault is not None
        holds = f" Before that it holds {listed(self.entries)}." if self.entries else ""
        return type(self.fault)(f"{self.fault}{holds}", self.fault.offset)

    def _head(self, name: str) -> bytes:
        try:
            return self.entries[name].head(self._origin, self._path_of(name), HEAD_SIZE)
        except T7Error:  # An unreadable README need not keep its neighbour from opening.
            return b""

    def _path_of(self, name: str) -> str:
        return f"{self.name}/{printable(name)}"


def _check_once(chunks: Iterator[bytes], identity: Identity | None, member: Origin) -> None:
    def build(work: Work) -> bool:
        for _ in work.watched(chunks, member.size):
            pass
        work.keep({}, {})
        return True

    cached(identity and identity.of("checked"), "checked CRC", member.name, lambda _: True, build)


class MemberHome(Origin):
    """Finds a member again through the home of its archive."""

    def __init__(self, container: Origin, member_name: str, size: int) -> None:
        super().__init__(None, size)
        self.container = container
        self.member_name = member_name

    @property
    def name(self) -> str:
        return f"{self.container.name}/{printable(self.member_name)}"

    def token(self) -> tuple[Any, ...]:
        return *self.container.token(), self.member_name

    def reopen(self, options: Options) -> Origin:
        if (archive := _listed.get(self.container.token())) is None or not archive.is_intact:
            origin = self.container.reopen(options)
            archive = Archive.required(memory_of(origin, options, "share"), origin, options)
        if archive is None:
            raise T7Error(f"{self.container.name} has changed since it was opened. Open it again.")
        return archive.reopen(self.member_name, options)


def cached_archive(
    place: tuple[str, ...], options: Options, open_file: Callable[[], tuple[Memory, Origin]]
) -> Archive | None:
    """The archive at a path or a URL, which is listed only if no listing of its present state is alive."""
    key = *place, options.max_decompressed_size, options.cache
    if (archive := _listed.get(key)) is not None and not archive.is_intact:
        archive = None
    if archive is not None and archive in _held.get() and not isinstance(archive.home, LocalFile):
        return archive
    if archive is None or archive.home is None or not archive.home.is_current(options):
        archive = Archive.required(*open_file(), options)
    if archive is not None:
        _listed[key] = archive
    return archive


class KeptArchives:
    """Any archive that is still alive is used again, so holding it is enough. A pickle of this holds none.

    A costly archive holds a descriptor or up to 16 MiB; any other holds only its index.
    """

    def __init__(self, max_listings: int = sys.maxsize, max_costly: int = 128) -> None:
        self._limits = max_listings, max_costly
        self._kept: tuple[OrderedDict[object, None], ...] = OrderedDict(), OrderedDict()

    def open(self, path: Any, options: Options, use: Use) -> Source:
        """Like `open_source`, but a remote archive that is kept here is not checked, which could take a download."""
        token = _held.set(self._kept[True])
        try:
            source = open_source(path, options, use)
        finally:
            _held.reset(token)
        self.add(source)
        return source

    def add(self, source: Source) -> None:
        """Keep the archives that this lies in, if any."""
        home = source.home
        while isinstance(home, MemberHome):
            if (archive := _listed.get((home := home.container).token())) is not None:
                self.keep(archive)

    def keep(self, archive: Archive) -> None:
        kept = self._kept[archive.is_costly]
        kept[archive] = None
        with suppress(KeyError):  # Other threads have emptied it. There is no lock, which a fork could leave held.
            kept.move_to_end(archive)
            while len(kept) > self._limits[archive.is_costly]:
                kept.popitem(last=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return KeptArchives, self._limits


_recent = KeptArchives(max_listings=16, max_costly=2)  # For a loop that loads one member after another.
