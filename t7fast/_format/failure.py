"""A fault on its way from the compiled code to the Document that words it."""

from collections.abc import Sequence

from .cursor import FaultKind


class Failure(Exception):
    """The Python form of a cursor's `Fault`. Users never see one."""

    def __init__(self, kind: int, offset: int, what: str = "", found: int = 0, bound: int = 0) -> None:
        self.kind = FaultKind(kind)
        self.offset = offset
        self.what = what
        self.found = found
        self.bound = bound
        self.steps: Sequence[object] | None = None  # The key path, if the scan found the fault.
