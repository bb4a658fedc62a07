"""Spells Python expressions. A file's text gets into the source only as a `literal`, or if it `is_name`."""

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import torch

INDENT = "    "
WIDTH = 92  # Of an expression on one line, before it is indented.


class Unwritable(Exception):
    """Why something cannot be spelled."""

    names: Sequence[str] | None = None  # They lead from the network to the module at fault, once that is known.


def is_name(text: str) -> bool:
    """Only ASCII, since Python changes other identifiers as it reads them. Within a class it also changes `__x`."""
    return re.fullmatch(r"_?[A-Za-z][A-Za-z0-9_]*", text) is not None and not keyword.iskeyword(text)


def literal(value: Any) -> str:
    """Subclasses are refused, since they choose their own repr."""
    kind = type(value)
    if value is None or kind in (bool, int, torch.dtype) or (kind is float and math.isfinite(value)):
        return repr(value)
    if kind is float:
        return f'float("{value}")'
    if kind in (str, bytes):
        text = ascii(value)
        return text.replace("'", '"') if text.count("'") == 2 and '"' not in text else text
    raise Unwritable(f"it holds a {kind.__name__}, which has no spelling in source")


def indented(text: str, levels: int = 1) -> str:
    return "\n".join(INDENT * levels + line if line else "" for line in text.split("\n"))


def bracketed(opening: str, items: Sequence[str], closing: str, one_to_a_line: bool = False) -> str:
    flat = opening + ", ".join(items) + closing
    if not items or (len(flat) <= WIDTH and "\n" not in flat and not one_to_a_line):
        return flat
    if not one_to_a_line and len(items) > 8:
        items = _filled(items)
    return "\n".join([opening, *(indented(item) + "," for item in items), closing])


def _filled(items: Sequence[str]) -> list[str]:
    lines = [items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) < WIDTH:
            lines[-1] += ", " + item
        else:
            lines.append(item)
    return lines


def with_loops(expressions: Iterable[str]) -> list[str]:
    """The same items of a list, with a loop for each long run of one expression."""
    items = []
    for expression, run in groupby(expressions):
        count = len(list(run))
        is_loop = count > 3 and "\n" not in expression
        items += [f"*[{expression} for _ in range({count})]"] if is_loop else [expression] * count
    return items


def call(function: str, arguments: Sequence[str], one_to_a_line: bool = False) -> str:
    """A long list or dict that comes first shares its brackets' lines with the call."""
    if arguments and arguments[0].startswith(("[\n", "{\n")) and not any("\n" in each for each in arguments[1:]):
        return f"{function}({', '.join(arguments)})"
    return bracketed(f"{function}(", arguments, ")", one_to_a_line)


def function(name: str, parameters: Iterable[str], result: str, body: Iterable[str]) -> str:
    heading = bracketed(f"def {name}(", list(parameters), f") -> {result}:" if result else "):")
    return "\n".join([heading, *map(indented, body)])


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", re.sub(r"\dd$", "", name)).lower()


class Numbering:
    """Gives out names such as `block1` and `block2`."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def next(self, stem: str) -> str:
        stem = stem.rstrip("0123456789")  # Or the first of `relu6` would be the 61st of `relu`.
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"
