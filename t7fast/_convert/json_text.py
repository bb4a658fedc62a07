"""Export to JSON, written as it is read, with tensors as nested lists."""

import json
import math
import operator
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from .._base.pieces import Progress
from .._base.text import escape, percent_encoded
from .._objects.values import LuaFunction, is_list, is_tensor
from .plan import Capacity, plan
from .tree import Losses, Node, Tree

CHUNK_ELEMENTS = 1 << 18
_NOT_FINITE = 'JSON has no infinity or NaN, so they are the strings "inf", "-inf" and "nan"'
_NOT_PLAIN = re.compile(r"\A(-?inf|nan)\Z|[\udc80-\udcff]")  # It reads as a number, or it is not UTF-8.
_ENCODED = re.compile(r"[%\udc80-\udcff]")


def _least_text_size(tensor: Any) -> int:
    """Each inner list takes two brackets, and each element a digit and a separator. An empty tensor has lists too."""
    *lists, elements = accumulate(tensor.shape, operator.mul)
    return int(2 * sum(lists) + 3 * elements)


# Parsers recurse, and Python's own stops short of 1,000 levels.
JSON = Capacity(".json", max_depth=500, is_nested_text=True, tensor_size=_least_text_size)


def write_json(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    tree = plan(root, target, JSON)
    with open(target, "w", encoding="ascii", newline="\n") as file:
        file.writelines(_text(tree, losses, progress))
        file.write("\n")


def scalar_text(value: Any, path: Iterable[str], losses: Losses) -> str:
    if isinstance(value, str) and _NOT_PLAIN.search(value):
        losses.add('strings that are not UTF-8, or that spell inf or nan, are {"$string": percent-encoded text}', path)
        value = {"$string": _ENCODED.sub(percent_encoded, value)}
    return _dump(list(value) if isinstance(value, bytes) else value, path, losses)


def _text(tree: Tree, losses: Losses, progress: Progress) -> Iterator[str]:
    closers: list[str] = []
    separator = ""
    for kind, node, value, home in tree.events(losses):
        if kind == "leave":
            separator = ", "
            yield closers.pop()
            continue
        yield separator + (f"{json.dumps(node.name)}: " if closers[-1:] == ["}"] else "")
        separator = ", "
        if kind == "enter":
            closers.append("]" if is_list(value) else "}")
            yield "[" if is_list(value) else "{"
            if node.class_name is None:
                separator = ""
            else:
                yield _class_member(node, losses)
        elif home is not None:
            losses.add('shared tables are written once, and are {"$ref": path} at', node)
            own_class = "" if node.class_name == home.class_name else _class_member(node, losses) + ", "
            yield f'{{{own_class}"$ref": {json.dumps("/".join(map(escape, home)))}}}'
        elif is_tensor(value):
            losses.add("tensors are nested lists, without their dtypes", node)
            yield from _tensor_text(value, (), node, losses, progress)
        else:
            yield scalar_text(None if isinstance(value, LuaFunction) else value, node, losses)


def _class_member(node: Node, losses: Losses) -> str:
    return f'"$class": {scalar_text(node.class_name, node, losses)}'


def _tensor_text(tensor: Any, outer: tuple[int, ...], node: Node, losses: Losses, progress: Progress) -> Iterator[str]:
    length, *row_shape = tensor.shape[len(outer) :]
    step = CHUNK_ELEMENTS // math.prod(size or 1 for size in row_shape)  # An empty list takes memory too.
    yield "["
    for start in range(0, length, step or 1):
        if start > 0:
            yield ", "
        if step == 0:
            yield from _tensor_text(tensor, (*outer, start), node, losses, progress)
            continue
        rows = slice(start, start + step)
        piece = tensor[(*outer, rows) if outer else rows]
        yield _dump(piece.tolist(), node, losses)[1:-1]
        progress(piece.nbytes)
    yield "]"


def _dump(value: Any, path: Iterable[str], losses: Losses) -> str:
    try:
        return json.dumps(value, allow_nan=False, default=_parts)
    except ValueError:
        losses.add(_NOT_FINITE, path)
        return json.dumps(_spell_specials(value))


def _parts(number: complex) -> list[float]:
    return [number.real, number.imag]


def _spell_specials(value: Any) -> Any:
    if isinstance(value, list | complex):
        return [_spell_specials(item) for item in (value if isinstance(value, list) else _parts(value))]
    return value if math.isfinite(value) else repr(value)
