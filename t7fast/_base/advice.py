"""Names a read option in a message: as a keyword in Python, and as a flag in the command."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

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
    in_python = "read with partial=True, or " * (_flags.get() is None)
    return f"What precedes the cut can be {in_python}written out with `t7fast convert --partial`."


def encoding_advice() -> str:
    return "Use another encoding, or None for bytes." if _flags.get() is None else f"Use another {option('encoding')}."
