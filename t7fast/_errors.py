"""The errors and the warning that readers raise."""

from collections.abc import Sequence


class T7Error(ValueError):
    """The input is not a valid Torch7 file, or a value cannot be written to one.

    `offset` is the position of the fault in the (decompressed) file, and `path` the keys that lead to it.
    """

    __module__ = "t7fast"

    def __init__(self, message: str, offset: int | None = None, path: str = "") -> None:
        super().__init__(message)
        self.offset = offset
        self.path = path


class TruncatedError(T7Error):
    """The file ends before its contents do."""

    __module__ = "t7fast"


class NotT7Error(T7Error):
    """The file is in some other format."""

    __module__ = "t7fast"


class T7Warning(UserWarning):
    """The file loaded, but the result may not be all that it holds."""

    __module__ = "t7fast"


class Failure(Exception):
    """What the compiled core knows about a fault. `_diagnose` turns it into a T7Error; users never see one."""

    def __init__(self, kind: str, offset: int, what: str = "", found: int = 0, bound: int = 0) -> None:
        self.kind = kind
        self.offset = offset
        self.what = what
        self.found = found
        self.bound = bound
        self.steps: Sequence[object] | None = None


class Unwritable(Exception):
    """Why a value cannot be saved, worded to follow its key path. The caller, who knows that, makes the T7Error."""
