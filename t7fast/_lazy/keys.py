"""Follows a key path through lazy values."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._objects.describe import describe
from .._objects.instances import stored_key
from .._objects.keys import Key, describe_key
from .._objects.values import LuaFunction
from .values import LazyList, LazyObject, LazyTable, missing_key

KeyPath = str | int | tuple[Any, ...]


def follow(value: Any, path: KeyPath) -> Any:
    """A step of a string may stand for a number or a boolean; a step of a tuple is the key itself."""
    is_text = isinstance(path, str)
    steps = filter(None, path.split("/")) if isinstance(path, str) else path if isinstance(path, tuple) else (path,)
    passed: list[str] = []
    for step in steps:
        container = _container(value)
        found = [key for key in _readings(step, is_text) if container is not None and _has(container, key)]
        if container is None or not found:
            raise _missing(step, value, "/".join(passed) or "the top level")
        value = container[stored_key(container, found[0]) if isinstance(container, Mapping) else found[0]]
        passed.append(describe_key(step))
    return value


def _container(value: Any) -> Mapping[Any, Any] | LazyList | None:
    if isinstance(value, LazyObject):
        return value.__t7_fields__
    if isinstance(value, LuaFunction):
        return {"upvalues": value.upvalues}
    return value if isinstance(value, LazyTable | LazyList) else None


def _readings(step: Any, is_text: bool) -> Iterator[Any]:
    if isinstance(step, bool):
        yield Key(step)  # First, since the bare one would find the number beside it.
    yield step
    if is_text and step in ("true", "false"):
        yield from _readings(step == "true", False)
    elif is_text:
        for parse in (int, float):
            with suppress(ValueError):
                yield parse(step)


def _has(container: Mapping[Any, Any] | LazyList, key: Any) -> bool:
    if isinstance(container, Mapping):
        return (
            any(each is key for each in container) if isinstance(key, bool) else stored_key(container, key) in container
        )
    return hasattr(key, "__index__") and not isinstance(key, bool) and -len(container) <= key < len(container)


def _missing(step: Any, value: Any, place: str) -> KeyError:
    container = _container(value)
    if isinstance(container, Mapping):
        return missing_key(step, container, place)
    kind = describe(value) if container is None else f"a {describe(value)}, with positions from 0"
    return KeyError(f"{place} has no key {step!r}; it is {kind}")
