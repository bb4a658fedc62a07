"""Inputs that are tables within tables, which `--input-shape` takes as `[1,3 [1,5 1,5]]`. It needs no torch."""

import re
from collections.abc import Iterator
from typing import Any

from ..programs.shapes import Axis, Shapes, parse_shape

MAX_DEPTH = 20

Nested = tuple[Axis, ...] | list["Nested"]


def parse_nested(text: str) -> Nested:
    if not text.lstrip().startswith("["):
        return parse_shape(text)
    open_tables: list[list[Nested]] = [[]]
    for token in re.findall(r"[][]|[^][\s]+", text):
        if token == "[" and len(open_tables) <= MAX_DEPTH:
            open_tables.append([])
        elif token == "]" and len(open_tables) > 1 and open_tables[-1]:
            table = open_tables.pop()
            open_tables[-1].append(table)
        else:
            open_tables[-1].append(parse_shape(token))
    if len(open_tables) > 1 or len(open_tables[0]) != 1:
        raise ValueError(f"{text!r} is not a table of shapes such as '[1,3 [1,5 1,5]]'")
    return open_tables[0][0]


def shapes_in(nested: Nested) -> Shapes:
    return [shape for item in nested for shape in shapes_in(item)] if isinstance(nested, list) else [nested]


def arranged(nested: Nested, items: Iterator[Any]) -> Any:
    """The same tables, with the next of `items` for each shape."""
    return [arranged(each, items) for each in nested] if isinstance(nested, list) else next(items)
