"""A cache that is missing, full, damaged or cleared changes no value and raises nothing."""

import errno
import os
import shutil
import threading
import time

import numpy as np
import pytest
from support.cached_files import CachedFile, kinds_kept, rows_of
from support.system import linux_only, posix_only

import t7fast
from t7fast._cache import entries, stored_entries

DAMAGE = {
    "emptied": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "ones": lambda data: b"\xff" * len(data),
    "one bit": lambda data: data[: len(data) // 2] + bytes([data[len(data) // 2] ^ 1]) + data[len(data) // 2 + 1 :],
}


def damage(paths, how):
    """The size, where it can, and the modification time stay as they were."""
    for path in paths:
        before, data = path.stat(), path.read_bytes()
        path.write_bytes(DAMAGE[how](data or b"."))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("suffix", ["bin", "json"])
def test_a_damaged_entry_is_made_again(file, cache_folder, builds, suffix):
    file.dataset()
    for how in DAMAGE:
        builds.clear()
        time.sleep(0.02)  # Only the change time shows the damage, and it moves in ticks.
        damage(cache_folder.glob(f"*.{suffix}"), how)
        assert (rows_of(file.dataset()), set(builds)) == (file.wanted, file.kind.entries)
    assert len(list(cache_folder.iterdir())) == 2 * len(file.kind.entries)


def test_notes_that_change_places_are_not_believed(tmp_path, cache_folder):
    file = CachedFile("sentences", tmp_path)
    file.dataset()
    first, second = cache_folder.glob("*.json")
    texts = first.read_bytes(), second.read_bytes()
    first.write_bytes(texts[1])
    second.write_bytes(texts[0])
    assert rows_of(file.dataset()) == file.wanted


@pytest.mark.parametrize("loses_pages", [False, True])
def test_after_a_reboot_the_data_is_checked_once(gzipped, builds, monkeypatch, loses_pages):
    append, boot, sums, sum_of = entries.Draft.append, entries._boot_time(), [], entries._sum_of

    def append_and_lose(draft, data):
        append(draft, data)
        draft._file.seek(-4096, os.SEEK_CUR)
        draft._file.write(bytes(4096))

    with monkeypatch.context() as patch:
        patch.setattr(entries.Draft, "append", append_and_lose if loses_pages else append)
        t7fast.open(gzipped.path)
    monkeypatch.setattr(entries, "_boot_time", lambda: boot + 100)
    monkeypatch.setattr(entries, "_sum_of", lambda chunks: sums.append(1) or sum_of(chunks))
    assert rows_of(gzipped.dataset()) == rows_of(gzipped.dataset()) == gzipped.wanted
    assert len(builds) == 1 + loses_pages
    assert len(sums) == 1 or loses_pages


@linux_only
@pytest.mark.parametrize("how", ["emptied", "ones"])
def test_an_entry_in_use_survives_damage(file, cache_folder, how):
    file.dataset()
    dataset = file.dataset()
    damage(cache_folder.iterdir(), how)
    assert rows_of(dataset) == rows_of(file.dataset()) == file.wanted


def test_an_entry_in_use_survives_clearing(file, cli):
    file.dataset()
    dataset = file.dataset()
    assert cli("cache", "--clear")[0] == 0
    assert rows_of(dataset) == file.wanted
    assert kinds_kept() == [] or os.name == "nt"


@posix_only
def test_a_folder_that_vanishes_during_the_work(file, cache_folder, monkeypatch):
    publish = entries.Draft.publish
    monkeypatch.setattr(entries.Draft, "publish", lambda *given: shutil.rmtree(cache_folder) or publish(*given))
    assert rows_of(file.dataset()) == file.wanted


def test_a_folder_that_cannot_be_made(file, monkeypatch):
    monkeypatch.setenv("T7FAST_CACHE_DIR", str(file.path / "cache"))
    assert rows_of(file.dataset()) == file.wanted


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_write_that_fails_half_way(file, cache_folder, monkeypatch, code):
    word_sum = entries._word_sum

    def fail_later(data, offset):
        if offset + data.size > 1_300_000:
            raise OSError(code, os.strerror(code))
        return word_sum(data, offset)

    monkeypatch.setattr(entries, "_word_sum", fail_later)
    assert rows_of(file.dataset()) == file.wanted
    assert "unfinished" not in kinds_kept()


@posix_only
def test_a_quota_that_shows_only_at_a_close(file, cache_folder, monkeypatch):
    """NFS takes the write, and then loses it."""
    close, append, word_sum, writer = os.close, entries.Draft.append, entries._word_sum, threading.local()

    def append_and_note(draft, data):
        writer.path = draft._path
        append(draft, data)

    def lose(data, offset):
        if offset + data.size > 2e6:
            os.truncate(writer.path, offset)
            writer.has_lost = True
        return word_sum(data, offset)

    def close_and_tell(descriptor):
        close(descriptor)
        if vars(writer).pop("has_lost", False):
            raise OSError(errno.EDQUOT, "over the quota")

    monkeypatch.setattr(entries.Draft, "append", append_and_note)
    monkeypatch.setattr(entries, "_word_sum", lose)
    monkeypatch.setattr(os, "close", close_and_tell)
    assert rows_of(file.dataset()) == rows_of(file.dataset()) == file.wanted


def test_the_last_tenth_of_the_disk_stays_free(file, monkeypatch):
    usage = shutil.disk_usage(file.path)._replace(total=10**10, free=10**9 + 100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert (rows_of(file.dataset()), kinds_kept()) == (file.wanted, [])


def test_the_least_recently_used_entry_goes_first(tmp_path, cache_folder, monkeypatch, cli):
    monkeypatch.setenv("T7FAST_CACHE_SIZE", "5MB")
    files = {}
    for name in "abac":
        (tmp_path / name).mkdir(exist_ok=True)
        files[name] = files.get(name) or CachedFile("gzip", tmp_path / name)
        files[name].dataset()
        time.sleep(0.02)
    (cache_folder / "mine.txt").write_text("not an entry")
    *lines, total = cli("cache")[1].splitlines()
    assert [line.split() for line in lines] == [["2.4", "MB", "unpacked", str(files[name].path)] for name in "ca"]
    assert total == f"2 entries, 4.8 MB in {cache_folder}"
    cli("cache", "--clear")
    assert os.listdir(cache_folder) == ["mine.txt"]


def test_what_cannot_fit_evicts_nothing(gzipped, tmp_path, cache_folder, monkeypatch):
    monkeypatch.setenv("T7FAST_CACHE_SIZE", "2MB")
    small = tmp_path / "small.t7"
    t7fast.save(small, np.arange(100_000, dtype="i4"), ascii=True)
    t7fast.open(small).root[0]
    assert (rows_of(gzipped.dataset()), kinds_kept()) == (gzipped.wanted, ["parsed text"])
    assert sum(entry.size for entry in stored_entries(str(cache_folder))) < 2_000_000


def test_a_size_of_zero_is_off_and_a_misspelled_one_is_named(gzipped, cache_folder, monkeypatch):
    monkeypatch.setenv("T7FAST_CACHE_SIZE", "0")
    assert (rows_of(gzipped.dataset()), cache_folder.exists()) == (gzipped.wanted, False)
    monkeypatch.setenv("T7FAST_CACHE_SIZE", "much")
    with pytest.raises(ValueError, match="T7FAST_CACHE_SIZE must be"):
        gzipped.dataset()


@pytest.mark.parametrize("row", [(2**62, 1), (-(2**62), 1), (8, 2**61), (8, -1)])
def test_a_row_of_an_index_that_leads_out_of_the_file_is_refused(t7_file, row):
    column = t7fast.open(t7_file([np.arange(size) for size in (1, 2)]))["*"]
    column._survey.index[1] = row
    with pytest.raises(t7fast.T7Error):
        column.padded([0, 1])
