"""Works out why a file did not scan, or whether one that did can be trusted. Imported only when needed."""

import re
from collections.abc import Iterator, Sequence

from . import _foreign
from ._attempt import Attempt
from ._dialects import Dialect, guess_dialect
from ._errors import NotT7Error, T7Error, TruncatedError
from ._messages import to_error
from ._options import Options
from ._paths import printable
from ._source import Source
from ._unwrap import with_unix_line_ends

SAMPLE_SIZE = 16 << 20
LOST_STEP = ("unexpected value", "unexpected text")

_TEXT_MODE = "a text-mode transfer (FTP in ASCII mode, git's autocrlf, an editor)"
_COPY_AGAIN = "Copy the original again in binary mode."


def unrecognised_error(source: Source, options: Options) -> T7Error:
    """For a file that does not begin with a type tag."""
    description = _foreign.identify(source.memory)
    if source.cut_short and (description is None or source.memory.size == 0):
        return _cut_archive_error(source)
    other = guess_dialect(source.memory.read(0, 64), 12 - options.int_size)
    if description is None and other is not None and (working := _options_that_work(source, other, options)):
        return T7Error(f"{source.name} does not begin with a type tag of {options.int_size} bytes. {working}", 0)
    unknown = f"in an unknown format that begins {source.memory.read(0, 8).hex(' ')}, and not with a tag from 0 to 8."
    return _not_t7(source, description or _foreign.guess(source.memory) or unknown)


def scan_error(attempt: Attempt, options: Options, others: Sequence[Attempt] = ()) -> T7Error:
    failure, source = attempt.failure, attempt.source
    assert failure is not None
    if description := _foreign.identify(source.memory):
        return _not_t7(source, description)
    if working := _options_that_work(source, attempt.dialect, options):
        error = to_error(failure, source, attempt.directory)
        return T7Error(f"{source.name} does not read as {attempt.dialect.format}. {working}", error.offset, error.path)
    only_began_like_ascii = attempt.dialect.ascii and attempt.object_count == 0 and failure.kind in LOST_STEP
    has_class = re.search(rb"[\r\n]V \d", source.memory.read(0, 64)) is not None
    if (
        only_began_like_ascii
        and not has_class
        and not _has_bare_returns(source)
        and (description := _foreign.guess(source.memory))
    ):
        return _not_t7(source, description)
    return to_error(failure, source, attempt.directory, " ".join(_causes(attempt, others)))


def check_end(attempt: Attempt, options: Options) -> None:
    """Refuse a file that scanned to its end but is damaged all the same."""
    source, directory = attempt.source, attempt.directory
    if source.cut_short:
        raise _cut_archive_error(source)
    # Each CR that was added to the last value pushes a byte out of it, and those bytes can pass for padding.
    padding = source.memory.read(directory.end, 64)
    undone = _undo_expansion(attempt, options) if padding else None
    if undone is None or undone.directory.end != undone.source.memory.size:
        return
    # A string with a CRLF in it, and then the NUL that torch.serialize adds, is likelier than that.
    start = directory.final_storage()
    if padding != b"\0" or (start is not None and re.compile(b"\r\n").search(source.memory, start)):
        raise _text_mode_error(source, directory.end)


def check_leftovers(first: Attempt, everything: Attempt, options: Options) -> str:
    """Refuse a first value that the data after it discredits, or else return the warning about that data."""
    source, end = first.source, first.directory.end
    if source.cut_short:
        raise _cut_archive_error(source)
    if working := _options_that_work(source, first.dialect, options, guessed_ints=False):
        raise T7Error(f"{source.name} has bytes left over when it is read as {first.dialect.format}. {working}", end)
    if _undo_expansion(first, options):
        raise _text_mode_error(source, end)
    if not everything.is_whole and first.object_count == 0:
        is_nil = source.memory.read(0, end).strip(b"\0 \r\n") in (b"", b"0")
        if description := _foreign.identify(source.memory) or (is_nil and _foreign.guess(source.memory)):
            raise _not_t7(source, description)
        if is_nil:
            raise _not_t7(source, "in an unknown format that begins with zeros.")
    message = f"{source.name} has {source.memory.size - end:,} bytes after its first object"
    if everything.is_whole:
        message += f", and {everything.root_count:,} objects in all. Use load_all to read them."
    else:
        message += ", which are damaged or are not objects. load_all reads as many as are intact."
    return " ".join([message, *_unknown_classes(first)])


def _not_t7(source: Source, description: str) -> NotT7Error:
    wrapped = f"inside its {source.compression} compression, " if source.compression else ""
    return NotT7Error(f"{source.name} is not a Torch7 file: {wrapped}it is {description}", 0)


def _cut_archive_error(source: Source) -> TruncatedError:
    return TruncatedError(
        f"{source.name} is truncated: its {source.compression} stream needs more bytes, and ends after yielding "
        f"{source.memory.size:,}. The download or the save did not finish.",
        source.memory.size,
    )


def _text_mode_error(source: Source, offset: int) -> T7Error:
    return T7Error(
        f"{source.name} is a binary file with a CR before every LF: {_TEXT_MODE} damaged it. {_COPY_AGAIN}", offset
    )


def _options_that_work(source: Source, dialect: Dialect, options: Options, guessed_ints: bool = True) -> str | None:
    """A sentence that names the options with which the file is whole, if the given ones are what is wrong."""
    if dialect.ascii:
        return None
    given = {"long_size": options.long_size, "byteorder": options.byteorder, "int_size": options.int_size}
    for int_size in (options.int_size, 12 - options.int_size) if guessed_ints else (options.int_size,):
        guess = guess_dialect(source.memory.read(0, 64), int_size)
        for candidate in [] if guess is None else [guess, guess._replace(long_size=4)]:
            changes = [f"{name}={getattr(candidate, name)!r}" for name, value in given.items()
                       if value not in (None, getattr(candidate, name))]  # fmt: skip
            attempt = Attempt(source, candidate, options) if changes else None
            # The width of ints is a far-fetched cause, and a lone scalar is no evidence for it.
            if attempt and attempt.is_whole and (attempt.object_count or int_size == options.int_size):
                return f"It reads in full with {' and '.join(changes)}."
    return None


def _causes(attempt: Attempt, others: Sequence[Attempt]) -> Iterator[str]:
    failure, source = attempt.failure, attempt.source
    assert failure is not None
    if failure.kind in ("too old", "changed") or failure.what in ("depth", "classes"):
        return
    if attempt.root_count and attempt.object_count:
        whole = "the first object" if attempt.root_count == 1 else f"the first {attempt.root_count:,} objects"
        yield f"That is after {whole}, which load_all reads."
    if _looks_expanded(attempt):
        yield f"Every LF in this binary file follows a CR, so {_TEXT_MODE} probably damaged it. {_COPY_AGAIN}"
    elif failure.kind == "truncated":
        if _may_have_shrunk(attempt):
            yield f"Since so little is missing, {_TEXT_MODE} may also have removed its CRs."
        elif failure.what != "data":
            yield from _unknown_classes(attempt)
    elif not source.memory.read(failure.offset, 64).strip(b"\0") and source.memory.size - failure.offset >= 64:
        yield "The bytes from there on are zeros, as a download or a save leaves them when it does not finish."
    elif failure.kind in LOST_STEP or failure.kind == "over limit":
        yield from _unknown_classes(attempt)
        if _has_bare_returns(source) and attempt.dialect.ascii:
            yield "Its lines end in CR alone, which cannot be undone reliably; get the original."
        elif attempt.dialect.ascii:
            yield "An editor or a change of line ends or encoding may have damaged the file; get the original."
        else:
            yield f"The file may be damaged, and {_TEXT_MODE} is a common cause. {_COPY_AGAIN}"
    for other in others:
        if other.failure is None and other.dialect.long_size == 4 and other.object_count > attempt.object_count:
            yield "With long_size=4 its first object does read, and leaves bytes over."
            return


def _unknown_classes(attempt: Attempt) -> Iterator[str]:
    names = [printable(name, 80) for name in attempt.directory.unknown_classes()[:3]]
    if names:
        earlier = f" (and before it {', '.join(names[1:])})" if names[1:] else ""
        yield (
            f"The last class that t7fast does not know was {names[0]}{earlier}. If it has a write method of its own, "
            f"describe what that writes with t7fast.register_class({names[0]!r}, layout=[...])."
        )


def _has_bare_returns(source: Source) -> bool:
    return re.match(rb"\d\r\d", source.memory.read(0, 3)) is not None


def _looks_expanded(attempt: Attempt) -> bool:
    """Whether a binary file has LFs, and a CR before each."""
    memory = attempt.source.memory
    if attempt.dialect.ascii or re.compile(rb"\n(?<!\r\n)").search(memory, 0, SAMPLE_SIZE):
        return False
    return re.compile(b"\r\n").search(memory, 0, SAMPLE_SIZE) is not None


def _undo_expansion(attempt: Attempt, options: Options) -> Attempt | None:
    """The scan of such a file without those CRs, if that makes it whole."""
    if not _looks_expanded(attempt):
        return None
    undone = Attempt(with_unix_line_ends(attempt.source, options), attempt.dialect, options)
    return undone if undone.is_whole else None


def _may_have_shrunk(attempt: Attempt) -> bool:
    failure, memory = attempt.failure, attempt.source.memory
    assert failure is not None
    missing = failure.offset + failure.found * failure.bound - memory.size
    if attempt.dialect.ascii or failure.what != "data" or missing > 16 + memory.size // 1000:
        return False
    sample = memory.read(0, SAMPLE_SIZE)
    return b"\n" in sample and b"\r\n" not in sample
