"""A member of an archive gives what the bare file gives."""

import gzip
import io
import os
import pickle
import shutil
import struct
import subprocess
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.archives import COMPRESSED, IN_PLACE, KINDS, tarred, write_archive, zipped
from support.graphs import assert_loaded_as, graphs
from support.lazy import assert_lazy_equals
from support.system import run_python
from support.writer import encode

import t7fast
from t7fast._sources import source as sources
from t7fast.compat import torchfile

ROWS = np.arange(18_000.0).reshape(600, 30)
A, B = encode({"name": "a"}), encode({"name": "b"})
LONG_NAME = "Gr\N{LATIN SMALL LETTER O WITH DIAERESIS}sse/" + "long name " * 12 + "/x.t7"


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(sources, "MAP_THRESHOLD", 1)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=6)
@given(graphs(), st.sampled_from(["b64", "ascii"]), st.sampled_from([None, True, False]), st.integers(0, 70_000))
def test_a_member_equals_the_bare_file(tmp_path_factory, kind, graph, dialect, mmap, padding):
    files = {"README": b"x" * padding, LONG_NAME: encode(graph, dialect), "after": b"\1" * 9}
    path = write_archive(tmp_path_factory.mktemp("archive"), kind, files)
    for origin in (path / LONG_NAME, path, io.BytesIO(path.read_bytes())):
        assert_loaded_as(t7fast.load(origin, mmap=mmap), graph)
    with t7fast.open(path / LONG_NAME, mmap=mmap) as file:
        assert_lazy_equals(file.root, t7fast.loads(files[LONG_NAME]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mmap", [None, False])
def test_writing_to_one_load_changes_no_other(tmp_path, kind, mmap, as_if_large):
    path = write_archive(tmp_path, kind, {"first": bytes(100_001), "x.t7": encode(ROWS)}) / "x.t7"
    first, lazy = t7fast.load(path, mmap=mmap), t7fast.open(path, mmap=mmap).root
    first[:] = 0
    assert np.array_equal(t7fast.load(path, mmap=mmap), ROWS)
    assert np.array_equal(lazy[[599, 3]], ROWS[[599, 3]])


def test_every_reader_takes_a_member(tmp_path):
    linear = t7fast.torch_class("nn.Linear")(weight=ROWS[:2], bias=ROWS[0, :2])
    path = write_archive(tmp_path, "x.tgz", {"log.t7": A + encode(7.5), "a.t7": A, "m.net": t7fast.dumps(linear)})
    assert list(t7fast.load_all(path / "log.t7")) == [{"name": "a"}, 7.5]
    assert t7fast.load(os.fsencode(path / "a.t7")) == {"name": "a"}
    assert torchfile.load(path / "a.t7")[b"name"] == b"a"
    assert np.array_equal(t7fast.nn.state_dict(path / "m.net")["weight"], ROWS[:2])


@pytest.mark.parametrize("kind", IN_PLACE)
def test_a_member_in_place_is_mapped_and_pickles(tmp_path, kind, as_if_large):
    path = write_archive(tmp_path, kind, {"README": b"hello", "x.t7": encode(ROWS)})
    values = [t7fast.open(origin).root for origin in (path, path / "x.t7")]
    assert values[0].__dask_tokenize__() == values[1].__dask_tokenize__()
    assert values[0].__t7_handle__.reader.document.source.memory.mapped
    pickled = pickle.dumps(values[0])
    assert len(pickled) < 1000
    assert np.array_equal(pickle.loads(pickled)[5], ROWS[5])
    os.utime(path, (1, 1))
    with pytest.raises(t7fast.T7Error, match="has changed since it was opened"):
        pickle.loads(pickled)[5]


def test_another_process_finds_a_member_of_a_member(tmp_path):
    inner = zipped({"x.t7": encode(ROWS), "y.t7": A}, zipfile.ZIP_STORED)
    path = write_archive(tmp_path, "pax.tar", {"inner.zip": inner})
    (tmp_path / "pickle").write_bytes(pickle.dumps(t7fast.open(path / "inner.zip/x.t7").root))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[5, 0])"
    assert run_python(code, tmp_path / "pickle") == "150.0"


@pytest.mark.parametrize("kind", COMPRESSED)
def test_a_compressed_member_is_limited_and_pickles(tmp_path, kind):
    path = write_archive(tmp_path, kind, {"x.t7": encode(ROWS)}) / "x.t7"
    pickled = pickle.dumps(t7fast.open(path).root)
    assert np.array_equal(pickle.loads(pickled)[:], ROWS)
    with pytest.raises(t7fast.T7Error, match="max_decompressed_size"):
        t7fast.load(path, max_decompressed_size=100_000)


@pytest.mark.parametrize("make", [tarred, zipped])
@pytest.mark.parametrize(
    ("name", "data"), [("./d/x.t7", A), ("x.t7.gz", gzip.compress(A)), ("weights", A), ("x.v2", A), ("../x.t7", A)]
)
def test_the_only_torch7_file_is_found_among_litter(make, name, data):
    litter = {
        "__MACOSX/d/._x.t7": b"\0\5\x16\7", "d/._x.t7": b"\0\5\x16\7", ".DS_Store": b"\0\0\0\1Bud1", "README": b"3\n",
        "labels": b"3\n1\n4\n4\n", "empty.t7": b"", "load.lua": b"require 'nn'",
    }  # fmt: skip
    assert t7fast.loads(make(litter | {name: data})) == {"name": "a"}


@pytest.mark.parametrize("other", ["b.t7", "b.dat"])
def test_none_of_several_is_picked(other):
    with pytest.raises(t7fast.NotT7Error, match=f"tar archive that holds a.t7, {other}. Name one"):
        t7fast.loads(tarred({"a.t7": A, other: B}))


def test_pytorch_storages_are_not_taken_for_torch7():
    with pytest.raises(t7fast.NotT7Error, match="PyTorch checkpoint"):
        t7fast.loads(zipped({"m/data.pkl": "", "m/version": "3", "m/data/0": A}))


def test_a_torch7_file_is_not_taken_for_a_tar():
    values = ["x" * length + "ustar" * 200 for length in range(5)]
    assert [t7fast.loads(encode(value, "ascii")) for value in values] == values


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("kind", ["pax.tar", "deflate.zip"])
def test_the_later_of_two_namesakes_counts(tmp_path, kind):
    path = write_archive(tmp_path, kind, [("x.t7", A), ("./x.t7", B)])
    assert t7fast.load(path) == t7fast.load(path / "x.t7") == t7fast.load(f"{path}/./x.t7") == {"name": "b"}


def test_names_as_windows_writes_them(tmp_path):
    data = bytearray(zipped({"d_x.t7": A}).replace(b"d_x", b"d\\x"))
    data[data.index(b"PK\1\2") + 5] = 0  # The system that made it.
    (tmp_path / "x.zip").write_bytes(data)
    assert t7fast.load(tmp_path / "x.zip/d/x.t7") == {"name": "a"}


def test_links_are_followed_inside_the_archive_alone(tmp_path):
    (tmp_path / "outside.t7").write_bytes(B)
    soft = {"d/up": "../hard", "folder": "d", "loop": "loop", "out": "../outside.t7", "root": f"/{tmp_path}/outside.t7"}
    files = [("d/x.t7", A), ("hard", (tarfile.LNKTYPE, "./d/x.t7")), ("d/x.t7", B)]
    files += [(name, (tarfile.SYMTYPE, target)) for name, target in soft.items()]
    path = write_archive(tmp_path, "pax.tar", [*files, ("lost", (tarfile.LNKTYPE, "outside.t7"))])
    assert [t7fast.load(path / name)["name"] for name in ("hard", "d/up", "folder/x.t7", "folder/up")] == list("aaba")
    for name in ("out", "root", "lost"):
        with pytest.raises(FileNotFoundError, match="leads out of the archive"):
            t7fast.load(path / name)
    with pytest.raises(OSError, match="Too many levels"):
        t7fast.load(path / "loop")


def test_an_archive_that_is_rewritten_at_once_is_listed_again(tmp_path):
    for size in range(0, 6000, 600):
        path = write_archive(tmp_path, "gnu.tar", {"first": bytes(size), "x.t7": encode(size)})
        assert t7fast.load(path / "x.t7") == size


TOOLS = [
    "tar -cf OUT .", "tar -czf OUT .", "tar --format=v7 -cf OUT .", "tar --format=gnu --sparse -cf OUT .",
    *(f"tar --format=pax --sparse-version={version} --sparse -cf OUT ." for version in ("0.0", "0.1", "1.0")),
    "zip -qry OUT .", "zip -qry -0 OUT .", "zip -qry -fz OUT .", "zip -qry -Z bzip2 OUT .",
    "zip -qr -fd OUT .",
]  # fmt: skip


def run_tool(command, folder, output):
    tool, *arguments = command.split()
    if os.name != "posix" or not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    if "--" in command and b"GNU" not in subprocess.run([tool, "--version"], capture_output=True, check=False).stdout:
        pytest.skip("needs GNU tar")
    subprocess.run([tool, *(output if each == "OUT" else each for each in arguments)], cwd=folder, check=True)


@pytest.mark.skipif(os.name != "posix", reason="makes links")
@pytest.mark.parametrize("command", TOOLS)
def test_archives_made_by_the_real_tools(tmp_path, command):
    folder, name = tmp_path / "in/mnist.t7", "tr\N{LATIN SMALL LETTER A WITH GRAVE}in.t7"
    folder.mkdir(parents=True)
    values = np.zeros(300_000)
    values[[0, 100_000, 200_001]] = 1, 2, 3
    data = encode(values)
    with (folder / name).open("wb") as file:  # With holes.
        for start in range(0, len(data), 4096):
            if (block := data[start : start + 4096]).strip(b"\0"):
                file.seek(start)
                file.write(block)
        file.truncate(len(data))
    if "-fd" not in command:  # zip refuses to stream a link.
        (folder / "soft.t7").symlink_to(name)
    if command.startswith("tar"):
        (folder / "hard.t7").hardlink_to(folder / name)
    run_tool(command, folder.parent, path := tmp_path / "out.any")
    for origin in (path, *(path / "mnist.t7" / each.name for each in folder.iterdir())):
        assert np.array_equal(t7fast.load(origin), values)


def test_an_encrypted_member_is_named(tmp_path):
    (tmp_path / "x.t7").write_bytes(A)
    run_tool("zip -q -P secret OUT x.t7", tmp_path, tmp_path / "x.zip")
    with pytest.raises(t7fast.T7Error, match=r"x\.zip/x\.t7 is encrypted"):
        t7fast.load(tmp_path / "x.zip")


def zip_with(info, before=b""):
    buffer = io.BytesIO(before)
    buffer.seek(len(before))
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(info, encode(7))
    return buffer.getvalue()


def test_a_zip_may_begin_with_a_spanning_mark(t7_file):
    assert t7fast.load(t7_file(zip_with("a.t7", b"PK\x07\x08")) / "a.t7") == 7


def test_a_zip_members_unicode_name_counts(t7_file):
    name, info = "\u8bad\u7ec3.t7", zipfile.ZipInfo("XXXX.t7")
    info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name.encode()), 1, zlib.crc32(name.encode("gbk"))) + name.encode()
    assert t7fast.load(t7_file(zip_with(info).replace(b"XXXX.t7", name.encode("gbk"))) / name) == 7


def test_the_times_of_an_incremental_tar_are_no_part_of_a_name(t7_file):
    member = tarfile.TarInfo("a.t7")
    member.size = len(encode(7))
    header = bytearray(member.tobuf(tarfile.GNU_FORMAT))
    header[345:369], header[148:156] = b"15314733024\0" * 2, b" " * 8
    header[148:156] = b"%06o\0 " % sum(header)
    assert t7fast.load(t7_file(bytes(header + encode(7)).ljust(10240, b"\0")) / "a.t7") == 7


def test_a_tar_member_of_an_impossible_size_is_damage(t7_file):
    member = tarfile.TarInfo("a.t7")
    member.size = 2**70
    with pytest.raises(t7fast.T7Error, match="tar archive"):
        t7fast.load(t7_file(member.tobuf(tarfile.GNU_FORMAT) + encode(7).ljust(4096, b"\0")))
