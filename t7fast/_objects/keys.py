"""Table keys that a Python dict cannot hold as they are."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from .._base.key_paths import spell_key
from .._base.printing import printable
from .describe import describe

MAX_KEYS_LISTED = 30


class Key:
    """A table key that Python cannot hash or would confuse with another. Compared by the identity of `value`."""

    __module__ = "t7fast"
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value) >> 4

    def __eq__(self, other: object) -> bool:
        return self.value is other.value if isinstance(other, Key) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, (self.value,)

    def __repr__(self) -> str:
        return f"Key({self.value if isinstance(self.value, bool) else describe(self.value)})"


def plain_key(key: Any) -> Any:
    return key.value if isinstance(key, Key) else key


def describe_key(key: Any) -> str:
    key = plain_key(key)
    if isinstance(key, str | bytes):
        return printable(spell_key(key), 60) or '""'
    return describe(key) if isinstance(key, int | float) else f"<{describe(key)}>"


def missing_key(key: object, keys: Iterable[Any], place: str) -> KeyError:
    names = [describe_key(each) for each in islice(keys, MAX_KEYS_LISTED + 1)]
    listed = ", ".join(names[:MAX_KEYS_LISTED] + ["..."] * (len(names) > MAX_KEYS_LISTED))
    return KeyError(f"{place} has no key {key!r}; {f'its keys are {listed}' if names else 'it is empty'}")
