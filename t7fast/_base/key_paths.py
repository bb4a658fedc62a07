"""Key paths such as `modules/0/weight`."""

from collections.abc import Iterable

from .printing import printable


def spell_key(key: object) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, bytes):
        return key.decode("utf-8", "surrogateescape")
    if isinstance(key, bool):
        return "true" if key else "false"
    if isinstance(key, float) and key.is_integer() and abs(key) <= 2**53:
        return str(int(key))
    return repr(key) if isinstance(key, int | float) else "<object>"


def spell_path(keys: Iterable[object]) -> str:
    return "/".join(map(spell_key, keys))


def join_path(path: str, step: str) -> str:
    return f"{path}/{step}" if path else step


def name_of_value(path: str) -> str:
    """To begin a sentence with. A bare position would read as a quantity."""
    shown = printable(path, 200)
    return f"item {shown}" if path[:1].isdigit() else shown or "the top-level value"
