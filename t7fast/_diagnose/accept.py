"""Whether a file that did scan can be trusted. The order of these checks is what prevents misreads."""

from collections.abc import Sequence

from .._base.errors import T7Error, all_objects_advice, option
from .._base.options import Options
from .._read.detect import Trial
from .._scan.object_index import ObjectIndex
from .._sources.source import Source
from . import explain, foreign, old_layers, widths
from .line_ends import with_unix_line_ends
from .unknown_classes import Rest, unknown_class_error


def accept_whole(trial: Trial, options: Options) -> Trial:
    """Refuse a file that scanned to its end but is damaged all the same."""
    if trial.object_index.end != trial.source.memory.size or trial.source.cut_short:
        _check_padding(trial, options)
    if trial.object_index.root_count > 1:
        explain.refuse_raw_tensors(trial.source)
        old_layers.refuse_old_layers(trial, 0, trial.object_index.end)
    refuse_misread_classes(trial.source, trial.object_indexes, "nothing")
    return trial


def refuse_misread_classes(
    source: Source, object_indexes: Sequence[ObjectIndex], rest: Rest, before: int | None = None, first_record: int = 0
) -> None:
    """Refuse values in which an unknown class may have written something other than one object."""
    if all(spec.known for object_index in object_indexes for spec in object_index.classes):
        return
    if error := unknown_class_error(source, object_indexes, rest, before, first_record):
        raise error


def refuse_doubtful_width(chosen: Trial, tried: Sequence[Trial], options: Options) -> None:
    """Refuse values that were read with 4-byte longs, if the file may as well be a cut one with 8."""
    if chosen.dialect.long_size == 8:
        return
    for wide in tried:
        is_rival = wide.dialect.long_size == 8 and wide.ran_out and chosen.root_count > wide.root_count
        if is_rival and widths.may_be_cut(chosen, wide, options):
            raise widths.doubtful_width_error(chosen.source)


def refuse_misread_before_damage(trial: Trial) -> None:
    """Refuse the whole values of a failed trial, if the failure may come of misreading them."""
    old_layers.refuse_old_layers(trial, 0, trial.object_index.end - 1)
    refuse_misread_classes(trial.source, trial.object_indexes, "damage")


def _check_padding(trial: Trial, options: Options) -> None:
    source, object_index = trial.source, trial.object_index
    if source.cut_short:
        raise explain.cut_stream_error(source)
    # Each CR that was added to the last value pushes a byte out of it, and those bytes can pass for padding.
    padding = source.memory.read(object_index.end, 64)
    undone = _undo_expansion(trial, options) if padding else None
    if undone is None or undone.object_index.end != undone.source.memory.size:
        return
    # A string with a CRLF in it, and then the NUL that torch.serialize adds, is likelier than that.
    start = object_index.final_storage()
    if padding != b"\0" or (start is not None and any(b"\r\n" in chunk for chunk in source.chunks(start))):
        raise explain.text_mode_error(source, object_index.end)


def accept_leftovers(first: Trial, everything: Trial, options: Options) -> str:
    """Refuse a first value that the data after it discredits, or else return the warning about that data."""
    source, end = first.source, first.object_index.end
    if source.cut_short:
        raise explain.cut_stream_error(source)
    if working := explain.options_that_work(source, first.dialect, options, guessed_ints=False):
        raise T7Error(f"{source.name} has bytes left over when it is read as {first.dialect.format}. {working}", end)
    if _undo_expansion(first, options):
        raise explain.text_mode_error(source, end)
    explain.refuse_raw_tensors(source)
    # What directly follows the value is taken for a layer's own only if it neither scans nor is merely cut off.
    last = end - 1 if everything.is_whole or everything.ran_out else end
    old_layers.refuse_old_layers(first, 0 if everything.is_whole else end - old_layers.REACH, last)
    if not everything.is_whole and first.object_count == 0:
        is_nil = source.memory.read(0, end).strip(b"\0 \r\n") in (b"", b"0")
        if description := foreign.identify(source.memory) or (is_nil and foreign.guess(source.memory)):
            raise explain.not_t7_error(source, description)
        if is_nil:
            raise explain.not_t7_error(source, "in an unknown format that begins with zeros.")
    if everything.dialect != first.dialect and everything.root_count and everything.object_count > first.object_count:
        raise widths.doubtful_width_error(source)
    # Those later values count that were read in the same way as the first.
    object_indexes = everything.object_indexes if everything.dialect == first.dialect else first.object_indexes
    refuse_misread_classes(source, object_indexes, "nothing" if everything.is_whole else "damage", before=end)
    message = f"{source.name} has {source.memory.size - end:,} bytes after its first object"
    if everything.is_whole:
        return f"{message}, and {everything.root_count:,} objects in all. {all_objects_advice()}"
    if description := foreign.torchnet_tables(source.memory, end):
        return f"{message}: it is {description}"
    return f"{message}, which are damaged or are not objects. load_all reads as many as are intact."


def several_objects_error(first: Trial, everything: Trial) -> T7Error | None:
    """For a reader that would pass the first object off as the whole file. None if mere junk may follow it."""
    advice = f"Pass {option('all_objects', True)} to take them as one list"
    if everything.is_whole:
        problem = f"{everything.root_count:,} top-level objects. {advice}"
    elif everything.object_count > first.object_count:
        problem = f"several top-level objects, and is damaged. {advice}, with {option('partial', True)} if it is cut"
    else:
        return None
    message = f"{first.source.name} has {problem}. Key paths then begin with * for each object, or 0 for the first."
    return T7Error(message, first.object_index.end)


def _undo_expansion(trial: Trial, options: Options) -> Trial | None:
    """The scan of a binary file without the CR before each LF, if that makes it whole."""
    if not explain.looks_expanded(trial):
        return None
    undone = Trial(with_unix_line_ends(trial.source, options), trial.dialect, options)
    return undone if undone.is_whole else None
