"""Limits, interrupts, threads and leaks."""

import _thread
import gc
import gzip
import operator
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import leaks
from support.listing import case, expected, listing
from support.system import measures_memory, run_python
from support.writer import Instance, Store, Tensor, encode

import t7fast
from t7fast._base.options import Options
from t7fast._format.dialects import Dialect
from t7fast._read.detect import Trial
from t7fast._read.document import Document
from t7fast._scan.object_index import ObjectIndex
from t7fast._scan.scan import Scan
from t7fast._sources.source import from_buffer


def test_depth():
    data = encode([[[[1]]]])
    assert t7fast.loads(data, max_depth=4) == [[[[1]]]]
    with pytest.raises(t7fast.T7Error, match="Raise max_depth") as caught:
        t7fast.loads(data, max_depth=3)
    assert caught.value.path == "0/0/0"


def test_rank():
    assert t7fast.loads(encode(Tensor(Store(np.ones(1)), (1,) * 32, (1,) * 32))).ndim == 32
    with pytest.raises(t7fast.T7Error, match=r"65 dimensions.*limit"):
        t7fast.loads(encode(Tensor(Store(np.ones(1)), (1,) * 65, (1,) * 65)))


def test_distinct_class_names():
    with pytest.raises(t7fast.T7Error, match="class names past 10,000"):
        t7fast.loads(encode([Instance(f"a.C{i}") for i in range(10_001)]))


def test_decompressed_size():
    data = encode(np.zeros(10_000))
    assert len(t7fast.loads(gzip.compress(data), max_decompressed_size=len(data))) == 10_000
    with pytest.raises(t7fast.T7Error, match="Raise max_decompressed_size"):
        t7fast.loads(gzip.compress(data), max_decompressed_size=len(data) - 1)


def test_compressed_zeros_are_refused_without_being_unpacked():
    with pytest.raises(t7fast.NotT7Error, match="zeros"):
        t7fast.loads(gzip.compress(bytes(1 << 20)) * 100, max_decompressed_size=2 << 20)


def test_sharing_is_not_expanded():
    value = []
    for _ in range(100):
        value = [value, value]
    loaded = t7fast.loads(encode(value))
    assert loaded[0] is loaded[1]
    assert len(list(t7fast.walk(loaded))) == 101


def test_a_shared_storage_or_payload_is_decoded_once():
    store, items = Store(np.arange(1000.0)), list(range(1000))
    rows = t7fast.loads(
        encode([[Tensor(store, (1,), (1,), i + 1), Instance("a.B", items)] for i in range(1000)], "ascii")
    )
    assert len({id(tensor.base) for tensor, _ in rows}) == len({id(t7fast.fields(thing)) for _, thing in rows}) == 1


def many_tables(count):
    entries = np.zeros(count, [("head", "<i4"), ("key", "<f8"), ("tag", "<i4"), ("index", "<i4"), ("size", "<i4")])
    entries["head"], entries["key"], entries["tag"], entries["index"] = 1, np.arange(count) + 1, 3, np.arange(count) + 2
    return struct.pack("<3i", 3, 1, count) + entries.tobytes()


@pytest.mark.parametrize("stage", ["scan", "build"])
def test_a_signal_stops_a_long_load_midway(stage):
    source, dialect, options = from_buffer(many_tables(3_000_000), Options()), Dialect(False, "little", 4, 8), Options()
    if stage == "scan":
        work = Scan(ObjectIndex(source.memory, dialect), options.max_depth).one
    else:
        work = Document(source, [Trial(source, dialect, options).object_index], options).builder().build
    # No bytecode runs between these two calls, so the signal is pending when the compiled loop begins.
    calls = map(operator.call, [_thread.interrupt_main, work], [signal.SIGINT, 0])
    gc.disable()  # Hypothesis has a callback in the collector, where an interrupt would be ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            list(calls)
    finally:
        signal.signal(signal.SIGINT, previous)
        gc.enable()
    # Raised inside the loop, not after it.
    assert any(str(entry.path).endswith(f"{stage}.pyx") for entry in caught.traceback)


@pytest.mark.parametrize("collecting", [True, False])
def test_threads_leave_the_collector_as_they_found_it(collecting):
    big, path = many_tables(100_000), case("nngraph.ascii")

    def work(_):
        with pytest.raises(t7fast.T7Error):
            t7fast.loads(encode(np.array([2**40])), long_dtype=np.int32)
        return len(t7fast.loads(big)), listing(t7fast.load(path))

    gc.enable() if collecting else gc.disable()
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(12))) == [(100_000, expected(path))] * 12
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


@measures_memory
def test_nothing_leaks_on_success_or_on_error(monkeypatch):
    # glibc counts the freed blocks in its thread cache as in use, so the cache looks like a leak while it fills.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    blocks, growth, descriptors = map(int, run_python("from support import leaks; leaks.main()").split())
    assert blocks < leaks.ROUNDS / 2
    assert growth < leaks.ROUNDS * 32 / 2  # 32 bytes is the smallest block that malloc hands out.
    assert descriptors == 0


def test_a_limit_may_be_a_whole_float_whatever_was_given_before():
    data = t7fast.dumps([[[1]]])
    assert t7fast.loads(data, max_depth=77.0) == t7fast.loads(data, max_depth=77) == [[[1]]]
    with pytest.raises(TypeError):
        t7fast.loads(data, max_depth=77.5)
