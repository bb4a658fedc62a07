"""Datasets and the command, on archives."""

import json
import pickle
import tarfile

import numpy as np
import pytest
from support.archives import write_archive
from support.system import linux_only
from support.writer import encode

import t7fast
from t7fast._datasets import shards
from t7fast._sources import source as sources
from t7fast._unpack import KeptArchives, tars
from t7fast._unpack import archives as listing

BATCHES = {f"cifar/data_batch_{n}.t7": encode({"labels": np.arange(4 * n, 4 * n + 4)}, "ascii") for n in range(5)}


@pytest.fixture
def listings(monkeypatch):
    """The name of each tar file as it is listed, which follows its unpacking."""
    names, read_tar = [], tars.read_tar
    monkeypatch.setattr(tars, "read_tar", lambda memory, origin: names.append(origin.name) or read_tar(memory, origin))
    return names


@pytest.mark.parametrize("kind", ["pax.tar", "x.tgz"])
def test_a_loop_over_members_lists_the_archive_once(tmp_path, kind, listings):
    path = write_archive(tmp_path, kind, BATCHES)
    assert [t7fast.load(path / name)["labels"][0] for name in BATCHES] == [0, 4, 8, 12, 16]
    assert len(listings) == 1


@pytest.mark.parametrize("kind", ["pax.tar", "x.tgz"])
@pytest.mark.parametrize("make", [t7fast.Dataset, t7fast.Dataset.from_files])
def test_a_dataset_lists_each_archive_once(tmp_path, monkeypatch, kind, make, listings):
    monkeypatch.setattr(listing, "_recent", KeptArchives(1, 1))
    monkeypatch.setattr(shards, "FEW_SHARDS", 2)
    monkeypatch.setattr(shards, "available_mappings", lambda: 2 * shards.MAPPINGS_PER_SHARD)
    archives = [write_archive(tmp_path, kind, BATCHES).rename(tmp_path / name) for name in "abc"]
    dataset = make([path / name for name in BATCHES for path in archives], "labels")
    assert listings
    assert dataset[:][0].ravel().tolist() == np.arange(20).reshape(5, 4).repeat(3, axis=0).ravel().tolist()
    assert len(listings) == 3


@linux_only
def test_a_link_is_followed_to_a_folder_that_was_renamed(tmp_path):
    link, folder = tmp_path / "current", tmp_path / "first"
    folder.mkdir()
    name = write_archive(folder, "pax.tar", {"x.t7": encode(7)}).name
    for target in (tmp_path / "second", tmp_path / "third"):
        folder = folder.rename(target)
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
        assert t7fast.load(link / name / "x.t7") == 7


@pytest.mark.parametrize("make", [t7fast.Dataset, t7fast.Dataset.from_files])
def test_a_dataset_in_a_plain_tar_pickles(tmp_path, make):
    path = write_archive(tmp_path, "pax.tar", BATCHES)
    dataset = pickle.loads(pickle.dumps(make([path / name for name in BATCHES], "labels")))
    assert dataset[:][0].ravel().tolist() == list(range(20))


def test_ls_lists_the_members(tmp_path, cli):
    files = {"a.t7": encode(1), "b\x1b[2J.t7": encode(2), "last": (tarfile.SYMTYPE, "a.t7")}
    path = write_archive(tmp_path, "x.tgz", files)
    assert cli("ls", path)[1].splitlines() == [
        f"{path}: tar archive of 3 members, compressed with gzip",
        "     12 B  a.t7",
        r"     12 B  b\x1b[2J.t7",
        "     link  last -> a.t7",
    ]
    assert json.loads(cli("ls", path, "--json")[1])["members"][::2] == [
        {"name": "a.t7", "bytes": 12},
        {"name": "last", "link": "a.t7"},
    ]


def test_ls_goes_on_into_the_only_torch7_file(tmp_path, cli):
    path = write_archive(tmp_path, "deflate.zip", {"README": "hi", "x.t7": encode({"answer": 42})})
    assert all(words in cli("ls", path)[1] for words in ("2 B  README", "deflate.zip/x.t7: binary", "answer: 42"))
    assert json.loads(cli("ls", path, "--json")[1]).keys() == {"archive", "members", "format", "entries"}
    assert "README" not in cli("ls", path, "answer")[1]


def test_ls_fails_after_listing_a_cut_archive_and_names_an_npz(tmp_path, cli):
    path = write_archive(tmp_path, "gnu.tar", BATCHES)
    path.write_bytes(path.read_bytes()[:2100])
    code, output, errors = cli("ls", path)
    assert (code, output.count("data_batch"), "truncated tar archive" in errors) == (1, 2, True)
    np.savez(tmp_path / "x.npz", [1])
    assert "numpy.load" in cli("ls", tmp_path / "x.npz")[2]


def test_convert_takes_a_member(tmp_path, cli):
    path = write_archive(tmp_path, "x.tgz", BATCHES)
    assert cli("convert", path / "cifar/data_batch_1.t7", tmp_path / "out.t7")[0] == 0
    assert t7fast.load(tmp_path / "out.t7")["labels"].tolist() == [4, 5, 6, 7]


def test_check_verifies_the_crc_of_a_mapped_member(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(sources, "MAP_THRESHOLD", 1)
    path = write_archive(tmp_path, "stored.zip", {"x.t7": encode("intact")})
    assert cli("check", path)[0] == 0
    path.write_bytes(path.read_bytes().replace(b"intact", b"broken"))
    assert "CRC" in cli("check", path / "x.t7")[1]
