"""Export to HDF5: tables become groups, and shared objects become links."""

from typing import Any

import numpy as np

from .._base.extras import import_extra
from .._base.printing import printable
from .._lazy.tensor import LazyTensor
from .._objects.instances import FieldAccess
from .._objects.values import LuaFunction
from .tree import Losses, Progress, events, pieces

MAX_DEPTH = 200  # The HDF5 library and its tools recurse through groups.


def write_hdf5(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    h5py = import_extra("h5py", "h5", "writing .h5")
    # Through a Python file, a failed write is an ordinary OSError; HDF5's own driver may crash as it closes.
    with open(target, "w+b") as stream, h5py.File(stream, "w") as file:
        groups: list[Any] = []
        for kind, path, value, first_path in events(root, losses, linked=True):
            name = path[-1] if path else root_name
            parent = groups[-1] if groups else file
            if kind == "leave":
                groups.pop()
            elif parent is None or len(path) > MAX_DEPTH or len(first_path or ()) > MAX_DEPTH:
                if parent is not None:
                    losses.add(f"values nested more than {MAX_DEPTH} deep are left out", path)
                groups += [None] * (kind == "enter")
            elif kind == "enter":
                groups.append(parent.create_group(name) if path else file)
                if isinstance(value, FieldAccess):
                    groups[-1].attrs.update(
                        torch_class=printable(value.__t7_name__), torch_version=value.__t7_version__
                    )
            elif first_path is not None:
                link = "/" + "/".join(first_path)
                is_cycle = first_path == path[: len(first_path)]
                parent[name] = h5py.SoftLink(link) if is_cycle else file[link]
            elif isinstance(value, LazyTensor):
                _write_tensor(parent, name, value, path, losses, progress)
            elif not isinstance(value, LuaFunction):
                parent[name] = h5py.Empty("f8") if value is None else _scalar(value)


def _write_tensor(
    group: Any, name: str, tensor: LazyTensor, path: list[str], losses: Losses, progress: Progress
) -> None:
    if tensor.ndim > 32:
        losses.add("tensors of more than 32 dimensions are flattened", path)
        group[name] = np.asarray(tensor).reshape(-1)
        return
    dataset = group.create_dataset(name, tensor.shape, tensor.dtype)
    for index, piece in pieces(tensor, progress):
        dataset[index] = piece


def _scalar(value: Any) -> Any:
    """HDF5's strings cannot hold NULs or invalid UTF-8, so those become opaque bytes."""
    if isinstance(value, str) and any(character == "\0" or "\udc80" <= character <= "\udcff" for character in value):
        value = value.encode("utf-8", "surrogateescape")
    return np.void(value) if isinstance(value, bytes) and value else value
