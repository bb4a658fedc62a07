"""What is kept, who finds it again, and when it must not be used."""

import gzip
import io
import os
import pickle
import stat
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from support.archives import tarred
from support.cached_files import ROWS, CachedFile, contents, kinds_kept, rows_of
from support.system import linux_only, mapped_file, posix_only, run_python
from support.writer import Instance, encode

import t7fast
from t7fast._cache import entries, folder
from t7fast._lazy import kept
from t7fast._sources import disks
from t7fast._unpack import tars


def test_the_work_is_done_once(file, builds):
    assert rows_of(file.dataset()) == file.wanted
    assert set(kinds_kept()) == set(builds) == file.kind.entries
    builds.clear()
    assert rows_of(file.dataset()) == file.wanted
    assert builds == []


def test_a_worker_finds_the_work_done(file, tmp_path):
    (tmp_path / "dataset.pickle").write_bytes(pickle.dumps(file.dataset()))
    script = f"""
        import pickle, sys
        from t7fast._cache import Work
        Work.draft = None
        print([row.tolist() for row in pickle.load(open(sys.argv[1], "rb"))[{ROWS}][0]])
    """
    assert run_python(script, tmp_path / "dataset.pickle") == str(file.wanted)


@pytest.mark.parametrize("cache", [True, False])
def test_making_a_dataset_parses_the_text_that_it_uses_if_that_can_be_kept(t7_file, cache):
    values = np.arange(200_000).reshape(-1, 2)
    dataset = t7fast.Dataset(t7_file({"x": values, "unused": values + 1}, "ascii"), "x", cache=cache)
    assert kinds_kept() == ["parsed text"] * cache
    assert dataset[-1][0].tolist() == [199_998, 199_999]


@pytest.mark.parametrize(("count", "is_copied"), [(1, False), (100, True), (1000, False)])
def test_the_first_batch_makes_the_row_major_copy(tmp_path, count, is_copied):
    t7fast.Dataset(CachedFile("last axis", tmp_path).path, "x", axis=1)[:count]
    assert kinds_kept() == ["samples first"] * is_copied


@pytest.mark.parametrize("dialect", ["b64", "be"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(33, 8), (203, 61), (5, 21, 30)])
def test_consecutive_samples_on_the_last_axis(t7_file, dialect, dtype, shape):
    values = np.random.default_rng(0).integers(0, 30_000, shape).astype(dtype)
    dataset = t7fast.Dataset(t7_file(values, dialect), "", axis=-1)
    for rows in (slice(None), slice(3, None), [0, 1, 2, 3, 5, 4, 6, 7, *range(8), 7, 6]):
        assert np.array_equal(dataset[rows][0], np.moveaxis(values, -1, 0)[rows])


@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 0)])
def test_a_long_archive_is_listed_once(tmp_path, builds, monkeypatch, compress):
    path = tmp_path / "many"
    for first in (0, 1):
        path.write_bytes(compress(tarred({f"é/{first + n}.t7": encode(n) for n in range(600)})))
        assert t7fast.open(path / "é/5.t7").root == 5 - first
        assert builds.count("members") == first + 1
    monkeypatch.setattr(tars, "_read_headers", None)
    assert t7fast.open(path / "é/600.t7").root == 599


def test_without_the_cache_nothing_is_written_and_a_dataset_still_pickles(file, cache_folder):
    assert rows_of(pickle.loads(pickle.dumps(file.dataset(cache=False)))) == file.wanted
    assert not cache_folder.exists()


def test_without_the_cache_nothing_is_read(file, monkeypatch):
    file.dataset()
    monkeypatch.setattr(entries.Slot, "open", None)
    assert rows_of(file.dataset(cache=False)) == file.wanted


@pytest.mark.parametrize("how", ["in place", "by a rename"])
def test_a_file_with_the_same_size_and_time_gives_its_new_values(file, how):
    before, old = file.path.stat(), rows_of(file.dataset())
    if how == "by a rename":
        file.path.rename(file.path.with_suffix(".old"))
    file.write(1)
    os.utime(file.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.path.stat().st_size == before.st_size or file.name == "zip"
    assert rows_of(file.dataset()) == file.wanted != old


def test_a_file_that_is_rewritten_at_once_gives_its_new_values(gzipped):
    for seed in [1, 0] * 5:
        gzipped.write(seed)
        assert t7fast.load(gzipped.path)["x"][ROWS].tolist() == gzipped.wanted


@linux_only
def test_nothing_is_kept_of_a_file_that_a_writer_has_mapped(tmp_path):
    """Further writes to a page that is dirty already move none of the file's times."""
    file = CachedFile("last axis", tmp_path)
    mapped = np.memmap(file.path, np.uint8, "r+")
    mapped[:] = mapped
    file.dataset()
    mapped[:] = np.frombuffer(contents("last axis", 1)[0], np.uint8)
    assert (rows_of(file.dataset()), kinds_kept()) == (contents("last axis", 1)[1], [])


@linux_only
def test_nothing_is_kept_of_a_file_that_was_opened_before_such_a_writer_left(tmp_path):
    file, (data, wanted) = CachedFile("ascii", tmp_path), contents("ascii", 1)
    mapped = np.memmap(file.path, np.uint8, "r+")
    mapped[:] = mapped.copy()
    early = t7fast.open(file.path)
    mapped[:] = np.frombuffer(data, np.uint8)
    del mapped
    early["x"][0]
    assert rows_of(file.dataset()) == wanted


@linux_only
def test_nothing_is_kept_from_a_file_system_without_change_times(gzipped, monkeypatch):
    assert disks._file_system(os.stat("/proc").st_dev) == "proc"
    monkeypatch.setattr(disks, "_file_system", lambda device: "fuse.sshfs")
    assert (rows_of(gzipped.dataset()), kinds_kept()) == (gzipped.wanted, [])


@linux_only
@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs a tmpfs")
def test_a_file_in_memory_that_is_edited_through_a_mapping_gives_its_new_values():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        file, (data, wanted) = CachedFile("ascii", Path(memory)), contents("ascii", 1)
        file.dataset()
        mapped, new = np.memmap(file.path, np.uint8, "r+"), np.frombuffer(data, np.uint8)
        changed = mapped != new
        mapped[changed] = new[changed]
        del mapped
        assert rows_of(file.dataset()) == wanted


def test_nothing_is_kept_of_a_stream(file):
    assert (rows_of(file.dataset(io.BytesIO(file.path.read_bytes()))), kinds_kept()) == (file.wanted, [])


def test_plain_loads_large_tensors_and_the_command_write_nothing(tmp_path, t7_file, cli, cache_folder):
    t7fast.load(CachedFile("sentences", tmp_path).path)
    assert t7fast.Dataset(t7_file({"x": np.ones((9, 1 << 20), np.uint8)}), "x")[8][0].all()
    assert cli("check", CachedFile("gzip", tmp_path).path)[0] == 0
    assert not cache_folder.exists()


def test_machines_that_share_a_folder_keep_their_entries_apart(gzipped, builds, monkeypatch, cli):
    monkeypatch.setattr(folder, "is_on_own_disk", lambda path: False)
    gzipped.dataset()
    monkeypatch.setattr(folder, "host_name", lambda: "another")
    gzipped.dataset()
    assert builds == kinds_kept() == ["unpacked"] * 2
    assert "Another machine" in cli("cache", "--clear")[1]
    assert kinds_kept() == ["unpacked"]
    monkeypatch.setattr(folder, "FOREIGN_LIFETIME", -1)
    assert cli("cache", "--clear")[1].startswith("0 entries")


@linux_only
@pytest.mark.parametrize(("kind", "count"), [("ext4", 1), ("nfs4", 2), ("", 2)])
def test_containers_share_the_entries_on_their_own_disk(gzipped, builds, monkeypatch, cli, kind, count):
    monkeypatch.setattr(disks, "_file_system", lambda device: kind)
    disks.is_on_own_disk.cache_clear()
    for name in ("one", "another"):
        monkeypatch.setattr(folder, "host_name", lambda name=name: name)
        gzipped.dataset()
    cli("cache", "--clear")
    disks.is_on_own_disk.cache_clear()
    assert (len(builds), len(kinds_kept())) == (count, count - 1)


@linux_only
@pytest.mark.parametrize("name", ["gzip", "tgz", "zip"])
def test_workers_map_one_copy_of_a_small_shard(tmp_path, cache_folder, name):
    file = CachedFile(name, tmp_path)
    dataset = pickle.loads(pickle.dumps(file.dataset()))
    assert rows_of(dataset) == file.wanted
    assert str(next(cache_folder.glob("*.bin"))) in Path("/proc/self/maps").read_text()


def test_options_that_change_the_result_have_entries_of_their_own(t7_file):
    path = t7_file(t7fast.dumps(np.arange(200_000), ascii=True))
    for dtype in (np.int64, np.int32) * 2:
        last = t7fast.open(path, long_dtype=dtype).root[-2:]
        assert (last.dtype, last.tolist()) == (dtype, [199_998, 199_999])
    assert kinds_kept() == ["parsed text"] * 2


def test_limits_and_warnings_hold_for_a_file_that_is_kept(gzipped, tmp_path):
    gzipped.path.write_bytes(gzipped.path.read_bytes() + b"junk")
    for _ in range(2):
        with pytest.warns(t7fast.T7Warning, match="4 bytes of junk"):
            t7fast.open(gzipped.path)
    with pytest.raises(t7fast.T7Error, match="max_decompressed_size"):
        t7fast.open(gzipped.path, max_decompressed_size=1 << 20)
    t7fast.open(path := CachedFile("sentences", tmp_path).path)
    with pytest.raises(t7fast.T7Error, match="max_depth"):
        t7fast.open(path, max_depth=1)


def test_a_cut_stream_stays_cut(gzipped):
    gzipped.path.write_bytes(gzip.compress(contents("ascii")[0], 1)[:-5])
    for _ in range(2):
        with pytest.raises(t7fast.TruncatedError):
            t7fast.open(gzipped.path)


def test_an_index_is_not_used_once_a_class_has_another_layout(t7_file, builds, monkeypatch):
    monkeypatch.setattr(kept, "MIN_SCAN_COST", 0)
    path = t7_file(encode(Instance("my.Provider", {"x": np.arange(5000)})))
    assert [t7fast.open(path)["x"][7] for _ in range(2)] == [7, 7]
    assert builds.count("index") == 1
    t7fast.register_class("my.Provider", layout=["object inner"])
    assert t7fast.open(path)["inner/x"][7] == 7
    assert builds.count("index") == 2


@pytest.mark.parametrize("dialect", ["b64", "b32", "be", "ascii"])
def test_restored_columns_equal_fresh_ones(t7_file, builds, monkeypatch, dialect):
    monkeypatch.setattr(kept, "MIN_SCAN_COST", 0)
    rows = [{"n": row / 2, "é": "a" * row, "box": [[1] * (row % 3)], 7: np.arange(row)} for row in range(300)]
    rows[5]["rare"] = True
    path = t7_file({"list": rows, "keyed": {f"k{at}": row for at, row in enumerate(rows)}}, dialect)

    def read():
        file = t7fast.open(path)
        keys = [f"{table}/*/{field}" for table in ("list", "keyed") for field in ("n", "é", "box", "7")]
        with pytest.raises(t7fast.T7Error) as missing:
            file["list/*/rare"][:]
        columns = [file[key][[2, 299]] for key in keys]
        return repr([columns, t7fast.Dataset(path, "list")[5], file["list"][9]["n"], missing.value])

    fresh = read()
    assert {"index", "column", "offsets"} == set(builds)
    builds.clear()
    assert (read(), builds) == (fresh, [])


def test_editing_what_was_read_changes_no_entry(file):
    dataset = file.dataset()
    for item in (dataset[0][0], *dataset[ROWS][0]):
        item[...] = 0
    assert rows_of(dataset) == rows_of(file.dataset()) == file.wanted


@linux_only
def test_a_load_maps_the_entry_and_its_edits_are_its_own(gzipped, cache_folder):
    array = t7fast.load(gzipped.path, mmap=True)["x"]
    array[:] = 0
    assert mapped_file(array).startswith(str(cache_folder))
    assert rows_of(gzipped.dataset()) == gzipped.wanted


@posix_only
def test_entries_are_private(file, cache_folder):
    file.dataset()
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache_folder.iterdir()} == {0o600}
    assert stat.S_IMODE(cache_folder.stat().st_mode) == 0o700


@posix_only
def test_another_user_s_entry_is_not_trusted(gzipped, builds, monkeypatch):
    gzipped.dataset()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert (rows_of(gzipped.dataset()), len(builds)) == (gzipped.wanted, 2)


@linux_only
def test_thousands_of_shards_all_stay_open(t7_file, monkeypatch):
    dataset = t7fast.Dataset([t7_file(np.arange(2))] * 3000, "")
    monkeypatch.setattr(kept, "read_document", None)
    assert dataset[:][0].sum() == 3000


@pytest.mark.parametrize("dtype", ["f2", "f8", "i4", "c8"])
def test_text_is_parsed_in_parts(t7_file, monkeypatch, dtype):
    monkeypatch.setattr(kept, "PARSED_PART", 70_001)
    values = (np.arange(150_000) % 2039 - 1000).astype(dtype)
    assert np.array_equal(t7fast.open(t7_file([values, 7], "ascii"))[0][:], values)
    assert kinds_kept() == ["parsed text"]


def test_an_index_is_written_while_the_file_is_in_use_and_before_it_is_dropped(t7_file, monkeypatch):
    def kinds_now():
        return [entries.describe(each)[0] for each in folder.stored_entries(folder.cache_folder())]

    may_write, keep_index = threading.Event(), kept._keep_index
    monkeypatch.setattr(kept, "_keep_index", lambda *given: may_write.wait(60) and keep_index(*given))
    with t7fast.open(t7_file(t7fast.dumps({"x": np.arange(3), "y": ["word"] * 900_000}))) as f:
        value, while_open = f["x"][2], kinds_now()
        may_write.set()
    assert (value, "index" in while_open, kinds_now()) == (2, False, ["index"])
