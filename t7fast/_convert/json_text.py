"""Export to JSON, written as it is read, with tensors as nested lists."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._lazy.tensor import LazyTensor
from .._objects.instances import FieldAccess
from .._objects.values import LuaFunction, is_list
from .names import unused
from .tree import Losses, Progress, events

CHUNK_ELEMENTS = 1 << 18
_NOT_FINITE = 'JSON has no infinity or NaN, so they are the strings "inf", "-inf" and "nan"'


def write_json(root: Any, root_name: str, target: str, losses: Losses, progress: Progress) -> None:
    with open(target, "w", encoding="ascii", newline="\n") as file:
        file.writelines(_text(root, losses, progress))
        file.write("\n")


def _text(root: Any, losses: Losses, progress: Progress) -> Iterator[str]:
    closers: list[str] = []
    separator = ""
    for kind, path, value, first_path in events(root, losses, escaped=False):
        if kind == "leave":
            separator = ", "
            yield closers.pop()
            continue
        yield separator + (f"{json.dumps(path[-1])}: " if closers[-1:] == ["}"] else "")
        separator = ", "
        if kind == "enter":
            closers.append("]" if is_list(value) else "}")
            yield "[" if is_list(value) else "{"
            if isinstance(value, FieldAccess):
                yield f"{json.dumps(unused('$class', value.__t7_fields__))}: {json.dumps(value.__t7_name__)}"
            else:
                separator = ""
        elif first_path is not None:
            losses.add('shared tables are written once, and are {"$ref": path} at', path)
            yield json.dumps({"$ref": "/".join(first_path)})
        elif isinstance(value, LazyTensor | np.ndarray):
            losses.add("tensors are nested lists, without their dtypes", path)
            yield from _tensor_text(value, (), path, losses, progress)
        else:
            plain = None if isinstance(value, LuaFunction) else list(value) if isinstance(value, bytes) else value
            yield _dump(plain, path, losses)


def _tensor_text(
    tensor: Any, outer: tuple[int, ...], path: list[str], losses: Losses, progress: Progress
) -> Iterator[str]:
    length, row_size = tensor.shape[len(outer)], math.prod(tensor.shape[len(outer) + 1 :])
    step = CHUNK_ELEMENTS // max(row_size, 1)
    yield "["
    for start in range(0, length, step or 1):
        yield ", " * (start > 0)
        if step == 0:
            yield from _tensor_text(tensor, (*outer, start), path, losses, progress)
            continue
        piece = tensor[(*outer, slice(start, start + step))]
        yield _dump(piece.tolist(), path, losses)[1:-1]
        progress(piece.nbytes)
    yield "]"


def _dump(value: Any, path: list[str], losses: Losses) -> str:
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
