"""Text from a file, made safe to print, and sizes and counts."""

import re

# Control characters but for tabs and line feeds, and those that reorder the text around them.
_UNSAFE_IN_PROSE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def valid_unicode(text: str) -> str:
    """`text` with the bytes that were not UTF-8 spelled out, since strict parsers refuse their lone surrogates."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
