"""Finds the layers whose `__init` skipped its parent's. They show only by holding a module, or a gradient."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..._objects.instances import TorchObject
from ..._objects.values import entries, table_of
from .fields import is_module, may_be_module
from .weights import has_gradient


class Holders:
    """Looks through tables and through instances that may be modules. Each is searched once."""

    def __init__(self, ignored: Iterable[Any] = ()) -> None:
        self._ignored = set(map(id, ignored))
        self._answers: dict[int, tuple[Any, bool]] = {}  # Holds each table, so that its id stays its own.

    def is_or_holds_module(self, value: Any) -> bool:
        pending: list[tuple[Any, Iterator[tuple[Any, Any]]]] = [(None, iter([(None, value)]))]
        while pending:
            for _, item in pending[-1][1]:
                if not isinstance(item, list | dict | TorchObject) or id(item) in self._ignored:
                    continue
                table = table_of(item)
                if id(table) not in self._answers and may_be_module(item) and has_gradient(item):
                    self._answers[id(table)] = table, True
                if is_module(item) or self._answers.get(id(table), (table, False))[1]:
                    self._answers.update((id(outer), (outer, True)) for outer, _ in pending[1:])
                    return True
                if id(table) not in self._answers and (table is item or may_be_module(item)):
                    self._answers[id(table)] = table, False
                    pending.append((table, entries(table)))
                    break
            else:
                pending.pop()
        return False
