"""The Torch class hierarchy as Python classes, and how each class's payload is read."""

import os
import threading
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from ._layouts import BUILT_IN_LAYOUTS, ELEMENTS, EMPTY_LAYOUT, KINDS, Layout
from ._objects import TorchObject
from ._paths import printable


class ClassSpec(NamedTuple):
    name: str
    kind: int  # A position in KINDS.
    element: int = 0  # A position in ELEMENTS, for tensors and storages.
    layout: Layout | None = None  # None for the default payload.
    known: bool = True


def _native_classes() -> Iterator[ClassSpec]:
    """The classes that load as arrays, lists and dicts."""
    stems = {name: name for name in ELEMENTS} | {"Cuda": "Float", "Cl": "Float"}
    stems |= {f"Cuda{name}": name for name in ("Byte", "Char", "Short", "Int", "Long", "Half", "Double")}
    for stem, element in stems.items():
        for kind in ("tensor", "storage"):
            yield ClassSpec(f"torch.{stem}{kind.title()}", KINDS.index(kind), ELEMENTS.index(element))
    for kind in ("vec", "hash"):
        yield ClassSpec(f"tds.{kind.title()}", KINDS.index(kind))
        yield ClassSpec(f"tds_{kind}", KINDS.index(kind))


NATIVE_CLASSES = {spec.name: spec for spec in _native_classes()}

_lock = threading.RLock()
_layouts = dict(BUILT_IN_LAYOUTS)
# Weak, so that the names in a file cost nothing once its objects are gone.
_python_classes: "WeakValueDictionary[str, type[TorchObject]]" = WeakValueDictionary()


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
    return ClassSpec(name, KINDS.index("instance"), 0, layout, layout is not None or name in _parents())


def torch_class(name: str) -> type[TorchObject]:
    """The Python class for a Torch class name. Its bases follow Torch's; an unknown name has only TorchObject."""
    _check_name(name)
    with _lock:
        python_class = _python_classes.get(name)
        if python_class is None:
            namespace = {"__slots__": (), "__module__": "t7fast", "__t7_name__": name}
            python_class = _python_classes[name] = type(printable(name), (_base_of(name),), namespace)
        return python_class


def _base_of(name: str) -> type[TorchObject]:
    parent = _parents().get(name)
    return TorchObject if parent is None else torch_class(parent)


def _check_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a class name is a str, not {type(name).__name__}")
    if not name:
        raise ValueError("a class name cannot be empty")
    if name in NATIVE_CLASSES:
        raise ValueError(f"{name} loads as an array, a list or a dict, so it has no class of its own")


def blank_instance(name: str) -> TorchObject:
    """Pickles name this function, so it has to stay here."""
    return object.__new__(torch_class(name))


def register_class(
    name: str, parent: str | type[TorchObject] | None = None, layout: Iterable[str] | None = None
) -> type[TorchObject]:
    """Declare a Torch class, and return its Python class.

    `layout` describes what a custom `write` method stores, such as `["long n", "double[n] values"]`. Without
    one the class inherits its parent's payload. An argument left as None keeps what is already known.
    """
    _check_name(name)
    if isinstance(parent, type) and issubclass(parent, TorchObject):
        parent = parent.__t7_name__ or None
    parsed = None if layout is None else Layout.parse(layout)
    with _lock:
        if parent is None:
            _parents().setdefault(name, None)
        else:
            _check_name(parent)
            if name in lineage(parent):
                raise ValueError(f"{name} cannot derive from {parent}, which would make it its own ancestor")
            _parents()[name] = parent
        if parsed is not None:
            _layouts[name] = parsed
        class_spec.cache_clear()
        python_class = torch_class(name)
        python_class.__bases__ = (_base_of(name),)  # Objects that are already loaded follow.
        return python_class
