"""Recognises pictures that are stored in a file format, as strings or bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .values import is_tensor

_SIGNATURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG\r\n\x1a\n": "PNG"}


def picture_format(head: bytes) -> str | None:
    """Return "JPEG" or "PNG" if a value's first 8 bytes begin such a picture."""
    for signature, name in _SIGNATURES.items():
        if head.startswith(signature):
            return name
    return None


def encoding_of(value: Any, text_encoding: str = "utf-8") -> str | None:
    """Return the format of the picture in a string or a vector of bytes, if it holds one."""
    may_be_one = isinstance(value, str | bytes) or (is_tensor(value) and value.ndim == 1 and value.dtype == np.uint8)
    return picture_format(stored_bytes(value[:8], text_encoding)) if may_be_one and len(value) >= 8 else None


def stored_bytes(value: Any, text_encoding: str) -> bytes:
    """Return the bytes that the file has for a string or a vector of bytes."""
    if isinstance(value, str):
        return value.encode(text_encoding, "surrogateescape")
    return value if isinstance(value, bytes) else bytes(value[:].tobytes())
