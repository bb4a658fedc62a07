"""The CPU counterparts of GPU classes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from .._format.classes import NATIVE_CLASSES
from .._format.elements import STEMS
from .._lazy.handles import Handle
from .._lazy.values import LazyObject
from ..nn._network.catalogue import CATALOGUE, UNCATALOGUED

Edit = tuple[bytes, bytes | None, dict[bytes, float]]

TENSOR_RENAMES = {
    name.encode(): f"torch.{STEMS[spec.element]}{spec.kind.name.title()}".encode()
    for name, spec in NATIVE_CLASSES.items()
    if name.startswith(("torch.Cuda", "torch.Cl"))
}


class CudnnToNn:
    """A Transcoder's `edit`. `left` counts the layers that nn cannot replace."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.left: Counter[str] = Counter()

    def __call__(self, number: int, class_name: str) -> Edit | None:
        package, _, name = class_name.partition(".")
        if package != "cudnn":
            return None
        fields: Mapping[Any, Any] = LazyObject(self._handle, number).__t7_fields__
        cpu = CATALOGUE.get(class_name, UNCATALOGUED).cpu
        if cpu is None or any(not _is(fields.get(key, value), value) for key, value in cpu.fixed_settings.items()):
            self.left[class_name] += 1
            return None
        copied = {key: fields.get(source) for key, source in cpu.copied_fields.items()}
        needed = {
            **cpu.needed_fields,
            **{key: value for key, value in copied.items() if isinstance(value, int | float)},
        }
        version = None if cpu.version is None else f"V {cpu.version}".encode()
        return f"nn.{name}".encode(), version, {key.encode(): needed[key] for key in needed if key not in fields}


def _is(value: object, wanted: float) -> bool:
    return isinstance(value, int | float) and value == wanted
