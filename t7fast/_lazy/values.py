"""Lazy tables and instances."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._decode.build import class_version_of, layout_of, read_items
from .._decode.navigate import RowFinder
from .._format.elements import Kind
from .._objects.instances import FieldAccess
from .._objects.values import LuaFunction, missing_key
from .base import Keys, Lazy, Printable, own_keys
from .column import Column
from .handles import Handle
from .rows import Rows
from .tensor import LazyTensor

MAX_KEYS_COUNTED = 1000


def value_at(handle: Handle, offset: int) -> Any:
    with handle.reader as reader:
        return reader.navigator.value_at(offset, partial(_stand_in, handle))


def _stand_in(handle: Handle, kind: Kind, number: int, is_shared: bool) -> Any:
    """An object that the file refers to twice has one stand-in at a time, as it would be one object if loaded."""
    if is_shared and (known := handle.shared_values.get(number)) is not None:
        return known
    value: Any
    if kind in (Kind.TENSOR, Kind.STORAGE):
        value = LazyTensor(handle, number, kind == Kind.STORAGE, handle.reader.gatherer.shape_and_dtype(number))
    elif kind == Kind.FUNCTION:
        bytecode, tag, offset = handle.reader.navigator.function(number)
        value = LuaFunction(bytecode)
        value.upvalues, value._tag = value_at(handle, offset), tag
    else:
        value = (LazyObject if kind == Kind.INSTANCE else LazyList if kind == Kind.VEC else LazyTable)(handle, number)
    return handle.shared_values.setdefault(number, value) if is_shared else value


class LazyContainer(Lazy, Printable):
    __slots__ = ()

    def __t7_preview__(self) -> tuple[str, Any]:
        return type(self).__name__, ... if self.__t7_handle__.is_closed else self

    def __t7_value_at__(self, offset: int) -> Any:
        return value_at(self.__t7_handle__, offset)


class LazyList(LazyContainer, Sequence[Any]):
    __slots__ = ("_index",)

    def __init__(self, handle: Handle, number: int) -> None:
        super().__init__(handle, number)
        self._index: Sequence[int] | None = None

    def _offset(self, position: int) -> int:
        if self._index is None:
            rows = self._column()._rows
            with self.__t7_handle__.reader as reader:
                index = reader.index(rows.number, list, lambda: rows.kept_offsets(reader).data)
            self._index = index
        if not -len(self._index) <= operator.index(position) < len(self._index):
            raise IndexError(f"position {position} is outside a list of {len(self._index):,}")
        return self._index[position]

    def __len__(self) -> int:
        with self.__t7_handle__.reader as reader:
            return reader.navigator.size(self.__t7_number__)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[each] for each in range(*position.indices(len(self)))]
        return value_at(self.__t7_handle__, self._offset(position))

    def _column(self) -> Column:
        return Column(Rows(self.__t7_handle__, self.__t7_number__, is_list=True, value_at=value_at))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Without it, NumPy would take a list that cannot be read for one object, and raise nothing."""
        if copy is False:
            raise ValueError("reading a lazy list makes a copy")
        return np.array(list(self), dtype)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        from .arrow import record_stream

        return record_stream(self._column()._rows).__arrow_c_stream__(requested_schema)

    def __eq__(self, other: object) -> bool:
        return self is other or list(self) == list(other) if isinstance(other, list | LazyList) else NotImplemented

    __hash__ = None  # type: ignore[assignment]


class LazyTable(LazyContainer, Mapping[Any, Any]):
    __slots__ = ("_index",)

    def __init__(self, handle: Handle, number: int) -> None:
        super().__init__(handle, number)
        self._index: dict[Any, int] | None = None

    @property
    def _offsets(self) -> dict[Any, int]:
        if self._index is None:
            handle, number = self.__t7_handle__, self.__t7_number__
            with handle.reader as reader:
                make = partial(reader.navigator.value_offsets, number, partial(_stand_in, handle))
                index = reader.index(number, dict, make)
            self._index = index  # Only now is it known to come from the unchanged file.
        return self._index

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._offsets)

    def __contains__(self, key: object) -> bool:
        return key in self._offsets

    def __getitem__(self, key: Any) -> Any:
        if key not in self._offsets:
            raise missing_key(key, self, "the table")
        return value_at(self.__t7_handle__, self._offsets[key])

    def keys(self) -> Keys:
        return Keys(self)

    def _ipython_key_completions_(self) -> list[Any]:
        return own_keys(self)

    def __t7_count__(self) -> int:
        """A large table is taken at its word, though one that Torch7 did not write could repeat a key."""
        with self.__t7_handle__.reader as reader:
            written = reader.navigator.size(self.__t7_number__)
        return written if written > MAX_KEYS_COUNTED else len(self)

    def __t7_first__(self, count: int) -> Iterator[tuple[Any, Any]]:
        if self.__t7_count__() <= MAX_KEYS_COUNTED:
            return islice(self.items(), count)
        return ((key, value_at(self.__t7_handle__, offset)) for key, offset in self._first_offsets(count).items())

    def _first_offsets(self, count: int) -> dict[Any, int]:
        with self.__t7_handle__.reader as reader:
            return reader.navigator.value_offsets(self.__t7_number__, partial(_stand_in, self.__t7_handle__), count)

    def __t7_has_text__(self, text: str) -> bool:
        """Whether a key is this string. `in` would make an object of each key."""
        return bool(self._find_text(text)[0] >= 0)

    def _find_text(self, text: str) -> NDArray[np.int64]:
        handle = self.__t7_handle__
        with handle.reader as reader:
            offsets = np.array([reader.navigator.start(self.__t7_number__)], np.int64)
            key = text.encode(handle.options.encoding or "utf-8", "replace")
            RowFinder(reader.arrays()).follow(offsets, key, None, None)
        return offsets


class LazyObject(LazyContainer, FieldAccess):
    """An instance of a Torch class. A field that is named `load` is read as `obj["load"]`."""

    __slots__ = ("__t7_cached__",)

    def __init__(self, handle: Handle, number: int) -> None:
        super().__init__(handle, number)
        self.__t7_cached__: Mapping[Any, Any] | None = None

    def _ipython_key_completions_(self) -> list[Any]:
        return own_keys(self)

    @property
    def __t7_name__(self) -> str:
        return self.__t7_handle__.reader.navigator.class_name(self.__t7_number__)

    @property
    def __t7_version__(self) -> float:
        with self.__t7_handle__.reader as reader:
            return class_version_of(reader.document.object_index, self.__t7_number__)

    @property
    def __t7_fields__(self) -> Mapping[Any, Any]:
        if self.__t7_cached__ is None:
            handle, number = self.__t7_handle__, self.__t7_number__

            def as_fields(table: Lazy) -> LazyTable:
                return table if isinstance(table, LazyTable) else LazyTable(handle, table.__t7_number__)

            with handle.reader as reader:
                values, has_table = read_items(reader.arrays(), number, partial(value_at, handle))
                layout = layout_of(reader.document.object_index, number)
            self.__t7_cached__ = layout.to_fields(values, has_table, as_fields, handle.options.encoding is None)[0]
        return self.__t7_cached__
