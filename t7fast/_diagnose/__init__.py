"""The door for a file that is not plainly one whole value: why it does not read, or whether it can be trusted.

`verdicts` chooses among the trials, `accept` refuses one that passed but may be misread, and `explain` words a failure.
"""

from .._base.errors import T7Error, TruncatedError, partial_advice, warn_caller
from .._base.options import Options
from .._base.text import spell_path
from .._format.cursor import Failure, FaultKind
from .._read.detect import Trial, trials
from .._read.document import Document
from .._scan.object_index import ObjectIndex
from .._sources.source import Source
from .accept import refuse_misread_before_damage, refuse_misread_classes
from .explain import describe_failure, is_cut, likely_causes, misreading_error, salvageable
from .verdicts import Verdict, judge_all, judge_first


def first_value(source: Source, tried: list[Trial], options: Options, quiet: bool) -> Document:
    """Finish `read_document`."""
    return first_document(judge_first(source, tried, options), options, quiet)


def all_values(
    source: Source, tried: list[Trial], options: Options, parse_text: bool, quiet: bool
) -> tuple[Document, T7Error | None]:
    """Finish `read_all`."""
    return whole_document(judge_all(source, tried, options), options, parse_text, quiet)


def further_value(
    document: Document, offset: int, first_record: int, failure: Failure | None, is_width_known: bool
) -> Document:
    """Finish `read_further`, which has scanned the value at `offset` into the records from `first_record` on."""
    source, options = document.source, document.options
    if failure is None:
        refuse_misread_classes(source, [document.object_index], "bare values", first_record=first_record)
        return document
    for trial in () if is_width_known else trials(source, document.dialect, options, (*document.roots, offset)):
        if trial.failure is None:
            refuse_misread_classes(source, trial.object_indexes, "bare values")
            return _document(trial, options)
    raise failure_error(document, failure)


def failure_error(document: Document, failure: Failure, advice: str = "") -> T7Error:
    """The error for a fault. `advice` replaces the default guess at its cause."""
    path = document.path_to(failure.offset) if failure.steps is None else spell_path(failure.steps)
    kind = TruncatedError if failure.kind == FaultKind.TRUNCATED else T7Error
    return kind(describe_failure(failure, document.source, path, document.dialect.ascii, advice), failure.offset, path)


def first_document(verdict: Verdict, options: Options, quiet: bool) -> Document:
    """The Document for a verdict on the first value, or its error."""
    if verdict.trial.failure is not None:
        raise _scan_error(verdict, options)
    if verdict.error is not None:
        raise verdict.error
    if verdict.warning and not quiet:
        warn_caller(verdict.warning)
    return _document(verdict.trial, options)


def whole_document(
    verdict: Verdict, options: Options, parse_text: bool, quiet: bool
) -> tuple[Document, T7Error | None]:
    """The values that a verdict on all of them vouches for, and the error for the rest."""
    trial = verdict.trial
    if verdict.warning and not quiet:
        warn_caller(verdict.warning)
    if verdict.error is not None:
        return Document(trial.source, trial.object_indexes[:1], options), verdict.error
    if trial.is_whole and parse_text and trial.dialect.ascii:
        trial = Trial(trial.source, trial.dialect, options, trial.extent, parse_text=True)
    if trial.failure is None:
        return _document(trial, options), None if options.partial else _lost_member_error(trial.source)
    error = _scan_error(Verdict(trial, advice_if_cut=verdict.advice_if_cut), options)
    nothing = Document(trial.source, [ObjectIndex(trial.source.memory, trial.dialect)], options)
    if error.offset != trial.failure.offset:  # It is not about a damaged object, and so discredits those before.
        return nothing, error
    try:
        refuse_misread_before_damage(trial)
    except T7Error as misreading:
        return nothing, misreading
    return _document(trial, options), error


def _document(trial: Trial, options: Options) -> Document:
    return Document(trial.source, trial.object_indexes, options)


def _lost_member_error(source: Source) -> T7Error | None:
    if not source.lost_member:
        return None
    message = (
        f"{source.name} is damaged: what follows its {source.compression} data may be a compressed member that cannot "
        f"be reached, with further objects. Get a new copy. {partial_advice()}"
    )
    return salvageable(T7Error(message, source.memory.size))


def _scan_error(verdict: Verdict, options: Options) -> T7Error:
    trial = verdict.trial
    assert trial.failure is not None
    if error := misreading_error(trial, options):
        return error
    advice = list(likely_causes(trial, verdict.rivals))
    if is_cut(trial):
        advice.append(verdict.advice_if_cut if options.partial else partial_advice())
    error = failure_error(_document(trial, options), trial.failure, " ".join(advice).strip())
    return salvageable(error) if is_cut(trial) and not options.partial else error
