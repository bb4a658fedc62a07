"""Builds the values of `load_lua`."""

from typing import Any

import numpy as np
import torch

from .._classes import ClassSpec, lineage
from .._core.arrays import Arrays
from .._core.build import Builder
from .._core.directory import Directory
from .._detect import scan_first
from .._errors import T7Error
from .._load import build
from .._objects import TorchObject, fields, walk
from .._options import Options
from .._paths import printable
from .._source import FilePath, Readable, from_path_or_stream
from ..nn._network.catalogue import CATALOGUE
from ..nn._network.user_converters import USER_CONVERTERS
from . import _types
from ._legacy_module import LegacyModule, legacy_class


def load_legacy(
    origin: FilePath | Readable, lists: bool, integers: bool, unknown_classes: bool, long_size: int | None
) -> Any:
    options = Options(mmap=False, long_size=long_size)
    attempt = scan_first(from_path_or_stream(origin, options), options, stacklevel=4)
    unknown = [name for name in attempt.directory.unknown_classes() if not _is_module(name)]
    if unknown and not unknown_classes:
        raise T7Error(
            f"{attempt.source.name} has the unknown Lua classes {printable(', '.join(sorted(unknown)), 400)}. "
            "Pass unknown_classes=True to load them as plain objects."
        )
    root = [build(_LegacyBuilder(attempt.directory, lists, integers), attempt.directory.root(0), attempt.source)]
    _replace_arrays(root)
    return root[0]


def _is_module(name: str) -> bool:
    return name in CATALOGUE or name in USER_CONVERTERS or "nn.Module" in lineage(name)


class _LegacyBuilder(Builder):
    def __init__(self, directory: Directory, lists: bool, integers: bool) -> None:
        super().__init__(Arrays(directory, False, 8), b"")
        _types.imitate_heuristics(self, lists, integers)

    def new_instance(self, spec: ClassSpec, version: float) -> Any:
        instance = object.__new__(legacy_class(spec.name, _is_module(spec.name)))
        instance.__t7_version__ = version
        return instance


def _replace_arrays(root: list[Any]) -> None:
    tensors: dict[int, tuple[Any, torch.Tensor]] = {}
    for _, holder in list(walk(root)):
        table = fields(holder) if isinstance(holder, TorchObject) else holder
        for key, value in (
            enumerate(table) if isinstance(table, list) else table.items() if isinstance(table, dict) else ()
        ):
            if isinstance(value, np.ndarray):
                table[key] = tensors.setdefault(id(value), (value, torch.from_numpy(value)))[1]
        if isinstance(holder, LegacyModule) and "weight" in table:
            table.setdefault("bias", None)
