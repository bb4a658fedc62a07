"""Export to HDF5: tables become groups, and shared objects become links."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._base.errors import import_extra
from .._base.pieces import Progress, pieces
from .._base.text import printable
from .._objects.values import LuaFunction, is_tensor
from .plan import Capacity, plan
from .tree import Losses, Node

HDF5 = Capacity(".h5", max_depth=200, has_links=True)  # The HDF5 library and its tools recurse through groups.
MAX_AXES = 32
# A group's names are one block in HDF5's cache, whose default size leaves a large group little room beside it.
LEAST_METADATA_CACHE = 8 << 20


@contextmanager
def keeping_interrupts(progress: Progress = lambda size: None) -> Iterator[Progress]:
    """Python drops a KeyboardInterrupt that arrives in a finalizer, and h5py runs one for each of its objects.

    This yields a `progress` that raises such an interrupt again. So does the end of the block.
    """
    usual_hook, is_interrupted = sys.unraisablehook, False

    def hook(dropped: Any) -> None:
        nonlocal is_interrupted
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            is_interrupted = True
        else:
            usual_hook(dropped)

    def checked_progress(size: int) -> None:
        if is_interrupted:
            raise KeyboardInterrupt
        progress(size)

    sys.unraisablehook = hook
    try:
        yield checked_progress
    finally:
        sys.unraisablehook = usual_hook
    checked_progress(0)


@contextmanager
def new_hdf5(target: str) -> Iterator[Any]:
    """Through a Python file, a failed write is an ordinary OSError; HDF5's own driver may crash as it closes."""
    h5py = import_extra("h5py", "h5", "writing .h5")
    h5f, h5p = h5py.h5f, h5py.h5p
    access, creation = h5p.create(h5p.FILE_ACCESS), h5p.create(h5p.FILE_CREATE)
    access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)  # These two as `h5py.File` sets them.
    creation.set_obj_track_times(False)
    access.set_sieve_buf_size(0)  # Or each small dataset is read before it is written.
    cache = access.get_mdc_config()
    cache.initial_size = cache.min_size = LEAST_METADATA_CACHE
    access.set_mdc_config(cache)
    with open(target, "w+b") as stream:
        access.set_fileobj_driver(h5py.h5fd.fileobj_driver, stream)
        with h5py.File(h5f.create(os.fsencode(target), h5f.ACC_TRUNC, creation, access)) as file:
            access.close()
            yield file


def write_hdf5(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    h5py = import_extra("h5py", "h5", "writing .h5")
    tree = plan(root, target, HDF5)
    with keeping_interrupts(progress) as advance, new_hdf5(target) as file:
        groups, scalars = [file], _Scalars(h5py)
        hard_links: list[tuple[Node, Node]] = []
        for kind, node, value, home in tree.events(losses):
            advance(0)
            name, parent = node.name if node.depth else root_name, groups[-1]
            if kind == "leave":
                groups.pop()
            elif kind == "enter":
                groups.append(parent.create_group(name) if node.depth else file)
                if node.class_name is not None:
                    groups[-1].attrs.update(torch_class=printable(node.class_name), torch_version=value.__t7_version__)
            elif home is not None and tree.is_flat(node, value):
                hard_links.append((node, home))
            elif home is not None:
                # Tools follow hard links, which would lead them round cycles and down the longest paths.
                parent[name] = h5py.SoftLink("/" + "/".join(home))
                if home.class_name != node.class_name:
                    losses.add("links to a table that several classes share show another's class name at", node)
            elif is_tensor(value) and value.dtype.kind == "U":
                parent.create_dataset(name, data=value.astype(object), dtype=h5py.string_dtype())
            elif is_tensor(value):
                _write_tensor(parent, name, value, node, losses, advance)
            elif not isinstance(value, LuaFunction):
                scalars.write(parent, name, _storable(value))
        for node, home in hard_links:  # Last, since they need their targets to exist.
            advance(0)
            file["/".join(node)] = file["/" + "/".join(home)]


def _write_tensor(group: Any, name: str, tensor: Any, node: Node, losses: Losses, progress: Progress) -> None:
    if tensor.ndim <= MAX_AXES:
        dataset = group.create_dataset(name, tensor.shape, tensor.dtype)
        for index, piece in pieces(tensor, progress):
            dataset[index] = piece
        return
    losses.add(f"tensors of more than {MAX_AXES} axes are flat, with their shape in the attribute torch_shape", node)
    dataset, start = group.create_dataset(name, (math.prod(tensor.shape),), tensor.dtype), 0
    dataset.attrs["torch_shape"] = tensor.shape
    for _, piece in pieces(tensor, progress):
        dataset[start : start + piece.size] = piece.reshape(-1)
        start += piece.size


class _Scalars:
    """A vocabulary has a dataset for each word. `group[name] = value` makes its type and settings anew each time."""

    def __init__(self, h5py: Any) -> None:
        self._h5py, self._space = h5py, h5py.h5s.create(h5py.h5s.SCALAR)
        self._settings, self._link = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5p.create(h5py.h5p.LINK_CREATE)
        self._settings.set_obj_track_times(False)
        self._link.set_char_encoding(h5py.h5t.CSET_UTF8)
        dtypes = {bool: np.dtype(bool), int: np.dtype(np.int64), float: np.dtype(float), str: h5py.string_dtype()}
        self._types = {
            kind: (dtype, h5py.h5t.py_create(dtype), h5py.h5t.py_create(dtype, logical=True))
            for kind, dtype in dtypes.items()
        }

    def write(self, group: Any, name: str, value: Any) -> None:
        if type(value) not in self._types:
            group[name] = self._h5py.Empty("f8") if value is None else value
            return
        dtype, in_memory, stored = self._types[type(value)]
        link = None if name.isascii() else self._link
        dataset = self._h5py.h5d.create(group.id, name.encode(), stored, self._space, self._settings, link)
        dataset.write(self._space, self._space, np.array(value, dtype), in_memory)


def _storable(value: Any) -> Any:
    """HDF5's strings cannot hold NULs or invalid UTF-8, so those become opaque bytes."""
    if isinstance(value, str) and any(character == "\0" or "\udc80" <= character <= "\udcff" for character in value):
        value = value.encode("utf-8", "surrogateescape")
    return np.void(value) if isinstance(value, bytes) and value else value
