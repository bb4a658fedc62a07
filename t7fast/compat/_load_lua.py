"""A stand-in for `torch.utils.serialization.load_lua`, which PyTorch removed in 1.0."""

from typing import Any

from .._base.extras import import_extra
from .._base.files import FilePath, Readable


def load_lua(
    filename: FilePath | Readable,
    list_heuristic: bool = True,
    int_heuristic: bool = True,
    unknown_classes: bool = False,
    long_size: int | None = None,
) -> Any:
    """A file's contents as torch tensors, tables with dot access, and runnable modules.

    Axes and indices count from 1, as in Torch7. Code written for PyTorch 0.4 needs `t7fast.compat.legacy.load_lua`.
    An unknown class is an error unless `unknown_classes` is true. `long_size` is detected unless it is given.
    """
    import_extra("torch", "torch", "load_lua")
    from ._legacy_load import load_legacy

    return load_legacy(filename, list_heuristic, int_heuristic, unknown_classes, long_size)
