"""What the cache keeps of a URL."""

import os
import pickle
import sys
import time
from email.utils import formatdate

import numpy as np
import pytest
from support.cached_files import KINDS, CachedFile, contents, kinds_kept, rows_of
from support.http_server import Answer, well
from support.system import linux_only

import t7fast
from t7fast._cache import entries, stored_entries
from t7fast._lazy import kept


def with_headers(**changes):
    def behave(request):
        answer = well(request)
        answer.headers |= {name.replace("_", "-"): value for name, value in changes.items()}
        return answer

    return behave


@pytest.mark.parametrize("name", ["sentences", "gzip", "ascii", "last axis"])
def test_a_second_run_fetches_next_to_nothing_until_the_file_changes(server, tmp_path, name):
    file = CachedFile(name, tmp_path)
    file.dataset(server.url(file.path))
    server.forget()
    assert rows_of(file.dataset(server.url(file.path))) == file.wanted
    assert sum(server.sizes) < 100_000
    assert KINDS[name].entries <= set(kinds_kept())
    file.write(1)
    assert rows_of(file.dataset(server.url(file.path))) == file.wanted


@pytest.mark.parametrize("count", [100, 450])  # The larger is held in a temporary file.
def test_pictures_are_fetched_and_not_kept(server, t7_file, cache_folder, count):
    pictures = [np.random.default_rng(row).integers(0, 255, 40_000 + row, np.uint8) for row in range(count)]
    url = server.url(path := t7_file([{"jpeg": each, "label": row} for row, each in enumerate(pictures)]))
    t7fast.Dataset(url, "*/jpeg", "*/label")
    server.forget()
    dataset = t7fast.Dataset(url, "*/jpeg", "*/label")
    assert np.array_equal(dataset[77][0], pictures[77])
    assert sum(server.sizes) < 200_000
    size = sum(entry.size for entry in stored_entries(str(cache_folder)))
    assert size < path.stat().st_size / 6 or sys.platform != "linux"  # Holes differ from system to system.
    for row, record in enumerate(t7fast.open(url).root.load()):
        assert record["label"] == row
        assert np.array_equal(record["jpeg"], pictures[row])


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize(("prefix", "cache"), [("", "all"), ("simplecache::", True), ("filecache::", True)])
def test_a_whole_copy_is_kept_on_request(server, t7_file, prefix, cache, has_ranges):
    values = np.arange(500_000).reshape(500, -1)
    url = prefix + server.url(t7_file(values))
    server.behave = well if has_ranges else lambda request: request.answer(None)
    pickled = pickle.dumps(t7fast.Dataset(url, "", cache=cache))
    server.forget()
    assert np.array_equal(pickle.loads(pickled)[:][0], values)
    assert np.array_equal(t7fast.load(url, cache=cache), values)
    assert (kinds_kept(), len(server.requests)) == (["copy"], 2)
    assert sum(server.sizes) < 200_000 or not has_ranges


def test_by_default_no_copy_of_large_tensors_is_kept(server, t7_file, cache_folder):
    assert t7fast.Dataset(server.url(t7_file(np.ones((500, 1000)))), "")[:][0].all()
    assert not cache_folder.exists()


@pytest.mark.parametrize("etag", [f'"{10**9:x}-5"', f'"5-{10**15 + 7:x}"'], ids=["nginx", "Apache"])
def test_an_etag_that_is_only_a_time_counts_only_when_a_copy_is_asked_for(server, tmp_path, etag):
    server.behave = with_headers(ETag=etag, Last_Modified=formatdate(10**9, usegmt=True))
    file = CachedFile("gzip", tmp_path)
    for seed in (0, 1):
        file.write(seed)
        assert rows_of(file.dataset(server.url(file.path))) == file.wanted
    assert kinds_kept() == []
    assert rows_of(file.dataset(server.url(file.path), cache="all")) == file.wanted
    assert kinds_kept() != []


@pytest.mark.parametrize("validator", ["time", "weak ETag", "ETag of this second"])
def test_nothing_is_kept_without_proof_of_identity(server, tmp_path, validator):
    now = int(time.time()) + 100
    etag = {"time": None, "weak ETag": 'W/"1"', "ETag of this second": f'"{now:x}-5"'}[validator]
    server.behave = with_headers(ETag=etag, Last_Modified=formatdate(now, usegmt=True))
    file = CachedFile("gzip", tmp_path)
    for seed in (0, 1):
        file.write(seed)
        assert rows_of(file.dataset(server.url(file.path), cache="all")) == file.wanted
    assert kinds_kept() == []


@pytest.mark.parametrize("chosen_by", ["a redirect", "params"])
def test_two_files_with_one_etag_are_kept_apart(server, tmp_path, chosen_by):
    """An ETag is often a time and a size, or a count of versions."""

    def behave(request):
        if request.path.startswith("/latest"):
            if chosen_by == "a redirect":
                return Answer(302, {"Location": f"/{seed}.t7"})
            request.path = f"/{request.path[-1]}.t7"
        return with_headers(ETag='"1"')(request)

    server.behave = behave
    for seed in (0, 1):
        data, wanted = contents("ascii", seed)
        (tmp_path / f"{seed}.t7").write_bytes(data)
        options = {"params": {"n": seed}} if chosen_by == "params" else None
        assert rows_of(t7fast.Dataset(server.url(tmp_path / "latest"), "x", storage_options=options)) == wanted
    assert "parsed text" in kinds_kept()


def test_no_secret_is_written(server, tmp_path, cache_folder, cli):
    file = CachedFile("gzip", tmp_path)
    url = server.url(file.path).replace("//", "//me:hunter2@") + "?signature=hunter2"
    file.dataset(url, cache="all", storage_options={"headers": {"X-Key": "hunter2"}})
    assert kinds_kept() == ["copy", "unpacked"]
    assert not any(b"hunter2" in os.fsencode(path) + path.read_bytes() for path in cache_folder.iterdir())
    assert cli("cache")[1].count(f"{server.url(file.path)}\n") == 2


@pytest.mark.parametrize("cache", [True, False])
def test_many_shards_are_fetched_once(server, t7_file, cache):
    path = t7_file([np.full(3000, row, np.uint8) for row in range(200)])
    dataset = t7fast.Dataset([f"{server.url(path)}?{shard}" for shard in range(70)], "*", cache=cache)
    server.forget()
    assert sum(int(rows[:, 0].sum()) for (rows,) in dataset.batches(2000, shuffle=True)) == 70 * 19_900
    assert server.requests == []


def test_the_list_of_all_objects_is_fetched_once(server, t7_file):
    url = server.url(t7_file(b"".join(t7fast.dumps({"x": np.full(100_000, row)}) for row in range(4))))
    column = t7fast.open(url, all_objects=True)["*/x"]
    assert column[:][:, -1].tolist() == [0, 1, 2, 3]
    server.forget()
    assert pickle.loads(pickle.dumps(column))[:][:, -1].tolist() == [0, 1, 2, 3]
    assert sum(server.sizes) < 100_000


@pytest.fixture
def gappy(server, t7_file, monkeypatch):
    """The URL of a file with an index in the cache, and its values. Its storages leave small and large gaps."""
    random = np.random.default_rng(0)
    values = {
        "rows": [random.integers(0, 255, 25_000 + 100 * row, np.uint8) for row in range(200)],
        "thin": random.integers(0, 255, (3000, 6001), np.uint8),
    }
    url = server.url(t7_file(values))
    t7fast.open(url)
    monkeypatch.setattr(kept, "read_document", None)
    return url, values


def assert_all_is_read(file, values):
    assert np.array_equal(file["thin"][:, 7], values["thin"][:, 7])  # It fills in the whole tensor.
    assert np.array_equal(file["thin"][::2], values["thin"][::2])
    assert all(map(np.array_equal, file["rows/*"][:], values["rows"]))
    assert all(map(np.array_equal, file["rows"].load(), values["rows"]))


@linux_only
def test_kept_blocks_are_mapped_and_large_gaps_are_filled_on_the_disk(gappy):
    url, values = gappy
    file = t7fast.open(url)
    memory = file.root.__t7_handle__.reader.document.source.memory
    assert memory.filled_size < 200_000
    assert_all_is_read(file, values)
    assert memory.filled_size > 0.9 * values["thin"].size
    assert memory.spill.buffer[:].count(0) < memory.size - 0.9 * values["thin"].size
    assert_all_is_read(t7fast.open(url), values)


@linux_only
def test_kept_blocks_survive_damage(gappy, cache_folder):
    url, values = gappy
    file = t7fast.open(url)
    for path in cache_folder.iterdir():
        path.write_bytes(b"")
    assert_all_is_read(file, values)


def test_kept_blocks_are_found_after_a_reboot(gappy, monkeypatch):
    url, values = gappy
    monkeypatch.setattr(entries, "_boot_time", lambda: 0)
    assert_all_is_read(t7fast.open(url), values)


@pytest.mark.parametrize("has_holes", [pytest.param(True, marks=linux_only), False])
def test_gaps_count_only_where_they_take_room(server, t7_file, monkeypatch, has_holes):
    monkeypatch.setenv("T7FAST_CACHE_SIZE", "2MB")
    if not has_holes:
        monkeypatch.setattr(entries, "stored_size", lambda status: status.st_size)
    url = server.url(t7_file([np.full(100_000, row, np.uint8) for row in range(50)]))
    assert [t7fast.open(url)[49][-1] for _ in range(2)] == [49, 49]
    assert kinds_kept() == ["index"] * has_holes
