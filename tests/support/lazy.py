import numpy as np

import t7fast


def assert_lazy_equals(lazy, loaded):
    """Walks both side by side, and returns the pairs of objects that it met."""
    pending, met = [(lazy, loaded)], {}
    while pending:
        lazy, loaded = (each.value if isinstance(each, t7fast.Key) else each for each in pending.pop())
        if loaded is None or isinstance(loaded, bool | int | float | str | bytes):
            assert repr(lazy) == repr(loaded)
        elif id(loaded) in met:
            # An object that the file names once, inside a shared payload, gets a new stand-in for each route to it.
            assert getattr(met[id(loaded)][0], "__t7_number__", None) == getattr(lazy, "__t7_number__", None)
        else:
            met[id(loaded)] = lazy, loaded
            pending += _children(lazy, loaded)
    return list(met.values())


def _children(lazy, loaded):
    if isinstance(loaded, np.ndarray):
        if isinstance(lazy, t7fast.LazyTensor):
            assert (lazy.ndim, len(lazy)) == (loaded.ndim, len(loaded))
        assert (lazy.shape, lazy.dtype) == (loaded.shape, loaded.dtype)
        assert loaded.size > 100_000 or np.asarray(lazy).tobytes() == loaded.tobytes()
        return []
    if isinstance(loaded, t7fast.LuaFunction):
        return [(lazy.bytecode, loaded.bytecode), (lazy.upvalues, loaded.upvalues)]
    if isinstance(loaded, list):
        return list(zip(lazy, loaded, strict=True))
    if isinstance(loaded, t7fast.TorchObject):
        assert t7fast.typename(lazy) == t7fast.typename(loaded)
        assert repr(t7fast.class_version(lazy)) == repr(t7fast.class_version(loaded))
        lazy, loaded = t7fast.fields(lazy), t7fast.fields(loaded)
    return [*zip(lazy.keys(), loaded.keys(), strict=True), *zip(lazy.values(), loaded.values(), strict=True)]
