"""Finds the network in whatever the caller has."""

import os
from collections import deque
from typing import Any

from ..._base.errors import T7Error
from ..._base.key_paths import join_path, spell_key
from ..._base.printing import printable
from ..._lazy.base import Lazy
from ..._lazy.file import File
from ..._objects.describe import describe
from ..._objects.instances import TorchObject
from ..._objects.keys import plain_key
from ..._objects.values import SCALAR_TYPES, LuaFunction, entries
from ..._read.load import load
from .fields import Layer, is_module

MAX_LISTED = 30


def find_model(source: Any) -> tuple[Layer, str]:
    """The one network in `source`, and its key path."""
    if isinstance(source, str | bytes | os.PathLike) or hasattr(type(source), "read"):
        source = load(source)
    source = source.root if isinstance(source, File) else source
    source = source.load() if isinstance(source, Lazy) else source
    found = _outermost_modules(source)
    if len(found) == 1:
        return found[0]
    if not found and isinstance(source, TorchObject):
        return source, ""  # It may have a converter all the same, and the error is clearer if it has none.
    if not found:
        raise T7Error(
            f"there is no network in this {describe(source)}: none of its values is an nn module from t7fast.load."
        )
    listed = ", ".join(f"{printable(path, 100)} ({describe(model)})" for model, path in found[:MAX_LISTED])
    raise T7Error(
        f"there are {len(found)} networks here: {listed}{', ...' * (len(found) > MAX_LISTED)}. "
        "Pass one of them, as in t7fast.open(path)[key], or with --key on the command line."
    )


def _outermost_modules(root: Any) -> list[tuple[Layer, str]]:
    found, seen, pending = [], set(), deque([(root, "")])
    while pending:
        value, path = pending.popleft()
        if isinstance(value, (*SCALAR_TYPES, LuaFunction)) or id(value) in seen:
            continue
        seen.add(id(value))
        if is_module(value):
            found.append((value, path))
        else:
            pending += ((child, join_path(path, spell_key(plain_key(key)))) for key, child in entries(value))
    return found
