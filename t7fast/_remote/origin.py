"""The origin of a file at a URL: a local copy, or ranges that are fetched when they are read.

A *block* is the unit of requests and of the cache. The spans of one read are merged into few *requests*.
"""

from __future__ import annotations

import hashlib
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import Any

from zlib_ng import zlib_ng

from .._base.errors import T7Error
from .._base.files import WithheldUrl, may_pickle_credentials, private_parts, public_name, withheld
from .._base.options import Options
from .._base.progress import transfer_progress
from .._base.threads import no_fork
from .._cache import Work, cached_bytes
from .._sources import source as sources
from .._sources.origin import SAMPLE_SIZE, Identity, Origin, Span
from .._sources.temporary import require_temporary_space
from .._unpack.compression import compression_of
from .filesystem import MAX_REQUEST_SIZE, FsspecFile, RemoteFile

HEAD_SIZE = 64 << 10
BLOCK_SIZE = 16 << 10
CACHE_SIZE = 32 << 20
MAX_MERGED_GAP = 32 << 10  # Small, since the requests of one read wait for their answers together.

_COPYING_PREFIX = r"(?:simple|file)cache::"

# One cache serves all files, so that a dataset of many shards is bounded too. It has no lock for a fork to inherit:
# each operation on it is atomic.
_blocks: OrderedDict[tuple[int, int], bytes] = OrderedDict()
_file_numbers = count()


def open_url(url: str, options: Options, wants_all: bool, version: str = "") -> Origin:
    """Gives the bytes at a URL: a local copy if the caller `wants_all` or the server leaves no choice.

    With a `version`, it raises T7Error for any other.
    """
    file = _file_at(url, options, version)
    if isinstance(file, FsspecFile) and (local := file.guarded(file.local_path)) is not None:
        open_path = partial(_open_path, local, options)
        return file.guarded(open_path) if private_parts(url) else open_path()
    keeps_all = options.cache == "all" or bool(re.match(_COPYING_PREFIX, url))
    head = file.start(0 if wants_all and not keeps_all else HEAD_SIZE)
    origin: Origin
    with closing(file.download()) as download:
        has_ranges = head is not None and file.size is not None
        chunks: Iterable[bytes] = [head] if head is not None and len(head) == file.size else download
        if head is None:
            head = next(download, b"")
            chunks = chain([head], download)
        identity = None
        if options.cache and file.has_strong_version and (keeps_all or not file.version_is_time):
            state = file.size, file.version, zlib_ng.crc32(head[:HEAD_SIZE])
            identity = Identity((*_public_parts(url), _digest(file.resource), *state))
        # With an identity, the cache may have the unpacked bytes, so that none need be fetched.
        if has_ranges and chunks is download and not keeps_all and (identity or not compression_of(head)):
            origin, full_checksum = RangedFile(file, file.size or 0, head), 0
        else:
            origin, full_checksum = _local_copy(file, chunks, identity if keeps_all else None, options)
    checksums = zlib_ng.crc32(origin.read(0, SAMPLE_SIZE)), full_checksum
    origin.home = RemoteHome(url, origin.size, file.version, checksums, bool(options.storage_options))
    origin.identity = identity
    return origin


def _public_parts(url: str) -> tuple[str, str]:
    """A query may hold credentials, but may also choose the file, so it counts through a digest."""
    return public_name(url), _digest(url.partition("?")[2])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _file_at(url: str, options: Options, version: str) -> RemoteFile:
    storage_options = options.storage_options
    if prefix := re.match(_COPYING_PREFIX, url):  # fsspec's own copies are never checked, and may be partial.
        url = url[prefix.end() :]
        if not re.search(r"::\w+(::|://)", url):  # A chain has its options by protocol, and any other URL has not.
            storage_options = storage_options.get(url.partition(":")[0]) or storage_options.get("target_options") or {}
    scheme, _, rest = url.partition("://")
    is_http = scheme.lower() in ("http", "https")
    if not (is_http or "::http://" in url or "::https://" in url):
        return FsspecFile(url, storage_options, version)
    with no_fork:
        from .http import ChainedFile, HttpFile  # Other schemes do without aiohttp.

    if is_http:
        return HttpFile(f"{scheme.lower()}://{rest}", storage_options, version)
    return ChainedFile(url, storage_options, version)


def _open_path(path: str, options: Options) -> Origin:
    if (opened := sources.open_local(path, options, "browse")) is None:
        with open(path, "rb"):  # For the system's error.
            raise FileNotFoundError(path)
    return opened[1]


def _local_copy(
    file: RemoteFile, chunks: Iterable[bytes], key: Identity | None, options: Options
) -> tuple[Origin, int]:
    """Collects all of a file, in the cache if there is a `key`. Also gives its checksum if it has no version, or 0."""

    def fetch(work: Work, facts: dict[str, Any]) -> Iterator[bytes]:
        work.claim()
        if key is None and file.size and file.size >= sources.MAP_THRESHOLD:
            require_temporary_space(file.size)
        facts["checksum"] = 0
        for chunk in work.watched(chunks, file.size):
            if not file.version:
                facts["checksum"] = zlib_ng.crc32(chunk, facts["checksum"])
            yield chunk

    origin, facts = cached_bytes(key and key.of("copy"), "copy", file.name, options, fetch, min_size=1)
    return origin, facts["checksum"]


class RemoteHome(Origin):
    """Finds a file at a URL again. The `checksums` of its beginning and of all of it stand in for a missing version."""

    def __init__(self, url: str, size: int, version: str, checksums: tuple[int, int], has_options: bool) -> None:
        super().__init__(public_name(url), size)
        self.url, self.version, self.checksums = url, version, checksums
        self.has_storage_options = has_options

    def token(self) -> tuple[Any, ...]:
        return *_public_parts(self.url), self.size, self.version, *self.checksums

    def is_current(self, options: Options) -> bool:
        file = _file_at(self.url, options, self.version)
        if not self.version:  # Only a download could tell.
            return False
        try:
            if (head := file.start(SAMPLE_SIZE)) is None:
                with closing(file.download()) as chunks:
                    head = next(chunks, b"")
        except T7Error:
            return False
        is_same_size = file.size in (None, self.size)
        return is_same_size and (file.version, zlib_ng.crc32(head[:SAMPLE_SIZE])) == (self.version, self.checksums[0])

    def reopen(self, options: Options) -> Origin:
        origin = open_url(self.url, options, bool(self.checksums[1]), self.version)
        if origin.home is None or origin.home.token() != self.token():
            raise RemoteFile(self.url, {}).changed()
        return origin

    def __reduce__(self) -> tuple[Any, ...]:
        stand_in = None if may_pickle_credentials() else withheld(self.url, self.has_storage_options)
        if stand_in is not None:
            return WithheldUrl, (stand_in.name, stand_in.lacks)
        return RemoteHome, (self.url, self.size, self.version, self.checksums, self.has_storage_options)


@dataclass
class _Request:
    start: int
    end: int
    parts: list[tuple[int, int, int]] = field(default_factory=list)  # Offset, size, and place in the target.


class RangedFile(Origin):
    """Turns the spans that a reader wants into few requests, and remembers the latest answers."""

    first_window = HEAD_SIZE
    cheap_gap = 768 << 10  # The scan waits for each answer before it can ask again.
    is_remote = True

    def __init__(self, file: RemoteFile, size: int, head: bytes) -> None:
        super().__init__(file.name, size)
        self._file = file
        self._number = next(_file_numbers)
        self._remember(0, head)

    def read_into(self, spans: Sequence[Span], target: memoryview) -> None:
        requests = self._merged(sorted(self._copy_cached(spans, target)))
        if not requests:
            return
        if len(requests) == 1:
            requests[0].end = min(requests[0].end + self._cached_before(requests[0].start), self.size)
        wanted = [(request.start, request.end - request.start) for request in requests]
        total = sum(size for _, size in wanted)
        with transfer_progress(total) as advance, closing(self._file.fetch(wanted)) as answers:
            for position, data in answers:
                start, view = requests[position].start, memoryview(data)
                for offset, size, place in requests[position].parts:
                    target[place : place + size] = view[offset - start : offset - start + size]
                if total <= CACHE_SIZE // 2:  # A larger read would only push out all the others.
                    self._remember(start, data)
                advance(len(data))

    def _copy_cached(self, spans: Sequence[Span], target: memoryview) -> Iterator[tuple[int, int, int]]:
        """Copies as much of each span's beginning as is cached, and gives the rest as the parts of requests."""
        place = 0
        for start, size in spans:
            offset, end = start, start + size
            while offset < end and (block := self._recall(offset // BLOCK_SIZE)):
                piece = memoryview(block)[offset % BLOCK_SIZE :][: end - offset]
                if not piece:
                    raise IndexError(offset)
                target[place + offset - start : place + offset - start + len(piece)] = piece
                offset += len(piece)
            while offset < end:
                stop = min(end, offset - offset % BLOCK_SIZE + MAX_REQUEST_SIZE)
                yield offset, stop - offset, place + offset - start
                offset = stop
            place += size

    def _merged(self, parts: list[tuple[int, int, int]]) -> list[_Request]:
        requests: list[_Request] = []
        for offset, size, place in parts:
            start, end = offset - offset % BLOCK_SIZE, min(-(-(offset + size) // BLOCK_SIZE) * BLOCK_SIZE, self.size)
            if not requests or start > requests[-1].end + MAX_MERGED_GAP or end > requests[-1].start + MAX_REQUEST_SIZE:
                requests.append(_Request(start, end))
            requests[-1].end = max(requests[-1].end, end)
            requests[-1].parts.append((offset, size, place))
        return requests

    def _cached_before(self, offset: int) -> int:
        """Whoever has just read this many bytes in order will probably read as many again."""
        size = 0
        while size < MAX_REQUEST_SIZE and (self._number, (offset - size) // BLOCK_SIZE - 1) in _blocks:
            size += BLOCK_SIZE
        return size

    def _recall(self, index: int) -> bytes | None:
        with suppress(KeyError):
            _blocks.move_to_end((self._number, index))
        return _blocks.get((self._number, index))

    def _remember(self, start: int, data: bytes) -> None:
        for at in range(0, len(data), BLOCK_SIZE):
            if at + BLOCK_SIZE <= len(data) or start + len(data) == self.size:
                _blocks[self._number, (start + at) // BLOCK_SIZE] = data[at : at + BLOCK_SIZE]
        while len(_blocks) > CACHE_SIZE // BLOCK_SIZE:
            _blocks.popitem(last=False)
