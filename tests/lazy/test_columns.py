import io
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.columns import array_kinds, draw_list, draw_record, draw_value, plain
from support.system import posix_only
from support.writer import DIALECTS, Function, Instance, Store, Table, Tensor, encode, vec, write

import t7fast
from t7fast import T7Error


def opened(value, dialect="b64", **options):
    return t7fast.open(io.BytesIO(encode(value, dialect)), **options)


def lengths_by_axis(rows):
    axes = []
    while rows and isinstance(rows[0], list):
        axes.append({len(row) for row in rows})
        rows = [item for row in rows for item in row]
    return axes


def padded(value, shape, padding):
    if not shape:
        return padding if value is None else value
    items = [*(value or []), *[None] * shape[0]][: shape[0]]
    return [padded(item, shape[1:], padding) for item in items]


@settings(max_examples=300)
@given(st.data(), array_kinds(), st.sampled_from(list(DIALECTS)), st.sampled_from([np.int64, np.int32]))
def test_a_column_equals_what_load_gives(data, kind, dialect, long_dtype):
    draw, made = data.draw, {}
    values = [draw_value(draw, kind, made) for _ in range(draw(st.integers(1, 5)))]
    rows = [draw_record(draw, {"before": [1], "x": value, "after": "a"}) for value in values]
    written = encode(draw_list(draw, rows), dialect)
    wanted = [plain(row["x"]) for row in t7fast.loads(written)]
    column = t7fast.open(io.BytesIO(written), long_dtype=long_dtype)["*/x"]
    axes = lengths_by_axis(wanted)
    assert column.shape == (len(wanted), *(min(sizes) if len(sizes) == 1 else None for sizes in axes))
    assert plain(list(column)) == plain(column[:]) == plain(column._items(slice(None))) == wanted
    picked = draw(st.lists(st.integers(-len(wanted), len(wanted) - 1), max_size=4))
    assert plain(column[picked]) == [wanted[row] for row in picked]
    assert isinstance(column[picked], list) == (None in column.shape)
    pad = "" if column.dtype == object else 1
    batch = column.padded(picked, value=pad)
    assert batch.dtype == column.dtype
    assert batch.tolist() == [padded(wanted[row], batch.shape[1:], pad) for row in picked]
    longest = [max(sizes) for sizes in lengths_by_axis([wanted[row] for row in picked])]
    assert list(batch.shape[1 : 1 + len(longest)]) == longest
    if axes:
        assert column.lengths().tolist() == [len(row) for row in wanted]


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [([1, -2], "int64"), ([1, 2.5], "float64"), ([1, 2.0**60], "int64"), ([1, 2.0**63], "float64"),
     ([1, -0.0], "float64"), ([1, float("inf")], "float64"), ([True, False], "bool"), (["a", ""], "object")],
)  # fmt: skip
def test_the_whole_column_decides_the_dtype(numbers, dtype):
    column = opened(numbers)["*"]
    assert column.dtype == column[[0]].dtype == column[:0].dtype == dtype
    assert np.asarray(column).tolist() == numbers


def test_other_tables_are_in_the_order_of_their_keys():
    keys = ["b", 10, "é", "B", -1.5, 2, "ab", "a", True]
    column = opened(Table([(key, {"name": str(key)}) for key in keys]))["*/name"]
    assert column.row_keys() == [-1.5, 2, 10, "B", "a", "ab", "b", "é", True]
    assert list(column) == [str(key) for key in column.row_keys()]
    assert opened(vec([5, 6]))["*"].row_keys() == [0, 1]


def test_paths():
    rows = [{"pair": [i, 10 * i], "map": {5: i, "5": -i, True: 2 * i}, "*": 7} for i in (1, 2)]
    f = opened({"rows": rows, "stars": {"*": 1, "a": 2}, "object": Instance("my.Thing", {"a": 1, "b": 2})})
    assert list(f["rows/*/pair/1"]) == list(f["rows/*/pair/-1"]) == list(f["rows", ..., "pair", 1]) == [10, 20]
    assert (list(f["rows/*/map/5"]), list(f["rows", ..., "map", 5])) == ([-1, -2], [1, 2])
    assert list(f["rows/*/map/true"]) == [2, 4]
    assert list(f["rows", ..., "*"]) == [7, 7]
    assert (f["stars/*"], list(f["stars", ...]), list(f["object/*"])) == (1, [1, 2], [1, 2])
    assert "rows/*/pair" in f
    assert "rows/*/pear" not in f
    assert list(f["rows/*/pair/*"]) == [1, 10, 2, 20]
    with pytest.raises(KeyError, match="stars/a is 2"):
        f["stars/a/*"]


def test_numpy_indexing_and_errors():
    images = np.arange(48, dtype=np.uint8).reshape(4, 3, 4)
    column = opened(list(images))["*"]
    for index in (2, -1, slice(None, None, -2), [3, 0], images[:, 0, 0] > 12, (1, 2, 3), (slice(1, 3), 0), ..., ()):
        np.testing.assert_array_equal(column[index], images[index], strict=True)
    for index in (4, -5, [0, 4], [0.5], np.array([2**64 - 1], np.uint64)):
        with pytest.raises(IndexError):
            column[index]
    assert (column == images).all()
    assert repr(column) == "<Column *: uint8[4, 3, 4]>"


def test_rows_are_new_arrays():
    for column in (opened([1, 2])["*"], opened([np.ones(2), np.ones(2)])["*"]):
        column[:][...] = 0
        np.asarray(column)[...] = 0
        assert column[:].all()


def cycle():
    table = {}
    table["self"] = table
    return table


@pytest.mark.parametrize(
    ("second", "path", "message"),
    [
        ({"y": 1}, "rows/1/x", "is missing: its table has no key 'x'; its keys are y"),
        ("text", "rows/1/x", "is missing"),
        ({"x": "one"}, "rows/1/x", 'is "one", unlike the values before it'),
        ({"x": [1, 2, "a"]}, "rows/1/x/2", 'is "a", unlike'),
        ({"x": vec([1, None, 3])}, "rows/1/x/1", "is missing"),
        ({"x": {1: 1, 3: 3}}, "rows/1/x", "is table of 2, unlike.* A list with a nil in it counts as a table"),
        ({"x": np.ones(2)}, "rows/1/x", r"is float64\[2\], unlike"),
        ({"x": Function(b"", [])}, "rows/1/x", "is function, which a column cannot hold"),
    ],
)
def test_a_bad_row_is_named(second, path, message):
    column = opened({"rows": [{"x": [1]}, second]})["rows/*/x"]
    for use in (lambda: column[0], lambda: column.dtype, lambda: np.asarray(column), column.lengths):
        with pytest.raises(T7Error, match=f"{path} {message}") as raised:
            use()
        assert raised.value.path == path


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([np.ones(2, "f4"), np.ones(2, "f8")], r"item 1 is float64\[2\], unlike"),
        ([np.ones(2), np.ones((2, 1))], r"item 1 is float64\[2, 1\], unlike"),
        ([1, []], "item 1 is list of 0, unlike"),
        ([[], True], "item 1 is true, unlike"),
        ([{"a": 1, "b": 2}], "holds tables, which make no array. Add one of their keys: a, b"),
        ([[np.ones(2), 1]], "Add one of their keys: 0, 1"),
        ([np.ones(2), np.ones(3)], "is ragged.* padded"),
        ([cycle()], "item 0/self leads back"),
    ],
)
def test_what_makes_no_array(rows, message):
    with pytest.raises(T7Error, match=message):
        np.asarray(opened(rows)["*"])


def test_an_empty_row_takes_its_neighbours_type():
    column = opened([Tensor(None, (), (), stem="Double"), np.ones((2, 4), np.int32), []])["*"]
    assert (column.dtype, column.shape) == ("int32", (3, None, 4))
    assert [row.shape for row in column] == [(0, 4), (2, 4), (0, 4)]
    assert np.asarray(opened([])["*/x"]).shape == (0,)


@pytest.mark.parametrize("value", [-1, 256, 0.5, float("nan")])
def test_padding_has_to_fit(value):
    with pytest.raises(T7Error, match="cannot hold the padding"):
        opened([np.ones(1, np.uint8), np.ones(2, np.uint8)])["*"].padded([0, 1], value)


@pytest.mark.parametrize("dialect", ["b64", "be", "ascii"])
def test_a_long_that_does_not_fit_is_refused(dialect):
    column = opened([np.array([1]), np.array([2**40])], dialect, long_dtype=np.int32)["*"]
    assert column[0].tolist() == [1]
    with pytest.raises(T7Error, match=r"1,?099,?511,?627,?776"):
        column[1]


@pytest.mark.parametrize("dialect", ["b64", "be32"])
def test_rows_that_are_read_on_demand(tmp_path, monkeypatch, dialect):
    monkeypatch.setattr("t7fast._sources.source.MAP_THRESHOLD", 0)
    store = Store(np.arange(60_000))
    rows = [np.arange(20_000) + 1, Tensor(store, (3,), (20_000,)), np.arange(5), Tensor(store, (9_000,), (2,))]
    path = write(tmp_path / "rows.t7", rows, dialect)
    wanted = plain(t7fast.load(path))
    assert plain(t7fast.open(path, mmap=False)["*"][[3, 0, 2, 0, 1]]) == [wanted[row] for row in (3, 0, 2, 0, 1)]
    assert t7fast.open(path, mmap=False)["*"].padded(range(4)).tolist() == padded(wanted, (4, 20_000), 0)


def test_shared_tables_cost_no_more_than_their_size():
    nested = [1.5]
    for _ in range(25):  # NumPy 1 has at most 32 axes.
        nested = [nested] * 4
    column = opened([nested, [[]]])["*"]
    assert column.dtype == np.float64
    assert len(column._items([0])[0]) == 4
    with pytest.raises((T7Error, MemoryError, ValueError)):
        column[0]


def test_the_numbers_at_a_place_have_one_type():
    rows = [
        {"t": t, "id": 1, "box": [1, t], "pair": [np.ones(1), 2, t], "deep": Instance("my.A", {3: {"w": t}}), "any": t}
        for t in (1, 0.5)
    ]
    rows[0]["any"], rows[1]["self"] = "text", rows[1]
    rows.append({"any": 3})
    first, last = opened(rows)["*"]._items([0, 2])
    numbers = [first["t"], *first["box"], first["pair"][2], first["deep"][3]["w"], last["any"]]
    assert [type(each) for each in [*numbers, first["id"], first["pair"][1]]] == [float] * 6 + [int] * 2


def test_a_column_pickles_as_a_path_and_stops_with_its_file(tmp_path):
    with t7fast.open(write(tmp_path / "rows.t7", [{"x": i} for i in range(5_000)])) as f:
        column = f["*/x"]
        assert column[7] == 7
        pickled = pickle.dumps(column)
    assert len(pickled) < 1_000
    assert pickle.loads(pickled)[[1, -1]].tolist() == [1, 4_999]
    with pytest.raises(ValueError, match="closed"):
        column[7]


@pytest.mark.parametrize("wrap", [list, lambda rows: {f"{i:05}": row for i, row in enumerate(rows)}])
def test_the_index_takes_16_bytes_a_row_and_no_objects(wrap):
    f = t7fast.open(io.BytesIO(t7fast.dumps(wrap({"x": np.ones(i % 5 + 1)} for i in range(20_000)))))
    tracemalloc.start()
    column = f["*/x"]
    assert t7fast.Column is type(column)
    assert column.padded([0, 1]).shape == (2, 2)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 16 * 20_000 + 20_000


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_path_goes_on_into_instances_with_a_layout(dialect):
    t7fast.register_class("my.Row", layout=["object x", "int n", "fields", "object[n]", "object _y", "object none"])

    def row(i):
        def payload(writer):
            writer.value(np.full(2, i, "f4")), writer.int(2)
            for value in ({"x": "hidden by the item", "n": 0, "y": i, "none": 1}, {"z": 10 * i}, "b", "c", None):
                writer.value(value)

        return Instance("my.Row", payload)

    f = opened([shared := row(1), row(2), shared], dialect)
    for key in ("x", "y", "1/z", "2"):
        assert np.array_equal(f[f"*/{key}"][:], [f[f"{i}/{key}"] for i in range(3)])
    for key in ("_y", "3", "none"):
        with pytest.raises(T7Error, match=f"0/{key} is missing"):
            f[f"*/{key}"][:]
    with pytest.raises(T7Error, match="0/n is read by its class's layout as bare values"):
        f["*/n"][:]
    assert opened([Instance("my.Box", 5)], dialect)["*/value"][:].tolist() == [5]


@pytest.mark.parametrize("rows", [[[1], [2, 3]], [[1.5], [2, 3]]])
@pytest.mark.parametrize("value", [None, "1", [0, 0], 1j])
def test_numbers_are_padded_only_with_a_number(rows, value):
    with pytest.raises(T7Error, match="cannot hold the padding"):
        opened(rows)["*"].padded([0, 1], value)


def test_positions_of_any_integer_type_lead_into_ragged_rows():
    column = opened([[[1], [2, 3]], [[4]]])["*"]
    assert (column[np.array(1)].tolist(), column[0, 1].tolist(), column[0, 1, -1]) == ([[4]], [2, 3], 3)
    with pytest.raises(T7Error, match="is ragged"):
        column[0, :, 0]
    with pytest.raises(IndexError, match="outside a column of 2"):
        column[2**70]


def test_lists_of_tables_have_lengths():
    assert opened([[{"a": 1}, {"a": 2}], [], vec([{"b": "x"}])])["*"].lengths().tolist() == [2, 0, 1]


def test_a_step_that_the_encoding_cannot_spell_is_missing():
    with pytest.raises(T7Error, match="is missing"):
        opened([{"a": 1}], encoding="latin-1")["*/\u65e5"][:]


def test_small_tables_in_shared_instances_cost_no_more_than_their_size():
    nested = 1
    for _ in range(12):
        nested = Instance("my.Node", {"children": [nested] * 20})
    assert len(opened([nested])["*"]) == 1


def test_more_axes_than_numpy_allows():
    row = np.ones((1, 1, 1))
    for _ in range(62):
        row = [row]
    with pytest.raises(T7Error, match="rows/0 is in a column of 66 axes"):
        opened({"rows": [row]})["rows/*"][0]


@posix_only
def test_a_bad_row_that_a_change_to_the_file_has_removed(t7_file):
    path = t7_file(encode([{"v": 1}, {"v": 2}, {"v": "a"}]))
    column = t7fast.open(path, mmap=True)["*/v"]
    assert len(column) == 3
    with open(path, "r+b") as file:
        file.seek(8)  # The list's count.
        file.write(b"\1")
    with pytest.raises(T7Error, match="changed"):
        column[:]


@pytest.mark.slow
def test_a_table_that_is_sorted_in_parts_gives_its_rows_by_key():
    keys = (2 * np.random.default_rng(0).permutation(700_000)).tolist()
    column = t7fast.open(io.BytesIO(t7fast.dumps(dict(zip(keys, keys, strict=True)))))["*"]
    assert np.array_equal(column[:], np.arange(0, 1_400_000, 2))
