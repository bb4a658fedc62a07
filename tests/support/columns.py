"""Random lists whose rows agree in kind, and plain forms of values in which to compare them."""

import numpy as np
from hypothesis import strategies as st

import t7fast

from .graphs import DTYPES
from .writer import Instance, Store, Table, Tensor, vec

SCALARS = {
    "whole": st.integers(-(2**53), 2**53),
    "number": st.integers(-3, 3) | st.floats(allow_nan=False),
    "boolean": st.booleans(),
    "string": st.text(max_size=4),
}
lengths = st.none() | st.integers(1, 3)  # None is ragged.


def array_kinds(dtypes=DTYPES):
    tensors = st.tuples(st.just("tensor"), st.sampled_from(dtypes), st.lists(lengths, min_size=1, max_size=3))
    leaves = st.tuples(st.sampled_from(list(SCALARS))) | tensors
    return st.recursive(leaves, lambda item: st.tuples(st.just("list"), item, lengths), max_leaves=3)


def record_kinds():
    def records(field):
        return st.tuples(st.just("record"), st.dictionaries(st.sampled_from(["a", "bc", "é", 7]), field, min_size=1))

    arrays = array_kinds([name for name in DTYPES if "complex" not in name])
    return records(arrays | records(arrays) | st.tuples(st.just("list"), records(arrays), lengths))


def draw_list(draw, items):
    if items and draw(st.integers(0, 3)) == 0:
        return Table(draw(st.permutations(list(enumerate(items, 1)))))
    return vec(items) if draw(st.integers(0, 3)) == 0 else items


def draw_record(draw, fields):
    table = Table(draw(st.permutations(list(fields.items()))))
    return Instance("my.Row", table) if fields and draw(st.integers(0, 3)) == 0 else table


def draw_value(draw, kind, made):
    """`made` holds earlier values and storages, which later ones may share."""
    if kind[0] in SCALARS:
        return draw(SCALARS[kind[0]])
    earlier = made.setdefault(id(kind), [])
    if earlier and draw(st.integers(0, 5)) == 0:
        return draw(st.sampled_from(earlier))
    if kind[0] == "list":
        count = kind[2] or draw(st.integers(0, 3))
        value = draw_list(draw, [draw_value(draw, kind[1], made) for _ in range(count)])
    elif kind[0] == "record":
        present = {key: each for key, each in kind[1].items() if not earlier or draw(st.integers(0, 4))}
        value = draw_record(draw, {key: draw_value(draw, each, made) for key, each in present.items()})
    else:
        value = _draw_tensor(draw, *kind[1:], made)
    earlier.append(value)
    return value


def _draw_tensor(draw, dtype, shape, made):
    if shape[0] is None and draw(st.integers(0, 5)) == 0:
        return Tensor(None, (), (), stem="Double")
    sizes = tuple(size or draw(st.integers(1, 3)) for size in shape)
    if dtype not in made or draw(st.booleans()):
        made[dtype] = Store((np.arange(40) + draw(st.integers(0, 60))).astype(dtype))
    strides = tuple(int(np.prod(sizes[axis + 1 :])) for axis in range(len(sizes)))
    if draw(st.booleans()):
        strides = tuple(draw(st.integers(0, 5)) for _ in sizes)
    return Tensor(made[dtype], sizes, strides, draw(st.integers(1, 5)))


def plain(value):
    """Nested lists and dicts of Python scalars."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, dict | t7fast.TorchObject):
        table = value if isinstance(value, dict) else t7fast.fields(value)
        return {str(key): plain(each) for key, each in table.items()}
    return value
