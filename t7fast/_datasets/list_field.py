"""The samples that are the items of a list."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._lazy.values import LazyList
from .collate import stack
from .rows import Positions


class ListForm(NamedTuple):
    def joined(self, other: object) -> "ListForm | None":
        return self if isinstance(other, ListForm) else None

    def __str__(self) -> str:
        return "a list"


class ListField:
    def __init__(self, items: LazyList) -> None:
        self.form = ListForm()
        self._list = items._column()

    def __len__(self) -> int:
        return len(self._list)

    def item(self, position: int) -> Any:
        return self._list._items([position])[0]

    def items(self, positions: Positions) -> Sequence[Any]:
        return self._list._items(positions)

    def batch(self, positions: Positions, pad_value: Any) -> Any:
        return stack(self.items(positions), pad_value)
