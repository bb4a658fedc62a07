"""The door for whatever is not plainly a local Torch7 file: compression, archives, paths into them, and URLs."""

from __future__ import annotations

import errno
import os
import re
from typing import TYPE_CHECKING, Any

from .._base.files import PATH_TYPES, FilePath, Readable, is_url, name_of, url_start
from .._base.options import Options
from .._sources.descriptors import READ_FLAGS
from .._sources.memory import Memory
from .._sources.origin import Origin
from .._sources.source import Source, memory_of, open_local, open_stream
from .archives import Archive, KeptArchives, cached_archive
from .compression import MAX_LAYERS, decompressed

if TYPE_CHECKING:
    from .._sources.source import Use

__all__ = ["Archive", "KeptArchives", "decompressed", "open_as_it_is", "open_source", "split_local", "unwrap"]

# A server cannot be asked cheaply which step of a URL is a file, so the suffix tells.
_INTO_ARCHIVE = r"(?i)([\w:+.-]+://[^?#]*?[^/?#]\.(?:zip|tgz|tbz2?|txz|tar(?:\.gz|\.bz2|\.xz)?))/([^?#]+)(.*)"


def open_source(file: Any, opened: tuple[Memory, Origin] | None, options: Options, use: Use) -> Source:
    """The Torch7 file in what has been `opened`; or, if nothing could be, at the path or the URL `file`."""
    return unwrap(*(opened or open_as_it_is(file, options, use)), options, use)


def unwrap(memory: Memory, origin: Origin, options: Options, use: Use) -> Source:
    """Without compression, and out of an archive with one Torch7 file. One with none is left for detection to name."""
    for _ in range(MAX_LAYERS):
        memory, origin = decompressed(memory, origin, options, is_shared=use == "share")
        if (archive := Archive.of(memory, origin)) is None:
            break
        if (member := archive.open_only(options, use)) is None:
            break
        memory, origin = memory_of(member, options, use), member
    return Source(memory, origin)


def open_as_it_is(path: FilePath | Readable, options: Options, use: Use) -> tuple[Memory, Origin]:
    """The bytes of a stream, or those at a URL or a path, which may go on into an archive."""
    if not isinstance(path, PATH_TYPES):
        return open_stream(path, options, use)
    if is_url(path):
        origin = _open_url(path, options, use)
    elif (opened := open_local(path, options, use)) is not None:
        return opened
    else:
        origin = _open_local_member(path, options, use)
    return memory_of(origin, options, use), origin


def _open_local_member(path: FilePath, options: Options, use: Use) -> Origin:
    if (split := split_local(os.fsdecode(path))) is not None:
        file, inside = split
        archive = cached_archive((file, os.path.abspath(file)), options, lambda: open_as_it_is(file, options, "share"))
        if archive is not None:
            return archive.open(inside, options, use)
    raise _why_unopened(path)


def split_local(path: str) -> tuple[str, str] | None:
    """The regular file that stands where a path needs a folder, and the rest of the path."""
    steps = []
    while (parent := os.path.dirname(path)) not in ("", path):
        steps.append(os.path.basename(path))
        if os.path.exists(path := parent):
            return (path, "/".join(reversed(steps))) if os.path.isfile(path) else None
    return None


def _why_unopened(path: FilePath) -> OSError:
    """The error for a path that leads to no file."""
    if os.path.isdir(path):
        reason = os.strerror(errno.EISDIR)
        if os.path.isfile(os.path.join(os.fsdecode(path), "data.mdb")):
            reason += ", and an LMDB database. Open it with the lmdb package, and give each value to t7fast.loads"
        return IsADirectoryError(errno.EISDIR, reason, os.fspath(path))
    try:
        os.close(os.open(path, READ_FLAGS))
    except OSError as error:
        if url_start(os.fsdecode(path)) is None:
            return error
        # The system's error holds the URL in full.
        return OSError(error.errno, f"{error.strerror} (pass a URL as a str, and whole)", name_of(path))
    return FileNotFoundError(errno.ENOENT, "It was not there a moment ago", name_of(path))


def _open_url(url: str, options: Options, use: Use) -> Origin:
    """A query belongs to the archive that the URL goes into."""
    from urllib.parse import unquote

    from .._remote.origin import open_url  # It imports asyncio, which takes longer than most loads.

    def open_outer() -> tuple[Memory, Origin]:
        origin = open_url(outer, options, wants_all=False)
        return memory_of(origin, options, "browse"), origin

    is_web = url.lower().startswith(("http://", "https://"))
    start = url.index("/", url.index("://") + 3) if is_web and url.count("/") > 2 else 0  # A host may end in .zip.
    if (match := re.fullmatch(_INTO_ARCHIVE, url)) is None or match.end(1) <= start:
        return open_url(url, options, wants_all=use == "load")
    outer, inside = match[1] + match[3], unquote(match[2]) if is_web else match[2]
    refusal = None
    try:
        archive = cached_archive((outer, repr(options.storage_options)), options, open_outer)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:  # It may be a folder with such a name.
        archive, refusal = None, error if isinstance(error, PermissionError) else None
    if archive is not None:
        return archive.open(inside, options, use)
    try:
        return open_url(url, options, wants_all=use == "load")
    except FileNotFoundError as error:
        raise refusal or error from None
