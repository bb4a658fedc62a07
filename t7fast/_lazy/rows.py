"""Which values of a file are the rows of a column, and how messages name them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.errors import T7Error
from .._base.text import join_path, name_of_value, printable, spell_key
from .._columns.places import Problem
from .._columns.rows import RowTooLarge
from .._decode.navigate import BareField, RowFinder
from .._format.cursor import Failure, FaultKind
from .._objects.values import describe, is_instance, missing_key, plain_key
from .handles import Handle
from .reader import Reader


class PathStep(NamedTuple):
    """One step of a key path, with each key that it may stand for."""

    shown: str
    text: bytes | None
    boolean: bool | None
    number: float | None


def are_all_missing(offsets: NDArray[np.int64]) -> bool:
    return bool(len(offsets) and offsets[0] < 0 and offsets.max() < 0)


@dataclass(frozen=True)
class Rows:
    """What `steps` lead to from each entry of the table with this `number`."""

    handle: Handle
    number: int
    is_list: bool
    value_at: Callable[[Handle, int], Any]  # Makes lazy values, whose module imports this one.
    path: str | None = None  # Of the table. None finds it when a message needs it.
    steps: tuple[PathStep, ...] = ()

    def entry_offsets(self, reader: Reader) -> NDArray[np.int64]:
        if self.is_list:
            return np.asarray(reader.navigator.item_offsets(self.number), np.int64)
        return RowFinder(reader.arrays()).entries_by_key(self.number)[1]

    def offsets(self, reader: Reader) -> NDArray[np.int64]:
        """Where each row's value is, or -1."""
        offsets = self.entry_offsets(reader)
        if self.steps:
            offsets, finder = offsets.copy(), RowFinder(reader.arrays())
            for step in self.steps:
                finder.follow(offsets, *step[1:])
        return offsets

    def kept_offsets(self, reader: Reader) -> NDArray[np.int64]:
        return reader.offsets(self.number, self.sought, lambda: self.offsets(reader))

    @property
    def sought(self) -> tuple[Any, ...]:
        """The keys that the steps stand for."""
        return tuple(step[1:] for step in self.steps)

    def key_offsets(self, reader: Reader) -> NDArray[np.int64]:
        """Only for a table that is no list."""
        return RowFinder(reader.arrays()).entries_by_key(self.number)[0]

    def keys(self, positions: slice = slice(None)) -> list[Any]:
        with self.handle.reader as reader:
            if self.is_list:
                return list(range(reader.navigator.size(self.number))[positions])
            return list(self.values_at(self.key_offsets(reader)[positions]))

    def values_at(self, offsets: NDArray[np.int64]) -> Iterator[Any]:
        return map(self._value_at, offsets.tolist())

    # `with rows as reader:` guards a read, and turns the faults of the compiled code into T7Errors.

    def __enter__(self) -> Reader:
        return self.handle.reader.__enter__()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if not self.handle.is_closed:
            self.handle.reader.document.source.memory.__exit__(kind, error, traceback)
        if isinstance(error, RowTooLarge):
            reason = f"would take over {error.args[1]:,} bytes once its shared tables and strides are written out"
            raise self.error(Problem(error.args[0], [], -1, reason)) from None
        if isinstance(error, BareField):
            reason = "is read by its class's layout as bare values or with a count, which a column cannot hold"
            raise self.error(Problem(error.args[0], [], -1, reason)) from None
        if isinstance(error, Failure):
            raise self.handle.reader.document.error(error) from None

    def spelled(self, row: str = "*") -> str:
        reader = self.handle.reader
        path = reader.document.path_to(reader.navigator.start(self.number)) if self.path is None else self.path
        return "/".join([join_path(path, row), *(step.shown for step in self.steps)])

    def refusal(self, reason: str, path: str | None = None, offset: int | None = None) -> T7Error:
        """`reason` is worded to follow the key path, by default the column's own."""
        path = self.spelled() if path is None else path
        return T7Error(f"{self.handle.reader.document.source.name}: {name_of_value(path)} {reason}.", offset, path)

    def error(self, problem: Problem) -> T7Error:
        if not (keys := self.keys(slice(problem.row, problem.row + 1))):
            reader = self.handle.reader
            return reader.document.error(Failure(FaultKind.CHANGED, reader.navigator.start(self.number)))
        row = spell_key(plain_key(keys[0]))
        path = "/".join([self.spelled(row), *self._steps_to(problem)])
        found = describe(self._value_at(problem.offset)) if problem.offset >= 0 else ""
        reason = problem.reason.format(found) + self._what_the_row_has(problem)
        return self.refusal(reason, path, problem.offset if problem.offset >= 0 else None)

    def _steps_to(self, problem: Problem) -> Sequence[str]:
        """With positions for the items of lists, if the value is written inside its row."""
        steps = ["*" if key is None else spell_key(key) for key in problem.keys]
        if None in problem.keys and problem.offset >= 0:
            written = self.handle.reader.document.path_to(problem.offset).split("/")[-len(steps) :]
            if len(written) == len(steps) and all(a in ("*", b) for a, b in zip(steps, written, strict=True)):
                return written
        return steps

    def _what_the_row_has(self, problem: Problem) -> str:
        if problem.offset >= 0 or problem.reason != "is missing" or not self.steps:
            return ""
        with self.handle.reader as reader:
            finder, offsets = RowFinder(reader.arrays()), self.entry_offsets(reader)[[problem.row]]
            for step in self.steps:
                holder = self._value_at(offsets[0])
                finder.follow(offsets, *step[1:])
                if offsets[0] < 0:
                    break
        holder = holder.__t7_fields__ if is_instance(holder) else holder
        if isinstance(holder, Mapping):
            return f": {missing_key(step.shown, holder, 'its table').args[0]}"
        return f": {printable(step.shown, 60)} is looked for in {describe(holder)}"

    def _value_at(self, offset: int) -> Any:
        return self.value_at(self.handle, offset)
