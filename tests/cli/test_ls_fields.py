"""How `ls` and a prompt sum up many entries of one kind, and that each path they print leads to its value."""

import json

import numpy as np
import pytest
from support.listing import FIXTURES
from support.writer import Instance

import t7fast
from t7fast._lazy import outlines

JPEG, PNG = b"\xff\xd8\xff\xe0" + bytes(20), b"\x89PNG\r\n\x1a\n" + bytes(30)


def text_of(data):
    return data.decode("utf-8", "surrogateescape")


def bytes_of(data):
    return np.frombuffer(data, "u1").copy()


def record(n):
    return {
        "boxes": np.zeros((n % 6, 4), "f4") if n % 6 else np.zeros(0, "f4"),
        "name": f"img_{n}",
        "size": {"h": n, "w": 0.5},
        "words": list(range(n % 3 + 2)),
        "objects": [{"name": "cat", "hard": True} for _ in range(n % 3)],
    } | ({"caption": "a cat"} if n != 37 else {})


RECORDS = [record(n) for n in range(50)]
FIELDS = [
    "*/boxes float32[0-5, 4]",
    "*/name string",
    "*/size/h number",
    "*/size/w number",
    "*/words list of 2-4 (number)",
    "*/objects list of 0-2",
    "*/objects/*/name string",
    "*/objects/*/hard boolean",
    "*/caption string, optional",
]


@pytest.fixture
def lines(cli, t7_file):
    def run(value, *arguments, dialect="b64"):
        run.path = t7_file(value, dialect)
        code, out, err = cli("ls", run.path, *arguments)
        assert (code, err) == (0, "")
        return [line.lstrip("├└│─ ") for line in out.splitlines()[1:]]

    return run


@pytest.mark.parametrize("dialect", ["b64", "b32", "be", "ascii"])
def test_a_line_for_each_field(lines, dialect):
    assert lines(RECORDS, dialect=dialect) == ["list of 50", *FIELDS]
    file = t7fast.open(lines.path)
    assert [line[3:] for line in repr(file).splitlines()[1:]] == FIELDS
    assert "<b>*/boxes</b>" in file._repr_html_()


def test_each_field_is_a_key(lines, cli):
    for line in lines(RECORDS)[1:]:
        key = line.split()[0]
        assert key in t7fast.open(lines.path)
        assert cli("ls", lines.path, key)[0] == 0
        if "optional" not in line:
            assert len(t7fast.Dataset(lines.path, key)) == (49 if key.count("*") == 2 else 50)


def test_one_record_and_a_few_are_shown_in_full(lines):
    assert lines(RECORDS, "3")[:3] == ["table of 6", "boxes: float32[3, 4], 48 B", 'name: "img_3"']
    assert lines([{"a": n} for n in range(4)])[-2:] == ["3: table of 1", "a: 3"]


def test_depth_and_statistics(lines):
    assert lines(RECORDS, "--depth", 1) == ["list of 50", "* table ..."]
    assert "*/size table ..." in lines(RECORDS, "--depth", 2)
    assert "boxes: float32[1, 4], 16 B, min 0, max 0, mean 0, 0 NaN" in lines(RECORDS, "--stats")


def test_json_has_the_fields_beside_the_first_entries(cli, t7_file):
    entries = json.loads(cli("ls", t7_file({"r": RECORDS}), "r", "--json")[1])["entries"]
    assert (entries[0]["omitted"], entries[2]["path"], entries[2]["shape"]) == (40, "r/0/boxes", [0])
    fields = entries[0]["fields"]
    assert fields[0] == {
        "path": "r/*/boxes",
        "type": "tensor",
        "dtype": "float32",
        "shape": [[0, 5], 4],
        "optional": False,
    }
    assert fields[-1] == {"path": "r/*/caption", "type": "string", "optional": True}


def all_but_last(usual, last):
    return [{"id": n, "x": usual()} for n in range(49)] + [{"id": 49, "x": last}]


@pytest.mark.parametrize(
    ("usual", "last", "wanted"),
    [
        (lambda: 1, "one", ["*/x number or string"]),
        (lambda: 1, None, ["*/x number, optional"]),
        (lambda: np.zeros(2), np.zeros(2, "f4"), ["*/x tensor of varying type or rank"]),
        (lambda: np.zeros(2), np.zeros((2, 2)), ["*/x tensor of varying type or rank"]),
        (lambda: np.zeros(2), {}, ["*/x float64[0-2] or empty table"]),
        (lambda: np.zeros(2), False, ["*/x boolean or float64[2]"]),
        (lambda: np.zeros((2, 3)), [np.zeros(3), np.zeros(3)], ["*/x tensor or list"]),
        (lambda: np.zeros(0, "i4"), np.zeros(0, "i4"), ["*/x int32[0]"]),
        (lambda: {"a": 1}, {}, ["*/x/a number, optional"]),
        (lambda: {"a": 1}, 5, ["*/x number or table", "*/x/a number, optional"]),
        (lambda: {"a": 1}, {True: 1}, ["*/x table"]),
        (lambda: [1, 2], {2: 2}, ["*/x list or table"]),
        (lambda: [{"a": 1}], None, ["*/x list of 1 (table), optional"]),
        (lambda: [1, "a"], [2, "b"], ["*/x list of 2", "*/x/0 number", "*/x/1 string"]),
        (lambda: Instance("a.Box", {"w": 1}), Instance("a.Box", {"w": 2}), ["*/x a.Box", "*/x/w number"]),
        (lambda: Instance("a.Box", {"w": 1}), Instance("a.Pot", {"w": 2}), ["*/x object", "*/x/w number"]),
        (lambda: Instance("nn.Tanh", {"w": 1}), Instance("nn.Tanh", {"w": 2}), ["*/x nn.Tanh"]),
        (lambda: bytes_of(JPEG), bytes_of(PNG), ["*/x uint8[24-38], JPEG or PNG"]),
        (lambda: bytes_of(JPEG), np.zeros(24, "u1"), ["*/x uint8[24]"]),
        (lambda: text_of(PNG), text_of(PNG), ["*/x string, PNG"]),
        (lambda: text_of(PNG), "not one at all", ["*/x string"]),
    ],
)
def test_a_line_is_true_of_every_row(lines, usual, last, wanted):
    assert lines(all_but_last(usual, last))[2:] == wanted


def test_other_large_containers(lines):
    assert lines({f"k{n}": {"a": n} for n in range(30)}) == ["table of 30, keyed as k0, k1, k2", "*/a number"]
    assert lines([np.zeros((3, n + 1), "u1") for n in range(41)]) == ["list of 41", "* uint8[3, 1-41]"]
    assert lines([[np.zeros(3), n] for n in range(21)])[1:] == ["* list of 2", "*/0 float64[3]", "*/1 number"]
    assert lines([text_of(JPEG)] * 41)[1:] == ["* string, JPEG"]
    assert lines([Instance("a.Sample", {"a": n}) for n in range(5)])[1:] == ["* a.Sample", "*/a number"]


def test_what_is_not_alike_is_listed_entry_by_entry(lines):
    assert lines({f"part{n}": {f"option{n}": n} for n in range(30)})[-1] == "option29: 29"
    assert lines({f"k{n}": {"a": n} for n in range(30)} | {"*": {"a": 1}})[-2] == "%2A: table of 1"
    assert lines([Instance("my.Layer", {"gradInput": n}) for n in range(9)])[-2] == "8: my.Layer"
    assert lines({"modules": [Instance("my.Layer", {"a": n}) for n in range(9)]})[-2] == "8: my.Layer"


def test_a_network_is_listed_layer_by_layer(cli):
    assert "*" not in cli("ls", FIXTURES / "models/vgg.t7")[1]


def test_tables_that_link_the_rows_are_not_entered(lines):
    rows = [{"n": n} for n in range(60)]
    for n, row in enumerate(rows):
        row["near"] = [rows[n - 1], rows[n - 2]]
    assert lines(rows)[1:] == ["*/n number", "*/near list of 2", "*/near/* table, shared"]


@pytest.mark.parametrize("rows", [[{"a": n} for n in range(300)], {f"k{n}": {"a": n} for n in range(300)}])
def test_a_prompt_looks_at_the_start_of_a_large_table_and_says_so(t7_file, monkeypatch, rows):
    monkeypatch.setattr(outlines, "OBJECTS_AT_A_PROMPT", 200)
    assert repr(t7fast.open(t7_file(rows))).endswith("going by the first 100\n└─ */a number")


def test_single_pictures_are_named(lines, cli):
    assert lines([bytes_of(JPEG), text_of(PNG)])[1:] == ["0: uint8[24], 24 B, JPEG", "1: string, 38 B, PNG"]
    entries = json.loads(cli("ls", lines.path, "--json")[1])["entries"]
    assert [entry.get("encoded") for entry in entries] == [None, "JPEG", "PNG"]


# Paths

ODD_KEYS = ["a/b", "a%2Fb", "a%252Fb", "", "%", "*", "%2A", 1, "1", "%n1", True, "true", 0.5, "0.5", "\udcff", "%FF"]
ODD_KEYS += ["\n", "\u202e", "日/本", "c:d", "50%", "/", 2.0**60, float("inf"), "%key0", "x" * 300]


def odd_table(keys=ODD_KEYS, base=0):
    return {t7fast.Key(key) if key is True else key: base + n for n, key in enumerate(keys)}


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", None])
def test_every_path_leads_to_its_value(cli, tmp_path, encoding):
    table = {t7fast.Key(["a list"]): -1} | odd_table()
    t7fast.save(path := tmp_path / "x.t7", {"in/ner": table})
    flags = ["--encoding", encoding] if encoding else []
    entries = json.loads(cli("ls", path, "--json", *flags)[1])["entries"][2:]
    labels = [line[6:].rpartition(": ")[0].split()[0] for line in cli("ls", path, *flags)[1].splitlines()[3:]]
    file = t7fast.open(path, encoding=encoding)
    assert sorted(entry["value"] for entry in entries) == list(range(-1, len(ODD_KEYS)))
    for entry, label in zip(entries, labels, strict=True):
        assert file[entry["path"]] == file[f"in%2Fner/{label}"] == entry["value"]
        assert cli("ls", path, entry["path"], *flags)[1].splitlines()[1] == str(entry["value"])


def test_a_key_that_is_a_step_as_it_is_stays_so(tmp_path):
    t7fast.save(path := tmp_path / "x.t7", odd_table())
    file = t7fast.open(path)
    for key in ("a%2Fb", "%", "*", "1", "true", "\udcff", "c:d", "50%", "%key0"):
        assert file[key] == [each if isinstance(each, str) else None for each in ODD_KEYS].index(key)
    assert file["c%3Ad"] == file["c:d"]  # As an export names it.


def test_odd_fields_of_records(cli, tmp_path):
    keys = [key for key in ODD_KEYS[:-1] if key is not True]
    t7fast.save(path := tmp_path / "x.t7", [odd_table(keys, 100 * row) for row in range(5)])
    fields = json.loads(cli("ls", path, "--json")[1])["entries"][0]["fields"]
    found = sorted(t7fast.open(path)[field["path"]][:].tolist() for field in fields)
    assert found == [[100 * row + n for row in range(5)] for n in range(len(keys))]


def test_the_rows_of_a_column_have_their_own_paths(cli, t7_file):
    path = t7_file({"r": {1: {"s": "a"}, "1": {"s": "b"}, "x/y": {"s": "c"}, "z": {}}})
    entries = json.loads(cli("ls", path, "r/*/s", "--json")[1])["entries"][1:]
    assert {entry["path"]: entry["value"] for entry in entries} == {"r/%n1/s": "a", "r/1/s": "b", "r/x%2Fy/s": "c"}


def test_the_rows_of_several_stars_have_their_own_paths(cli, t7_file):
    path = t7_file({"a/b": [{"s": "x"}, {"s": "y"}], "c": {"*": {"s": "z"}}})
    entries = json.loads(cli("ls", path, "*/*/s", "--json")[1])["entries"][1:]
    assert {entry["path"]: entry["value"] for entry in entries} == {"a%2Fb/0/s": "x", "a%2Fb/1/s": "y", "c/%2A/s": "z"}


def test_datasets_take_the_spelled_paths(t7_file):
    path = t7_file({"a/b": [{"c/d": n} for n in range(5)], "": np.arange(3)})
    assert t7fast.Dataset(path, "a%2Fb/*/c%2Fd")[4] == (4,)
    assert t7fast.Dataset.from_files([path], "%")[0][0].tolist() == [0, 1, 2]
