"""Each export is read back by its format's own library."""

import json
import shutil
import sys
import zipfile

import h5py
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from support.exports import assert_export_holds, from_json, resolve, strict_json
from support.listing import SINGLE_CASES, case
from support.writer import Function, Instance, Store, Table, Tensor, encode

import t7fast
from t7fast._base import pieces
from t7fast._convert import flat, json_text, plan, tree

SUFFIXES = ["npz", "safetensors", "h5", "json"]


def read(path):
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return dict(archive)
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    if path.suffix == ".json":
        return strict_json(path.read_text())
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
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 16)  # So that even rows are cut into pieces.
    monkeypatch.setattr(json_text, "CHUNK_ELEMENTS", 4)
    wanted, exported = t7fast.load(case(f"views.{dialect}")), export(case(f"views.{dialect}"), suffix)
    assert exported.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_array_equal(exported[name], np.asarray(array), strict=suffix != "json")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("path", [path for path in SINGLE_CASES if ".b64." in path.name and path.name != "deep.b64.t7"])
def test_every_tensor_of_every_fixture_is_there(export, path, suffix):
    export(path, suffix)
    assert_export_holds(export.path, t7fast.load(path))


@pytest.mark.parametrize("suffix", ["npz", "safetensors", "h5"])
def test_key_selects_a_subtree(export, suffix):
    assert export(case("dataset.b64"), suffix, "--key", "train").keys() == {"data", "labels"}
    assert export(case("dataset.b64"), suffix, "--key", "train/labels").keys() == {"labels"}
    assert export(case("root_floattensor.b64"), suffix).keys() == {"data"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_never_collide_or_climb(export, suffix):
    keys = ["a/b", "a%2Fb", "..", ".", "", "%", "/etc", "C:\\x", "../up", 1, "1", "%n1", True, "true", "x", "x.npy",
            "__metadata__", "\0", "\udcff", "file", "allow_pickle", [], "%key21", "$ref", "%24ref", "$class",
            "%FF", "\\xff"]  # fmt: skip
    pairs = [(key, np.array([position])) for position, key in enumerate(keys)]
    exported = export(Table([*pairs, ("a", {"b": np.array([len(keys)])})]), suffix)
    exported.pop("%keyof21", None)  # The empty table.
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
        "z": np.array([1j], np.complex64),
        "raw": b"\xff\0",
    }


def noted(notes):
    return {path for line in notes.splitlines() for path in line.rpartition(": ")[2].split(", ")}


def test_what_npz_holds_and_reports(export):
    exported = export(mixed(), "npz")
    assert [exported[name].item() for name in ("text", "lr", "ok", "m/n", "z")] == ["é", 0.5, True, 1, 1j]
    assert noted(export.notes) == {"f", "none", "empty", "m", "loop/again"}
    assert (exported["raw"].item(), exported["loop/again/%ref"].item()) == (b"\xff\0", "loop")


def test_what_safetensors_holds_and_reports(export):
    assert export(mixed(), "safetensors").keys() == {"loop/t", "z"}
    with safetensors.safe_open(export.path, "numpy") as file:
        assert json.loads(file.metadata()["text"]) == "é"
    assert noted(export.notes) == {*mixed(), "m/n", "loop/again", "loop/again/%ref"} - {"loop", "z"}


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
        "raw": {"$string": "%FF\0"},
    }
    assert noted(export.notes) == {"f", "inf", "loop/t", "loop/again", "z", "raw"}


@pytest.fixture
def refusal(cli, t7_file, tmp_path):
    def run(value, suffix):
        code, _, message = cli("convert", t7_file(value), tmp_path / f"refused.{suffix}")
        assert (code, [path for path in tmp_path.iterdir() if path.suffix != ".t7"]) == (1, [])
        return message

    return run


def nested(value, depth, key="next"):
    for _ in range(depth):
        value = {key: value}
    return value


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_object_lies_at_its_shortest_path(export, suffix):
    nodes = [{"weight": np.array([0]), "inputs": []}]
    for number in range(1, 110):
        nodes.append({"weight": np.array([number]), "inputs": [nodes[-1]]})
    exported = export({"output": nodes[-1], "nodes": nodes[:-1]}, suffix)
    if suffix == "json":
        assert exported["output"]["inputs"] == [{"$ref": "nodes/108"}]
        assert [node["weight"] for node in exported["nodes"]] == [[number] for number in range(109)]
    else:
        weights = {f"nodes/{number}/weight": number for number in range(109)} | {"output/weight": 109}
        assert {name: array.item() for name, array in exported.items() if "%ref" not in name} == weights


def test_hdf5_links_may_precede_their_targets(export):
    tensor, table = np.arange(2), {"inner": {"n": 1}}
    export({"deep": {"tensor": tensor, "table": table}, "tensor": tensor, "table": table}, "h5")
    with h5py.File(export.path) as file:
        assert (file["deep/tensor"], file["deep/table"]) == (file["tensor"], file["table"])


def test_a_ref_names_one_value(export):
    shared = {key: {"in": [key]} for key in ["a/b", "a%2Fb", "", "%", "$ref", "\udcff", 1, "1"]}
    value = {**shared, "a": {"b": "other"}, "refs": list(shared.values()), "plain": {"$ref": "a"}}
    exported = export(value, "json")
    assert exported["refs"][0] == {"$ref": "a%2Fb"}
    named = [from_json(resolve(exported, ref)["in"][0]) for ref in exported["refs"]]
    assert named == [*list(shared)[:5], b"\xff", 1, "1"]
    assert exported["plain"] == {"%24ref": "a"}


def test_instances_that_share_a_table_keep_their_classes(export):
    small, large = {"n": 1}, {"inner": {"n": 1}}
    value = [Instance(name, table) for table in (small, large) for name in ("a.A", "a.B")]
    assert export(value, "json")[1::2] == [{"$class": "a.B", "n": 1}, {"$class": "a.B", "$ref": "2"}]
    export(value, "h5")
    with h5py.File(export.path) as file:
        assert [file[name].attrs["torch_class"] for name in "012"] == ["a.A", "a.B", "a.A"]
    assert noted(export.notes) == {"3"}


def test_json_in_safetensors_metadata_is_strict(export):
    export({"nan": float("nan"), "text": b"caf\xe9"}, "safetensors")
    with safetensors.safe_open(export.path, "numpy") as file:
        values = {name: strict_json(text) for name, text in file.metadata().items()}
    assert values == {"nan": "nan", "text": {"$string": "caf%E9"}}


def test_what_is_too_deep_or_too_long_fails(refusal, export, monkeypatch):
    assert "more than 200 deep" in refusal(nested(np.arange(2), 201), "h5")
    assert "more than 500 deep" in refusal(t7fast.dumps(nested(np.ones((1,) * 30), 471)), "json")
    assert "longer than 65,000 bytes" in refusal(nested(np.arange(2), 2, "é" * 20_000), "npz")
    monkeypatch.setattr(flat, "MAX_SAFETENSORS_HEADER", 1000)
    assert "its header holds at most" in refusal({"k" * 1000: np.arange(2)}, "safetensors")
    assert list(export(nested(np.arange(2), 200), "h5")) == ["/".join(["next"] * 200)]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_output_that_dwarfs_the_input_is_refused(refusal, monkeypatch, suffix):
    assert "the limit is 1 GB plus" in refusal(Tensor(Store(np.ones(1)), (2**25, 2**25), (0, 0)), suffix)
    monkeypatch.setattr(plan, "OUTPUT_ALLOWANCE", 0)
    monkeypatch.setattr(plan, "OUTPUT_GROWTH", 10)
    store = Store(np.ones(2000))
    assert "the limit" in refusal(Tensor(store, (1000, 1000), (1, 1)), suffix)
    assert "the limit" in refusal([Tensor(store, (2000,), (1,)) for _ in range(200)], suffix)
    if suffix != "h5":  # Which links them.
        assert "the limit" in refusal([{"text": "x" * 10_000}] * 100, suffix)


def test_an_empty_tensor_can_be_too_large_for_json(refusal):
    assert "the limit" in refusal(Tensor(Store(np.ones(1)), (2**50, 0), (1, 1)), "json")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_long_key_over_many_paths_is_refused(refusal, suffix):
    shared = [[1]]
    assert "key paths would add up" in refusal({"k" * 50_000: [shared, 1] * 1000}, suffix)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_output_beyond_the_free_space_is_refused(refusal, monkeypatch, suffix):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert "only 1 kB is free" in refusal(np.ones(1000), suffix)


def doubling(size):
    value = [np.arange(2)]
    for _ in range(size):
        value = [value, value]
    return value


def instances_of_one_table(size):
    table = {f"k{number}": number for number in range(4 * size)}
    return [Instance("a.B", table) for _ in range(size)]


def chained_instances_of_one_table(size):
    table = {"n": 1}
    for _ in range(size):
        table = {"a": Instance("a.B", table), "b": Instance("a.B", table)}
    return table


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("make", [doubling, instances_of_one_table, chained_instances_of_one_table])
def test_sharing_costs_steps_in_proportion_to_the_input(export, monkeypatch, make, suffix):
    steps, node = [], tree.Node
    monkeypatch.setattr(tree, "Node", lambda *arguments: steps.append(None) or node(*arguments))
    export(make(9), suffix)
    small = len(steps)
    export(make(90), suffix)
    assert len(steps) - small <= 13 * small


def test_a_missing_library_names_its_extra(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "h5py", None)
    code, _, err = cli("convert", case("dataset.b64"), tmp_path / "x.h5")
    assert (code, "t7fast[h5]" in err, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize("flags", [["npz"], ["json", "--key", "x"], ["parquet", "--key", "x"], ["npz", "--weights"]])
@pytest.mark.parametrize(
    ("tail", "words"),
    [
        (encode({"y": 1}), "2 top-level objects"),
        (encode(1), "2 top-level objects"),
        (b"\x99" * 100, "after the first object"),
        (encode({"y": np.ones(2)})[:-5], "--partial"),
    ],
    ids=["table", "number", "junk", "cut"],
)
def test_data_after_the_first_object_is_refused(cli, tmp_path, flags, tail, words):
    source, output = tmp_path / "in.t7", tmp_path / f"out.{flags[0]}"
    first = encode({"x": [1], "model": Instance("nn.Linear", {"weight": np.ones((1, 1))})})
    source.write_bytes(first + tail)
    code, _, message = cli("convert", source, output, *flags[1:])
    assert (code, words in message, output.exists()) == (1, True, False)
    source.write_bytes(first + b"\0")  # As torch.serialize ends.
    assert cli("convert", source, output, *flags[1:])[0] == 0


def test_strings_stay_apart_from_each_other_and_from_numbers(export):
    strings = [b"\xff", b"\\xff", b"%FF", b"%FF\xff", b"inf", b"-inf", b"nan", b"nano", b"a\0\0", b"a"]
    exported = export({"s": strings, "n": [np.inf, -np.inf, np.nan], "t": {"$string": "nan"}}, "json")
    assert [each.encode() if isinstance(each, str) else from_json(each) for each in exported["s"]] == strings
    assert exported["n"] == ["inf", "-inf", "nan"]
    assert not any(each in exported["n"] for each in exported["s"])
    assert exported["t"] == {"%24string": {"$string": "nan"}}
    items = [each.item() for each in export(strings, "npz").values()]
    assert [each if isinstance(each, bytes) else each.encode("utf-8", "surrogateescape") for each in items] == strings


def test_json_has_every_digit_of_a_long(export):
    longs = [2**63 - 1, -(2**63), 2**53 + 1]
    assert export(np.array(longs), "json") == longs


def test_safetensors_refuses_complex128(refusal):
    assert "no complex128. An .npz can" in refusal({"z": np.array([1j])}, "safetensors")


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 allows 32 axes")
def test_hdf5_keeps_the_shape_of_a_tensor_with_too_many_axes(export):
    tensor = np.arange(6).reshape(2, *[1] * 31, 3)
    export({"t": tensor}, "h5")
    assert_export_holds(export.path, {"t": tensor})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_keys_upvalues_and_hidden_items_are_kept(export, t7_file, suffix):
    upvalues = [{"name": "mean", "value": np.array([1])}]
    function = Function(b"code", upvalues)
    upvalues.append({"name": "self", "value": function})
    gpu = Instance("nn.GPU", lambda writer: writer.value([np.array([2])]).value({"n": 1}))
    source = t7_file({"f": function, "g": function, "gpu": gpu, "t": Table([({"id": np.array([3])}, np.array([4]))])})
    exported = export(source, suffix)
    assert_export_holds(export.path, t7fast.load(source))
    if suffix != "json":
        names = ["f/upvalues/0/value", "gpu/%_header/0", "t/%keyof0/id", "t/%key0"]
        assert [exported[name].item() for name in names] == [1, 2, 3, 4]


def test_an_object_lies_in_a_key_only_if_nothing_else_leads_to_it(export):
    node = {"inner": {"n": 1}}
    exported = export(Table([(node, 1), ("far", {"away": node})]), "json")
    assert exported == {"%key0": 1, "%keyof0": {"$ref": "far/away"}, "far": {"away": node}}


def test_hidden_items_beside_a_shared_table_are_refused(refusal):
    shared = {"inner": {}}
    layers = [Instance("nn.GPU", lambda writer, n=n: writer.value([n]).value(shared)) for n in (1, 2)]
    assert "shares its table of fields" in refusal(layers, "json")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_rows_of_a_table_keep_their_keys(export, suffix):
    table = {7: {"flag": True, "words": np.arange(2)}, 3: {"flag": False, "words": np.arange(1)}}
    exported = export(table, suffix, "--key", "*/flag")
    assert {name: list(each) for name, each in exported.items()} == {"key": [3, 7], "flag": [False, True]}
    exported = export(table, suffix, "--key", "*/words")
    assert list(exported["words"][1] if suffix == "json" else exported["words/1"]) == [0, 1]


def test_whole_rows_keep_their_keys(export):
    rows = {"b": Instance("a.B", {"n": [2]}), "a": Instance("a.B", {"n": [1]})}
    assert export({"rows": rows}, "json", "--key", "rows/*") == {
        "key": ["a", "b"],
        "rows": [{"$class": "a.B", "n": [1]}, {"$class": "a.B", "n": [2]}],
    }


def as_lists(exported):
    return {name: np.asarray(each).tolist() for name, each in exported.items()}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_keys_from_one_are_kept_too(export, suffix):
    assert as_lists(export({"ids": [5, 6]}, suffix, "--key", "ids/*")) == {"ids": [5, 6], "key": [1, 2]}
    exported = export({"key": {4: [5, 6], 9: [7]}}, suffix, "--key", "key/*/*")
    assert as_lists(exported) == {"key": [5, 6, 7], "key0": [4, 4, 9], "key1": [1, 2, 1]}
    assert as_lists(export([{"key": 5}], suffix, "--key", "*/key")) == {"key": [5], "_key": [1]}


def test_a_column_of_strings_is_one_array(export):
    value, wanted = {"b": "é.jpg", "a": "nan"}, {"data": ["nan", "é.jpg"], "key": ["a", "b"]}
    assert as_lists(export(value, "npz", "--key", "*")) == wanted
    assert [each.decode() for each in export(value, "h5", "--key", "*")["data"]] == wanted["data"]
    assert export(value, "json", "--key", "*")["data"] == [{"$string": "nan"}, "é.jpg"]
    export(value, "safetensors", "--key", "*")
    with safetensors.safe_open(export.path, "numpy") as file:
        assert {name: json.loads(text) for name, text in file.metadata().items()} == wanted


@pytest.mark.parametrize("odd", ["a\0", b"\xff", "x" * 1000])
def test_strings_that_an_array_would_change_or_bloat_stay_apart(export, odd):
    assert export(["a", odd], "npz", "--key", "*").keys() == {"key", "data/0", "data/1"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_repeated_key_exports_each(export, suffix):
    rows = [{"x": 5, "y": 6}]
    value = {"a": {"x": np.arange(2), "y": np.arange(3), "z": 1}, "b": {"x": np.arange(1)}, "r": rows, "s": {7: 8}}

    def exported(*keys):
        return export(value, suffix, *(f"--key={key}" for key in keys))

    assert as_lists(exported("a/x", "a/y", "a/x")) == {"x": [0, 1], "y": [0, 1, 2]}
    assert as_lists(exported("r/*/x", "r/*/y")) == {"x": [5], "y": [6], "key": [1]}
    both = {"a": {"x": [0, 1]}, "b": {"x": [0]}} if suffix == "json" else {"a/x": [0, 1], "b/x": [0]}
    assert as_lists(exported("a/x", "b/x")) == both
    assert as_lists(exported("r/*/x", "s/*"))["s_key"] == [7]


def test_keys_that_overlap_are_refused(cli, t7_file, tmp_path):
    code, _, message = cli("convert", t7_file({"a": {"x": 1}}), tmp_path / "out.npz", "--key", "a/x", "--key", "a")
    assert (code, "'a/x' and 'a' overlap" in message) == (1, True)


def test_parts_that_lead_back_to_themselves_end(export):
    parent = {}
    parent["child"] = {"parent": parent}
    exported = export({"p": parent, "n": 1}, "json", "--key", "p/child", "--key", "n")
    assert exported == {"p": {"child": {"parent": {"child": {"$ref": "p/child"}}}}, "n": 1}
    assert export(parent, "json", "--key", "child") == {"parent": {"child": {"$ref": ""}}}
    assert export([parent], "json", "--key", "*/child")["child"] == [{"parent": {"child": {"$ref": "child/0"}}}]


@pytest.mark.parametrize("suffix", ["npz", "safetensors", "h5"])
def test_a_list_of_numbers_is_one_array(export, suffix):
    shared = list(range(100))
    packed = {"whole": [1, -(2**53)], "real": [1, 0.5], "boxes": [[1, 2], [3, 4.5]], "a": shared, "b": shared}
    exported = export(packed | {"ragged": [[1], [2, 3]], "mixed": [1, np.arange(2)]}, suffix)
    for name, numbers in (packed | {"ragged/0": [1], "ragged/1": [2, 3], "mixed/1": [0, 1]}).items():
        np.testing.assert_array_equal(exported.pop(name), np.array(numbers), strict=True)
    assert exported.keys() <= {"mixed/0"}
    assert as_lists(export([1, 2], suffix)) == {"data": [1, 2]}


@pytest.mark.parametrize("keys", [["*"], ["0", "1"]])
def test_the_limit_on_size_holds_for_several_parts(cli, t7_file, tmp_path, keys):
    huge = Tensor(Store(np.ones(1)), (2**20, 2**10), (0, 0))
    code, _, message = cli("convert", t7_file([huge, huge]), tmp_path / "out.npz", *(f"--key={key}" for key in keys))
    assert (code, "the limit is 1 GB plus" in message) == (1, True)
