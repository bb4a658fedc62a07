"""Decides which lists and tables a listing sums up, and words the one line for each of their fields."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.text import join_path, printable, spell_key, spell_step
from .._columns.places import Outline
from .._columns.schema import Schema
from .._decode.navigate import RowFinder
from .._objects.encoded import encoding_of
from .._objects.instances import typename
from .._objects.listing import MAX_LABEL, FieldLine, Summary, Widths, has_text
from .._objects.values import (
    SCALAR_TYPES,
    StandIn,
    describe_key,
    entry_count,
    first_entries,
    is_instance,
    is_list,
    is_tensor,
)

Table = Any  # A LazyList or a LazyTable, whose module imports this one.

MAX_RECORDS_SHOWN, MAX_CONTAINERS_SHOWN = 4, 20  # More are summed up: a list's records, and any other lists or tables.
MAX_FIELDS, MAX_INNER_FIELDS = 100, 40  # A table with more has names for keys, and is no record.
MAX_FIELDS_IF_NONE_IS_COMMON = 12
OBJECTS_AT_A_PROMPT = 400_000
PASSES_OVER_SHARED_ROWS = 16

_RECORDS, _TENSORS, _SCALARS = {"table", "object"}, {"tensor", "storage"}, {"boolean", "number", "string"}


class Outliner:
    """Sums up the containers of one listing. With `spare_objects`, a large one is judged by its first entries."""

    def __init__(self, spare_objects: int | None = None) -> None:
        self._spare_objects = spare_objects
        self._shared_size = 0
        self._known: dict[int, tuple[Outline, int] | None] = {}

    def __call__(self, value: Any, path: str, levels: int, widths: Widths) -> Summary | None:
        if not _is_lazy_table(value) or path.rpartition("/")[2] == "modules":
            return None
        if value.__t7_number__ not in self._known:
            self._known[value.__t7_number__] = self._outline(value) if _is_worth_it(value, widths) else None
        if (known := self._known[value.__t7_number__]) is None:
            return None
        outline, count = known
        remarks = [] if count == entry_count(value) else [f"going by the first {count:,}"]
        if not is_list(value):
            remarks.insert(0, "keyed as " + ", ".join(describe_key(key) for key, _ in first_entries(value, 3)))
        return Summary(", ".join(remarks), list(_lines(value, outline, "*", levels - 1, False)))

    def _outline(self, table: Table) -> tuple[Outline, int] | None:
        with table.__t7_handle__.reader as reader:
            if self._shared_size > PASSES_OVER_SHARED_ROWS * reader.document.source.memory.size:
                return None
            if len(offsets := self._offsets(table)) <= MAX_RECORDS_SHOWN:
                return None
            schema = Schema(reader.arrays())
            outline = schema.outline(offsets)
        self._shared_size += schema.shared_size
        return (outline, len(offsets)) if _are_alike(table, outline) else None

    def _offsets(self, table: Table) -> NDArray[np.int64]:
        reader, number = table.__t7_handle__.reader, table.__t7_number__
        limit = None if self._spare_objects is None else self._spare_objects // 2
        if is_list(table):
            offsets = np.asarray(reader.navigator.item_offsets(number), np.int64)[:limit]
        elif limit is not None and limit < entry_count(table):
            offsets = np.fromiter(table._first_offsets(limit).values(), np.int64)
        else:
            offsets = np.sort(RowFinder(reader.arrays()).entries_by_key(number)[1])
        if limit is None or not len(offsets):
            return offsets

        def objects_in_first(count: int) -> int:
            """Objects are numbered in the file's order."""
            last = table.__t7_value_at__(int(offsets[min(count, len(offsets) - 1)]))
            return max(int(getattr(last, "__t7_number__", 0)) - number, count)

        count = len(offsets)
        while count and objects_in_first(count) > limit:
            count //= 2
        self._spare_objects = 2 * limit - objects_in_first(count)
        return offsets[:count]


def _is_lazy_table(value: Any) -> bool:
    return isinstance(value, StandIn) and isinstance(value, Mapping | Sequence) and not is_tensor(value)


def _is_worth_it(table: Table, widths: Widths) -> bool:
    """Going by its first entries. Scalars say more than their type would, and so do the tensors of a short list."""
    if (count := entry_count(table)) <= MAX_RECORDS_SHOWN:
        return False
    first = [value for _, value in first_entries(table, 3) if not isinstance(value, SCALAR_TYPES) or encoding_of(value)]
    if len(first) < 2 or any(map(_is_layer, first)):
        return False
    if any(is_tensor(value) or isinstance(value, SCALAR_TYPES) for value in first):
        most = widths.limit_for(table)
    elif is_list(table) and not any(map(is_list, first)):
        most = MAX_RECORDS_SHOWN
    else:
        most = min(MAX_CONTAINERS_SHOWN, widths.limit_for(table))
    return count > most and not has_text(table, "*")


def _is_layer(value: Any) -> bool:
    """Or another part of a network."""
    if not is_instance(value):
        return False
    return typename(value).partition(".")[0].endswith(("nn", "graph")) or "gradInput" in value.__t7_fields__


def _are_alike(table: Table, rows: Outline) -> bool:
    if not _RECORDS.intersection(rows.forms):
        return True
    if "object" in rows.forms and rows.instance is None:
        return False
    fields = _fields_of(table, rows, MAX_FIELDS)
    return 0 < len(fields) <= MAX_FIELDS_IF_NONE_IS_COMMON or not all(field.is_optional for _, field in fields)


def _fields_of(table: Table, place: Outline, most: int) -> list[tuple[str, Outline]]:
    """With the step to each. None if a step would mean one thing in a list and another in a table."""
    if len(place.fields) > most or ("list" in place.forms and _RECORDS.intersection(place.forms)):
        return []
    if place.instance is not None and _is_layer(table.__t7_value_at__(place.instance)):
        return []
    encoding = table.__t7_handle__.options.encoding or "utf-8"
    keys = [key.decode(encoding, "surrogateescape") if isinstance(key, bytes) else key for key, _ in place.fields]
    if any(len(spell_key(key)) > MAX_LABEL for key in keys):
        return []
    return [(spell_step(key, keys.__contains__), field) for key, (_, field) in zip(keys, place.fields, strict=True)]


def _lines(table: Table, place: Outline, path: str, levels: int, is_optional: bool) -> Iterator[FieldLine]:
    """`is_optional` says that a row may lack what holds the place."""
    is_optional = is_optional or place.is_optional
    forms = set(place.forms) - {"empty table"}
    inner = _fields_of(table, place, MAX_FIELDS if path == "*" else MAX_INNER_FIELDS)
    item = place.item if forms == {"list"} else None
    if item is not None and not is_optional and not _SCALARS.issuperset(item.forms):  # A star needs it in every row.
        inner, item = [("*", item)], None
    text, facts = _describe(table, place)
    if item is not None:
        text += f" ({_describe(table, item)[0]})"
    text += ", shared" if place.is_shared else ""
    text += ", optional" if is_optional else ""
    if not (inner and levels and text == "table"):
        facts["optional"] = is_optional
        yield FieldLine(path, f"{text} ..." if inner and not levels else text, facts)
    may_be_no_table = not (forms <= _RECORDS or forms == {"list"})
    for step, field in inner if levels else ():
        yield from _lines(table, field, join_path(path, step), levels - 1, is_optional or may_be_no_table)


def _describe(table: Table, place: Outline) -> tuple[str, dict[str, Any]]:
    """What is at the place, in words and for JSON."""
    forms = place.forms
    if {"list", "table"}.intersection(forms):  # An empty table is one of those.
        forms = [form for form in forms if form != "empty table"]
    names = {form: form for form in forms}
    facts: dict[str, Any] = {"type": "mixed" if len(forms) > 1 else forms[0].split()[-1] if forms else "nil"}
    if place.instance is not None:
        facts["class"] = typename(table.__t7_value_at__(place.instance))
        names["object"] = printable(facts["class"], 80)
    sized = set(forms) - _SCALARS - {"empty table"}  # The lengths are those of all of these together.
    if sized == {"list"} and place.lengths is not None:
        facts["length"] = _range(place.lengths)
        names["list"] = f"list of {_spelled(place.lengths, ',')}"
    elif len(sized) == 1 and sized <= _TENSORS:
        (form,) = sized
        if (found := _dtype_and_shape(place)) is None:
            names[form] = f"{form} of varying type or rank"
        else:
            facts |= {"dtype": found[0], "shape": list(map(_range, found[1]))}
            names[form] = f"{found[0]}[{', '.join(map(_spelled, found[1]))}]" + (
                " storage" if form == "storage" else ""
            )
    text = " or ".join(names.values()) or "nil"
    if place.pictures and _TENSORS.union({"string"}).issuperset(forms):
        facts["encoded"] = place.pictures
        text += f", {' or '.join(place.pictures)}"
    return text, facts


def _dtype_and_shape(place: Outline) -> tuple[str, list[tuple[int, int]]] | None:
    shape = []
    while place.lengths is not None:
        shape.append(place.lengths)
        if place.item is None:  # All are empty.
            break
        place = place.item
        if place.is_mixed:
            return None
    return None if place.dtype is None else (place.dtype, shape)


def _range(lengths: tuple[int, int]) -> int | list[int]:
    return lengths[0] if lengths[0] == lengths[1] else list(lengths)


def _spelled(lengths: tuple[int, int], spec: str = "") -> str:
    return "-".join(format(length, spec) for length in dict.fromkeys(lengths))
