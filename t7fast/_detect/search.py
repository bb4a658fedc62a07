"""Settles which dialect a file is in. Nothing in the file records it, so the scan that accounts for it decides."""

from collections.abc import Sequence
from typing import NamedTuple

from .._base.forks import no_fork
from .._base.options import Options
from .._format.dialects import Dialect, guess_dialect
from .._sources.line_ends import with_unix_line_ends
from .._sources.source import Source
from .accept import accept_leftovers, accept_whole
from .trials import Extent, Trial, most_plausible, trials

HEAD_SIZE = 64


class Verdict(NamedTuple):
    trial: Trial  # In the file's dialect. If it failed, the values before its failure are still sound.
    warning: str | None = None
    rivals: Sequence[Trial] = ()  # The other trials, which may help to explain a failure.


def detect_first(source: Source, options: Options) -> Verdict:
    """Scans the file's first value."""
    tried = _search(source, _first_guess(source, options), options, "first")
    if tried[-1].is_whole:
        return Verdict(accept_whole(tried[-1], options))
    if readable := [trial for trial in tried if trial.failure is None]:
        everything = _scan_all(readable[0].source, tried[0].dialect, options).trial
        # A cut-off 8-byte file often begins like a 4-byte one, so only the default may leave bytes unexplained.
        first = Trial(everything.source, everything.dialect, options) if everything.is_whole else tried[0]
        if first.failure is None:
            return Verdict(first, accept_leftovers(first, everything, options))
    return Verdict(most_plausible(tried), rivals=tried)


def detect_all(source: Source, options: Options) -> Verdict:
    """Scans all of the file's values."""
    verdict = _scan_all(source, _first_guess(source, options), options)
    trial = verdict.trial
    if not trial.is_whole:
        return verdict
    accept_whole(trial, options)
    is_ambiguous = len(trial.directories) > 1 and Trial(trial.source, trial.dialect, options, "continued").is_whole
    warning = (
        f"{source.name} reads both as {len(trial.directories)} files joined end to end, which was assumed, "
        "and as one file that writes its first object again."
    )
    return Verdict(trial, warning if is_ambiguous else None)


def _scan_all(source: Source, dialect: Dialect, options: Options) -> Verdict:
    tried = _search(source, dialect, options, "restarted")
    if not tried[-1].is_whole and any(len(trial.directories) > 1 for trial in tried):
        tried += _search(source, dialect, options, "continued")
    first, last = tried[0], tried[-1]
    # With 4-byte longs, the rest of a cut-off 8-byte file can read as further scalars.
    is_cut_off = first.ran_out and last.root_count > first.root_count + 1 and last.object_count <= first.object_count
    is_sound = last.is_whole and not (is_cut_off and last.dialect.long_size == 4)
    return Verdict(last if is_sound else most_plausible(tried), rivals=tried)


def _search(source: Source, dialect: Dialect, options: Options, extent: Extent) -> list[Trial]:
    tried = trials(source, dialect, options, extent)
    failure = tried[0].failure
    if failure is None or tried[-1].is_whole or not dialect.ascii or source.had_crlf:
        return tried
    if b"\r" not in source.memory.read(failure.offset, HEAD_SIZE):
        return tried
    retried = trials(with_unix_line_ends(source, options), dialect, options, extent)
    return retried if retried[-1].is_whole or retried[0].object_count >= tried[0].object_count else tried


def _first_guess(source: Source, options: Options) -> Dialect:
    dialect = guess_dialect(source.memory.read(0, HEAD_SIZE), options.int_size)  # Unwrapping has peeked at it.
    if dialect is None:
        with no_fork:
            from .explain import unrecognised_error

        raise unrecognised_error(source, options)
    if (options.byteorder or options.long_size) and not dialect.ascii:
        dialect = dialect._replace(byteorder=options.byteorder or dialect.byteorder, long_size=options.long_size or 8)
    return dialect
