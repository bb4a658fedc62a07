"""Whether a file that did scan can be trusted. What words a refusal is imported only for a file that needs it."""

from .._base.errors import T7Error
from .._base.forks import no_fork
from .._base.options import Options
from .._sources.line_ends import with_unix_line_ends
from .trials import Trial


def accept_whole(trial: Trial, options: Options) -> Trial:
    """Refuse a file that scanned to its end but is damaged all the same."""
    if trial.directory.end != trial.source.memory.size or trial.source.cut_short:
        _check_padding(trial, options)
    if trial.directory.root_count > 1:
        with no_fork:
            from .old_layers import refuse_old_layers

        refuse_old_layers(trial, lost_its_way=False)
    return trial


def _check_padding(trial: Trial, options: Options) -> None:
    with no_fork:
        from . import explain

    source, directory = trial.source, trial.directory
    if source.cut_short:
        raise explain.cut_stream_error(source)
    # Each CR that was added to the last value pushes a byte out of it, and those bytes can pass for padding.
    padding = source.memory.read(directory.end, 64)
    undone = _undo_expansion(trial, options) if padding else None
    if undone is None or undone.directory.end != undone.source.memory.size:
        return
    # A string with a CRLF in it, and then the NUL that torch.serialize adds, is likelier than that.
    start = directory.final_storage()
    if padding != b"\0" or (start is not None and any(b"\r\n" in chunk for chunk in source.chunks(start))):
        raise explain.text_mode_error(source, directory.end)


def accept_leftovers(first: Trial, everything: Trial, options: Options) -> str:
    """Refuse a first value that the data after it discredits, or else return the warning about that data."""
    with no_fork:
        from . import explain, foreign, old_layers

    source, end = first.source, first.directory.end
    if source.cut_short:
        raise explain.cut_stream_error(source)
    if working := explain.options_that_work(source, first.dialect, options, guessed_ints=False):
        raise T7Error(f"{source.name} has bytes left over when it is read as {first.dialect.format}. {working}", end)
    if _undo_expansion(first, options):
        raise explain.text_mode_error(source, end)
    old_layers.refuse_old_layers(first, lost_its_way=not everything.is_whole)
    if not everything.is_whole and first.object_count == 0:
        is_nil = source.memory.read(0, end).strip(b"\0 \r\n") in (b"", b"0")
        if description := foreign.identify(source.memory) or (is_nil and foreign.guess(source.memory)):
            raise explain.not_t7_error(source, description)
        if is_nil:
            raise explain.not_t7_error(source, "in an unknown format that begins with zeros.")
    message = f"{source.name} has {source.memory.size - end:,} bytes after its first object"
    if everything.is_whole:
        message += f", and {everything.root_count:,} objects in all. Use load_all to read them."
        if cause := old_layers.bare_numbers_between(first, 0, end - 1):
            message += f" But it may be misread. {cause}"
    elif cause := old_layers.bare_numbers_between(first, end, end):
        message += f". {cause}"
    else:
        message += ", which are damaged or are not objects. load_all reads as many as are intact."
    return " ".join([message, *explain.unknown_classes_advice(first)])


def _undo_expansion(trial: Trial, options: Options) -> Trial | None:
    """The scan of a binary file without the CR before each LF, if that makes it whole."""
    with no_fork:
        from . import explain

    if not explain.looks_expanded(trial):
        return None
    undone = Trial(with_unix_line_ends(trial.source, options), trial.dialect, options)
    return undone if undone.is_whole else None
