"""Export to npz and safetensors, which hold arrays by name and no structure."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from .._base.errors import T7Error
from .._base.pieces import Progress, little_endian_pieces
from .._base.text import byte_size, printable, valid_unicode
from .._objects.instances import FieldAccess
from .._objects.values import LuaFunction, is_tensor
from .json_text import scalar_text
from .plan import Capacity, plan, require_room
from .tree import Losses, Node, Tree

NPZ = Capacity(".npz", max_path=65_000)  # A zip archive stores a name's length in 16 bits.
SAFETENSORS = Capacity(".safetensors")
MAX_SAFETENSORS_HEADER = 100_000_000  # Its readers refuse more.


def _leaves(tree: Tree, root_name: str, losses: Losses) -> Iterator[tuple[Iterable[str], Any]]:
    for kind, node, value, home in tree.events(losses):
        if home is not None:
            losses.add("shared tables are written once, and %ref holds their path at", node)
            yield Node(node, "%ref"), "/".join(home)
        elif kind == "enter" and isinstance(value, FieldAccess):
            losses.add("class names are left out", node)
        elif kind == "enter" and not isinstance(value, LuaFunction) and not len(value):
            losses.add("empty tables are left out", node)
        elif kind == "leaf" and value is None:
            losses.add("nil values are left out", node)
        elif kind == "leaf" and not isinstance(value, LuaFunction):
            path = node if node.depth else [root_name]
            yield path, np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value


def write_npz(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    leaves = _leaves(plan(root, target, NPZ), root_name, losses)
    save_npz((("/".join(path), value) for path, value in leaves), target, progress)


def save_npz(values: Iterable[tuple[str, Any]], target: str, progress: Progress = lambda size: None) -> None:
    """Write named tensors and scalars as `numpy.savez` does, but a piece at a time."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, value in values:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if is_tensor(value):
                    write_array(member, value, progress)
                else:
                    np.lib.format.write_array(member, _scalar_array(value), allow_pickle=False)


def write_array(file: IO[bytes], tensor: Any, progress: Progress) -> None:
    """Write a tensor as `numpy.save` does, but a piece at a time."""
    header = {"descr": tensor.dtype.newbyteorder("<").str, "fortran_order": False, "shape": tensor.shape}
    np.lib.format.write_array_header_1_0(file, header)
    file.writelines(little_endian_pieces(tensor, progress))


def _scalar_array(value: Any) -> Any:
    """NumPy's strings drop the NULs at their end, so such a one becomes opaque bytes."""
    if isinstance(value, str) and value.endswith("\0"):
        return np.asarray(np.void(value.encode("utf-8", "surrogateescape")))
    return np.asarray(value)


def write_safetensors(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    tensors, metadata, metadata_size = {}, {}, 0
    for path, value in _leaves(plan(root, target, SAFETENSORS), root_name, losses):
        if not is_tensor(value) or value.dtype.kind == "U":
            losses.add("safetensors holds only tensors, so these values are JSON text in its metadata", path)
            metadata["/".join(path)] = text = scalar_text(value.tolist() if is_tensor(value) else value, path, losses)
            metadata_size += len(text)
            _check_header_size(metadata_size)
        else:
            tensors["/".join(path)] = value
    save_safetensors(tensors, target, metadata, progress)


def save_safetensors(
    tensors: Mapping[str, Any], target: str, metadata: dict[str, str], progress: Progress = lambda size: None
) -> None:
    """The format's own library would need every tensor in memory at once, with its views expanded."""
    # The widest elements go first, so that each tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize)
    header: dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, tensor in ordered:
        dtype = "BOOL" if tensor.dtype.kind == "b" else f"{tensor.dtype.kind.upper()}{8 * tensor.dtype.itemsize}"
        if valid_unicode(name) != name or dtype == "C128":
            problem = "the format has no complex128" if dtype == "C128" else "its name is not UTF-8"
            message = f"cannot export {printable(name, 200)} to .safetensors: {problem}. An .npz can hold it."
            raise T7Error(message, path=name)
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    _check_header_size(len(text))
    require_room(target, len(text) + end)
    with open(target, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for _, tensor in ordered:
            file.writelines(little_endian_pieces(tensor, progress))


def _check_header_size(size: int) -> None:
    if size > MAX_SAFETENSORS_HEADER:
        raise T7Error(
            f"cannot export to .safetensors: its header holds at most {byte_size(MAX_SAFETENSORS_HEADER)} of names, "
            "numbers and strings. Use --key to export a part of the file."
        )
