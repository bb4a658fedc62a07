"""Builds the values of `load_lua`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from .._base.errors import T7Error
from .._base.files import FilePath, Readable
from .._base.options import Options
from .._base.printing import printable
from .._format.classes import ClassSpec, lineage
from .._objects.instances import TorchObject, fields
from .._objects.values import entries, is_marked_as_storage, mark_as_storage, table_of
from .._objects.walk import objects_in
from .._read.document import Document
from .._read.scanning import scan_first
from .._sources.opening import open_source
from ..nn._network.catalogue import CATALOGUE
from ..nn._network.user_converters import USER_CONVERTERS
from ._heuristics import HeuristicBuilder
from ._legacy_module import LegacyModule, legacy_class


def load_legacy(
    origin: FilePath | Readable, lists: bool, integers: bool, unknown_classes: bool, long_size: int | None
) -> Any:
    document = scan(origin, long_size)
    if not unknown_classes:
        refuse_classes(document, (name for name in document.directory.unknown_classes() if not _is_module(name)))
    root, instances = build(document, _LegacyBuilder(document.directory, "utf-8", lists, integers))
    for instance in instances:
        if isinstance(instance, LegacyModule) and "weight" in fields(instance):
            fields(instance).setdefault("bias", None)
    return root


def scan(origin: FilePath | Readable, long_size: int | None) -> Document:
    options = Options(mmap=False, long_size=long_size)
    return scan_first(open_source(origin, options), options)


def refuse_classes(document: Document, unknown: Iterable[str]) -> None:
    if names := ", ".join(sorted(set(unknown))):
        raise T7Error(
            f"{document.source.name} has the unknown Lua classes {printable(names, 400)}. "
            "Pass unknown_classes=True to load them as plain objects."
        )


def _is_module(name: str) -> bool:
    return name in CATALOGUE or name in USER_CONVERTERS or "nn.Module" in lineage(name)


class _LegacyBuilder(HeuristicBuilder):
    def new_instance(self, spec: ClassSpec, version: float) -> Any:
        instance = object.__new__(legacy_class(spec.name, _is_module(spec.name)))
        instance.__t7_version__ = version
        return instance


def build(document: Document, builder: HeuristicBuilder) -> tuple[Any, list[TorchObject]]:
    """The file's value, with tensors for its arrays, and the instances in it."""
    root = [document.build_first(builder)]
    tensors: dict[int, tuple[Any, torch.Tensor]] = {}
    holders = list(objects_in(root))
    for table in {id(table): table for table in map(table_of, holders)}.values():
        if isinstance(table, list | dict):
            for key, value in entries(table):
                if isinstance(value, np.ndarray):
                    if id(value) not in tensors:
                        tensor = torch.from_numpy(value)
                        tensors[id(value)] = value, mark_as_storage(tensor) if is_marked_as_storage(value) else tensor
                    table[key] = tensors[id(value)][1]
    return root[0], [holder for holder in holders if isinstance(holder, TorchObject)]
