"""Names for the entries of a table: distinct whatever its keys are, and harmless as parts of a file name."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .._base.key_paths import spell_key
from .._objects.keys import plain_key
from .._objects.values import SCALAR_TYPES, entries, is_list

# Separators, control characters and bytes that are not UTF-8; and dots that an archive reader would interpret.
_UNSAFE = re.compile(r"[%/\\:\x00-\x1f\x7f-\x9f\udc80-\udcff]|\A\.(?=\.?\Z)|\.(?=npy\Z)|\A_(?=_metadata__\Z)")
# JSON takes any other name as it is.
_UNSAFE_IN_JSON = re.compile(r"[\udc80-\udcff]|\A\$(class|ref)\Z")


def escape(text: str) -> str:
    def encoded(match: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in match[0].encode("utf-8", "surrogateescape"))

    return _UNSAFE.sub(encoded, text) or "%"


def named_entries(container: Any, escaped: bool) -> Iterator[tuple[str, Any, Any]]:
    """Each entry's name, key and value. A key that is not a string yields its spelling to one that is."""
    if is_list(container):
        yield from ((str(position), position, value) for position, value in enumerate(container))
        return
    keys: Mapping[Any, Any] = container if isinstance(container, Mapping) else container.__t7_fields__
    for position, (stored, value) in enumerate(entries(container)):
        key = plain_key(stored)
        if isinstance(key, str) and escaped:
            yield escape(key), key, value
        elif isinstance(key, str):
            yield _unused(escape(key).replace("$", "%24"), keys) if _UNSAFE_IN_JSON.search(key) else key, key, value
        elif isinstance(key, SCALAR_TYPES):
            yield _unused(spell_key(key), keys), key, value
        else:
            yield _unused(f"%key{position}", keys), key, value


def _unused(name: str, keys: Mapping[Any, Any]) -> str:
    """`escape` never puts a lower-case letter after a percent sign, so these cannot meet its names either."""
    while name in keys:
        name = f"%n{name}"
    return name
