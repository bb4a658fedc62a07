"""Export to npz and safetensors, which hold arrays by name and no structure."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._lazy.tensor import LazyTensor
from .._objects.instances import FieldAccess
from .._objects.values import LuaFunction
from .tree import Losses, Progress, events, pieces

MAX_ZIP_NAME = 65_000


def _leaves(root: Any, root_name: str, losses: Losses) -> Iterator[tuple[list[str], Any]]:
    for kind, path, value, _ in events(root, losses):
        if kind == "repeat":
            losses.add("shared tables are written only where they first occur, and not at", path)
        elif kind == "enter" and isinstance(value, FieldAccess):
            losses.add("class names are left out", path)
        elif kind == "enter" and not len(value):
            losses.add("empty tables are left out", path)
        elif kind == "leaf" and value is None:
            losses.add("nil values are left out", path)
        elif kind == "leaf" and not isinstance(value, LuaFunction):
            yield path or [root_name], np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value


def write_npz(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    """As `numpy.savez` does, but a piece at a time."""
    with zipfile.ZipFile(target, "w") as archive:
        for path, value in _leaves(root, root_name, losses):
            name = "/".join(path) + ".npy"
            if len(name.encode()) > MAX_ZIP_NAME:
                losses.add("values whose path is too long for a zip archive are left out", path)
                continue
            if isinstance(value, str) and value.endswith("\0"):
                losses.add("NumPy drops the NULs at the end of a string", path)
            with archive.open(name, "w", force_zip64=True) as member:
                if not isinstance(value, LazyTensor):
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)
                    continue
                header = {"descr": value.dtype.str, "fortran_order": False, "shape": value.shape}
                np.lib.format.write_array_header_1_0(member, header)
                for _, piece in pieces(value, progress):
                    member.write(piece.reshape(-1).view(np.uint8).data)


def write_safetensors(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    import_extra("safetensors.numpy", "safetensors", "writing .safetensors")  # Before any long work.
    arrays, metadata = {}, {}
    for path, value in _leaves(root, root_name, losses):
        if not isinstance(value, LazyTensor | np.ndarray):
            losses.add("safetensors holds only tensors, so these values are JSON text in its metadata", path)
            metadata["/".join(path)] = json.dumps(value)
        elif value.dtype.kind == "c":
            losses.add("complex tensors are left out", path)
        else:
            arrays["/".join(path)] = array = _view_or_copy(value) if isinstance(value, LazyTensor) else value
            progress(array.nbytes)
    save_safetensors(arrays, target, metadata)


def _view_or_copy(tensor: LazyTensor) -> np.ndarray[Any, Any]:
    """Loading a small view would convert the whole of its storage, if that is not in native form."""
    stored = tensor._stored_view()
    return stored if stored.dtype == tensor.dtype else np.asarray(tensor)


def save_safetensors(arrays: Mapping[str, np.ndarray[Any, Any]], target: str, metadata: dict[str, str]) -> None:
    library = import_extra("safetensors.numpy", "safetensors", "writing .safetensors")
    # Its saver takes each array's memory as it lies, whatever the strides say.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    try:
        library.save_file(contiguous, target, metadata=metadata or None)
    except import_extra("safetensors", "safetensors", "writing .safetensors").SafetensorError as error:
        raise OSError(str(error)) from None
