"""The result types that Python and NumPy do not already have, and the functions that look inside them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from ._paths import join_path, spell_key

SCALAR_TYPES = (type(None), bool, int, float, str, bytes)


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
        from ._describe import describe

        return f"Key({self.value if isinstance(self.value, bool) else describe(self.value)})"


class Storage(np.ndarray[Any, Any]):
    """A storage that stood on its own in a file. `array.view(Storage)` makes a 1-D array save as one."""

    __module__ = "t7fast"

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # What is computed from a storage is an ordinary array or number.
        if array is self:
            return self
        plain = array.view(np.ndarray)
        return plain[()] if plain.ndim == 0 else plain


class LuaFunction:
    """A Lua function's `bytecode`, which is never run, and the `upvalues` stored after it."""

    __module__ = "t7fast"
    __slots__ = ("__weakref__", "_tag", "bytecode", "upvalues")

    def __init__(self, bytecode: bytes, upvalues: Any = None) -> None:
        self.bytecode = bytecode
        self.upvalues = [] if upvalues is None else upvalues
        self._tag = 8  # The tag decides how Torch7 reads the upvalues, so a save must keep it.

    def __repr__(self) -> str:
        return f"<LuaFunction of {len(self.bytecode):,} bytes>"


class Instance(Protocol):
    """An instance of a Torch class, loaded or lazy. The odd names leave every ordinary one free for fields."""

    @property
    def __t7_name__(self) -> str: ...
    @property
    def __t7_version__(self) -> float: ...
    @property
    def __t7_fields__(self) -> Any: ...


class FieldAccess:
    """Reads `obj.name` and `obj["name"]` from the fields, also when their keys were loaded as bytes."""

    __slots__ = ()
    __iter__ = None  # Or `__getitem__` would make every instance look like a sequence.

    def __getitem__(self: Any, key: Any) -> Any:
        return self.__t7_fields__[stored_key(self.__t7_fields__, key)]

    def __contains__(self: Any, key: Any) -> bool:
        return stored_key(self.__t7_fields__, key) in self.__t7_fields__

    def __getattr__(self, name: str) -> Any:
        if is_dunder(name):  # Protocols are probed by name, and a file must not answer for them.
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"{self.__t7_name__} has no field {name!r}", name=name, obj=self) from None

    def __dir__(self) -> list[str]:
        names = (spell_key(key) for key in self.__t7_fields__ if isinstance(key, str | bytes))
        return [*super().__dir__(), *filter(str.isidentifier, names)]

    def __repr__(self) -> str:
        from ._describe import describe_instance

        return describe_instance(self)


class TorchObject(FieldAccess):
    """The base of all Torch classes. `torch_class(name)(**fields)` makes a new instance."""

    __module__ = "t7fast"
    __slots__ = ("__t7_extras__", "__t7_fields__", "__t7_version__", "__weakref__")

    __t7_name__: ClassVar[str] = ""
    __t7_version__: float
    __t7_fields__: dict[Any, Any]
    __t7_extras__: dict[str, Any] | None  # Parts of a custom payload that are not fields, kept for saving.

    def __init__(self, /, **fields: Any) -> None:
        self.__setstate__((1, fields, None))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__t7_fields__[stored_key(self.__t7_fields__, key)] = value

    def __delitem__(self, key: Any) -> None:
        del self.__t7_fields__[stored_key(self.__t7_fields__, key)]

    def __setattr__(self, name: str, value: Any) -> None:
        if is_dunder(name):
            object.__setattr__(self, name, value)
        else:
            self[name] = value

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        del self[name]

    def __reduce__(self) -> tuple[Any, ...]:
        from ._classes import blank_instance
        from ._flatten import flattened_if_deep

        return blank_instance, (self.__t7_name__,), (self.__t7_version__, flattened_if_deep(self), self.__t7_extras__)

    def __setstate__(self, state: tuple[float, dict[Any, Any], dict[str, Any] | None]) -> None:
        self.__t7_version__, self.__t7_fields__, self.__t7_extras__ = state

    def __copy__(self) -> TorchObject:
        clone = object.__new__(type(self))
        clone.__setstate__((self.__t7_version__, dict(self.__t7_fields__), self.__t7_extras__))
        return clone


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def stored_key(table: Mapping[Any, Any], key: Any) -> Any:
    """`key`, or its bytes if the table has only those."""
    if isinstance(key, str) and key not in table:
        encoded = key.encode("utf-8", "surrogateescape")
        if encoded in table:
            return encoded
    return key


def _checked(obj: Instance) -> Instance:
    if not isinstance(obj, FieldAccess):
        raise TypeError(f"expected an instance of a Torch class, not {type(obj).__name__}")
    return obj


def typename(obj: Instance) -> str:
    """The name of the object's Torch class, such as "nn.Linear"."""
    return _checked(obj).__t7_name__


def class_version(obj: Instance) -> float:
    """The version that the object's class had when it was saved: an int, unless it has a fraction."""
    return _checked(obj).__t7_version__


def fields(obj: Instance) -> dict[Any, Any]:
    """The object's live dict of fields; for a lazy object, a read-only mapping."""
    table: dict[Any, Any] = _checked(obj).__t7_fields__
    return table


def is_list(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def entries(value: Any) -> Iterator[tuple[Any, Any]]:
    """The keys and values directly inside a loaded or lazy value. List positions count from 0."""
    if isinstance(value, FieldAccess):
        value = value.__t7_fields__
    if isinstance(value, Mapping):
        return iter(value.items())
    if isinstance(value, LuaFunction):
        return iter([("upvalues", value.upvalues)])
    return enumerate(value) if is_list(value) else iter(())


def plain_key(key: Any) -> Any:
    return key.value if isinstance(key, Key) else key


def walk(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield `(path, value)` once for each table, tensor, storage, function and instance, depth first."""
    seen: dict[int, Any] = {}  # Holds each object, so that its id stays its own.
    pending = [("", value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, SCALAR_TYPES) or id(value) in seen:
            continue
        seen[id(value)] = value
        yield path, value
        children = []
        for stored, child in entries(value):
            key = plain_key(stored)
            if not isinstance(child, SCALAR_TYPES):
                children.append((join_path(path, spell_key(key)), child))
            if not isinstance(key, SCALAR_TYPES):
                children.append((join_path(path, "<key>"), key))
        pending += reversed(children)
