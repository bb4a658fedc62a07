"""Settles which dialect a file is in. Nothing in the file records it, so the scan that accounts for it decides."""

import warnings

from ._attempt import Attempt, Extent, attempts, most_plausible
from ._dialects import Dialect, guess_dialect
from ._errors import T7Warning
from ._options import Options
from ._source import Source

HEAD_SIZE = 64


def scan_first(source: Source, options: Options, stacklevel: int | None = 3) -> Attempt:
    """A successful scan of the file's first value. Warns if more data follows, unless `stacklevel` is None."""
    source, dialect = _identify(source, options)
    likeliest = Attempt(source, dialect, options)
    if likeliest.failure is None and likeliest.directories[0].end == source.memory.size and not source.cut_short:
        return likeliest
    tried = _search(source, dialect, options, "first", likeliest)
    if tried[-1].is_whole and tried[-1].directory.end == tried[-1].source.memory.size and not source.cut_short:
        return tried[-1]

    from . import _diagnose

    if tried[-1].is_whole:
        _diagnose.check_end(tried[-1], options)
        return tried[-1]
    if readable := [attempt for attempt in tried if attempt.failure is None]:
        everything = _scan_all(readable[0].source, readable[0].dialect, options)
        # A cut-off 8-byte file often begins like a 4-byte one, so only the default may leave bytes unexplained.
        first = Attempt(everything.source, everything.dialect, options) if everything.is_whole else tried[0]
        if first.failure is None:
            message = _diagnose.check_leftovers(first, everything, options)
            if stacklevel is not None:
                warnings.warn(message, T7Warning, stacklevel=stacklevel)
            return first
    raise _diagnose.scan_error(most_plausible(tried), options, tried)


def scan_all(source: Source, options: Options) -> Attempt:
    """A scan of all of the file's values. If it is not whole, the values before its failure are still sound."""
    attempt = _scan_all(*_identify(source, options), options)
    if attempt.is_whole:
        from ._diagnose import check_end

        check_end(attempt, options)
    if attempt.is_whole and len(attempt.directories) > 1:
        other = Attempt(attempt.source, attempt.dialect, options, "continued")
        if other.is_whole:
            message = (
                f"{source.name} reads both as {len(attempt.directories)} files joined end to end, which was assumed, "
                "and as one file that writes its first object again."
            )
            warnings.warn(message, T7Warning, stacklevel=3)
    return attempt


def _scan_all(source: Source, dialect: Dialect, options: Options) -> Attempt:
    tried = _search(source, dialect, options, "restarted")
    if not tried[-1].is_whole and any(len(attempt.directories) > 1 for attempt in tried):
        tried += _search(source, dialect, options, "continued")
    first, last = tried[0], tried[-1]
    # With 4-byte longs, the rest of a cut-off 8-byte file can read as further scalars.
    is_cut_off = first.ran_out and last.root_count > first.root_count + 1 and last.object_count <= first.object_count
    return last if last.is_whole and not (is_cut_off and last.dialect.long_size == 4) else most_plausible(tried)


def _search(
    source: Source, dialect: Dialect, options: Options, extent: Extent, done: Attempt | None = None
) -> list[Attempt]:
    tried = list(attempts(source, dialect, options, extent, done))
    failure = tried[0].failure
    if failure is None or tried[-1].is_whole or not dialect.ascii or source.had_crlf:
        return tried
    if b"\r" not in source.memory.read(failure.offset, HEAD_SIZE):
        return tried

    from ._unwrap import with_unix_line_ends

    retried = list(attempts(with_unix_line_ends(source, options), dialect, options, extent))
    return retried if retried[-1].is_whole or retried[0].object_count >= tried[0].object_count else tried


def _identify(source: Source, options: Options) -> tuple[Source, Dialect]:
    """The file without any compression, and the dialect to try first."""
    head = source.memory.peek(0, HEAD_SIZE)
    dialect = guess_dialect(head, options.int_size)
    if dialect is None:
        from ._unwrap import decompress_all

        source = decompress_all(source, options)
        dialect = guess_dialect(source.memory.peek(0, HEAD_SIZE), options.int_size)
    if dialect is None:
        from ._diagnose import unrecognised_error

        raise unrecognised_error(source, options)
    if (options.byteorder or options.long_size) and not dialect.ascii:
        dialect = dialect._replace(byteorder=options.byteorder or dialect.byteorder, long_size=options.long_size or 8)
    return source, dialect
