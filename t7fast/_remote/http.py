"""Reads one version of a file on an HTTP server, through fsspec's client.

A *batch* is many ranges at once, by fsspec's `cat_ranges`. That gives only bodies: the whole file if the server ignores
Range, and part of another file if this one was replaced. So a hook of aiohttp's proves each reply before its body is
read, and the first reply that fails stops the batch.

A *probe* is one streamed request. It opens the file, downloads it, and repeats a range that failed in a batch. Only
probes follow redirects, wait for a busy server and raise errors. The *target* is where the last probe ended.
"""

from __future__ import annotations

import base64
import hashlib
import mmap
import os
import re
import string
import tempfile
import time
import urllib.request
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, unquote_to_bytes, urljoin

from .._base.errors import import_extra
from .._base.progress import transfer_progress
from .._sources.origin import CHUNK_SIZE, Span
from .._sources.temporary import require_temporary_space
from .filesystem import FsspecFile, Outage, RemoteFile, Result, Retries, batch_length, keep_across_forks

fsspec, aiohttp, yarl = (import_extra(name, "remote", "reading a URL") for name in ("fsspec", "aiohttp", "yarl"))

CONNECT_TIMEOUT, READ_TIMEOUT = 30, 60  # In seconds. aiohttp's default would end any download after five minutes.
MAX_REQUESTS_IN_FLIGHT = 32
CALM_TIME = 5  # Seconds after a failed batch before its server gets more requests at once again.
MAX_REDIRECTS = 10
MAX_OTHER_VERSIONS = 32  # Replies in a row, before the file counts as changed and not as served by several mirrors.
MAX_IGNORED_RANGES = 3  # A cache may ignore Range only while it fills, and asking again is cheaper than a download.

_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (408, 429, 500, 502, 503, 504, 509, 520, 521, 522, 523, 524)
_UNSATISFIABLE = 416
_REFUSALS = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError, 410: FileNotFoundError}
_CREDENTIALS = ("headers", "auth", "cookies", "middlewares", "server_hostname")  # aiohttp's names.
_HARMLESS_HEADERS = {"accept", "accept-encoding", "range", "user-agent"}
_ESCAPED_URL = re.compile(r"([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*", re.ASCII)
_MIRROR_ADVICE = 'If mirrors with different ETags serve it, use the address of one, or pass cache="all".'

Reply = Any  # An aiohttp.ClientResponse.


class _OtherVersion(Exception):
    """A reply is of another version: the file has changed, or a mirror with ETags of its own has answered."""


class _Target(NamedTuple):
    url: str
    filesystem: Any
    settings: dict[str, Any]  # For each request.
    process: int


@dataclass
class _Throttle:
    """How many requests a server gets at once. Each failed batch halves that, and calm times raise it again."""

    limit: int = MAX_REQUESTS_IN_FLIGHT
    calm_from: float = 0

    def lower(self) -> None:
        self.limit, self.calm_from = max(self.limit // 2, 1), time.monotonic() + CALM_TIME

    def relax(self) -> None:
        if time.monotonic() >= self.calm_from:
            self.limit = min(self.limit + 1, MAX_REQUESTS_IN_FLIGHT)


_throttles: dict[str, _Throttle] = {}  # By server, since the shards of a dataset share its limit.


@dataclass
class _Batch:
    """What the hooks of one `cat_ranges` share. They run in fsspec's thread."""

    is_stopped: bool = False
    failures: list[BaseException] = field(default_factory=list)
    unmeasured: dict[int, bytes] = field(default_factory=dict)  # The bodies without a Content-Length, by offset.


async def _skip_if_stopped(_session: Any, context: Any, _request: Any) -> None:
    if (batch := context.trace_request_ctx) and batch.is_stopped:
        raise Outage("the request was not sent")


async def _stop_batch(_session: Any, context: Any, request: Any) -> None:
    if batch := context.trace_request_ctx:
        batch.is_stopped = True
        batch.failures.append(request.exception)


async def _drop_headers_for_other_servers(_session: Any, _context: Any, request: Any) -> None:
    """For the redirects that aiohttp follows itself, in a chain of file systems."""
    url = str(request.url)
    if not _is_same_server(url, urljoin(url, request.response.headers.get("Location", ""))):
        for name in {name.lower() for name in request.headers} - _HARMLESS_HEADERS:
            del request.headers[name]


_HOOKS = aiohttp.TraceConfig()
_HOOKS.on_request_redirect.append(_drop_headers_for_other_servers)
_HOOKS.on_request_start.append(_skip_if_stopped)
_HOOKS.on_request_exception.append(_stop_batch)


class HttpFile(RemoteFile):
    """A file whose every reply says which bytes of which version it holds."""

    _target: _Target | None = None
    _unread: Reply = None  # A reply with all of the file, between `start` and `download`.
    _is_encoded = False
    _copy: mmap.mmap | None = None  # All of the file, once the server has stopped sending ranges.

    def _start(self, head_size: int) -> bytes | None:
        """It sends no HEAD request, which a signed URL does not allow."""

        def attempt() -> Reply:
            reply = self._probe((0, head_size) if head_size else None)
            if self.version and _version_of(reply) != self.version:
                with self._closing(reply):
                    self._require_version(reply)
            return reply

        reply = self._persist(attempt)
        version, extent = _version_of(reply), _extent_of(reply)
        self.has_strong_version, self.version_is_time = _has_strong_etag(reply), _etag_is_time(reply)
        # An ETag tells apart only the states of one file. A redirect's host and query often differ at each request.
        self.resource = f"{yarl.URL(self._address()[0], encoded=True).raw_query_string} {reply.url.raw_path}"
        if reply.status == 200:
            self.size, self.version, self._unread = reply.content_length, version, reply
            self._is_encoded = _is_encoded(reply)
            return None
        if head_size and extent and (version or extent[1] == extent[2] <= head_size):
            self.size, self.version = extent[2], version
            return self._probe_range(0, min(head_size, extent[2]), reply)
        # The file is empty, or its size is not known, or no version shows that two ranges belong together.
        with self._closing(reply):
            if not head_size:
                raise OSError(f"{_answer_of(reply)} to a request for the whole file")
        self._start(0)
        if self.size is None and extent and not self._is_encoded:
            self.size = extent[2]
        return None

    def _fetch(self, spans: Sequence[Span]) -> Generator[tuple[int, bytes]]:
        waiting = deque(range(len(spans)))
        while waiting:
            throttle = _throttles.setdefault(yarl.URL(self._current_target().url).raw_authority, _Throttle())
            if self._copy is None and len(waiting) > 1 and throttle.limit > 1:
                count = batch_length(spans[position] for position in islice(waiting, 8 * throttle.limit))
                positions = [waiting.popleft() for _ in range(count)]
                bodies = dict(zip(positions, self._read_batch([spans[at] for at in positions], throttle), strict=True))
                yield from ((position, body) for position, body in bodies.items() if body is not None)
                failed = [position for position, body in bodies.items() if body is None]
                del bodies
                if not failed:
                    continue
                waiting.extendleft(reversed(failed))
            else:
                throttle.relax()
            position = waiting.popleft()
            yield position, self._read_one(*spans[position])

    def _read_batch(self, spans: Sequence[Span], throttle: _Throttle) -> list[bytes | None]:
        """Gives None for each span that is still to be read."""
        target, batch = self._current_target(), _Batch()

        async def prove(reply: Reply) -> None:
            try:
                _require_success(reply)
                first, last = map(int, re.findall(r"\d+", reply.request_info.headers["Range"]))
                if self._prove_range(reply, first) != last + 1 - first:
                    raise OSError("the server sent a range of another length")
                if reply.content_length is None:  # fsspec would read it without a limit.
                    batch.unmeasured[first] = await _read(reply, last + 2 - first)
                    reply.close()
            except BaseException:
                reply.close()
                raise

        starts, ends = [offset for offset, _ in spans], [offset + size for offset, size in spans]
        settings = target.settings | {"raise_for_status": prove, "trace_request_ctx": batch}
        try:
            parts = target.filesystem.cat_ranges(
                [target.url] * len(spans), starts, ends, batch_size=throttle.limit, **settings
            )
        finally:
            batch.is_stopped = True  # After Ctrl-C, fsspec would go on with the rest.
        parts = [batch.unmeasured.get(offset, part) for offset, part in zip(starts, parts, strict=True)]
        bodies = [
            part if isinstance(part, bytes) and len(part) == size else None
            for part, (_, size) in zip(parts, spans, strict=True)
        ]
        if None not in bodies:
            throttle.relax()
        elif not (batch.failures and isinstance(batch.failures[0], _OtherVersion)):
            throttle.lower()
        if asked := [each for each in batch.failures if isinstance(each, Outage) and each.retry_after]:
            Retries().wait(max(asked, key=lambda outage: outage.retry_after))
        return bodies

    def _read_one(self, offset: int, size: int) -> bytes:
        if self._copy is None:
            if (data := self._probe_range(offset, size)) is not None:
                return data
            require_temporary_space(self.size or 0)
            with tempfile.TemporaryFile() as file, transfer_progress(self.size) as advance:
                for chunk in self._download():
                    advance(file.write(chunk))
                file.flush()
                self._copy = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._copy[offset : offset + size]

    def _probe_range(self, offset: int, size: int, first_reply: Reply = None) -> bytes | None:
        """Reads a span, in as many parts as the server likes. Gives None if the server sends only the whole file."""
        replies, parts, ignored = [first_reply] if first_reply else [], [], 0

        def attempt() -> bytes | None:
            with self._closing(replies.pop() if replies else self._probe((offset, size))) as reply:
                if reply.status == 200:
                    self._require_version(reply)
                    return None
                length = self._prove_range(reply, offset)
                if not self.version and length != self.size:
                    return None
                wanted = min(length, size)
                data = self._call(_read, reply, wanted + 1)  # Reaching the end frees the connection for reuse.
                if not data or len(data) > length or (len(data) < wanted and not self.version):
                    raise Outage(f"the server sent {len(data):,} bytes in place of {wanted:,}")
                return data[:wanted]

        while size:
            if part := self._persist(attempt):
                parts.append(part)
                offset, size = offset + len(part), size - len(part)
            elif (ignored := ignored + 1) == MAX_IGNORED_RANGES:
                return None
        return b"".join(parts)

    def _download(self) -> Generator[bytes]:
        reply, self._unread = self._unread, None
        # Where ranges are of no use, a download begins again, and a digest shows that it begins as it did before.
        digest = None if self.version and self.size and not self._is_encoded else hashlib.sha256()
        done = 0

        def resume() -> Reply:
            reply = self._probe((done, self.size - done) if done and self.size and not digest else None)
            try:
                if reply.status != 200:
                    self._prove_range(reply, done)
                    return reply
                self._require_version(reply)
                skipped, again = 0, hashlib.sha256()
                while skipped < done:
                    if not (chunk := self._call(_read, reply, min(CHUNK_SIZE, done - skipped))):
                        raise Outage("the connection was lost during the transfer")
                    skipped += len(chunk)
                    again.update(chunk)
                if digest and again.digest() != digest.digest():
                    raise self.changed()
                return reply
            except BaseException:
                self._close(reply)
                raise

        retries = Retries()
        while True:
            reply = reply or self._persist(resume)
            try:
                while chunk := self._call(_read, reply, CHUNK_SIZE):
                    done, retries = done + len(chunk), Retries()
                    if digest:
                        digest.update(chunk)
                    yield chunk
                if self.size in (None, done):
                    return
                raise Outage(f"the server sent {done:,} bytes in place of {self.size:,}")
            except Outage as outage:
                if done == self.size:
                    return
                retries.wait(outage)
            finally:
                self._close(reply)
                reply = None

    def _prove_range(self, reply: Reply, offset: int) -> int:
        """Requires that a reply holds this version's bytes from `offset` on, and gives their number."""
        self._require_version(reply)
        if (extent := _extent_of(reply)) is None:
            raise Outage("the server has stopped sending parts of the file")
        if extent[0] != offset or reply.content_length not in (None, extent[1] - offset):
            raise OSError("the server sent another part of the file than it was asked for")
        return extent[1] - offset

    def _require_version(self, reply: Reply) -> None:
        if reply.status == _UNSATISFIABLE:
            raise _OtherVersion
        if self.size is not None and _is_encoded(reply) != self._is_encoded:
            raise Outage("the server has stopped sending parts of the file as they are stored")
        version, extent = _version_of(reply), _extent_of(reply)
        size = reply.content_length if reply.status == 200 else extent and extent[2]
        if version == self.version and (size == self.size or None in (size, self.size)):
            return
        if reply.content_type == "text/html" or (self.version and not version):  # As for maintenance, or a login.
            raise Outage("the server sent something else in place of the file")
        raise _OtherVersion

    def _persist(self, attempt: Callable[[], Result]) -> Result:
        """Repeats an attempt through an outage, and until a mirror with this version answers."""
        retries, other_versions = Retries(), 0
        while other_versions < MAX_OTHER_VERSIONS:
            try:
                return attempt()
            except Outage as outage:
                retries.wait(outage)
                is_lost = retries.count % 4 == 0
            except _OtherVersion:
                other_versions, is_lost = other_versions + 1, True
            if is_lost:  # A redirect may now lead to a better place.
                self._target = self._target_at(self._address()[0])
        raise self.changed(_MIRROR_ADVICE)

    def _probe(self, span: Span | None) -> Reply:
        """Sends one request, and gives a reply of 200, 206 or 416 whose body is not yet read."""
        target = self._current_target()
        try:
            return self._follow(target, span)
        except OSError as error:
            if isinstance(error, Outage) or target.url == self._address()[0]:
                raise
        return self._follow(self._target_at(self._address()[0]), span)  # The target's signature may have expired.

    def _follow(self, target: _Target, span: Span | None) -> Reply:
        """Follows redirects one by one, since each target has its own proxy and credentials, which batches need too."""
        for _ in range(MAX_REDIRECTS + 1):
            self._target = target
            reply = self._call(_get, target, span)
            if reply.status in (200, 206, _UNSATISFIABLE):
                return reply
            self._close(reply)
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                _require_success(reply)
            url = urljoin(target.url, quote(reply.headers["Location"], string.punctuation, errors="surrogateescape"))
            if not url.lower().startswith(("http://", "https://")):
                raise OSError("the server redirects to something that is not an HTTP address")
            target = self._target_at(url)
        raise OSError(f"the server redirects more than {MAX_REDIRECTS} times")

    def _call(self, function: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        """Runs a coroutine function in fsspec's thread, and tells an outage from the other errors."""
        try:
            result: Result = fsspec.asyn.sync(self._current_target().filesystem.loop, function, *arguments)
            return result
        except aiohttp.ClientSSLError:
            raise
        except aiohttp.ClientConnectorError as error:
            if self.size is None and not self.version:  # It has never answered, so the address is probably wrong.
                raise ConnectionError(str(error)) from None
            raise Outage(str(error)) from None
        except (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, ConnectionError, TimeoutError) as error:
            raise Outage(f"the connection was lost ({type(error).__name__})") from None
        except aiohttp.ClientHttpProxyError as error:
            kind = Outage if error.status in _BUSY else ConnectionError
            raise kind(f"the proxy answered {error.status}") from None
        except aiohttp.ClientResponseError:  # Its text quotes the reply, which may hold a signed address.
            raise OSError("the server's reply is not valid HTTP") from None

    def _close(self, reply: Reply) -> None:
        if not reply.closed:
            self._current_target().filesystem.loop.call_soon_threadsafe(reply.close)

    @contextmanager
    def _closing(self, reply: Reply) -> Iterator[Reply]:
        try:
            yield reply
        finally:
            self._close(reply)

    def _current_target(self) -> _Target:
        target = self._target
        if target is None or target.process != os.getpid():
            target = self._target = self._target_at(target.url if target else self._address()[0])
        return target

    def _address(self) -> tuple[str, dict[str, str]]:
        """Gives the URL as it is sent, and the header that its user and password become."""
        options = _with_configuration(self._storage_options)
        url = yarl.URL(self._url, encoded=options.get("encoded", _is_escaped(self._url)))
        if options.get("params"):
            url = url.update_query(options["params"])
        if url.raw_user is None and url.raw_password is None:
            return str(url), {}
        login = base64.b64encode(unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}"))
        return str(url.with_user(None)), {"Authorization": f"Basic {login.decode()}"}

    def _target_at(self, url: str) -> _Target:
        """Configures fsspec's client for an address. Only the server that the user has named gets credentials."""
        home, login = self._address()
        options = _with_configuration(self._storage_options)
        client = dict(options.get("client_kwargs") or {})
        headers = {**login, **(client.pop("headers", None) or {}), **(options.get("headers") or {})}
        for name in _CREDENTIALS:  # A session would send its own with every request.
            if name in client:
                options.setdefault(name, client.pop(name))
        # A server that compresses all the same is treated as holding a compressed file, within the same limit.
        settings: dict[str, Any] = {"allow_redirects": False, "auto_decompress": False, "params": None}
        if not _is_same_server(home, url):
            settings |= {name: None for name in _CREDENTIALS if name in options}
            headers = {name: value for name, value in headers.items() if name.lower() in _HARMLESS_HEADERS}
            options.pop("get_client", None)  # Its session may hold credentials too.
        settings["headers"] = headers | {"Accept-Encoding": "identity"}
        if not {"proxy", "trust_env"} & {*options, *client}:
            settings["proxy"] = _proxy_for(url)
        filesystem = fsspec.filesystem("http", **options | {"client_kwargs": _with_hooks(client), "encoded": True})
        keep_across_forks(filesystem)
        return _Target(url, filesystem, settings, os.getpid())


class ChainedFile(FsspecFile):
    """A chain of file systems that ends at a server, such as `zip://a.t7::https://...`. fsspec makes its requests."""

    def _last_link(self) -> tuple[str, str, dict[str, Any]]:
        """Gives its scheme, its URL and its options."""
        match = re.search(r"::((https?)://.*)", self._url, re.DOTALL)
        assert match is not None
        return match[2], match[1], _with_configuration(self._storage_options.get(match[2], {}))

    def _fsspec_options(self) -> Mapping[str, Any]:
        scheme, url, options = self._last_link()
        client = {"trust_env": bool(_proxy_for(url)), "requote_redirect_url": False}
        client = _with_hooks(client | (options.get("client_kwargs") or {}))
        return {**self._storage_options, scheme: {"encoded": _is_escaped(url), **options, "client_kwargs": client}}

    def _reworded(self, error: BaseException) -> Exception:
        """fsspec calls a server that is down a missing file, and zipfile calls it damage, so a probe has the say."""
        try:
            HttpFile(*self._last_link()[1:]).start(1)
        except OSError as cause:
            return OSError(cause.errno, cause.strerror, self.name)
        return super()._reworded(error)


def _with_hooks(client: Mapping[str, Any]) -> dict[str, Any]:
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=READ_TIMEOUT)
    return {"timeout": timeout, **client, "trace_configs": [*(client.get("trace_configs") or ()), _HOOKS]}


def _with_configuration(options: Mapping[str, Any]) -> dict[str, Any]:
    return {**fsspec.config.conf.get("http", {}), **fsspec.config.conf.get("https", {}), **options}


def _is_escaped(url: str) -> bool:
    """Whether a URL can be sent as it is. Escaping a signed one afresh can void its signature."""
    return bool(_ESCAPED_URL.fullmatch(url))


def _is_same_server(home: str, other: str) -> bool:
    first, second = ((url.scheme, (url.raw_host or "").lower(), url.port) for url in map(yarl.URL, (home, other)))
    return first == second or (first, second) == (("http", first[1], 80), ("https", first[1], 443))


def _proxy_for(url: str) -> str | None:
    """aiohttp's `trust_env` would look in a thread for each request, and also send the passwords of ~/.netrc."""
    parsed = yarl.URL(url)
    proxy = urllib.request.getproxies().get(parsed.scheme)
    if not proxy or urllib.request.proxy_bypass(f"{parsed.raw_host}:{parsed.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _get(target: _Target, span: Span | None) -> Reply:
    settings = target.filesystem.kwargs | target.settings | {"raise_for_status": False}
    if span:
        settings["headers"] = settings["headers"] | {"Range": f"bytes={span[0]}-{span[0] + span[1] - 1}"}
    session = await target.filesystem.set_session()
    return await session.get(target.filesystem.encode_url(target.url), **settings)


async def _read(reply: Reply, size: int) -> bytes:
    """Gives fewer than `size` bytes only where the body ends or breaks off. After a break, the next call raises."""
    chunks = [await reply.content.read(size)]
    with suppress(aiohttp.ClientError, OSError):
        while chunks[-1] and (size := size - len(chunks[-1])):
            chunks.append(await reply.content.read(size))
    return b"".join(chunks)


def _require_success(reply: Reply) -> None:
    if reply.status in _BUSY:
        wait = _retry_after(reply)
        raise Outage(f"{_answer_of(reply)}, and asks to wait {wait:,.0f} s" if wait else _answer_of(reply), wait)
    if reply.status not in (200, 206):
        raise _REFUSALS.get(reply.status, OSError)(_answer_of(reply))


def _answer_of(reply: Reply) -> str:
    return f"the server answered {reply.status} {reply.reason or ''}".strip()


def _retry_after(reply: Reply) -> float:
    """Gives the seconds that Retry-After asks for. A date counts from the server's own clock."""
    text = reply.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", text):
        return float(text)
    then, now = parsedate_tz(text), parsedate_tz(reply.headers.get("Date", ""))
    with suppress(ValueError, OverflowError):
        if then:
            return max(mktime_tz(then) - (mktime_tz(now) if now else time.time()), 0)
    return 0


def _version_of(reply: Reply) -> str:
    return str(reply.headers.get("ETag", "").removeprefix("W/") or reply.headers.get("Last-Modified", ""))


def _etag_is_time(reply: Reply) -> bool:
    """nginx and Apache make an ETag of the file's size and its time, in seconds or microseconds."""
    numbers = [int(part, 16) for part in re.findall("[0-9a-f]{1,20}", reply.headers.get("ETag", ""))]
    with suppress(ValueError, OverflowError):
        if modified := parsedate_tz(reply.headers.get("Last-Modified", "")):
            return any(mktime_tz(modified) in (number, number // 10**6) for number in numbers if number)
    return False


def _has_strong_etag(reply: Reply) -> bool:
    """nginx makes its ETag of the file's time in whole seconds, so a file that is that new may change under it."""
    etag = reply.headers.get("ETag", "W/")
    modified, now = (parsedate_tz(reply.headers.get(name, "")) for name in ("Last-Modified", "Date"))
    with suppress(ValueError, OverflowError):
        if modified and now and f"{mktime_tz(modified):x}-" in etag and mktime_tz(now) - mktime_tz(modified) < 2:
            return False
    return bool(etag) and not etag.startswith("W/")


def _is_encoded(reply: Reply) -> bool:
    return "gzip" in reply.headers.get("Content-Encoding", "")


def _extent_of(reply: Reply) -> tuple[int, int, int] | None:
    """Gives the start and the end of the part of the file that the body is, and the file's size."""
    match = re.fullmatch(r"bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18})", reply.headers.get("Content-Range", ""))
    if reply.status != 206 or match is None or _is_encoded(reply):
        return None
    first, last, size = map(int, match.groups())
    return (first, last + 1, size) if first <= last < size else None
