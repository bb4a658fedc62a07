"""The *survey* of a column: what one pass over all of its rows finds, and how that is kept in the cache."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cache import Entry, Work
from .._columns.places import Place, Problem, float_places_in, key_as_json, key_from_json
from .._columns.rows import ColumnReader
from .._columns.schema import Schema
from .reader import Reader
from .rows import Rows, are_all_missing


class Survey:
    """With the index that reading the rows needs, of at most 16 bytes each."""

    index: NDArray[Any]  # A ColumnReader's; or the rows' offsets, if they make no array; or else the `values`.
    has_empty_row = False

    def __init__(self, reader: Reader, place: Place, problem: Problem | None, found: dict[str, Any]) -> None:
        self.place, self.problem = place, problem
        self.first_offset: int = found["first_offset"]
        self.first_missing_row: int | None = found["first_missing_row"]
        self.is_all_missing: bool = found["is_all_missing"]
        *lists, self.leaf = place.levels()
        self.row_shape = tuple(level.size for level in lists)
        if problem is None and len(lists) >= reader.document.object_index.max_rank:
            self.problem = Problem(0, [], -1, f"is in a column of {len(lists) + 1} axes, more than NumPy allows")
        self.dtype = self.leaf.dtype or np.dtype(object if self.leaf.kind == "string" else np.float64)
        self.is_array = self.problem is None and self.leaf.kind != "table"
        self.float_places = float_places_in(place, reader.document.options.encoding)
        self._has_values = self.is_array and not lists and self.leaf.kind != "string"  # Smaller than their index.

    @property
    def values(self) -> NDArray[Any] | None:
        """All of the rows, if each is one number or boolean."""
        return self.index if self._has_values else None

    def __len__(self) -> int:
        return len(self.index)

    def new_reader(self, reader: Reader, dtype: np.dtype[Any] | None = None, decodes: bool = True) -> ColumnReader:
        dtype, encoding = self.dtype if dtype is None else dtype, reader.document.options.encoding if decodes else None
        return ColumnReader(reader.gatherer, self.row_shape, dtype, self.leaf.kind == "element", encoding)


def survey_of(rows: Rows, reader: Reader) -> Survey:
    def restore(entry: Entry) -> Survey:
        facts, problem = entry.facts, None
        if facts["problem"] is not None:
            row, keys, offset, reason = facts["problem"]
            problem = Problem(row, list(map(key_from_json, keys)), offset, reason)
        survey = Survey(reader, Place.from_json(facts["place"]), problem, facts)
        survey.index, survey.has_empty_row = entry.arrays()["index"], facts["has_empty_row"]
        return survey

    def build(work: Work) -> Survey:
        survey, facts = reader.derived.during(work, lambda: _survey(rows, reader))
        problem = survey.problem
        facts["problem"] = problem and [
            problem.row,
            list(map(key_as_json, problem.keys)),
            problem.offset,
            problem.reason,
        ]
        work.keep(
            facts | {"place": survey.place.as_json(), "has_empty_row": survey.has_empty_row}, {"index": survey.index}
        )
        return survey

    if not reader.derived.is_large(rows.number, rows.estimated_count(reader)):
        return _survey(rows, reader)[0]
    survey: Survey = reader.derived.cached("column", (rows.number, rows.sought), restore, build)
    return survey


def _survey(rows: Rows, reader: Reader) -> tuple[Survey, dict[str, Any]]:
    offsets, schema = rows.offsets(reader), Schema(reader.arrays())
    schema.survey(offsets)
    found = {
        "first_offset": int(offsets[0]) if len(offsets) else -1,
        "first_missing_row": int(offsets.argmin()) if len(offsets) and offsets.min() < 0 else None,
        "is_all_missing": are_all_missing(offsets),
    }
    survey = Survey(reader, schema.root(), schema.problem or schema.first_missing, found)
    survey.index = survey.new_reader(reader).index(offsets) if survey.is_array else offsets
    survey.has_empty_row = survey.is_array and bool(survey.row_shape) and not survey.index[:, 1].all()
    if survey.values is not None:
        survey.index = survey.new_reader(reader).stack(survey.index, np.arange(len(offsets)))
    return survey, found
