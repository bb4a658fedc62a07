"""Looks a dataset's keys up in one of its files."""

from typing import Any

from .._base.errors import T7Error
from .._lazy.keys import KeyPath, follow


class MissingKeyError(T7Error, KeyError):
    """Among many files, a missing key is as much a fault of the file as of the key."""

    __str__ = T7Error.__str__


def check_keys(keys: tuple[KeyPath, ...]) -> None:
    if not keys:
        raise TypeError('Dataset needs at least one key, such as "train/data", or "" for the top-level value')
    if any(isinstance(key, list) for key in keys):
        raise TypeError('pass each key as an argument of its own, as in Dataset(path, "data", "labels")')


def find(root: Any, key: KeyPath, file_name: str) -> Any:
    try:
        return follow(root, key)
    except KeyError as error:
        raise MissingKeyError(f"{file_name} lacks {key!r}: {error.args[0]}.", path=spelled(key)) from None


def spelled(key: KeyPath) -> str:
    steps = key if isinstance(key, tuple) else (key,)
    return "/".join("*" if step is ... else str(step) for step in steps)
