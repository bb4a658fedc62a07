"""The door for `partial=True`: from a cut file to a whole one, which the other readers need know nothing about.

The counts of the objects that the cut lies in are lowered in a private view of the file, which is then scanned again.
"""

from collections.abc import Iterator, Mapping
from itertools import chain

from .._base.errors import T7Error, warn_caller
from .._base.options import Options
from .._diagnose import first_document, whole_document
from .._diagnose.accept import refuse_misread_classes
from .._diagnose.explain import looks_expanded, misreading_error
from .._diagnose.open_objects import Count
from .._diagnose.probes import hide_the_rest
from .._diagnose.verdicts import Verdict, judge_all, judge_first
from .._diagnose.widths import doubtful_width_error
from .._format.cursor import Failure, FaultKind
from .._read.detect import Trial, detect
from .._read.document import Document
from .._scan.object_index import ObjectIndex
from .._scan.scan import Scan
from .._sources.source import Source
from .._unpack.compression import LONG_ZERO_TAIL, zero_tail
from .kept import Salvage, cut_value_warning, whole_values_warning, why_nothing_is_kept

MAX_ZEROS_IN_VALUES = 32  # No whole file ends in as many zeros as these, outside a storage.


def first_value(
    source: Source, tried: list[Trial], options: Options, quiet: bool = False, keeps_cut_networks: bool = False
) -> Document:
    """Finish `read_document`. A network is kept in part only for listing it, since it would pass for a whole one."""
    verdict, document = _recover(source, tried, options, True, keeps_cut_networks)
    if document is None:
        return first_document(verdict, options, quiet)
    if verdict.warning and not quiet:
        warn_caller(verdict.warning)
    return document


def all_values(
    source: Source, tried: list[Trial], options: Options, parse_text: bool, quiet: bool
) -> tuple[Document, T7Error | None]:
    """Finish `read_all`."""
    verdict, document = _recover(source, tried, options, first_only=False, keeps_cut_networks=False)
    if document is None:
        return whole_document(verdict, options, parse_text, quiet)
    if verdict.warning and not quiet:
        warn_caller(verdict.warning)
    return document, None


def _recover(
    source: Source, tried: list[Trial], options: Options, first_only: bool, keeps_cut_networks: bool
) -> tuple[Verdict, Document | None]:
    """The verdict, with all that there is to say in its warning; and the patched file, if a value was cut."""
    is_stream_cut = source.cut_short
    dropped = source.reserved_zeros if is_stream_cut else 0
    source.cut_short = is_stream_cut and not source.memory.size  # Detection refuses a stream that is marked so.
    verdict = _judged(source, tried, options, first_only)
    source = verdict.trial.source
    zeros = zero_tail(source.memory)
    # A decompressor vouches for the zeros that it yields. Any others may be room that a download never filled.
    may_be_unfilled = LONG_ZERO_TAIL <= zeros < source.memory.size and not source.compression
    if may_be_unfilled or _has_read_zeros_as_values(verdict.trial, zeros):
        source.memory.drop_tail(zeros)  # Every earlier scan is void after this.
        verdict, dropped = (
            _judged(source, _detect_again(source, options, first_only), options, first_only),
            dropped + zeros,
        )
    trial = verdict.trial
    if trial.failure is None:
        remarks = [verdict.warning, whole_values_warning(trial, dropped, is_stream_cut)]
        return verdict._replace(warning=" ".join(filter(None, remarks))), None
    salvages = [] if misreading_error(trial, options) else list(_salvages(verdict, keeps_cut_networks))
    if not salvages:
        return verdict, None
    best = max(salvages, key=Salvage.plausibility)
    if not (best.keeps_value or best.trial.root_count):
        return verdict._replace(advice_if_cut=why_nothing_is_kept(best, dropped)), None
    if any(_is_as_likely(rival, best) for rival in salvages):
        raise doubtful_width_error(source)
    document = _patched_document(best, options)
    refuse_misread_classes(source, document.object_indexes, "cut")
    return Verdict(best.trial, cut_value_warning(best, dropped)), document


def _is_as_likely(rival: Salvage, chosen: Salvage) -> bool:
    """Whether the other width reads as well, and keeps something else."""
    return (
        rival.trial.dialect.long_size != chosen.trial.dialect.long_size
        and rival.is_believable >= chosen.is_believable
        and rival.trial.object_count >= chosen.trial.object_count
        and rival.shortenings != chosen.shortenings
    )


def _judged(source: Source, tried: list[Trial], options: Options, first_only: bool) -> Verdict:
    judge = judge_first if first_only else judge_all
    verdict = judge(source, tried, options)
    source = verdict.trial.source
    if source.had_crlf and source.memory.read(source.memory.size - 1, 1) == b"\r":  # Half of a line end.
        source.memory.drop_tail(1)
        return judge(source, _detect_again(source, options, first_only), options)
    return verdict


def _detect_again(source: Source, options: Options, first_only: bool) -> list[Trial]:
    return detect(source, options, "first" if first_only else "restarted")


def _has_read_zeros_as_values(trial: Trial, zeros: int) -> bool:
    """Zeros scan as nils, empty tables and the like. Inside the last storage they may well be true."""
    object_index, failure, size = trial.object_index, trial.failure, trial.source.memory.size
    if zeros in (0, size):
        return False
    if failure is None and trial.is_whole:
        return zeros >= MAX_ZEROS_IN_VALUES and object_index.final_storage() is None
    if failure is None:
        return size - zeros < object_index.end
    if failure.kind != FaultKind.TRUNCATED or trial.dialect.ascii:
        return not (failure.what == "data" and failure.bound == 1)  # Text has zeros only among raw bytes.
    return zeros >= MAX_ZEROS_IN_VALUES and failure.what != "data"


def _salvages(verdict: Verdict, keeps_cut_networks: bool) -> Iterator[Salvage]:
    """For each dialect in which the file is sound up to its end."""
    for trial in verdict.rivals:
        if trial.failure is None or trial.failure.kind != FaultKind.TRUNCATED:
            continue
        try:
            salvage = Salvage(trial, keeps_cut_networks)
        except Failure:
            continue
        # CRs that a transfer has added to a storage would shift its elements.
        storage = salvage.storage
        if not (storage and looks_expanded(trial) and b"\r\n" in trial.source.memory.read(storage.data, 1 << 20)):
            yield salvage


def _patched_document(salvage: Salvage, options: Options) -> Document:
    trial, dialect = salvage.trial, salvage.trial.dialect
    source, object_indexes = trial.source, trial.object_indexes[:-1]
    roots = Document(source, [trial.object_index], options).roots
    if salvage.keeps_value:
        roots.append(trial.failed_at)
    if roots:
        source = _patched(source, dict(_patches(salvage)), options)
        object_indexes.append(ObjectIndex(source.memory, dialect))
        scan = Scan(object_indexes[-1], options.max_depth)
        if failure := next(filter(None, map(scan.one, roots)), None):
            raise Document(source, object_indexes, options).error(failure)
        hide_the_rest(object_indexes[-1])
    document = Document(source, object_indexes, options)
    document.shortened = {(each.kept, each.promised.value) for each in salvage.shortenings if each.unit}
    if any(each.unit == "rows" and each.kept < each.promised.value for each in salvage.shortenings):
        document.cut_tensor = document.object_index.object_count - 2  # Only its storage follows.
    return document


def _patched(source: Source, patches: Mapping[int, bytes], options: Options) -> Source:
    """This process's view with other bytes at some offsets, the last of which may be its end.

    The file itself is never written to, and a mapping copies only the pages changed.
    """
    if source.memory.size in patches or not source.memory.is_private:
        source = source.rewritten(chain(source.chunks(), [patches.get(source.memory.size, b"")]), options)
    for offset, data in patches.items():
        source.memory.overwrite(offset, data)
    return source


def _patches(salvage: Salvage) -> Iterator[tuple[int, bytes]]:
    trial, storage = salvage.trial, salvage.storage
    for shortening in salvage.shortenings:
        yield shortening.promised.start, _spelled(shortening.kept, shortening.promised, trial)
        if storage and shortening.promised is storage.promised and trial.dialect.ascii and not storage.is_text:
            end = storage.data + shortening.kept
            if end < trial.source.memory.size or trial.source.memory.read(end - 1, 1) == b"\n":
                yield end, b"\n"


def _spelled(value: int, place: Count, trial: Trial) -> bytes:
    """In just the bytes that the greater count took."""
    size = place.end - place.start
    return (b"%d\n" % value).rjust(size) if trial.dialect.ascii else value.to_bytes(size, trial.dialect.byteorder)
