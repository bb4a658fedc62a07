"""The one place where a Failure becomes a T7Error: what was expected, what was found, and what to do."""

from ._core.directory import Directory
from ._core.scan import Scan
from ._errors import Failure, T7Error, TruncatedError
from ._paths import name_of_value, printable, spell_path
from ._source import Source

_LIMITS = {
    "depth": "is nested more than {bound:,} levels deep, which is the limit. Raise max_depth to read it.",
    "classes": "brings the number of distinct class names past {bound:,}, which is the limit.",
    "rank": "is a tensor of {found:,} dimensions, and this version of NumPy has a limit of {bound}.",
    "elements": "is a tensor of more than {bound:,} elements, which is NumPy's limit.",
}


def to_error(failure: Failure, source: Source, directory: Directory, advice: str = "") -> T7Error:
    """`advice` replaces the default guess at the cause."""
    path = spell_path(steps_to(failure.offset, directory) if failure.steps is None else failure.steps)
    subject = name_of_value(path)
    if failure.kind == "truncated":
        message = _truncation(failure, source, subject, directory.dialect.ascii)
        return TruncatedError(f"{message} {advice}".strip(), failure.offset, path)
    problem, default_advice = _problem(failure, source)
    message = (
        f"{source.name} cannot be read at offset {failure.offset:,}: {subject} {problem} {advice or default_advice}"
    )
    return T7Error(message.strip(), failure.offset, path)


def steps_to(offset: int, directory: Directory) -> list[object]:
    """The path to a fault that was found after the scan: where a scan of only the bytes before it stops."""
    prefix = Directory(directory.memory, directory.dialect, offset)
    failure = Scan(prefix, 2**62).rest(min(directory.root(0), offset), False)
    return list(failure.steps or ()) if failure else []


def _truncation(failure: Failure, source: Source, subject: str, is_ascii: bool) -> str:
    size = source.memory.size
    needed, present = failure.found * failure.bound, size - failure.offset
    message = (
        f"{source.name} is truncated: {subject} needs {'at least ' if is_ascii else ''}{needed:,} "
        f"byte{'s' * (needed != 1)} at offset {failure.offset:,}, but only {present:,} remain. "
        "The download or the save did not finish."
    )
    if is_ascii and (source.memory.read(size - 1, 1) != b"\n" or failure.what == "a line end"):
        message += " If the file is complete, an editor may have dropped its last line end: add one."
    return message


def _problem(failure: Failure, source: Source) -> tuple[str, str]:
    damaged = "The file is damaged; get a new copy."
    match failure.kind:
        case "unexpected value":
            return f"should have {failure.what}, but has {failure.found}.", damaged
        case "unexpected text":
            found = printable(source.memory.read(failure.offset, 24).decode("utf-8", "surrogateescape"))
            return f'should have {failure.what}, but has "{found}".', damaged
        case "outside storage":
            return (
                f"is a tensor that reaches element {failure.found + 1:,} of a storage of {failure.bound:,}.",
                "The file is damaged, or the storage was shrunk before it was saved.",
            )
        case "over limit":
            return _LIMITS[failure.what].format(found=failure.found, bound=failure.bound), ""
        case "too old":
            return (
                f"has {failure.what}, as Torch5 and other versions from before 2012 wrote.",
                "Neither t7fast nor Torch7 reads that old layout; export the data with the version that saved it.",
            )
        case "too wide":
            return f"holds {failure.found}, which does not fit int32.", "Use long_dtype=np.int64."
        case "undecodable":
            return f"has a string that is not valid {failure.what}.", "Use another encoding, or None for bytes."
        case _:
            return "is not what it was a moment ago.", "The file changed while it was being read; open it again."
