"""The *form* of a field: the type and the shape of its items, on which all shards must agree."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np

from .._columns.places import PlaceKind, merged_float_places
from .._lazy.column import Column


class Form(NamedTuple):
    kind: PlaceKind | Literal["tensor", "file"]  # Of the values inside any lists. Nothing is known of a file's.
    dtype: np.dtype[Any] = np.dtype(object)
    row_shape: tuple[int | None, ...] = ()
    as_loaded: bool = False  # Items are what `load` builds, and are stacked if they happen to fit.
    is_text: bool = True  # Its strings, if any, are decoded and valid.
    float_places: dict[Any, Any] | None = None

    @classmethod
    def of(cls, column: Column) -> Form:
        survey, encoding = column._survey, column._rows.handle.options.encoding
        kind = survey.leaf.kind if survey.is_array or survey.leaf.kind == "table" else "mixed"
        if kind == "element" and survey.row_shape[-1] == 0:  # Torch7's empty tensor has no rank of its own.
            kind = "nothing"
        is_text = survey.leaf.is_utf8 if encoding == "utf-8" else encoding is not None
        return cls(kind, survey.dtype, survey.row_shape, False, is_text or kind != "string", survey.float_places)

    @property
    def is_array(self) -> bool:
        return self.kind not in ("table", "mixed", "file")

    def joined(self, other: Form) -> Form | None:
        """What one source with the rows of both would be, or None if there can be none."""
        if "tensor" in (self.kind, other.kind):
            return self if other == self else None
        float_places = merged_float_places([self.float_places or {}, other.float_places or {}])
        both = self._replace(float_places=float_places, is_text=self.is_text and other.is_text)
        if "mixed" in (self.kind, other.kind):
            return both._replace(kind="mixed", dtype=np.dtype(object))
        # Rows that are all empty take the type, and any further axes, of the others.
        lesser, fuller = sorted((self, other), key=lambda form: (form.kind != "nothing", len(form.row_shape)))
        if lesser.kind == "nothing":
            fits = len(lesser.row_shape) <= len(fuller.row_shape) or not fuller.is_array
        else:
            fits = lesser.kind == fuller.kind and len(lesser.row_shape) == len(fuller.row_shape)
            fits &= lesser.kind != "element" or lesser.dtype == fuller.dtype
        if not fits:
            return None
        if lesser.kind == "nothing" and len(lesser.row_shape) > len(fuller.row_shape):  # `{}` is an empty table there.
            return both._replace(kind=fuller.kind, dtype=fuller.dtype, row_shape=fuller.row_shape)
        dtype = np.result_type(lesser.dtype, fuller.dtype) if lesser.kind == "number" else fuller.dtype
        sizes = zip_longest(lesser.row_shape, fuller.row_shape, fillvalue=-1)
        return both._replace(
            kind=fuller.kind, dtype=dtype, row_shape=tuple(b if a in (b, -1) else None for a, b in sizes)
        )

    def __str__(self) -> str:
        if self.kind == "file":
            return "a value in each file"
        if self.kind == "tensor":
            article = "an" if self.dtype.kind == "i" else "a"
            return f"{article} {self.dtype} tensor with samples of shape {self.row_shape}"
        names = {"element": f"{self.dtype} tensors", "nothing": "empty values", "mixed": "mixed values"}
        shape = f" in rows of shape {self.row_shape}" if self.row_shape else ""
        return f"a list of {names.get(self.kind, f'{self.kind}s')}{shape}"
