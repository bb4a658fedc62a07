"""Each export is read back by its format's own library."""

import json
import sys
import zipfile

import h5py
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from support.listing import SINGLE_CASES, case
from support.writer import Function, Instance, Table

import t7fast
from t7fast._convert import json_text, tree

SUFFIXES = ["npz", "safetensors", "h5", "json"]


def read(path):
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return dict(archive)
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    if path.suffix == ".json":
        return json.loads(path.read_text(), parse_constant=pytest.fail)
    with h5py.File(path) as file:
        names = []
        file.visit_links(names.append)
        return {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}


@pytest.fixture
def export(cli, t7_file, tmp_path):
    def run(source, suffix, *flags):
        run.path = tmp_path / f"out.{suffix}"
        code, _, run.notes = cli(
            "convert", source if hasattr(source, "suffix") else t7_file(source), run.path, "--force", *flags
        )
        assert code == 0, run.notes
        return read(run.path)

    return run


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dialect", ["b64", "be", "ascii"])
def test_views_of_any_strides_keep_their_values(export, monkeypatch, dialect, suffix):
    monkeypatch.setattr(tree, "CHUNK_BYTES", 16)  # So that even rows are cut into pieces.
    monkeypatch.setattr(json_text, "CHUNK_ELEMENTS", 4)
    wanted, exported = t7fast.load(case(f"views.{dialect}")), export(case(f"views.{dialect}"), suffix)
    assert exported.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(exported[name], np.asarray(array), strict=suffix != "json")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("path", [path for path in SINGLE_CASES if ".b64." in path.name and path.name != "deep.b64.t7"])
def test_every_tensor_of_every_fixture_is_there(export, path, suffix):
    exported = export(path, suffix)
    if suffix != "json":
        held = {np.asarray(value).tobytes() for value in exported.values() if isinstance(value, np.ndarray)}
        for name, value in t7fast.walk(t7fast.load(path)):
            assert not isinstance(value, np.ndarray) or value.tobytes() in held or "<key>" in name or "upvalues" in name


@pytest.mark.parametrize("suffix", ["npz", "safetensors", "h5"])
def test_key_selects_a_subtree(export, suffix):
    assert export(case("dataset.b64"), suffix, "--key", "train").keys() == {"data", "labels"}
    assert export(case("dataset.b64"), suffix, "--key", "train/labels").keys() == {"labels"}
    assert export(case("root_floattensor.b64"), suffix).keys() == {"data"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_never_collide_or_climb(export, suffix):
    keys = ["a/b", "a%2Fb", "..", ".", "", "%", "/etc", "C:\\x", "../up", 1, "1", "%n1", True, "true", "x", "x.npy",
            "__metadata__", "\0", "\udcff", "file", "allow_pickle", [], "%key21"]  # fmt: skip
    pairs = [(key, np.array([position])) for position, key in enumerate(keys)]
    exported = export(Table([*pairs, ("a", {"b": np.array([len(keys)])})]), suffix)
    values = [value["b"] if isinstance(value, dict) else value for value in exported.values()]
    assert sorted(value[0] for value in values) == list(range(len(keys) + 1))
    if suffix == "npz":
        for name in zipfile.ZipFile(export.path).namelist():
            assert not {"", ".", ".."} & set(name.split("/"))
            assert not {"\\", ":"} & set(name)


def mixed():
    loop = {"t": np.arange(2)}
    loop["again"] = loop
    return {
        "f": Function(b"", []),
        "none": None,
        "empty": [],
        "text": "é",
        "lr": 0.5,
        "inf": float("inf"),
        "ok": True,
        "m": Instance("nn.Tanh", {"n": 1}),
        "loop": loop,
        "z": np.array([1j], np.complex128),
        "raw": b"\xff\0",
    }


def noted(notes):
    return {path for line in notes.splitlines() for path in line.rpartition(": ")[2].split(", ")}


def test_what_npz_holds_and_reports(export):
    exported = export(mixed(), "npz")
    assert [exported[name].item() for name in ("text", "lr", "ok", "m/n", "z")] == ["é", 0.5, True, 1, 1j]
    assert noted(export.notes) == {"f", "none", "empty", "m", "loop/again", "raw"}


def test_what_safetensors_holds_and_reports(export):
    assert export(mixed(), "safetensors").keys() == {"loop/t"}
    with safetensors.safe_open(export.path, "numpy") as file:
        assert json.loads(file.metadata()["text"]) == "é"
    assert noted(export.notes) == {*mixed(), "m/n", "loop/again"} - {"loop"}


def test_what_hdf5_holds_and_reports(export):
    export(mixed(), "h5")
    with h5py.File(export.path) as file:
        assert (file["m"].attrs["torch_class"], file["text"].asstr()[()], file["raw"][()].tobytes()) == (
            "nn.Tanh",
            "é",
            b"\xff\0",
        )
        assert (file["loop/again/again/t"][1], file["none"].shape, len(file["empty"])) == (1, None, 0)
    assert noted(export.notes) == {"f"}


def test_what_json_holds_and_reports(export):
    assert export(mixed(), "json") == {
        "f": None,
        "none": None,
        "empty": [],
        "text": "é",
        "lr": 0.5,
        "inf": "inf",
        "ok": True,
        "m": {"$class": "nn.Tanh", "n": 1},
        "loop": {"t": [0, 1], "again": {"$ref": "loop"}},
        "z": [[0, 1]],
        "raw": "\udcff\0",
    }
    assert noted(export.notes) == {"f", "inf", "loop/t", "loop/again", "z"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_deep_or_heavily_shared_files_finish(cli, t7_file, tmp_path, suffix):
    value = [np.arange(2)]
    for _ in range(60):
        value = [value, value]
    for path in (t7_file(value), case("deep.b64")):
        assert cli("convert", path, tmp_path / f"out.{suffix}", "--force")[0] == 0


def test_a_missing_library_names_its_extra(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "h5py", None)
    code, _, err = cli("convert", case("dataset.b64"), tmp_path / "x.h5")
    assert (code, "t7fast[h5]" in err, list(tmp_path.iterdir())) == (1, True, [])
