"""Text for messages: what comes from a file, made safe, sizes, counts, and key paths like `modules/0/weight`."""

import re
from collections.abc import Callable, Iterable

# Control characters but for tabs and line feeds, and those that reorder the text around them.
_UNSAFE_IN_PROSE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
# Separators, control characters and bytes that are not UTF-8; and dots that an archive reader would interpret.
_UNSAFE_IN_NAME = r"[%/\\:\x00-\x1f\x7f-\x9f\udc80-\udcff]|\A\.(?=\.?\Z)|\.(?=npy\Z)|\A_(?=_metadata__\Z)"


def printable(text: str, limit: int | None = None) -> str:
    """`text` with control characters escaped, and its middle left out if it is longer than `limit`."""
    if limit is not None and len(text) > limit:
        text = f"{text[: limit // 2]}...{text[-(limit // 2) :]}"
    return text if text.isprintable() else "".join(c if c.isprintable() else _escape(c) for c in text)


def printable_lines(text: str) -> str:
    """For prose, which keeps its lines, tabs, joiners and the spaces of any script."""
    return re.sub(_UNSAFE_IN_PROSE, lambda found: _escape(found[0]), text.replace("\r\n", "\n"))


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # A byte that was not valid in the file's encoding.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode("ascii")


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def parse_size(text: str) -> int | None:
    """The bytes in a size such as 5000000 or 200GB."""
    text = text.lower().removesuffix("b")
    power = "kmgt".find(text[-1:] or " ") + 1
    digits = (text[:-1] if power else text).removesuffix(" ")
    return int(digits) * int(1000**power) if digits.isascii() and digits.isdigit() and len(digits) <= 20 else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def valid_unicode(text: str) -> str:
    """`text` with the bytes that were not UTF-8 spelled out, since strict parsers refuse their lone surrogates."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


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


def escape(text: str) -> str:
    """A string key as an export's name, which is harmless in a file name and is also a step of a key path."""
    return re.sub(_UNSAFE_IN_NAME, percent_encoded, text) or "%"


def percent_encoded(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode("utf-8", "surrogateescape"))


def unescaped(step: str) -> list[str]:
    """The strings that a step with escapes may stand for: its bytes as UTF-8, and as bytes that did not decode."""
    name = unmarked(step)
    raw = re.sub("%([0-9A-Fa-f]{2})", lambda found: bytes.fromhex(found[1]).decode("ascii", "surrogateescape"), name)
    if raw == name:
        return [""] if name == "%" else []
    return [raw.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape"), raw]


def spell_step(key: object, has_text: Callable[[str], bool], position: int = 0) -> str:
    """The printable step of a key path that leads to this key, at this `position` in a table, and to no other.

    A step is first taken for the very string, so one that is spelled otherwise is marked with %n while the table
    `has_text` of that spelling.
    """
    step = spell_key(key) if isinstance(key, str | bytes | int | float) else f"%key{position}"
    if isinstance(key, str | bytes):
        if step not in ("", "*") and "/" not in step and step.isprintable():
            return step
        step = re.sub(r"\A\*\Z|[^ -~]", _printable_part, escape(step))
    while has_text(step):
        step = f"%n{step}"
    return step


def _printable_part(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() and match[0] != "*" else percent_encoded(match)


def unmarked(step: str) -> str:
    return re.sub(r"\A(?:%n)+", "", step) if step.startswith("%n") else step


def spell_path(keys: Iterable[object]) -> str:
    return "/".join(map(spell_key, keys))


def join_path(path: str, step: str) -> str:
    return f"{path}/{step}" if path else step


def name_of_value(path: str) -> str:
    """To begin a sentence with. A bare position would read as a quantity."""
    shown = printable(path, 200)
    return f"item {shown}" if path[:1].isdigit() else shown or "the top-level value"
