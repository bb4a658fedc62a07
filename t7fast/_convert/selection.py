"""The *parts* of a file that `--key` names: their names in an export, and the Lua keys that go with a column's rows."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._base.text import escape, join_path, printable, spell_step, unescaped
from .._lazy.column import Column
from .._lazy.file import File
from .._objects.values import LuaFunction, describe, entry_count, first_entries, is_tensor, plain_key, table_of
from .packing import Strings

ENTRIES_SAMPLED, LEVELS_SAMPLED = 8, 4
MAX_FIELDS = 100  # A table with more entries is taken to hold samples, and not their fields.
MAX_SPLITS = 3  # As in {train, val, test}.


class Part(NamedTuple):
    """A value, and the key path that leads to it."""

    path: str
    value: Any
    steps: list[str]  # The keys that name it, so without a column's stars.


def part_at(file: File, path: str, value: Any) -> Part:
    steps = [step for step in path.split("/") if step]
    keys = [
        _key_of(file, steps[:place], step)
        for place, step in enumerate(steps)
        if step != "*" or not isinstance(value, Column)
    ]
    return Part(path, value, keys or ["data"])


def _key_of(file: File, before: list[str], step: str) -> str:
    """A step's escapes count unless the table has that very key."""
    if not (texts := unescaped(step)):
        return step
    try:
        value = file["/".join([*before, escape(step)])]
    except KeyError:
        return texts[0]
    return texts[0] if isinstance(value, Column) and value._survey.is_all_missing else step


class Selection(dict[str, Any]):
    """A table of parts that the file itself does not have."""

    input_size: int


def names_of(parts: Sequence[Part]) -> list[list[str]]:
    """Each part's steps, from the last table that holds them all."""
    paths = [part.steps for part in parts]
    for (first, steps), (second, others) in combinations(zip(parts, paths, strict=True), 2):
        if all(a == b for a, b in zip(steps, others, strict=False)):
            both = " and ".join(repr(printable(part.path, 200)) for part in (first, second))
            raise T7Error(f"the keys {both} overlap, so their names would too. Export them to two files.")
    while all(len(steps) > 1 and steps[0] == paths[0][0] for steps in paths):
        paths = [steps[1:] for steps in paths]
    return paths


def keys_of(column: Column) -> dict[str, NDArray[Any]]:
    """Lua's key of each row: `key`, or for several stars `key0`, `key1` and so on."""
    rows = column._rows
    return {f"key{star}" if rows.star_count > 1 else "key": rows.lua_keys(star) for star in range(rows.star_count)}


def unused_name(name: str, taken: Any) -> str:
    while name in taken:
        name = f"_{name}"
    return name


def as_tree(parts: Sequence[Part], input_size: int) -> Any:
    """One value that holds the parts. Columns over the same entries share their keys; others have `NAME_key`."""
    if len(parts) == 1 and not isinstance(parts[0].value, Column):
        return parts[0].value
    root, columns = Selection(), []
    root.input_size = input_size
    for part, (*outer, name) in zip(parts, names_of(parts), strict=True):
        table: dict[str, Any] = root
        for step in outer:
            table = table.setdefault(step, {})
        table[name] = part.value
        if isinstance(part.value, Column):
            table[name] = _rows_of(part.value)
            columns.append((table, f"{name}_", part.value))
    entries = [column._rows.entries() for *_, column in columns]
    if len({(rows.number, rows.sought) for rows in entries}) == 1:
        columns = [(root, "", columns[0][2])]
    for table, prefix, column in columns:
        for name, keys in keys_of(column).items():
            table[unused_name(prefix + name, table)] = _listed(keys) if keys.dtype == object else keys
    return root


def _listed(values: NDArray[Any]) -> list[Any]:
    items = list(map(plain_key, values))
    return Strings(items) if all(isinstance(item, str) for item in items) else items


def _rows_of(column: Column) -> Any:
    """The column itself if it is one array of numbers, and otherwise a list of its rows."""
    column._require_every_row()
    if column._is_array and column.dtype != object:
        return _RaggedRows(column) if None in column.shape else column
    if column._is_array and column.ndim == 1:
        return _listed(column[:])
    rows = column._rows
    return [rows.value_at(rows.handle, offset) for offset in column._row_offsets().tolist()]


class _RaggedRows(Sequence[Any]):
    """A ragged column as a list, whose rows are read as they are written."""

    def __init__(self, column: Column) -> None:
        self._column = column

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, row: Any) -> Any:
        return self._column[row]


# Advice


def weight_of(value: Any, levels: int = LEVELS_SAMPLED) -> float:
    """About how many values it holds, judged by the first entries of its tables."""
    if is_tensor(value):
        return float(value.size)
    if isinstance(value, LuaFunction):
        return 1
    sample = [weight_of(child, levels - 1) for _, child in first_entries(value, ENTRIES_SAMPLED)] if levels else []
    return entry_count(table_of(value)) * float(np.mean(sample)) if sample else 1


def advice(file: File, part: Part, attempt: Callable[[Part], object], fallback: str) -> str:
    """Name a path in `part` that a format takes. `attempt` raises for one that it would refuse too."""
    for path in _paths_in(part):
        with suppress(KeyError, T7Error):
            attempt(part_at(file, path, file[path]))
            if path.isprintable():  # The part's own path is as it was typed.
                return f"Name a part that it holds, as in --key={shlex.quote(path)}, or write {fallback}."
    return f"Write {fallback}."


def _paths_in(part: Part) -> Iterator[str]:
    """The way to its largest value, with each table's entries as rows: first if they look like samples."""
    path, value = part.path, part.value
    later = []
    for _ in range(LEVELS_SAMPLED):
        children = dict(first_entries(value, MAX_FIELDS + 1))
        if not children:
            break
        are_alike = len(children) > MAX_SPLITS and len(set(map(describe, children.values()))) == 1
        if are_alike or len(children) > MAX_FIELDS or not all(isinstance(key, str) for key in children):
            later.append(join_path(path, _largest(children)[0]))
            path, value = join_path(path, "*"), next(iter(children.values()))
        else:
            later.append(join_path(path, "*"))
            step, value = _largest(children)
            path = join_path(path, step)
        yield path
    yield from later


def _largest(children: dict[Any, Any]) -> tuple[str, Any]:
    """The step to one, and its value."""
    position, key = max(enumerate(children), key=lambda entry: weight_of(children[entry[1]]))
    return spell_step(plain_key(key), children.__contains__, position), children[key]
