"""Which values of a file are the rows of a column, and how messages name them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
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

Offsets = NDArray[np.int64]

# Shared tables let a few bytes describe any number of rows. There may be this many, plus one for each byte of the file.
ROWS_ALLOWANCE = 1 << 24
MIN_ROWS_OF_STARS = 64  # A guess that lets the table's size in bytes decide what is worth keeping.


class PathStep(NamedTuple):
    """One step of a key path, with each key that it may stand for."""

    shown: str
    text: bytes | None
    boolean: bool | None
    number: float | None
    is_star: bool = False


STAR = PathStep("*", None, None, None, is_star=True)


def are_all_missing(offsets: Offsets) -> bool:
    return bool(len(offsets) and offsets[0] < 0 and offsets.max() < 0)


@dataclass(frozen=True)
class Rows:
    """What `steps` lead to from each entry of the table with this `number`. Those entries are its first *star*."""

    handle: Handle
    number: int
    is_list: bool
    value_at: Callable[[Handle, int], Any]  # Makes lazy values, whose module imports this one.
    path: str | None = None  # Of the table. None finds it when a message needs it.
    steps: tuple[PathStep, ...] = ()
    skips_missing: bool = False

    @property
    def star_count(self) -> int:
        return 1 + self.steps.count(STAR)

    @property
    def sought(self) -> tuple[Any, ...]:
        """All but the table that decides which values the rows are."""
        return *(step[1:] for step in self.steps), self.skips_missing

    def entries(self) -> Rows:
        """The entries that the last star takes, which have the same keys as these rows."""
        last = max((place for place, step in enumerate(self.steps, 1) if step.is_star), default=0)
        return replace(self, steps=self.steps[:last], skips_missing=False)

    def estimated_count(self, reader: Reader) -> int:
        return max(reader.navigator.size(self.number), MIN_ROWS_OF_STARS if STAR in self.steps else 0)

    def offsets(self, reader: Reader) -> Offsets:
        """Where each row's value is, or -1."""
        return self._descend(reader, 0)[0]

    def kept_offsets(self, reader: Reader) -> Offsets:
        return reader.offsets(self.number, self.sought, lambda: self.offsets(reader))

    def key_offsets(self, reader: Reader, star: int = 0) -> Offsets:
        """Each row's key at a star: the offset of its token, or in a list minus its number."""
        return self._keys_by_star(reader, star + 1)[star]

    def _keys_by_star(self, reader: Reader, count: int) -> list[Offsets]:
        return (self if self.skips_missing else self.entries())._descend(reader, count)[1]

    def _descend(self, reader: Reader, keyed_stars: int) -> tuple[Offsets, list[Offsets]]:
        """The offsets, and the key offsets at so many of the first stars."""
        finder = RowFinder(reader.arrays())
        if self.is_list:
            offsets = np.asarray(reader.navigator.item_offsets(self.number), np.int64)
            keys = [-np.arange(1, len(offsets) + 1, dtype=np.int64)] if keyed_stars else []
            offsets = offsets.copy() if self.steps else offsets
        else:
            *keys, offsets = finder.entries_by_key(self.number)
        for place, step in enumerate(self.steps):
            if not step.is_star:
                finder.follow(offsets, step.text, step.boolean, step.number)
                continue
            total = replace(self, steps=self.steps[:place])._total_entries(finder.count_entries(offsets), offsets)
            counts, inner_keys, offsets = finder.entries_of_each(offsets, total)
            keys = [*(each.repeat(counts) for each in keys[:keyed_stars]), inner_keys]
        if self.skips_missing:
            is_there = offsets >= 0
            return offsets[is_there], [each[is_there] for each in keys[:keyed_stars]]
        return offsets, keys

    def _total_entries(self, counts: Offsets, offsets: Offsets) -> int:
        if len(counts) and counts[row := int(counts.argmin())] < 0:
            reason = "is missing" if offsets[row] < 0 else "is {}, but * takes the entries of a list or a table"
            raise replace(self, skips_missing=False).error(Problem(row, [], int(offsets[row]), reason))
        if (total := counts.sum(dtype=np.float64)) > ROWS_ALLOWANCE + self.handle.size:
            raise self.refusal(f"has {total:,.0f} entries in all once its shared tables are written out, too many")
        return int(total)

    def lua_keys(self, star: int = 0) -> NDArray[Any]:
        """Each row's key at a star as Lua has it, so from 1 in a list: an array of numbers, or else of objects."""
        with self as reader:
            offsets = self.key_offsets(reader, star)
            if not len(offsets) or offsets.max() < 0:
                return -offsets
            distinct, places = np.unique(offsets, return_inverse=True)
            keys = self._keys_at(distinct, 1)
        kinds = set(map(type, keys))
        return np.fromiter(keys, np.int64 if kinds == {int} else float if kinds <= {int, float} else object)[places]

    def keys(self, positions: slice = slice(None)) -> list[Any]:
        """The keys that lead to the rows in Python, so from 0 in a list. For several stars, a tuple for each row."""
        with self as reader:
            by_star = [self._keys_at(each[positions], 0) for each in self._keys_by_star(reader, self.star_count)]
        return by_star[0] if len(by_star) == 1 else list(zip(*by_star, strict=True))

    def _keys_at(self, key_offsets: Offsets, first_in_list: int) -> list[Any]:
        navigator = self.handle.reader.navigator
        written = navigator.values_at(
            key_offsets[key_offsets >= 0], lambda kind, number, is_shared: self._value_at(navigator.start(number))
        )
        if len(written) == len(key_offsets):
            return written
        remaining = iter(written)
        return [next(remaining) if each >= 0 else first_in_list - 1 - each for each in key_offsets.tolist()]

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

    def spelled(self, *row: str) -> str:
        """The key path, with the steps of `row` in place of the stars."""
        reader = self.handle.reader
        path = reader.document.path_to(reader.navigator.start(self.number)) if self.path is None else self.path
        keys = iter(row)
        return join_path(
            path, "/".join(next(keys, "*") if step.is_star else step.shown for step in (STAR, *self.steps))
        )

    def refusal(self, reason: str, path: str | None = None, offset: int | None = None) -> T7Error:
        """`reason` is worded to follow the key path, by default the column's own."""
        path = self.spelled() if path is None else path
        return T7Error(f"{self.handle.reader.document.source.name}: {name_of_value(path)} {reason}.", offset, path)

    def error(self, problem: Problem) -> T7Error:
        if not (keys := self.keys(slice(problem.row, problem.row + 1))):
            reader = self.handle.reader
            return reader.document.error(Failure(FaultKind.CHANGED, reader.navigator.start(self.number)))
        row = map(spell_key, map(plain_key, keys[0] if self.star_count > 1 else keys))
        path = "/".join([self.spelled(*row), *self._steps_to(problem)])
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
        if problem.offset >= 0 or problem.reason != "is missing" or self.entries().steps == self.steps:
            return ""
        step, holder = self.where_missing(problem.row)
        if isinstance(holder, Mapping):
            return f": {missing_key(step, holder, 'its table').args[0]}"
        return f": {printable(step, 60)} is looked for in {describe(holder)}"

    def where_missing(self, row: int) -> tuple[str, Any]:
        """The step that leads nowhere in a missing row, and the value in which it is looked for."""
        entries = self.entries()
        with self.handle.reader as reader:
            finder, offsets = RowFinder(reader.arrays()), entries.offsets(reader)[[row]]
            for step in self.steps[len(entries.steps) :]:
                holder = self._value_at(offsets[0])
                finder.follow(offsets, step.text, step.boolean, step.number)
                if offsets[0] < 0:
                    break
        return step.shown, holder.__t7_fields__ if is_instance(holder) else holder

    def _value_at(self, offset: int) -> Any:
        return self.value_at(self.handle, offset)
