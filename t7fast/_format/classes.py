"""The table of Torch classes: each one's parent, and how its payload is read."""

import os
from collections.abc import Iterator
from functools import cache, lru_cache

from .elements import ELEMENTS, Kind
from .layouts import BUILT_IN_LAYOUTS, EMPTY_LAYOUT, Layout


class ClassSpec:
    """How a class is read. One that is not `known` is assumed to have the default payload."""

    __slots__ = ("element", "kind", "known", "layout", "name", "traits")

    def __init__(
        self,
        name: str,
        kind: Kind,
        element: int = ELEMENTS["Byte"],
        layout: Layout | None = None,
        known: bool = True,
    ) -> None:
        self.name = name
        self.kind = kind
        self.element = element  # For tensors and storages.
        self.layout = layout  # None for the default payload.
        self.known = known
        is_ancient, may_be_raw = name == "torch.Tensor", name == "torch.CudaHalfStorage"
        code, custom_since = (layout.code, layout.since) if layout else (None, 0.0)
        # For the scan's TorchClass, in one lookup, which counts in the load of a small file.
        self.traits = int(kind), int(element), is_ancient, may_be_raw, code, custom_since


def _native_classes() -> Iterator[ClassSpec]:
    """The classes that load as arrays, lists and dicts."""
    stems = dict(ELEMENTS)
    stems |= {f"Cuda{stem}": stems[stem] for stem in ("Byte", "Char", "Short", "Int", "Long", "Half", "Double")}
    stems |= dict.fromkeys(("Cuda", "Cl"), stems["Float"])
    for stem, element in stems.items():
        yield ClassSpec(f"torch.{stem}Tensor", Kind.TENSOR, element)
        yield ClassSpec(f"torch.{stem}Storage", Kind.STORAGE, element)
    yield from (ClassSpec(name, Kind.VEC) for name in ("tds.Vec", "tds_vec"))
    yield from (ClassSpec(name, Kind.HASH) for name in ("tds.Hash", "tds_hash"))


NATIVE_CLASSES = {spec.name: spec for spec in _native_classes()}

_layouts = dict(BUILT_IN_LAYOUTS)


@cache
def _parents() -> dict[str, str | None]:
    with open(os.path.join(os.path.dirname(__file__), "class_parents.tsv"), encoding="utf-8") as table:
        rows = (line.rstrip("\n").partition("\t") for line in table)
        return {name: parent or None for name, _, parent in rows}


def lineage(name: str | None) -> Iterator[str]:
    """The class and its ancestors, nearest first."""
    while name is not None:
        yield name
        name = _parents().get(name)


@lru_cache(maxsize=1024)
def class_spec(raw_name: bytes) -> ClassSpec:
    name = raw_name.decode("utf-8", "surrogateescape")
    if name in NATIVE_CLASSES:
        return NATIVE_CLASSES[name]
    layout = next((_layouts[ancestor] for ancestor in lineage(name) if ancestor in _layouts), None)
    if layout is None and name.startswith("package."):
        layout = EMPTY_LAYOUT
    return ClassSpec(name, Kind.INSTANCE, layout=layout, known=layout is not None or name in _parents())


def parent_of(name: str) -> str | None:
    return _parents().get(name)


def declared_classes() -> list[object]:
    """All that `declare_class` can change, in plain values."""
    layouts = [(name, layout.code.hex(), layout.since) for name, layout in sorted(_layouts.items())]
    return [sorted(_parents().items()), layouts]


def declare_class(name: str, parent: str | None, layout: Layout | None) -> None:
    """An argument that is None keeps what is already known."""
    if parent is None:
        _parents().setdefault(name, None)
    elif name in lineage(parent):
        raise ValueError(f"{name} cannot derive from {parent}, which would make it its own ancestor")
    else:
        _parents()[name] = parent
    if layout is not None:
        _layouts[name] = layout
    class_spec.cache_clear()
