"""What it means for the value of a cut file to be true to the whole one."""

import numpy as np

import t7fast


def assert_is_prefix(part, whole):
    """Every entry of `part` is in `whole`, under the same Lua key. Only one array may be shortened."""
    pending, met, shortened_arrays = [(part, whole)], set(), 0
    while pending:
        part, whole = pending.pop()
        if part is None or isinstance(part, bool | int | float | str | bytes):
            assert repr(part) == repr(whole)
        elif id(part) not in met:
            met.add(id(part))
            pending += _children(part, whole)
            shortened_arrays += isinstance(part, np.ndarray) and len(part) < len(whole)
    assert shortened_arrays <= 1


def _children(part, whole):
    if isinstance(part, np.ndarray):
        assert (type(part), part.dtype, part.shape[1:]) == (type(whole), whole.dtype, whole.shape[1:])
        assert len(part) == len(whole) or 0 < len(part) < len(whole)
        assert part.size > 100_000 or part.tobytes() == whole[: len(part)].tobytes()
        return []
    if isinstance(part, t7fast.LuaFunction):
        return [(part.bytecode, whole.bytecode), (part.upvalues, whole.upvalues)]
    if isinstance(part, t7fast.TorchObject):
        assert t7fast.typename(part) == t7fast.typename(whole)
        part, whole = t7fast.fields(part), t7fast.fields(whole)
    assert len(part) == len(whole) or 0 < len(part) < len(whole)
    if isinstance(part, list) or isinstance(whole, list):  # The order in the file is unknown.
        entries = dict(_entries(whole))
        return [(value, entries[key]) for key, value in _entries(part)]
    children = []
    for (key, value), (whole_key, whole_value) in zip(part.items(), whole.items(), strict=False):
        keys = (each.value if isinstance(each, t7fast.Key) else each for each in (key, whole_key))
        children += [tuple(keys), (value, whole_value)]
    return children


def _entries(table):
    return enumerate(table, 1) if isinstance(table, list) else table.items()
