"""Export of a network's state dict. Tied weights are one array under several names."""

from collections.abc import Callable
from typing import Any

from .._base.errors import import_extra
from .._base.pieces import pieces
from .._base.text import escape
from .flat import save_npz, save_safetensors
from .hdf5 import keeping_interrupts, new_hdf5
from .plan import require_room

State = dict[str, Any]


def _write_pth(state: State, target: str) -> None:
    torch = import_extra("torch", "torch", "writing .pth")
    tensors = {id(array): torch.from_numpy(array) for array in state.values()}
    require_room(target, sum(tensor.nbytes for tensor in tensors.values()))
    with open(target, "wb") as file:
        save_with_torch(torch.save, {name: tensors[id(array)] for name, array in state.items()}, file)


def save_with_torch(save: Callable[[Any, Any], None], value: Any, file: Any) -> None:
    """After a failed or interrupted write, torch fails again as it closes its archive, which would hide the cause."""
    try:
        save(value, file)
    except RuntimeError as error:
        raise error.__context__ if isinstance(error.__context__, OSError | KeyboardInterrupt) else error from None


def _write_safetensors(state: State, target: str) -> None:
    save_safetensors(state, target, {"format": "pt"})


def _write_npz(state: State, target: str) -> None:
    require_room(target, sum(array.nbytes for array in state.values()))
    save_npz(((escape(name), array) for name, array in state.items()), target)


def _write_hdf5(state: State, target: str) -> None:
    require_room(target, sum({id(array): array.nbytes for array in state.values()}.values()))
    homes: dict[int, str] = {}
    with keeping_interrupts() as advance, new_hdf5(target) as file:
        for name, array in state.items():
            home = homes.setdefault(id(array), name)
            if home == name and array.ndim:
                dataset = file.create_dataset(escape(name), array.shape, array.dtype)
                for index, piece in pieces(array, advance):  # Ctrl-C waits for the end of a write.
                    dataset[index] = piece
            else:
                file[escape(name)] = array if home == name else file[escape(home)]


WEIGHT_WRITERS = {
    ".pth": _write_pth,
    ".pt": _write_pth,
    ".safetensors": _write_safetensors,
    ".npz": _write_npz,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
}
