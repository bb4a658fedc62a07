"""The CPU counterparts of GPU classes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from .._classes import NATIVE_CLASSES
from .._layouts import ELEMENTS, KINDS
from .._lazy.handle import Handle
from .._lazy.values import LazyObject

Edit = tuple[bytes, bytes | None, dict[bytes, float]]

TENSOR_RENAMES = {
    name.encode(): f"torch.{ELEMENTS[spec.element]}{KINDS[spec.kind].title()}".encode()
    for name, spec in NATIVE_CLASSES.items()
    if name.startswith(("torch.Cuda", "torch.Cl"))
}

_CONVOLUTION: dict[str, float] = {"groups": 1}
# The layers that nn has too, with the settings that nn's version cannot vary.
_FIXED_SETTINGS: dict[str, dict[str, float]] = {
    "SpatialConvolution": _CONVOLUTION,
    "SpatialFullConvolution": _CONVOLUTION,
    "VolumetricConvolution": _CONVOLUTION,
    "VolumetricFullConvolution": _CONVOLUTION,
    "SpatialAveragePooling": {"count_include_pad": True, "divide": True},
    "VolumetricAveragePooling": {"padT": 0, "padW": 0, "padH": 0, "ceil_mode": False},
    **{
        name: {}
        for name in (
            "BatchNormalization", "SpatialBatchNormalization", "VolumetricBatchNormalization", "SpatialCrossMapLRN",
            "SpatialMaxPooling", "VolumetricMaxPooling", "ReLU", "Tanh", "Sigmoid", "SoftMax", "LogSoftMax",
            "SpatialSoftMax", "SpatialLogSoftMax",
        )
    },
}  # fmt: skip
# Fields that nn's version reads and cudnn's does not store.
_NEEDED_FIELDS: dict[str, dict[str, float]] = {
    "ReLU": {"threshold": 0, "val": 0},
    "SpatialAveragePooling": {"count_include_pad": True, "divide": True},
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
        settings = _FIXED_SETTINGS.get(name)
        if settings is None or any(not _is(fields.get(key, value), value) for key, value in settings.items()):
            self.left[class_name] += 1
            return None
        needed = dict(_NEEDED_FIELDS.get(name, {}))
        if name == "SpatialCrossMapLRN" and isinstance(fields.get("K"), int | float):
            needed["k"] = fields["K"]
        version = b"V 2" if name == "VolumetricMaxPooling" else None  # nn clears `ceil_mode` in version 1.
        return f"nn.{name}".encode(), version, {key.encode(): needed[key] for key in needed if key not in fields}


def _is(value: object, wanted: float) -> bool:
    return isinstance(value, int | float) and value == wanted
