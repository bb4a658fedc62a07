"""Recognises pictures that are stored in a file format, as strings or bytes."""

from __future__ import annotations

_SIGNATURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG\r\n\x1a\n": "PNG"}


def picture_format(head: bytes) -> str | None:
    """Return "JPEG" or "PNG" if a value's first 8 bytes begin such a picture."""
    for signature, name in _SIGNATURES.items():
        if head.startswith(signature):
            return name
    return None
