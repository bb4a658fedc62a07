"""A URL gives what the local file gives, and fetches little more than is needed."""

import gzip
import multiprocessing
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import graphs
from support.http_server import well
from support.lazy import assert_lazy_equals
from support.listing import FIXTURES
from support.system import linux_only, measures_memory, posix_only, run_python
from support.writer import DIALECTS, Store, Tensor, encode

import t7fast
from t7fast._base.options import Options
from t7fast._base.progress import ProgressBar
from t7fast._remote import origin

ROWS = np.arange(4000 * 1000, dtype=np.float32).reshape(4000, 1000)


@pytest.fixture
def tiny_requests(monkeypatch):
    """So that small files meet the edges of blocks, requests and the cache."""
    sizes = {"BLOCK_SIZE": 64, "MAX_REQUEST_SIZE": 4096, "MAX_MERGED_GAP": 128, "CACHE_SIZE": 16384}
    for name, size in sizes.items():
        monkeypatch.setattr(origin, name, size)
    origin._blocks.clear()
    monkeypatch.setattr(origin, "HEAD_SIZE", 100)
    monkeypatch.setattr(origin.RangedFile, "first_window", 100)
    monkeypatch.setattr(origin.sources, "MAP_THRESHOLD", 1000)


@pytest.fixture(params=["http", "memory"])
def url_of(request, server):
    def copy_to_memory(path):
        fsspec.filesystem("memory").pipe(path.name, path.read_bytes())
        return f"memory://{path.name}"

    yield server.url if request.param == "http" else copy_to_memory
    fsspec.filesystem("memory").store.clear()


@given(value=graphs(), dialect=st.sampled_from(list(DIALECTS)), padding=st.integers(0, 5000))
def test_any_file_reads_as_it_does_locally(tiny_requests, url_of, t7_file, value, dialect, padding):
    path = t7_file([np.ones(padding, np.uint8), value], dialect)
    url, local = url_of(path), t7fast.load(path)
    assert t7fast.dumps(t7fast.load(url)) == t7fast.dumps(local)
    assert_lazy_equals(t7fast.open(url).root, local)


@given(st.lists(st.lists(st.tuples(st.integers(0, 50_000), st.integers(0, 300) | st.integers(0, 20_000)), max_size=6)))
def test_any_spans_in_any_order(tiny_requests, url_of, t7_file, reads):
    data = np.random.default_rng(0).bytes(50_000)
    remote = origin.open_url(url_of(t7_file(data)), Options(), wants_all=False)
    for wanted in reads:
        spans = [(offset, min(size, len(data) - offset)) for offset, size in wanted]
        target = bytearray(sum(size for _, size in spans))
        remote.read_into(spans, memoryview(target))
        assert target == b"".join(data[offset : offset + size] for offset, size in spans)
        assert sum(map(len, origin._blocks.values())) <= origin.CACHE_SIZE


@pytest.mark.parametrize("prefix", ["file://", "simplecache::file://", "simplecache::http", "zip://a.t7::http"])
def test_other_schemes(server, t7_file, prefix):
    path = t7_file({"x": ROWS[:100]})
    if prefix.startswith("zip"):
        shutil.make_archive(server.folder / "all", "zip", server.folder, path.rename(path.with_name("a.t7")).name)
        path = server.folder / "all.zip"
    url = prefix.replace("http", server.url(path)) if "http" in prefix else prefix + path.as_posix()
    assert np.array_equal(t7fast.load(url)["x"], ROWS[:100])
    assert np.array_equal(pickle.loads(pickle.dumps(t7fast.open(url)["x"]))[[99, 3]], ROWS[[99, 3]])


@posix_only
def test_a_local_path_that_looks_like_a_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "memory:").mkdir()
    t7fast.save("memory:/a.t7", [7])
    dataset = t7fast.Dataset.from_files(["memory://a.t7"], "")
    assert t7fast.load("memory://a.t7") == [7]
    monkeypatch.chdir("/")
    assert dataset[0] == ([7],)


def test_load_makes_one_request(server, t7_file):
    path = t7_file(encode(ROWS) + encode("more"))
    first, second = t7fast.load_all(server.url(path))
    assert (np.array_equal(first, ROWS), second) == (True, "more")
    server.forget()
    path = t7_file(ROWS)
    assert np.array_equal(t7fast.load(server.url(path)), ROWS)
    assert server.sizes == [path.stat().st_size]


@pytest.mark.parametrize("pack", [lambda value: gzip.compress(encode(value), 1), lambda value: encode(value, "ascii")])
def test_compressed_and_ascii_files_are_fetched_once(server, t7_file, pack):
    path = t7_file(pack(ROWS[:500]))
    assert np.array_equal(t7fast.open(server.url(path)).root[[499, 0]], ROWS[[499, 0]])
    assert sum(server.sizes) <= path.stat().st_size + origin.HEAD_SIZE
    assert len(server.sizes) <= 3


def test_a_few_rows_fetch_little_and_only_once(server, t7_file):
    file = t7fast.open(server.url(t7_file({"x": ROWS, "y": ROWS + 1})))
    rows = [3999, 5, 2000, 2001, 5, 2003]
    for _ in range(3):
        assert np.array_equal(file["y"][rows], ROWS[rows] + 1)
    assert (sum(server.sizes) < 300_000, len(server.sizes) <= 5) == (True, True)


def test_the_rows_of_a_batch_are_fetched_together(server, t7_file):
    tensor = t7fast.open(server.url(t7_file(ROWS))).root
    together = threading.Barrier(8, timeout=20)
    server.behave = lambda request: (together.wait(), well(request))[1]
    assert np.array_equal(tensor[np.arange(400, 4000, 450)], ROWS[400::450])


def test_reading_in_order_fetches_growing_blocks(server, t7_file):
    dataset = t7fast.Dataset(server.url(t7_file({"x": ROWS, "y": -ROWS[:, :300]})), "x", "y")
    assert all(dataset[row][0][7] == -dataset[row][1][7] == ROWS[row, 7] for row in range(4000))
    assert len(server.sizes) < 30


def test_many_middling_tensors_do_not_cost_a_request_each(server, t7_file):
    path = t7_file([np.full(100_000, row, np.uint8) for row in range(200)])
    assert t7fast.open(server.url(path)).root[199][-1] == 199
    assert (len(server.sizes) < 15, sum(server.sizes) <= path.stat().st_size) == (True, True)


def test_columns_and_transposed_tensors(server, t7_file):
    records = [{"id": row, "image": ROWS[row * 10 : row * 10 + 10 + row % 2]} for row in range(50)]
    transposed = Tensor(Store(ROWS.reshape(-1)), (1000, 4000), (1, 1000))
    file = t7fast.open(server.url(t7_file({"records": records, "transposed": transposed})))
    assert np.asarray(file["records/*/id"]).tolist() == list(range(50))
    assert np.array_equal(file["records/*/image"].padded([49, 1])[0], records[49]["image"])
    assert np.array_equal(file["transposed"][[999, 4]], ROWS.T[[999, 4]])


def test_threads_share_a_file(tiny_requests, server, t7_file):
    tensor = t7fast.open(server.url(t7_file(ROWS[:200, :50]))).root
    batches = np.random.default_rng(0).integers(0, 200, (60, 4))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(tensor.__getitem__, batches)), ROWS[batches, :50])


@pytest.mark.parametrize(
    "method", [each for each in ("fork", "spawn") if each in multiprocessing.get_all_start_methods()]
)
def test_workers_and_their_parent(server, t7_file, method):
    from torch.utils.data import DataLoader

    urls = [
        server.url(t7_file({"x": part, "y": [{"id": row[0]} for row in part.tolist()]}))
        for part in (ROWS[:300], ROWS[300:600])
    ]
    dataset = t7fast.Dataset(urls, "x", "y/*/id")
    assert dataset[299][1] == ROWS[299, 0]
    loader = DataLoader(dataset, 100, num_workers=1, multiprocessing_context=method, timeout=60)
    assert np.array_equal(np.concatenate([x for x, _ in loader]), ROWS[:600])
    assert np.array_equal(dataset[[450, 150]][0], ROWS[[450, 150]])


@posix_only
def test_a_child_that_exits_leaves_its_parent_s_connections_alone(server, t7_file):
    url = server.url(t7_file(ROWS[:1000]))
    run_python(f"""
import os, sys, t7fast
from t7fast._remote import filesystem, http
http.READ_TIMEOUT, filesystem.RETRY_DELAYS = 10, ()
rows = t7fast.open({url!r}).root
if not os.fork():
    sys.exit()
os.wait()
assert rows[900][0] == 900_000
""")


def test_files_of_one_sample(server, t7_file):
    dataset = t7fast.Dataset.from_files([server.url(t7_file({"x": ROWS[row]})) for row in range(3)], "x")
    assert np.array_equal(pickle.loads(pickle.dumps(dataset))[[2, 0]][0], ROWS[[2, 0]])


def test_a_network(server):
    path = shutil.copy(sorted(FIXTURES.glob("models/*.t7"))[0], server.folder)
    np.testing.assert_equal(t7fast.nn.state_dict(server.url(path)), t7fast.nn.state_dict(path))


@linux_only
@measures_memory
@pytest.mark.parametrize(("axis", "work"), [(0, "for _ in dataset.batches(64): pass"), (1, "dataset[5]")])
def test_memory_stays_bounded(server, t7_file, axis, work):
    script = f"""
import sys, t7fast
from support.system import memory_bytes
from t7fast._remote import filesystem, origin
origin.CACHE_SIZE, filesystem.MAX_BYTES_IN_FLIGHT = 4 << 20, 4 << 20
small, url = sys.argv[1:]
t7fast.load(small)
before = memory_bytes("RssAnon")
dataset = t7fast.Dataset(url, "", axis={axis})
{work}
print(memory_bytes("RssAnon") - before)
"""
    large = t7_file(np.ones((8000, 12_000), np.uint8))
    assert int(run_python(script, server.url(t7_file(1)), server.url(large))) < 40e6


def test_the_commands(server, t7_file, cli, tmp_path):
    path = t7_file({"x": ROWS})
    url = server.url(path)
    assert cli("ls", url)[1] == cli("ls", path)[1].replace(str(path), url)
    assert cli("check", url)[1].startswith(f"{url}: ok")
    assert sum(server.sizes) < 500_000
    for name in ("out.t7", "out.npz"):
        assert cli("convert", url, tmp_path / name)[0] == 0
    assert np.array_equal(t7fast.load(tmp_path / "out.t7")["x"], ROWS)
    assert np.array_equal(np.load(tmp_path / "out.npz")["x"], ROWS)


def test_the_command_shows_a_download(server, t7_file, cli, monkeypatch):
    amounts, update = [], ProgressBar.update
    monkeypatch.setattr(ProgressBar, "update", lambda _, amount: amounts.append(amount) or update(_, amount))
    server.behave = lambda request: request.answer(None)
    path = t7_file(ROWS)
    assert cli("ls", server.url(path))[0] == 0
    assert (sum(amounts), len(amounts) > 5) == (path.stat().st_size, True)


@pytest.mark.parametrize("share", [0.2, 0.4, 0.99])
def test_a_cut_file(tiny_requests, server, t7_file, share):
    whole = encode([{"id": row, "x": ROWS[:20] + row} for row in range(3)] + [ROWS[:50]])
    path = t7_file(whole[: int(share * len(whole))])
    with pytest.warns(t7fast.T7Warning):
        lazy, local = t7fast.open(server.url(path), partial=True).root, t7fast.load(path, partial=True)
    assert_lazy_equals(lazy, local)


@pytest.mark.parametrize("read", [t7fast.load, t7fast.open])
def test_a_full_temporary_folder(server, t7_file, monkeypatch, read):
    url = server.url(t7_file([ROWS, ROWS + 1]))
    usage = shutil.disk_usage(server.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(OSError, match="Set TMPDIR"):
        read(url)


def test_printing_a_remote_file_fetches_nothing(server, t7_file):
    file = t7fast.open(server.url(t7_file({"x": ROWS, "more": [ROWS + 1, "end"]})))
    server.forget()
    assert '1: "end"' in repr(file)
    assert "float32[4000, 1000]" in file._repr_html_()
    assert "more/0" in file._ipython_key_completions_()
    assert file["x"].strides == ROWS.strides
    assert not server.requests
