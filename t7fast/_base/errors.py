"""The errors and the warning that t7fast raises, and how their advice names an option or an extra."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

MEMORY_LIMITS = "its limit on memory (ulimit -d, ulimit -v) or on the number of mappings (vm.max_map_count)"


class T7Error(ValueError):
    """The input is not a valid Torch7 file, or a value cannot be written to one.

    `offset` is the position of the fault in the (decompressed) file, and `path` the keys that lead to it.

    >>> try:
    ...     t7fast.dumps({"labels": {1, 2}})
    ... except t7fast.T7Error as error:
    ...     print(error.path)
    labels
    """

    __module__ = "t7fast"
    _is_salvageable = False  # Whether `partial=True` is worth a try.
    _has_lines = False  # Whether its line breaks are its own, since any text from the file is already escaped.

    def __init__(self, message: str, offset: int | None = None, path: str = "") -> None:
        super().__init__(message)
        self.offset = offset
        self.path = path


class TruncatedError(T7Error):
    """The file ends before its contents do.

    >>> t7fast.loads(t7fast.dumps(np.ones(100))[:-8])
    Traceback (most recent call last):
    t7fast.TruncatedError: ... is truncated: ...
    """

    __module__ = "t7fast"


class NotT7Error(T7Error):
    """The file is in some other format. The message names it, and says how to open it.

    >>> np.save("array.npy", np.ones(3))
    >>> t7fast.load("array.npy")
    Traceback (most recent call last):
    t7fast.NotT7Error: array.npy is not a Torch7 file: it is a NumPy .npy file. Open it with numpy.load.
    """

    __module__ = "t7fast"


class T7Warning(UserWarning):
    """The file loaded, but the result may not be all that it holds.

    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=t7fast.T7Warning):
    ...     t7fast.loads(t7fast.dumps("first") + t7fast.dumps("second"))
    Traceback (most recent call last):
    t7fast.T7Warning: ... 2 objects in all. Use load_all to read them, or open with all_objects=True.
    """

    __module__ = "t7fast"


def warn_caller(message: str) -> None:
    """Issue a T7Warning that points at the nearest code outside t7fast."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "t7fast":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, T7Warning, stacklevel=level)


class Unwritable(Exception):
    """Why a value cannot be saved, worded to follow its key path. The caller, who knows that, makes the T7Error."""


_flags: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


@contextmanager
def advising_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """`flags` has the flag for each keyword."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def option(keyword: str, value: object = None) -> str:
    """What to type for an option, and for its value if one is given."""
    flags = _flags.get()
    if flags is None:
        return keyword if value is None else f"{keyword}={value!r}"
    return flags[keyword] if value is None or value is True else f"{flags[keyword]} {value}"


def partial_advice() -> str:
    if _flags.get() is None:
        return "What precedes the cut can be read with partial=True, or written out with `t7fast convert --partial`."
    return "What precedes the cut can be written out with `t7fast convert --partial`."


def all_objects_advice() -> str:
    if _flags.get() is None:
        return "Use load_all to read them, or open with all_objects=True."
    return f"Pass {option('all_objects')} to take them as one list."


def pairing_advice() -> str:
    if _flags.get() is None:
        return (
            "To pair them otherwise, say which row each sample takes, with Field(..., rows=...). "
            "A column's row_keys() gives the order of its rows."
        )
    return "Export them to two files, or to an .h5 or an .npz."


def encoding_advice() -> str:
    return "Use another encoding, or None for bytes." if _flags.get() is None else f"Use another {option('encoding')}."


class MissingExtraError(ImportError):
    pass


def import_extra(module: str, extra: str, purpose: str) -> Any:
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        if (error.name or package).partition(".")[0] != package:
            raise
        message = f"{purpose} needs {package}, which is not installed. Install the extra: pip install 't7fast[{extra}]'"
        raise MissingExtraError(message, name=package) from None
