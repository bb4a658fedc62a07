"""Chooses among a file's trials, when none is plainly one whole value. The choice is a *verdict*."""

from collections.abc import Sequence
from typing import NamedTuple

from .._base.errors import T7Error
from .._base.options import Options
from .._format.cursor import FaultKind
from .._read.detect import HEAD_SIZE, Trial, trials
from .._sources.source import Source
from .accept import accept_leftovers, accept_whole, refuse_doubtful_width, several_objects_error
from .explain import unrecognised_error
from .line_ends import with_unix_line_ends
from .widths import may_be_upper_half


class Verdict(NamedTuple):
    trial: Trial  # In the file's dialect. If it failed, the values before its failure are still sound.
    warning: str | None = None
    rivals: Sequence[Trial] = ()  # The other trials, which may help to explain a failure.
    error: T7Error | None = None  # Why the values of the first object index are not all that was asked for.
    advice_if_cut: str = ""  # Why `partial=True` has kept nothing.


def judge_first(source: Source, tried: list[Trial], options: Options) -> Verdict:
    """The verdict on the file's first value, from what `detect` has tried."""
    if not tried:
        raise unrecognised_error(source, options)
    tried = _or_with_unix_line_ends(tried, options)
    if tried[-1].is_whole:
        refuse_doubtful_width(tried[-1], tried, options)
        return Verdict(accept_whole(tried[-1], options))
    if readable := [trial for trial in tried if trial.failure is None]:
        everything = _choose_for_all(trials(readable[0].source, tried[0].dialect, options, "restarted"), options).trial
        # A cut-off 8-byte file often begins like a 4-byte one, so only the default may leave bytes unexplained.
        first = Trial(everything.source, everything.dialect, options) if everything.is_whole else tried[0]
        if first.failure is None:
            warning = accept_leftovers(first, everything, options)
            error = several_objects_error(first, everything) if options.objects == "only" else None
            return Verdict(first, warning, error=error)
    return Verdict(_most_plausible(tried), rivals=tried)


def judge_all(source: Source, tried: list[Trial], options: Options) -> Verdict:
    """The verdict on all of the file's values, from what `detect` has tried."""
    if not tried:
        raise unrecognised_error(source, options)
    verdict = _choose_for_all(tried, options)
    trial = verdict.trial
    if not trial.is_whole:
        return verdict
    accept_whole(trial, options)
    if len(trial.object_indexes) == 1 or not Trial(trial.source, trial.dialect, options, "continued").is_whole:
        return Verdict(trial)
    offset = trial.object_indexes[0].end
    message = (
        f"{source.name} reads in two ways from offset {offset:,} on: as files joined end to end, and as one file that "
        "writes its first object again. If files were joined, load the bytes from there on separately. If not, "
        "t7fast.compat.torchfile.T7Reader reads one object after another."
    )
    return Verdict(trial, error=T7Error(message, offset))


def _choose_for_all(restarted: list[Trial], options: Options) -> Verdict:
    source, dialect = restarted[0].source, restarted[0].dialect
    tried = _or_with_unix_line_ends(restarted, options)
    if not tried[-1].is_whole and any(len(trial.object_indexes) > 1 for trial in tried):
        tried = tried + _or_with_unix_line_ends(trials(source, dialect, options, "continued"), options)
    first, last = tried[0], tried[-1]
    # With 4-byte longs, the rest of a cut-off 8-byte file can read as further scalars.
    is_cut_off = first.ran_out and last.root_count > first.root_count + 1 and last.object_count <= first.object_count
    is_sound = last.is_whole and not (is_cut_off and last.dialect.long_size == 4)
    chosen = last if is_sound else _most_plausible(tried)
    refuse_doubtful_width(chosen, tried, options)
    is_narrower = chosen.dialect.long_size < first.dialect.long_size and chosen.root_count > first.root_count
    if not is_sound and is_narrower and first.failure is not None and may_be_upper_half(chosen, first, options):
        chosen = first  # The further values of the other may be shifted.
    return Verdict(chosen, rivals=tried)


def _or_with_unix_line_ends(tried: list[Trial], options: Options) -> list[Trial]:
    """The same trials; or for an ascii file that fails at a CR, those without its CRs if they get as far."""
    source, dialect, failure = tried[0].source, tried[0].dialect, tried[0].failure
    if failure is None or tried[-1].is_whole or not dialect.ascii or source.had_crlf:
        return tried
    if b"\r" not in source.memory.read(failure.offset, HEAD_SIZE):
        return tried
    retried = trials(with_unix_line_ends(source, options), dialect, options, tried[0].extent)
    return retried if retried[-1].is_whole or retried[0].object_count >= tried[0].object_count else tried


def _most_plausible(tried: list[Trial]) -> Trial:
    """The failed trial that was probably in the right dialect: it met the most objects, or just ran out of bytes."""

    def plausibility(trial: Trial) -> tuple[int, int]:
        assert trial.failure is not None
        rank = {FaultKind.TOO_OLD: 2, FaultKind.TRUNCATED: 1}.get(trial.failure.kind, 0)
        return trial.object_count, 3 if trial.ran_out else rank

    return max((trial for trial in tried if trial.failure is not None), key=plausibility)
