"""Random object graphs for the reference writer, with the value that each should load as."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import t7fast

from .writer import Function, Instance, Store, Table, Tensor

DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]

numbers = st.integers(-3, 8) | st.integers(-(2**53), 2**53) | st.floats(allow_nan=False)
strings = st.binary(max_size=12).map(lambda raw: raw.decode("utf-8", "surrogateescape")) | st.text("ab/", max_size=3)
scalars = st.booleans() | numbers | strings


@st.composite
def stores(draw):
    dtype = draw(st.sampled_from(DTYPES))
    elements = st.integers(-(2**31), 2**31 - 1) if dtype == "int64" else {"allow_nan": False}
    return Store(draw(hnp.arrays(dtype, st.integers(1, 24), elements=elements, fill=st.nothing())))


@st.composite
def views(draw, store):
    room = store.values.size - 1
    offset = draw(st.integers(0, room))
    room -= offset
    sizes, strides = [], []
    for _ in range(draw(st.integers(1, 4))):
        strides.append(draw(st.integers(0, 6)))
        sizes.append(draw(st.integers(1, min(room // strides[-1] + 1, 5) if strides[-1] else 3)))
        room -= (sizes[-1] - 1) * strides[-1]
    return Tensor(store, tuple(sizes), tuple(strides), offset + 1)


@st.composite
def graphs(draw):
    """A table from which tables, instances, functions and tensors refer to each other freely."""
    tables = [Table() for _ in range(draw(st.integers(1, 6)))]
    instances = [
        Instance(name, Table()) for name in draw(st.lists(st.sampled_from(["nn.Linear", "my.Thing"]), max_size=2))
    ]
    functions = [Function(b"\x1bLJ\n\0", Table(), tag) for tag in draw(st.lists(st.sampled_from([7, 8]), max_size=1))]
    storages = draw(st.lists(stores(), max_size=2))
    tensors = [draw(views(store)) for store in storages for _ in range(draw(st.integers(0, 2)))]
    objects = st.sampled_from([*tables, *instances, *functions, *storages, *tensors])
    values = objects | scalars
    for table in [*tables, *(each.payload for each in instances), *(each.upvalues for each in functions)]:
        if draw(st.booleans()):
            keys = draw(st.permutations(range(1, draw(st.integers(0, 6)) + 1)))
        else:
            keys = draw(st.lists(scalars | objects, max_size=5, unique_by=lambda key: (isinstance(key, bool), key)))
        table.pairs = [(key, draw(values)) for key in keys]
    return tables[0]


def assert_loaded_as(loaded, written, seen=None):
    """Compares values, types and sharing with the rules of the manual, stated here a second time."""
    seen = {} if seen is None else seen
    if isinstance(written, bool | str):
        assert (type(loaded), loaded) == (type(written), written)
    elif isinstance(written, int | float):
        is_int = float(written).is_integer() and abs(written) <= 2**53 and repr(written) != "-0.0"
        assert repr(loaded) == repr(int(written) if is_int else written)
    elif id(written) in seen:
        assert seen[id(written)] is loaded
    else:
        assert not any(loaded is other for other in seen.values())
        seen[id(written)] = loaded
        _assert_same_object(loaded, written, seen)


def as_numpy(tensor):
    values = tensor.store.values[tensor.offset - 1 :]
    return np.lib.stride_tricks.as_strided(
        values, tensor.sizes, [stride * values.itemsize for stride in tensor.strides]
    )


def _assert_same_object(loaded, written, seen):
    if isinstance(written, Store | Tensor):
        wanted = written.values if isinstance(written, Store) else as_numpy(written)
        assert type(loaded) is (t7fast.Storage if isinstance(written, Store) else np.ndarray)
        assert (loaded.dtype, loaded.shape, loaded.tobytes()) == (wanted.dtype, wanted.shape, wanted.tobytes())
    elif isinstance(written, Function):
        assert loaded.bytecode == written.bytecode
        assert_loaded_as(loaded.upvalues, written.upvalues, seen)
    elif isinstance(written, Instance):
        assert t7fast.typename(loaded) == written.name
        _assert_same_pairs(t7fast.fields(loaded), written.payload, seen)
    elif {key for key, _ in written.pairs if not isinstance(key, bool)} == set(range(1, len(written.pairs) + 1)):
        assert (type(loaded), len(loaded)) == (list, len(written.pairs))
        for key, value in written.pairs:
            assert_loaded_as(loaded[int(key) - 1], value, seen)
    else:
        _assert_same_pairs(loaded, written, seen)


def _assert_same_pairs(loaded, written, seen):
    assert type(loaded) is dict
    for (loaded_key, loaded_value), (key, value) in zip(loaded.items(), written.pairs, strict=True):
        assert_loaded_as(loaded_key.value if isinstance(loaded_key, t7fast.Key) else loaded_key, key, seen)
        assert_loaded_as(loaded_value, value, seen)
