import io

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.columns import draw_list, draw_value, plain, record_kinds
from support.system import posix_only, run_python
from support.writer import DIALECTS, Store, Table, Tensor, encode

import t7fast
from t7fast import T7Error
from t7fast._lazy import arrow

RECORDS = [
    {"id": 1, "name": "a", "box": [1, 2], "size": {"w": 3}},
    {"box": [], "id": 2, "size": {}, "hard": True},
    {"id": 3, "name": "é", "box": [0.5], "size": {"h": 4, "w": 5}},
]


def opened(value, **options):
    return t7fast.open(io.BytesIO(encode(value)), **options)


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None} or []
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


@settings(max_examples=200)
@given(st.data(), record_kinds(), st.sampled_from(list(DIALECTS)), st.sampled_from([1, 200, 1 << 20]))
def test_arrow_equals_what_load_gives(data, kind, dialect, budget):
    draw, made = data.draw, {}
    rows = [draw_value(draw, kind, made) for _ in range(draw(st.integers(1, 5)))]
    written = encode(draw_list(draw, rows), dialect)
    f = t7fast.open(io.BytesIO(written))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrow, "BATCH_BYTES", budget)
        table = pa.table(f.root)
    table.validate(full=True)
    assert without_nulls(table.to_pylist()) == plain(t7fast.loads(written))
    assert pa.array(f["*"]).to_pylist() == table.to_pylist()


def test_fields_are_the_union_and_an_empty_table_takes_its_neighbours_type():
    f = opened(RECORDS)
    table = pa.table(f.root)
    size = pa.struct({"w": pa.int64(), "h": pa.int64()})
    types = {"id": pa.int64(), "name": pa.string(), "box": pa.list_(pa.float64()), "size": size, "hard": pa.bool_()}
    assert table.schema == pa.schema(types)
    assert table.to_pylist()[1] == {"id": 2, "name": None, "box": [], "size": {"w": None, "h": None}, "hard": True}
    assert pa.array(f["*/size/h"]).to_pylist() == [None, None, 4]


def test_data_frames():
    records = opened(RECORDS).root
    assert pa.table(records).to_pandas()["id"].tolist() == pl.from_arrow(pa.table(records))["id"].to_list() == [1, 2, 3]
    assert duckdb.sql("select sum(size.w) from records").fetchall() == [(8,)]


def test_batches_are_bounded(monkeypatch):
    monkeypatch.setattr(arrow, "BATCH_BYTES", 10_000)
    rows = [{"image": np.full(1_000, i, np.uint8), "n": 0.5 if i == 99 else i} for i in range(100)]
    batches = list(pa.RecordBatchReader.from_stream(opened(rows).root))
    assert [batch.num_rows for batch in batches] == [10] * 10
    assert batches[0]["n"].type == pa.float64()


def test_pairs_of_input_and_target_are_records():
    table = pa.table(opened([[np.ones((1, 2), np.float32), label] for label in (3, 4)]).root)
    assert table.to_pydict() == {"0": [[[1, 1]]] * 2, "1": [3, 4]}


@pytest.mark.parametrize("dialect", ["b64", "be"])
def test_a_table_among_pairs_may_lack_a_position_but_have_no_other_number(dialect):
    def as_rows(*others):
        rows = [{"v": [1, "a"]}, *({"v": dict(other)} for other in others * 2)]
        return pa.array(t7fast.open(io.BytesIO(encode(rows, dialect)))["*/v"]).to_pylist()

    assert as_rows({2: "b"})[:2] == [{"0": 1, "1": "a"}, {"0": None, "1": "b"}]
    for key in (0, 1.5, 3, 100, -3):
        with pytest.raises(T7Error, match="2/v has a number for a key that is no position"):
            as_rows({2: "b"}, {key: 7})


def test_a_field_that_no_row_has_is_refused():
    with pytest.raises(T7Error, match=r"records/\*/idd is in none of the rows"):
        pa.array(opened({"records": RECORDS})["records/*/idd"])


@pytest.mark.parametrize("dialect", ["b64", "be"])
@pytest.mark.parametrize("position", [0, 20, 40])
@pytest.mark.parametrize(
    "make",
    [
        lambda size: "x" * size,
        lambda size: [1] * size,
        lambda size: np.ones(size, np.uint8),
        lambda size: np.ones((size // 20 + 1, 20), np.uint8),
        lambda size: [{"text": "x" * 20} for _ in range(size // 20 + 1)],
    ],
)
def test_one_large_row_gives_every_batch_wide_offsets(monkeypatch, make, position, dialect):
    monkeypatch.setattr(arrow, "BATCH_BYTES", 1)
    monkeypatch.setattr(arrow, "MAX_SMALL_OFFSET", 100)
    rows = [{"small": [1], "v": make(200 if row == position else 1 + row % 3 * 10)} for row in range(41)]
    f = t7fast.open(io.BytesIO(encode(rows, dialect)))
    (schema,) = {batch.schema for batch in arrow.record_batches(f["*"]._rows)}
    assert ("large" in str(schema.field("v").type), schema.field("small").type) == (True, pa.list_(pa.int64()))
    assert pa.table(f.root).to_pylist() == plain(rows)


def test_empty_tensors_have_one_type_in_every_batch(monkeypatch):
    monkeypatch.setattr(arrow, "BATCH_BYTES", 1)
    f = opened([{"v": np.empty(0, dtype)} for dtype in ("f4", "i8", "u1")])
    assert len({batch.schema for batch in arrow.record_batches(f["*"]._rows)}) == 1


@given(st.lists(st.binary(max_size=4) | st.text(max_size=2).map(str.encode), min_size=1, max_size=3))
def test_strings_are_binary_unless_all_are_utf8(strings):
    is_text = all(each.decode("utf-8", "ignore").encode() == each for each in strings)
    assert pa.array(opened(strings)["*"]).to_pylist() == [each.decode() if is_text else each for each in strings]


@pytest.mark.parametrize(
    "raw", [b"\xed\xa0\x80", b"\xe0\x9f\xbf", b"\xf0\x8f\xbf\xbf", b"\xf4\x90\x80\x80", b"\xc1\xbf"]
)
def test_surrogates_and_overlong_forms_are_not_utf8(raw):
    assert pa.array(opened([raw])["*"]).type == pa.binary()


def test_encodings():
    assert pa.table(opened([{b"\xe9": b"\xe8"}], encoding="latin-1").root).to_pydict() == {"é": ["è"]}
    assert pa.table(opened([{"a": "b"}], encoding=None).root).to_pydict() == {"a": [b"b"]}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"a": 1}, {"a": "x"}], 'rows/1/a is "x", unlike'),
        ([1, 2], r"rows/\* holds int64 and not records"),
        ([{"a": np.ones(1, np.complex64)}], "complex numbers"),
        ([{2: 1, "2": 1}], "spelled alike"),
        ([{True: 1}], "rows/0 has a key that is neither"),
        ([Table([("a", 1), ("a", 2)])], "rows/0/a is in its table twice"),
        ([{f"k{i}": 1} for i in range(17_000)], "over 16,384 fields"),
        ([{"a": Tensor(Store(np.ones(1)), (2**40,), (0,))}], "rows/0 would take over"),
    ],
)
def test_what_arrow_cannot_hold(rows, message):
    with pytest.raises(T7Error, match=message):
        pa.table(opened({"rows": rows})["rows"])


JPEG, PNG = b"\xff\xd8\xff\xe0 rest", b"\x89PNG\r\n\x1a\n rest"


@pytest.mark.parametrize("dialect", list(DIALECTS))
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "gbk"])
@pytest.mark.parametrize("make", [bytes, lambda data: np.frombuffer(data, np.uint8)])
@pytest.mark.parametrize("pictures", [[JPEG, PNG], [None, None, PNG, b"", b"damaged", JPEG]])
def test_pictures_are_binary_in_every_batch(monkeypatch, pictures, make, encoding, dialect):
    monkeypatch.setattr(arrow, "BATCH_BYTES", 1)
    rows = [{"name": "a"} | ({} if each is None else {"image": make(each)}) for each in pictures]
    f = t7fast.open(io.BytesIO(encode(rows, dialect)), encoding=encoding)
    schemas = {batch.schema for batch in arrow.record_batches(f["*"]._rows)}
    assert schemas == {pa.schema({"name": pa.string(), "image": pa.binary()})}
    assert pa.table(f.root)["image"].to_pylist() == pa.array(f["*/image"]).to_pylist() == pictures


def test_only_pictures_in_one_axis_of_bytes_are_binary():
    jpeg = np.frombuffer(JPEG, np.uint8)
    row = {"frames": [jpeg, jpeg[:4]], "matrix": jpeg[None], "mask": jpeg[1:], "wide": jpeg.astype(np.int16)}
    types = [pa.binary(), pa.list_(pa.uint8()), pa.uint8(), pa.int16()]
    assert pa.table(opened([row]).root).schema.types == list(map(pa.list_, types))


def test_a_zero_byte_does_not_cut_a_fields_name_short():
    assert pa.table(opened([{"a\0b": 1, "a\0c": 2}]).root).to_pylist() == [{r"a\x00b": 1, r"a\x00c": 2}]


@posix_only
def test_a_stream_gives_no_batch_of_a_file_that_was_rewritten(t7_file, monkeypatch):
    monkeypatch.setattr(arrow, "BATCH_BYTES", 80)
    path = t7_file([{"y": 1.5} for _ in range(100)])
    batches = arrow.record_batches(t7fast.open(path, mmap=True)["*"]._rows)
    assert next(batches)["y"][0].as_py() == 1.5
    path.write_bytes(t7_file([{"y": 2.5} for _ in range(100)]).read_bytes())
    with pytest.raises(t7fast.T7Error, match="has changed since it was opened"):
        next(batches)


def test_ctrl_c_in_a_stream_cannot_be_swallowed(t7_file):
    script = """
        import signal, sys, pyarrow, t7fast
        from t7fast._lazy import arrow

        def press(*arguments):
            raise KeyboardInterrupt

        signal.signal(signal.SIGINT, signal.default_int_handler)
        arrow.BATCH_BYTES = 1
        for read in (list, pyarrow.RecordBatchReader.read_all):
            reader = pyarrow.RecordBatchReader.from_stream(t7fast.open(sys.argv[1]).root)
            make, arrow._ArrayMaker.array = arrow._ArrayMaker.array, press
            try:
                try:
                    read(reader)
                except Exception:
                    pass
                sorted("one more call")
            except KeyboardInterrupt:
                print("interrupted")
            arrow._ArrayMaker.array = make
    """
    assert run_python(script, str(t7_file([{"x": 1}, {"x": 2}]))).split() == ["interrupted"] * 2
