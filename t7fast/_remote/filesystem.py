"""Reads one version of a file in any of fsspec's file systems.

A *version* is the text by which a store tells one state of a file from the next, such as an ETag. It is empty if the
store has none. A URL's *secrets* are its user, password and query, and the values of `storage_options`.
"""

from __future__ import annotations

import errno
import os
import re
import selectors
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar
from urllib.parse import unquote

from .._base.errors import MissingExtraError, T7Error, import_extra
from .._base.files import private_parts, public_name
from .._base.text import printable
from .._sources.origin import CHUNK_SIZE, Span

Result = TypeVar("Result")

MAX_REQUEST_SIZE = 4 << 20
MAX_BYTES_IN_FLIGHT = 32 << 20
RETRY_DELAYS = tuple(0.02 * 2**attempt for attempt in range(9))  # In seconds: ten in all.
MAX_WAIT = 330  # In seconds without a new byte. Hugging Face counts requests in windows of five minutes.
MIN_SECRET_LENGTH = 4  # Shorter values would blot out parts of ordinary words.

# What the file systems call the fields of `info` that change with a file's contents, the most telling first.
_STRONG_FIELDS = "ETag", "etag", "generation", "sha", "blob_id", "CRC"
_VERSION_FIELDS = *_STRONG_FIELDS, "mtime", "last_modified", "modify", "created"
_URL_IN_TEXT = re.compile(r"[\w+.-]+://[^\s'\"]+")
_ERROR_NUMBERS = {
    FileNotFoundError: errno.ENOENT,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    TimeoutError: errno.ETIMEDOUT,
    ConnectionError: errno.ECONNRESET,
}


class RemoteFile:
    """One version of a file at a URL. Every read raises rather than give bytes of another, and no error holds a secret.

    Call `start` first. A `version` that is given here is the only one that it accepts.
    """

    def __init__(self, url: str, storage_options: Mapping[str, Any], version: str = "") -> None:
        self.name = public_name(url)
        self.size: int | None = None
        self.version = version
        self.has_strong_version = False  # Whether no other contents can have it, as they can have a file's time.
        self.version_is_time = False  # Whether one that claims to be strong is made of just that.
        self.resource = ""  # What else decides which file the URL leads to. It may hold secrets.
        self._url = url
        self._storage_options = storage_options

    def start(self, head_size: int) -> bytes | None:
        """Learns the size and the version, and gives the first `head_size` bytes.

        Gives None if the file can only be downloaded whole. A `head_size` of 0 announces such a download.
        """
        return self.guarded(lambda: self._start(head_size))

    def fetch(self, spans: Sequence[Span]) -> Generator[tuple[int, bytes]]:
        """Gives the position in `spans` and the bytes of each span, in any order."""
        return self._guarded_items(self._fetch(spans))

    def download(self) -> Generator[bytes]:
        """Gives all of the file, in order. A transfer that breaks off is resumed."""
        return self._guarded_items(self._download())

    def _start(self, head_size: int) -> bytes | None:
        raise NotImplementedError

    def _fetch(self, spans: Sequence[Span]) -> Generator[tuple[int, bytes]]:
        raise NotImplementedError

    def _download(self) -> Generator[bytes]:
        raise NotImplementedError

    def changed(self, advice: str = "") -> T7Error:
        problem = f"{self.name} has changed since it was opened: it was replaced or modified."
        return T7Error(f"{problem} Open it again. {advice}".rstrip())

    def guarded(self, action: Callable[[], Result]) -> Result:
        """Runs `action`, and rewords what other libraries raise in it, since their errors quote URLs in full."""
        try:
            return action()
        except (T7Error, MissingExtraError, MemoryError):
            raise
        except Exception as error:
            reworded = self._reworded(error)
        raise reworded  # Out here, it does not keep the original as its context.

    def _guarded_items(self, items: Generator[Result]) -> Generator[Result]:
        with closing(items):
            while (item := self.guarded(lambda: next(items, None))) is not None:
                yield item

    def _reworded(self, error: BaseException) -> Exception:
        number = next((number for kind, number in _ERROR_NUMBERS.items() if isinstance(error, kind)), errno.EIO)
        text = str(error) or type(error).__name__
        if isinstance(error, FileNotFoundError) and not text.startswith("the server"):  # It gives only the path.
            text = os.strerror(number)
        elif isinstance(error, OSError) and error.errno == errno.ENOSPC:
            number, text = errno.ENOSPC, error.strerror or text
        text = without_secrets(text, self._url, self._storage_options)
        if isinstance(error, ImportError):  # It names the package that the scheme needs.
            return MissingExtraError(f"{self.name}: {text}")
        return OSError(number, text, self.name)


class FsspecFile(RemoteFile):
    """A file whose reads do not tell its version, so that `info` is asked after each batch of them."""

    _resolved: tuple[int, Any, str] | None = None

    def resolve(self) -> tuple[Any, str]:
        """Gives the file system of this process, and the path in it."""
        if self._resolved is None or self._resolved[0] != os.getpid():
            filesystem, path = _fsspec().url_to_fs(self._url, **self._fsspec_options())
            keep_across_forks(filesystem)
            self._resolved = os.getpid(), filesystem, path
        return self._resolved[1:]

    def _fsspec_options(self) -> Mapping[str, Any]:
        return self._storage_options

    def local_path(self) -> str | None:
        """Gives the path that a file:// URL names."""
        filesystem, path = self.resolve()
        protocol = type(filesystem).protocol  # A cache passes itself off as the file system behind it.
        return path if protocol == "file" or protocol[0] == "file" else None

    def _start(self, head_size: int) -> bytes | None:
        self.size, version = retrying(self._describe)
        if self.version not in ("", version):
            raise self.changed()
        self.version = version
        if not head_size or not self.size:
            return None
        [(_, head)] = self._fetch([(0, min(head_size, self.size))])
        return head

    def _fetch(self, spans: Sequence[Span]) -> Generator[tuple[int, bytes]]:
        done = 0
        while done < len(spans):
            batch = spans[done : done + batch_length(spans[at] for at in range(done, len(spans)))]
            yield from enumerate(retrying(self._read_batch, batch), done)
            done += len(batch)

    def _read_batch(self, spans: Sequence[Span]) -> list[bytes]:
        filesystem, path = self.resolve()
        parts: list[Any] = []
        if _reads_ahead(filesystem):  # `cat_ranges` of fsspec 2024 would drop the `cache_type`.
            with filesystem.open(path, "rb", cache_type="none") as file:
                try:
                    for offset, size in spans:
                        file.seek(offset)
                        parts.append(file.read(size))
                except Exception as error:
                    parts.append(error)
        else:
            starts, ends = [offset for offset, _ in spans], [offset + size for offset, size in spans]
            parts = filesystem.cat_ranges([path] * len(spans), starts, ends)  # It returns its errors.
        self._require_unchanged()  # First, since a change may be why a read failed.
        for part, (_, size) in zip(parts, spans, strict=True):
            if isinstance(part, BaseException):
                raise part
            if len(part) != size:
                raise OSError(f"a read of {size:,} bytes gave {len(part):,}")
        return parts

    def _download(self) -> Generator[bytes]:
        filesystem, path = self.resolve()
        if self.size and filesystem.async_impl:  # Object stores are fastest with several requests at once.
            starts = range(0, self.size, MAX_REQUEST_SIZE)
            for _, part in self._fetch([(start, min(MAX_REQUEST_SIZE, self.size - start)) for start in starts]):
                yield part
            return
        done, retries = 0, Retries()
        while True:
            try:
                with filesystem.open(path, "rb") as file:
                    if done:
                        file.seek(done)
                    while chunk := file.read(CHUNK_SIZE):
                        done, retries = done + len(chunk), Retries()
                        yield chunk
                break
            except (ConnectionError, TimeoutError) as error:
                retries.wait(error)
        retrying(self._require_unchanged)
        if self.size and done != self.size:
            raise OSError(f"the download gave {done:,} of {self.size:,} bytes")

    def _require_unchanged(self) -> None:
        if self._describe() != (self.size, self.version):
            raise self.changed()

    def _describe(self) -> tuple[int | None, str]:
        filesystem, path = self.resolve()
        if _is_kind(filesystem, "blockcache"):  # Its own `info` lists the whole folder.
            filesystem = filesystem.fs
        filesystem.invalidate_cache(path)
        info = filesystem.info(path)
        if info.get("type") == "directory":
            raise IsADirectoryError(os.strerror(errno.EISDIR))
        field = next(filter(info.get, _VERSION_FIELDS), None)
        self.has_strong_version = field in _STRONG_FIELDS and not str(info[field]).startswith("W/")
        return info.get("size"), str(info.get(field, ""))


def _fsspec() -> Any:
    return import_extra("fsspec", "remote", "reading a URL")


def _is_kind(filesystem: Any, protocol: str) -> bool:
    return isinstance(filesystem, _fsspec().get_filesystem_class(protocol))


def _reads_ahead(filesystem: Any) -> bool:
    """Whether its `cat_file` is fsspec's default, which opens a buffered file and so fetches 5 MB for any range."""
    if _is_kind(filesystem, "dir"):
        return _reads_ahead(filesystem.fs)
    if _is_kind(filesystem, "blockcache"):  # It keeps what it reads ahead.
        return False
    return not filesystem.async_impl and type(filesystem).cat_file is _fsspec().AbstractFileSystem.cat_file


def batch_length(spans: Iterable[Span]) -> int:
    """Counts how many of the first spans may be in memory together."""
    count = held = 0
    for _, size in spans:
        if held >= MAX_BYTES_IN_FLIGHT:
            break
        count, held = count + 1, held + size
    return count


class Outage(ConnectionError):
    """A failure that a later attempt may not have. `retry_after` is the wait that the server asks for, in seconds."""

    def __init__(self, text: str, retry_after: float = 0) -> None:
        super().__init__(text)
        self.retry_after = retry_after


class Retries:
    """The patience for one run of failures. It sleeps in the caller's thread, where Ctrl-C arrives."""

    def __init__(self) -> None:
        self.count = 0
        self._deadline = time.monotonic() + MAX_WAIT

    def wait(self, error: Exception) -> None:
        """Sleeps until the next attempt is due, or raises `error` if there is to be none."""
        if self.count == len(RETRY_DELAYS):
            raise error
        delay = max(RETRY_DELAYS[self.count], getattr(error, "retry_after", 0))
        if time.monotonic() + delay > self._deadline:
            raise error
        self.count += 1
        time.sleep(delay)


def retrying(attempt: Callable[..., Result], *arguments: Any) -> Result:
    retries = Retries()
    while True:
        try:
            return attempt(*arguments)
        except (ConnectionError, TimeoutError) as error:
            retries.wait(error)


def without_secrets(text: str, url: str, storage_options: Mapping[str, Any]) -> str:
    """Cleans another library's message, which may quote the URL, one that it was redirected to, or an option."""
    text = _URL_IN_TEXT.sub(lambda match: public_name(match[0]), text.replace(url, public_name(url)))
    parts = [piece for part in private_parts(url) for piece in (part, *re.split(r"[:?#]|[?&]?\w+=", part))]
    for secret in sorted({*parts, *map(unquote, parts), *_texts_in(storage_options)}, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return printable(text)


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, repr(value)[1:-1])
    elif isinstance(value, bytes):
        yield from (value.decode(errors="replace"), repr(value)[2:-1])
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)


_clients: dict[int, tuple[Any, Any]] = {}  # Each asynchronous file system in use, with its event loop.


def keep_across_forks(filesystem: Any) -> None:
    """Keeps a forked child from freeing this client, which would wait for an event loop whose thread is gone."""
    if filesystem.async_impl:
        _clients[id(filesystem)] = filesystem, getattr(filesystem, "loop", None)


def _leave_sockets_to_parent() -> None:
    """A child closes the clients when it exits, which would take their sockets off the epoll list that it shares."""
    for _, loop in _clients.values():
        with suppress(AttributeError):  # Not every client has such a loop.
            loop._selector = selectors.SelectSelector()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_sockets_to_parent)
