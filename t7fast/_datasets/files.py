"""Files that hold one sample each."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._base.files import WithheldUrl, may_pickle_credentials, name_of, url_start, withheld
from .._base.options import Options
from .._decode.build import Builder
from .._decode.gather import Gatherer
from .._decode.navigate import Navigator
from .._format.elements import Kind
from .._lazy.base import Lazy
from .._lazy.column import Column
from .._lazy.file import KeyPath, file_of, follow
from .._objects.values import LuaFunction
from .._read.document import Document, read_document
from .._unpack import KeptArchives, split_local
from .collate import widen_numbers
from .field import MISSING, Field, spelled
from .forms import Form
from .selection import Selection
from .sources import Source, Unusable, keys_at_star, require_usable

_TABLE_KINDS = Kind.TABLE, Kind.HASH


class MissingKeyError(T7Error, KeyError):
    """Among many files, a missing key is as much a fault of the file as of the key."""

    __str__ = T7Error.__str__


def find(root: Any, key: KeyPath, file_name: str) -> Any:
    try:
        return follow(root, key)
    except KeyError as error:
        raise MissingKeyError(f"{file_name} lacks {key!r}: {error.args[0]}.", path=spelled(key)) from None


class SampleFiles:
    """No file stays open, and nothing is known about one until it is read."""

    def __init__(self, paths: list[str], fields: list[Field], options: Options) -> None:
        """Each of the fields has a key path."""
        self.paths: Sequence[str | WithheldUrl] = paths
        self.fields = fields
        self.options = options
        self._archives = KeptArchives()
        if paths and split_local(paths[0]):  # Now, or each forked worker of each epoch would unpack it for itself.
            with suppress(OSError, T7Error):  # Reading that sample will say what is wrong.
                self._archives.open(paths[0], options, "browse")

    def __getstate__(self) -> dict[str, Any]:
        if may_pickle_credentials():
            return vars(self)
        return vars(self) | {"paths": list(map(self._without_credentials, self.paths))}

    def _without_credentials(self, path: str | WithheldUrl) -> str | WithheldUrl:
        if isinstance(path, WithheldUrl) or url_start(path) is None or os.path.lexists(path):
            return path
        return withheld(path, bool(self.options.storage_options)) or path

    def sample(self, position: int) -> list[Any]:
        """The item of each field, which is MISSING if the file lacks it and the field has a default."""
        path, options = self.paths[position], self.options
        if isinstance(path, WithheldUrl):
            path.refuse()
        document = read_document(self._archives.open(path, options, "load"), options)
        object_index = document.object_index
        navigator, copier = Navigator(object_index, options.encoding), Gatherer(object_index, False, options.long_width)
        root, items = object_index.root(0), []
        tables: dict[int, dict[Any, int]] = {}
        with document:
            # Lazy values take longer to make than a small file to read, so they are left for other steps and errors.
            for field in self.fields:
                if (
                    field._key_of is None
                    and (offset := _find_by_names(navigator, root, field._source, tables)) is not None
                ):
                    encoding = None if field._gives_bytes else options.encoding
                    items.append(Builder(copier, encoding).build(offset, offset != root))
                else:
                    items.append(_item_in(document, field))
        return items


def _item_in(document: Document, field: Field) -> Any:
    key, name = field._source, document.source.name
    try:
        value = find(file_of(document).root, key, name)
        if isinstance(value, Column) and field._default is not MISSING and value._survey.is_all_missing:
            return MISSING
        return _own_copy(value) if field._key_of is None else keys_at_star(value, field._key_of)
    except Unusable as problem:
        raise T7Error(f"in {name}, {key!r} {problem}.", path=spelled(key)) from None
    except MissingKeyError:
        if field._default is MISSING:
            raise
        return MISSING


class FileSource(Source):
    """One field's item in each of the files."""

    form = Form("file", as_loaded=True)

    def __init__(self, files: SampleFiles, index: int) -> None:
        self._files, self._index, self.encoding = files, index, files.options.encoding

    def __len__(self) -> int:
        return len(self._files.paths)

    def _items(self, selection: Selection) -> list[Any]:
        """Each file is read once for all fields, and once more for each time that the batch repeats it."""
        samples, items = selection.shared.setdefault(self._files, {}), []
        repeats: dict[int, int] = {}
        for position in selection.positions.tolist():
            repeat = repeats[position] = repeats.get(position, -1) + 1
            if (position, repeat) not in samples:
                samples[position, repeat] = self._files.sample(position)
            items.append(samples[position, repeat][self._index])
        return items

    def has(self, selection: Selection) -> NDArray[np.bool_]:
        return np.array([item is not MISSING for item in self._items(selection)], bool)

    def read(self, selection: Selection, pad: Any) -> Any:
        items = self._items(selection)
        if len(items) < 2:
            return items
        widen_numbers(items)
        if "*" in spelled(self._files.fields[self._index]._source).split("/"):
            return _widened_columns(items)
        return items

    def name_of_row(self, row: int) -> str:
        return name_of(self._files.paths[row])


def _widened_columns(items: list[Any]) -> list[Any]:
    """A column of Lua's numbers is int64 or float64, by its values. Only a LongTensor's can be rounded by that."""
    if {getattr(item, "dtype", None) for item in items} != {np.dtype(np.int64), np.dtype(np.float64)}:
        return items
    return [item.astype(np.float64) if np.abs(item).max(initial=0) <= 2**53 else item for item in items]


def _find_by_names(navigator: Navigator, start: int, key: KeyPath, tables: dict[int, dict[Any, int]]) -> int | None:
    """The offset that a key path leads to through the string keys of tables, or None. `tables` caches their entries."""
    if not isinstance(key, str):
        return None
    for name in filter(None, key.split("/")):
        if start not in tables:
            found = navigator.value_at(start, _as_tuple)
            is_table = type(found) is tuple and found[0] in _TABLE_KINDS
            tables[start] = navigator.value_offsets(found[1], _as_tuple) if is_table else {}
        if (start := tables[start].get(name, -1)) < 0:
            return None
    return start


def _as_tuple(kind: Kind, number: int, is_shared: bool) -> tuple[Kind, int]:
    return kind, number


def _own_copy(value: Any) -> Any:
    if isinstance(value, Lazy):
        reader = value.__t7_handle__.reader
        return reader.copy(reader.navigator.start(value.__t7_number__))
    if isinstance(value, Column):
        require_usable(value)
        return value[:] if value._is_array else value._items(slice(None))
    if isinstance(value, LuaFunction):
        value.upvalues = _own_copy(value.upvalues)
    if isinstance(value, list):  # This and an array come from a class's layout.
        return list(map(_own_copy, value))
    return value.copy() if isinstance(value, np.ndarray) else value
