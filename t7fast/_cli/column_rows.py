"""The rows of a column as `t7fast ls` lists them: each under the path that leads to it alone."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._base.text import join_path, spell_step
from .._lazy.column import Column
from .._lazy.file import follow
from .._objects.listing import FULL_WIDTHS, has_text
from .._objects.values import SCALAR_TYPES, entries, plain_key, table_of


class ColumnRows(Sequence[Any]):
    """Those that are there. The paths are known only for as many as a listing shows."""

    def __init__(self, root: Any, path: str, column: Column) -> None:
        self._root, self._steps, self._rows = root, list(filter(None, path.split("/"))), column._rows
        with self._rows as reader:
            self._offsets = self._rows.offsets(reader)
        self._present = np.flatnonzero(self._offsets >= 0)
        if not len(self._present):
            column._require_every_row()

    def __len__(self) -> int:
        return len(self._present)

    def __getitem__(self, position: Any) -> Any:
        return self._rows.value_at(self._rows.handle, int(self._offsets[self._present[position]]))

    @cached_property
    def _keys(self) -> list[Any]:
        return self._rows.keys(slice(int(self._present[: FULL_WIDTHS.of_list][-1]) + 1))

    def __t7_path__(self, position: int) -> str:
        row = self._keys[self._present[position]]
        keys = list(row) if isinstance(row, tuple) else [row]
        value, path, is_in_row = self._root, "", False
        for step in self._steps:
            if is_star := step == "*" and (is_in_row or not has_text(table_of(value), step)):
                is_in_row = True
            path = join_path(path, name := _step_to(table_of(value), plain_key(keys.pop(0))) if is_star else step)
            value = follow(value, name)
        return path


def _step_to(table: Any, key: Any) -> str:
    position = 0
    if not isinstance(key, SCALAR_TYPES):
        numbers = [getattr(plain_key(each), "__t7_number__", None) for each, _ in entries(table)]
        position = numbers.index(getattr(key, "__t7_number__", None))
    return spell_step(key, partial(has_text, table), position)
