"""Mapped arrays: what they share, how long they live, and how large they can be."""

import errno
import gc
import os
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support.system import linux_only, mapped_file, measures_memory, posix_only, run_python
from support.writer import Instance, Tensor, encode

import t7fast
from t7fast._sources import source as sources
from t7fast._sources.memory import Memory


def sparse_file(path, size):
    """A ByteTensor of `size` zeros that ends in a 7, and then a string."""
    storage = Instance("torch.ByteStorage", lambda writer: (writer.long(size), writer.raw(b"HOLE")))
    head, tail = encode([Tensor(storage, (size,), (1,), stem="Byte"), "after"]).split(b"HOLE")
    with open(path, "wb") as file:
        file.write(head)
        file.seek(size - 1, os.SEEK_CUR)
        file.write(b"\7" + tail)
    return path


def test_arrays_share_the_files_memory(t7_file):
    path = t7_file(np.zeros(100_000, np.uint8))
    with open(path, "r+b") as file:  # No lease can be had, so only mmap=True maps it.
        array = t7fast.load(path, mmap=True)
        file.seek(-1, os.SEEK_END)
        file.write(b"\x2a")
    assert array[-1] == 42


@linux_only
@pytest.mark.parametrize(
    ("size", "dialect", "options", "is_mapped"),
    [
        (100, "b64", {}, False),
        (2 << 20, "b64", {}, True),
        (2 << 20, "b64", {"mmap": False}, False),
        (100, "b32", {"mmap": True}, False),
        (100, "b32", {"mmap": True, "long_dtype": None}, True),
        (100, "be", {"mmap": True}, False),
    ],
)
def test_when_arrays_are_mapped(t7_file, size, dialect, options, is_mapped):
    path = t7_file(np.arange(size), dialect)
    array = t7fast.load(path, **options)
    assert (mapped_file(array) == str(path)) == is_mapped
    assert is_mapped or (array.flags.aligned and array.flags.owndata)
    assert array[-1] == size - 1


def test_edits_never_reach_the_file(t7_file):
    path = t7_file(np.arange(5000.0))
    before = path.read_bytes()
    array = t7fast.load(path, mmap=True)
    array[:] = -1
    assert t7fast.load(path, mmap=True)[7] == 7
    del array
    assert path.read_bytes() == before


def descriptors_on(path):
    count = 0
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # The listing's own, or one that another test's thread has just closed.
            count += os.readlink(link).startswith(str(path))
    return count


@linux_only
def test_a_mapping_and_its_one_descriptor_last_as_long_as_any_array(t7_file):
    path = t7_file({"a": np.arange(5000), "b": np.arange(3)})
    piece = t7fast.load(path, mmap=True)["a"][4000:]
    gc.collect()
    assert descriptors_on(path) == 1
    path.unlink()
    assert piece[-1] == 4999
    del piece
    assert descriptors_on(path) == 0
    with open("/proc/self/maps") as maps:
        assert str(path) not in maps.read()


def test_without_a_mapping_the_file_may_vanish(t7_file):
    path = t7_file(np.arange(3 << 20))
    array = t7fast.load(path, mmap=False)
    path.write_bytes(b"")
    path.unlink()
    assert array[-1] == (3 << 20) - 1


def test_a_reused_read_buffer_shows_nothing_of_the_file_before(t7_file):
    whole = encode(np.full(100_000, 1.0))
    loaded = t7fast.load(t7_file(whole))
    with pytest.raises(t7fast.TruncatedError):
        t7fast.load(t7_file(whole[:-8]))
    with t7fast.open(t7_file(np.full(90_000, 2.0))) as file:
        view = file.root.load()
    later = t7fast.load(t7_file(np.full(80_000, 3.0)))
    assert [set(array.tolist()) for array in (loaded, view, later)] == [{1}, {2}, {3}]


def test_large_read_buffers_are_aligned_whether_new_or_reused():
    for size in (300_000, 200_000, 1_000_001, 1_000_001, 20_000_000):
        copy = np.frombuffer(Memory.copy_of(bytearray(b"\7") * size), np.uint8)
        assert (copy.ctypes.data % 64, len(copy), copy.min(), copy.max()) == (0, size, 7, 7)
        del copy


def test_a_small_open_file_does_not_hold_a_large_read_buffer(t7_file):
    large, small = t7_file(np.ones(4_000_000, np.uint8)), t7_file(np.ones(140_000, np.uint8))
    held = []
    tracemalloc.start()
    try:
        for _ in range(10):
            t7fast.load(large)
            held.append(t7fast.open(small))
        allocated, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated < 10_000_000


def test_a_file_that_cannot_be_mapped_is_read(t7_file, monkeypatch):
    class Unmappable:
        on_demand = staticmethod(sources.Memory.on_demand)

        @staticmethod
        def map(*_, **__):
            raise OSError(errno.ENODEV, "no mapping on this file system")

    path = t7_file(np.arange(3 << 20))
    monkeypatch.setattr(sources, "Memory", Unmappable)
    assert t7fast.load(path)[-1] == (3 << 20) - 1
    with pytest.raises(OSError, match="no mapping"):
        t7fast.load(path, mmap=True)


@pytest.mark.skipif(sys.platform == "win32" and "WINEPREFIX" not in os.environ, reason="NTFS would fill the hole")
def test_a_sparse_file_over_4_gib(tmp_path):
    size = (4 << 30) + 12345
    data, after = t7fast.load(sparse_file(tmp_path / "big.t7", size))
    assert (data.shape, data[2**32], data[-1], after) == ((size,), 0, 7, "after")


@measures_memory
def test_a_file_larger_than_ram(tmp_path):
    size = 3 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    path = sparse_file(tmp_path / "huge.t7", size)
    script = """
        import sys, t7fast
        from support.system import memory_bytes
        before = memory_bytes("VmRSS")
        value = t7fast.load(sys.argv[1])
        print(memory_bytes("VmRSS") - before)
    """
    assert int(run_python(script, path)) < 10e6
    data, after = t7fast.load(path)
    data[size // 2] = 1
    assert (len(data), data[size // 2], data[-1], after) == (size, 1, 7, "after")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "step"),
    [
        ("pack('<3iid', 3, i, 1, 1, 1)", "value[0]"),
        ("pack('<3iii', 3, i, 1, 2, 1) + b'k'", "value['k']"),
        ("pack('<3i', 4, i, 3) + b'V 1' + pack('<i', 3) + b'a.B' + pack('<3iid', 3, -i, 1, 1, 1)", "value[1]"),
    ],
)
def test_a_million_levels_load_and_are_freed(level, step):
    script = f"""
        from struct import pack
        import t7fast
        root = value = t7fast.loads(b"".join({level} for i in range(1, 1_000_001)) + pack("<i", 0))
        depth = 0
        while value is not None:
            value, depth = {step}, depth + 1
        del root
        print(depth)
    """
    assert run_python(script) == "1000000"


@posix_only
def test_bytes_that_change_after_the_scan_give_an_error_and_no_crash(t7_file):
    """`load_all` builds on demand, which leaves time to rewrite the mapped file. The guard raises after the build."""
    data = encode(
        {"list": [1, "two", [3]], "t": np.arange(4), "m": Instance("nn.GPU", lambda w: w.value([1]).value({"a": 1}))}
    )
    path = t7_file(data)
    with open(path, "r+b", buffering=0) as file:
        for position in range(len(data)):
            for byte in (0, 1, 3, 4, 6, 0x7F, 0xFF):
                os.pwrite(file.fileno(), data, 0)
                objects = t7fast.load_all(path, mmap=True)
                os.pwrite(file.fileno(), bytes([byte]), position)
                with pytest.raises(t7fast.T7Error, match="has changed"):
                    next(objects)
