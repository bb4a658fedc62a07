"""`t7fast.open`, the File that it returns, and the key paths that lead from a file's root to its lazy values."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .._base.files import FilePath, Readable
from .._base.options import ByteOrder, Caching, options_from
from .._base.text import printable, spell_key, unescaped, unmarked
from .._format.dialects import Format
from .._objects.instances import stored_key
from .._objects.values import Key, LuaFunction, describe, describe_key, is_list, missing_key, plain_key, table_of
from .._read.document import Document
from .base import Keys, Printable, key_paths
from .column import Column
from .handles import Handle
from .rows import STAR, PathStep, Rows, are_all_missing
from .values import LazyList, LazyObject, LazyTable, value_at

KeyPath = str | int | tuple[Any, ...]


class File(Printable):
    """A scanned file whose values are read on demand, as `open` returns it.

    `f["train/data"]` follows a key path from the root, with list positions from 0; a tuple gives exact keys. Scalars
    come as values, tables and instances as lazy containers, tensors as `LazyTensor`s, and a path with a `*` as a
    `Column`.

    >>> f = t7fast.open("fixtures/train.t7")
    >>> f.keys()
    <Keys ['train', 'val', 'classes']>
    >>> f["val/labels"].shape, "test" in f
    ((64,), False)
    >>> f.close()
    """

    __module__ = "t7fast"
    __iter__ = None  # Iterate over `root`.

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def format(self) -> Format:
        """How the file is written: `ascii`, `int_size`, `long_size` and `byteorder`."""
        return self._handle.reader.document.dialect.format

    @property
    def root(self) -> Any:
        """The top-level value, which is lazy unless it is a scalar."""
        return value_at(self._handle, self._handle.reader.document.object_index.root(0))

    def __getitem__(self, key: KeyPath) -> Any:
        return follow(self.root, key)

    def __contains__(self, key: KeyPath) -> bool:
        try:
            value = self[key]
        except KeyError:
            return False
        return not (isinstance(value, Column) and value._survey.is_all_missing)

    def keys(self) -> Collection[Any]:
        """List the keys of the top-level table or instance, or the positions of a list."""
        table = table_of(self.root)
        if is_list(table):
            return range(len(table))
        if not isinstance(table, Mapping):
            raise TypeError(f"the top-level value is {describe(table)}, which has no keys; it is the file's root")
        return Keys(table)

    def close(self) -> None:
        """Release the file. Its lazy values stop working; arrays that came from them stay valid."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __t7_preview__(self) -> tuple[str, Any]:
        name = "stream" if self._handle.home is None else printable(self._handle.name)
        return f"t7fast.File {name}", ... if self._handle.is_closed else self.root

    def _ipython_key_completions_(self) -> list[str]:
        return key_paths(self.root)


def open(
    path: FilePath | Readable,
    *,
    all_objects: bool = False,
    mmap: bool | None = None,
    long_size: int | None = None,
    int_size: int = 4,
    byteorder: ByteOrder | None = None,
    long_dtype: DTypeLike | None = np.int64,
    encoding: str | None = "utf-8",
    max_depth: int = 5_000_000,
    max_decompressed_size: int = 128 << 30,
    storage_options: Mapping[str, Any] | None = None,
    partial: bool = False,
    cache: Caching = True,
) -> File:
    """Open a Torch7 file for lazy access: scan its headers, and build nothing until it is asked for.

    Args:
        path: A path, a URL or a binary file object.
        all_objects: True makes the top level the list of the file's objects. The other keywords are those of `load`.

    Returns:
        A `File`, which is also a context manager.

    >>> with t7fast.open("fixtures/train.t7") as f:
    ...     batch = f["train/data"][[5, 301, 17]]
    >>> batch.shape
    (3, 1, 8, 8)
    """
    options = options_from(
        mmap, long_size, int_size, byteorder, long_dtype, encoding, max_depth, max_decompressed_size,
        storage_options, partial, cache,
    )  # fmt: skip
    return File(Handle.open(path, options.with_all_objects(all_objects)))


def file_of(document: Document) -> File:
    return File(Handle.of(document))


# Key paths


def follow(value: Any, path: KeyPath) -> Any:
    """A step of a tuple is the key itself. So is one of a string, or else it is read as `spell_step` writes."""
    is_text = isinstance(path, str)
    steps = filter(None, path.split("/")) if isinstance(path, str) else path if isinstance(path, tuple) else (path,)
    passed: list[str] = []
    remaining = iter(steps)
    for step in remaining:
        if step is Ellipsis or (is_text and step == "*" and not _has_star(_container(value))):
            return _column(value, "/".join(passed), remaining, is_text)
        value = _follow_step(value, step, is_text, "/".join(passed) or "the top level")
        passed.append(describe_key(step))
    return value


def _follow_step(value: Any, step: Any, is_text: bool, place: str) -> Any:
    container = _container(value)
    found = [key for key in _readings(step, is_text) if _has(container, key)]
    by_position = re.fullmatch("%key(of)?([0-9]{1,18})", unmarked(step)) if is_text and not found else None
    if by_position and isinstance(container, Mapping):
        for key in islice(container, int(by_position[2]), None):
            return plain_key(key) if by_position[1] else container[key]
    if container is None or not found:
        raise _missing(step, value, place)
    return container[stored_key(container, found[0]) if isinstance(container, Mapping) else found[0]]


def _column(value: Any, path: str, steps: Iterable[Any], is_text: bool) -> Column:
    table = _container(value)
    if not isinstance(table, LazyTable | LazyList):
        kind = f"{describe(value)}, whose fields follow its class's layout" if table is not None else describe(value)
        raise KeyError(f"* takes the entries of a list or a table, but {path or 'the top level'} is {kind}")
    rows = Rows(table.__t7_handle__, table.__t7_number__, isinstance(table, LazyList), value_at, path)
    for step in steps:
        rows = _with_step(rows, step, is_text)
    return Column(rows)


def _with_step(rows: Rows, step: Any, is_text: bool) -> Rows:
    """A step's escapes count unless a row has that very key."""
    encoding = rows.handle.options.encoding or "utf-8"
    literal = replace(rows, steps=(*rows.steps, _step_in_rows(step, is_text, encoding)))
    if not is_text or not (texts := unescaped(step)):
        return literal
    with literal as reader:
        if not are_all_missing(literal.kept_offsets(reader)):
            return literal
    readings = [_step_in_rows(text, False, encoding)._replace(shown=step) for text in texts]
    return replace(rows, steps=(*rows.steps, next((each for each in readings if each.text is not None), readings[0])))


def _step_in_rows(step: Any, is_text: bool, encoding: str) -> PathStep:
    if step is Ellipsis or (is_text and step == "*"):
        return STAR
    keys = [plain_key(key) for key in _readings(step, is_text)]
    text = step
    with suppress(UnicodeEncodeError):  # No key in the file is spelled so.
        text = step.encode(encoding, "surrogateescape") if isinstance(step, str) else step
    boolean = next((key for key in keys if isinstance(key, bool)), None)
    numbers = (int(key) if isinstance(key, Integral) else float(key) for key in keys if isinstance(key, Real))
    number = next(numbers, None) if boolean is None else None
    return PathStep(
        spell_key(keys[0] if number is None or is_text else number),
        text if isinstance(text, bytes) else None,
        boolean,
        number,
    )


def _container(value: Any) -> Mapping[Any, Any] | LazyList | None:
    if isinstance(value, LazyObject):
        return value.__t7_fields__
    if isinstance(value, LuaFunction):
        return {"upvalues": value.upvalues}
    return value if isinstance(value, LazyTable | LazyList) else None


def _readings(step: Any, is_text: bool) -> Iterator[Any]:
    if isinstance(step, bool):
        yield Key(step)  # First, since the bare one would find the number beside it.
    yield step
    if not is_text:
        return
    if (name := unmarked(step)) in ("true", "false"):
        yield from _readings(name == "true", False)
    for parse in (int, float):
        with suppress(ValueError):
            yield parse(name)
    if "%" in name:
        yield from unescaped(step)


def _has_star(container: Mapping[Any, Any] | LazyList | None) -> bool:
    """`_has` would make an object of each of a lazy table's keys."""
    if not isinstance(container, LazyTable):
        return _has(container, "*")
    number = container.__t7_number__
    with container.__t7_handle__.reader as reader:
        found = reader.index(number, "*", lambda: reader.offsets(number, "*", lambda: container._find_text("*")))
    return bool(found[0] >= 0)


def _has(container: Mapping[Any, Any] | LazyList | None, key: Any) -> bool:
    if container is None:
        return False
    if isinstance(container, Mapping):
        return (
            any(each is key for each in container) if isinstance(key, bool) else stored_key(container, key) in container
        )
    return hasattr(key, "__index__") and not isinstance(key, bool) and -len(container) <= key < len(container)


def _missing(step: Any, value: Any, place: str) -> KeyError:
    container = _container(value)
    if isinstance(container, Mapping):
        return missing_key(step, container, place)
    kind = describe(value) if container is None else f"a {describe(value)}, with positions from 0"
    return KeyError(f"{place} has no key {step!r}; it is {kind}")
