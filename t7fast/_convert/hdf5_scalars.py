"""Scalar datasets through h5py's low-level API. A vocabulary has one for each word, and `group[name] = value`
spends most of its time on types, property lists and transfers that are the same for all of them."""

import struct
from typing import Any

import numpy as np

_NUMBERS = {bool: ("?", struct.Struct("?")), int: ("<i8", struct.Struct("<q")), float: ("<f8", struct.Struct("<d"))}


class ScalarWriter:
    """HDF5 only reserves the bytes of a number. `fill_in` writes them, once HDF5 has closed the file."""

    def __init__(self, h5py: Any) -> None:
        self._h5py = h5py
        self._create = h5py.h5d.create
        self._space = h5py.h5s.create(h5py.h5s.SCALAR)
        self._plain = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        self._plain.set_obj_track_times(False)
        self._reserving = self._plain.copy()
        self._reserving.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        self._text = h5py.h5t.py_create(h5py.string_dtype(), logical=True)
        self._text_holder = np.empty((), h5py.string_dtype())
        self._numbers = {
            kind: (h5py.h5t.py_create(np.dtype(dtype), logical=True), layout.pack)
            for kind, (dtype, layout) in _NUMBERS.items()
        }
        self._reserved: list[tuple[int, bytes]] = []

    def write(self, group: Any, name: str, value: Any) -> None:
        if type(value) in self._numbers:
            stored_type, pack = self._numbers[type(value)]
            dataset = self._create(group.id, name.encode(), stored_type, self._space, self._reserving)
            self._reserved.append((dataset.get_offset(), pack(value)))
        elif isinstance(value := _storable(value), str):
            self._text_holder[()] = value
            dataset = self._create(group.id, name.encode(), self._text, self._space, self._plain)
            dataset.write(self._space, self._space, self._text_holder)
        else:
            group[name] = self._h5py.Empty("f8") if value is None else value

    def fill_in(self, target: str) -> None:
        with open(target, "r+b") as file:
            for offset, data in self._reserved:
                file.seek(offset)
                file.write(data)


def _storable(value: Any) -> Any:
    """HDF5's strings cannot hold NULs or invalid UTF-8, so those become opaque bytes."""
    if isinstance(value, str) and any(character == "\0" or "\udc80" <= character <= "\udcff" for character in value):
        value = value.encode("utf-8", "surrogateescape")
    return np.void(value) if isinstance(value, bytes) and value else value
