"""Files that are read by position rather than mapped, as `mmap=False` asks."""

import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support.listing import FIXTURES
from support.system import measures_memory, posix_only, run_python
from support.writer import DIALECTS, Instance, Store, Tensor, encode, write

import t7fast
from t7fast._sources import source as sources
from t7fast._sources.origin import OpenFile
from t7fast.compat import torchfile

CUBE = np.arange(40 * 30 * 20).reshape(40, 30, 20)


@pytest.fixture(autouse=True)
def _read_every_file_on_demand(monkeypatch):
    monkeypatch.setattr(sources, "MAP_THRESHOLD", 1)
    monkeypatch.setattr(sources, "MIN_ON_DEMAND_SIZE", 1)


@pytest.fixture
def bytes_read(monkeypatch):
    sizes = []

    class CountingFile(OpenFile):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.held = None

        def read_into(self, spans, target):
            sizes.append(len(target))
            super().read_into(spans, target)

    monkeypatch.setattr(sources, "OpenFile", CountingFile)
    return sizes


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("cases/[!s]*.b[36][24].t7")))
def test_the_fixtures_load_alike(path):
    assert t7fast.dumps(t7fast.load(path, mmap=False)) == t7fast.dumps(t7fast.loads(path.read_bytes()))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_headers_anywhere_between_long_and_short_runs(t7_file, dialect):
    random = np.random.default_rng(0)
    t7fast.register_class("my.Blob", layout=["int n", "bytes[n] data", "int after"])
    blob = Instance("my.Blob", lambda writer: (writer.int(50_000), writer.raw(b"ab" * 25_000), writer.int(7)))
    sizes = random.choice([1, 500, 1000, 4090, 8190, 20_000], 60) + random.integers(0, 9, 60)
    items = [blob, *({"name": "x" * int(size), "data": random.integers(0, 99, size)} for size in sizes)]
    path = t7_file(items, dialect)
    wanted = t7fast.dumps(t7fast.loads(path.read_bytes()))
    assert t7fast.dumps(t7fast.load(path, mmap=False)) == wanted
    assert t7fast.dumps(t7fast.open(path, mmap=False).root.load()) == wanted


@pytest.fixture(scope="module", params=["b64", "be32"])
def cubes(request, tmp_path_factory):
    transposed = Tensor(Store(CUBE.T.reshape(-1)), CUBE.shape, (1, 40, 1200))
    return write(tmp_path_factory.mktemp("cubes") / "cubes.t7", [CUBE, transposed], request.param)


@given(
    hnp.basic_indices(CUBE.shape, allow_newaxis=True)
    | hnp.integer_array_indices(CUBE.shape)
    | st.tuples(st.lists(st.integers(-40, 39)) | hnp.arrays(bool, 40), st.slices(30), st.integers(0, 19))
)
def test_any_index(cubes, index):
    for tensor in t7fast.open(cubes, mmap=False).root:
        np.testing.assert_array_equal(tensor[index], CUBE[index], strict=True)


def test_only_the_rows_asked_for_are_read(t7_file, bytes_read):
    tensor = t7fast.open(t7_file(np.ones((1000, 30, 100), np.uint8)), mmap=False).root
    assert [each.sum() for each in (tensor[[5, 900]], tensor[700, 2], tensor[600:602, :, 0])] == [6000, 100, 60]
    assert 0 < sum(bytes_read) < 40_000


@posix_only
@pytest.mark.parametrize(
    "contents",
    [
        pytest.param(b"", id="emptied"),
        pytest.param(encode(np.full(100_000, 2.0)), id="same size"),
        pytest.param(encode(np.full(100_001, 2.0)), id="larger"),
        pytest.param(encode(np.repeat([1.0, 2.0], 50_000)) * 2, id="larger with the same start"),
    ],
)
def test_a_file_that_changes_gives_an_error(t7_file, contents):
    path = t7_file(np.ones(100_000))
    os.utime(path, (0, 0))
    tensor = t7fast.open(path, mmap=False).root
    path.write_bytes(contents)
    for read in (tensor.load, lambda: tensor[50_000], lambda: tensor[..., 50_000]):
        with pytest.raises(t7fast.T7Error, match="has changed since it was opened"):
            read()


@posix_only
def test_readers_of_several_objects_notice_truncation(t7_file):
    path = t7_file(encode(np.ones(100_000)) * 3)
    with open(path, "r+b", buffering=0) as writer, open(path, "rb") as file:
        readers = [t7fast.load_all(path, mmap=False).__next__, torchfile.T7Reader(file).read_obj]
        assert [read().sum() for read in readers] == [100_000] * 2
        writer.truncate(0)
        for read in readers:
            with pytest.raises(t7fast.T7Error, match="truncated"):
                read()


@measures_memory
@pytest.mark.parametrize(
    ("limit", "read", "outcome"),
    [("DATA", "open(path).root", "0"), ("AS", "open(path).root", "ulimit -v"), ("DATA", "load(path)", "ulimit -d")],
)
def test_limits_on_memory_are_got_round_or_named(tmp_path, limit, read, outcome):
    storage = Instance("torch.ByteStorage", lambda writer: writer.long(1 << 30))
    path = write(tmp_path / "large.t7", Tensor(storage, (1 << 30,), (1,), stem="Byte"))
    os.truncate(path, path.stat().st_size + (1 << 30))
    script = f"""
        import resource, sys, t7fast
        from support.system import memory_bytes
        most = memory_bytes("{"VmData" if limit == "DATA" else "VmSize"}") + (200 << 20)
        resource.setrlimit(resource.RLIMIT_{limit}, (most, most))
        try:
            path = sys.argv[1]
            print(t7fast.{read}[-1])
        except (OSError, MemoryError) as error:
            print(error)
    """
    assert outcome in run_python(script, path)
