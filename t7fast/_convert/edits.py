"""How to ask the transcoder for changes to an instance."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._lazy.base import Lazy


class EmptyTensor(NamedTuple):
    class_name: bytes


class LongStorage(NamedTuple):
    values: Any  # A vector of int64.


class NewInstance(NamedTuple):
    class_name: bytes
    fields: "Changes"


# New values for a table, by key. None removes the entry. Whatever else refers to the old value keeps it.
# A dict among them is a new table.
Changes = dict[bytes | int, "float | bytes | EmptyTensor | LongStorage | NewInstance | Changes | None"]


class Edit(NamedTuple):
    """It is made whole or not at all."""

    tables: dict[int, Changes]  # By record number.
    class_name: bytes | None = None  # A class that is written as one table.
    version: int | None = None


def changes_to(table: Mapping[Any, Any] | Lazy, changes: Changes) -> dict[int, Changes]:
    """For `Edit.tables`. Fields that a layout gathers from outside a table cannot be changed."""
    return {table.__t7_number__: changes} if changes and isinstance(table, Lazy) else {}
