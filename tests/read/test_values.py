"""Loaded values are the ones that Torch7 reads, in every dialect."""

import io
import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from support.graphs import assert_loaded_as, graphs
from support.listing import CASES, case, expected, listing
from support.writer import DIALECTS, Function, Instance, Store, Table, Tensor, Writer, encode, tensor_of, vec

import t7fast
from t7fast.compat.torchfile import T7Reader

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("path", CASES)
def test_fixture_matches_torch7(path, mmap):
    assert listing(*t7fast.load_all(path, mmap=mmap)) == expected(path)
    if not path.name.startswith("several"):
        assert listing(t7fast.load(path, mmap=mmap)) == expected(path)


@given(graph=graphs())
def test_random_graphs(graph):
    for dialect in DIALECTS:
        assert_loaded_as(t7fast.loads(encode(graph, dialect)), graph)
    assert_loaded_as(t7fast.loads(encode(graph, int_size=8), int_size=8, long_size=8), widened(graph))


def widened(graph):
    """With 8-byte ints, an IntStorage holds them too."""
    pending, seen = [graph], set()
    while pending:
        value = pending.pop()
        if id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, Store) and value.values.dtype == np.int32:
                value.values = value.values.astype(np.int64)
            pending += itertools.chain(*value.pairs) if isinstance(value, Table) else []
            pending += [getattr(value, name) for name in ("store", "payload", "upvalues") if hasattr(value, name)]
    return graph


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64"])
def test_big_endian_arrays_of_each_short_length(dtype):
    numbers = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=25, dtype=dtype)
    for length in range(1, len(numbers) + 1):
        assert t7fast.loads(encode(numbers[:length], "be")).tolist() == numbers[:length].tolist()


def test_whole_numbers_are_ints_while_that_is_exact():
    loaded = t7fast.loads(encode([3.0, -0.0, 2.0**53, -(2.0**53), 2.0**53 + 2, 0.5]))
    assert list(map(repr, loaded)) == ["3", "-0.0", str(2**53), str(-(2**53)), "9007199254740994.0", "0.5"]


@pytest.mark.parametrize(
    ("pairs", "wanted"),
    [
        ([(2, "b"), (1, "a")], ["a", "b"]),
        ([(1, "a"), (3, "c"), (2, None)], ["a", None, "c"]),
        ([(2, "b"), (2, "c")], {2: "c"}),
        ([(1, "a"), (1, "b")], {1: "b"}),
        ([(1, "a"), (3, "c"), (3, "d")], {1: "a", 3: "d"}),
        ([(1, "a"), (1.5, "b")], {1: "a", 1.5: "b"}),
        ([(True, "t")], {True: "t"}),
        ([(True, "t"), (1, "one")], {t7fast.Key(True): "t", 1: "one"}),
        ([(1, "one"), (True, "t"), (False, "f")], {1: "one", t7fast.Key(True): "t", False: "f"}),
        ([(0, "zero"), (False, "f")], {0: "zero", t7fast.Key(False): "f"}),
    ],
)
def test_tables(pairs, wanted):
    assert t7fast.loads(encode(Table(pairs))) == wanted


@every_dialect
@pytest.mark.parametrize(
    ("stem", "dtype"),
    [("Cuda", "f4"), ("Cl", "f4"), ("CudaByte", "u1"), ("CudaChar", "i1"), ("CudaShort", "i2"), ("CudaInt", "i4"),
     ("CudaLong", "i8"), ("CudaHalf", "f2"), ("CudaDouble", "f8")],
)  # fmt: skip
def test_gpu_tensors(stem, dtype, dialect):
    array = np.arange(6).astype(dtype).reshape(2, 3)
    np.testing.assert_array_equal(t7fast.loads(encode(tensor_of(array, stem), dialect)), array, strict=True)


def test_cuda_halves_stored_raw_in_ascii():
    halves = np.array([1.5, -2, 0.000184], "<f2")
    storage = Instance("torch.CudaHalfStorage", lambda writer: (writer.long(3), writer.raw(halves.tobytes())))
    tensor, after = t7fast.loads(encode([Tensor(storage, (3,), (1,), stem="CudaHalf"), "after"], "ascii"))
    assert (tensor.tolist(), after) == (halves.tolist(), "after")


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("dialect", ["b64", "be", "ascii"])
def test_views_share_their_storage(dialect, mmap):
    views = t7fast.load(case(f"views.{dialect}"), mmap=mmap)
    views["base"][2, 4] = -1
    assert views["transposed"][4, 2] == views["column"][2] == views["storage"][16] == -1
    assert (views["transposed"].strides, views["expanded"].strides) == ((4, 24), (0, 4))


def test_an_expanded_tensor_costs_only_its_storage():
    huge = t7fast.loads(encode(Tensor(Store(np.array([7], np.int64)), (2**20, 2**20), (0, 0)), "be32"))
    assert (huge.shape, huge[-1, -1], huge.base.nbytes) == ((2**20, 2**20), 7, 8)


def test_a_size_of_zero_keeps_the_shape():
    assert t7fast.loads(encode(Tensor(Store(np.zeros(0)), (3, 0), (1, 1)))).shape == (3, 0)


def test_arithmetic_on_a_storage_gives_plain_values():
    storage = t7fast.load(case("root_storage.b64"))
    assert (type(storage), type(storage + 1), type(storage.sum())) == (t7fast.Storage, np.ndarray, np.int64)


@every_dialect
@pytest.mark.parametrize("long_dtype", [np.int64, np.int32, None])
def test_long_dtype(dialect, long_dtype):
    loaded = t7fast.loads(encode(np.array([-1, 2**31 - 1], np.int64), dialect), long_dtype=long_dtype)
    stored = np.int32 if dialect.endswith("32") else np.int64
    assert (loaded.dtype, loaded.tolist()) == (long_dtype or stored, [-1, 2**31 - 1])


@pytest.mark.parametrize("count", [3, 100_000])
@pytest.mark.parametrize("dialect", ["b64", "be", "ascii"])
def test_narrowing_refuses_overflow(dialect, count):
    ids = np.arange(count, dtype=np.int64)
    ids[-1] = 2**31
    with pytest.raises(t7fast.T7Error, match=r"2147483648.*int32") as caught:
        t7fast.loads(encode({"a": [ids]}, dialect), long_dtype=np.int32)
    assert caught.value.path == "a/0"


@every_dialect
@pytest.mark.parametrize("dtype", ["i2", "i8", "f2", "f4", "c8"])
def test_storages_large_enough_for_several_threads(dialect, dtype, t7_file):
    count = 150_000 if dialect == "ascii" or dtype == "c8" else 9_000_000 // np.dtype(dtype).itemsize
    array = (np.arange(count // (50 if dtype == "c8" else 1)) % 2039 - 1000).astype(dtype)
    np.testing.assert_array_equal(t7fast.load(t7_file(array, dialect), mmap=False), array, strict=True)


def test_encodings():
    data = encode({b"caf\xe9": b"\xe6\x97\xa5"})
    assert t7fast.loads(data) == {"caf\udce9": "日"}
    assert t7fast.loads(data, encoding="latin-1") == {"café": "æ\x97¥"}
    assert t7fast.loads(data, encoding=None) == {b"caf\xe9": b"\xe6\x97\xa5"}
    with pytest.raises(t7fast.T7Error, match="utf-16") as caught:
        t7fast.loads(encode([b"abc"]), encoding="utf-16-le")
    assert caught.value.path == "0"


def test_keys_that_collide_in_the_cache_stay_distinct():
    rows = [{f"a{i}b{j}c": i for i in range(200)} for j in range(10)]
    assert t7fast.loads(encode(rows)) == rows


@pytest.mark.parametrize(
    "options",
    [
        {"mmap": "r"},
        {"long_size": 2},
        {"int_size": None},
        {"byteorder": "native"},
        {"long_dtype": np.uint8},
        {"max_depth": 0},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        t7fast.loads(encode(1), **options)


def test_unknown_options_are_refused():
    with pytest.raises(TypeError, match="'longsize'"):
        t7fast.loads(encode(1), longsize=4)
    with pytest.raises(LookupError):
        t7fast.loads(encode(1), encoding="hex")


@every_dialect
def test_tds_containers_under_their_old_names(dialect):
    table = Instance("tds_hash", lambda writer: (writer.long(1), writer.value(1).value("one")), "V 0")
    assert t7fast.loads(encode([vec([1, None, "x"], "tds_vec"), table], dialect)) == [[1, None, "x"], {1: "one"}]


@every_dialect
def test_function_tags(dialect):
    functions = t7fast.loads(encode([Function(b"\x1bLua\n", [tag], tag) for tag in (6, 7, 8)], dialect))
    assert [(each.bytecode, each.upvalues) for each in functions] == [(b"\x1bLua\n", [tag]) for tag in (6, 7, 8)]


@every_dialect
@pytest.mark.parametrize("size", [5048, 2544, 2540])
def test_generators_of_each_abi(size, dialect):
    state = np.random.default_rng(size).bytes(size)
    generator = Instance("torch.Generator", lambda writer: writer.raw(state))
    loaded = t7fast.loads(encode({"rng": generator, "after": np.arange(3)}, dialect))
    assert (loaded["rng"].state, loaded["after"].tolist()) == (state, [0, 1, 2])


@pytest.mark.parametrize(
    "indices", [itertools.count(5000), itertools.count(0), itertools.count(2**31 - 1, -7919), itertools.count(-3, 2)]
)
def test_indices_need_not_count_from_one(indices):
    shared = [np.arange(2)]
    loaded = t7fast.loads(encode([[shared] for _ in range(100)], indices=indices))
    assert all(row[0] is loaded[0][0] for row in loaded)
    assert loaded[0][0][0].tolist() == [0, 1]


@pytest.mark.parametrize("dialect", ["b64", "b32", "be", "ascii"])
def test_load_warns_of_further_objects(dialect):
    with pytest.warns(t7fast.T7Warning, match="4 objects.*load_all") as caught:
        assert t7fast.load(case(f"several.{dialect}")) == [1, 2]
    assert caught[0].filename == __file__


def test_later_objects_settle_the_width_of_the_first():
    writer = Writer(long_size=4).value(np.arange(3)).value(np.arange(2))
    with pytest.warns(t7fast.T7Warning):
        assert t7fast.loads(writer.getvalue()).tolist() == [0, 1, 2]


@every_dialect
def test_load_all_reads_files_joined_end_to_end(dialect):
    values = [{"epoch": 1, "log": ["a"]}, "between", {"epoch": 2, "log": ["b"]}, [0.5, 7]]
    assert list(t7fast.load_all(io.BytesIO(b"".join(encode(value, dialect) for value in values)))) == values


@every_dialect
def test_load_all_reads_the_first_object_written_again(dialect):
    table = {"a": 1}
    first, again, last = t7fast.load_all(
        io.BytesIO(Writer(**DIALECTS[dialect]).value(table).value(table).value("x").getvalue())
    )
    assert (first is again, first, last) == (True, table, "x")


def test_load_all_stops_where_two_readings_part():
    data = encode([1]) + struct.pack("<3i", 3, 1, 0)
    objects = t7fast.load_all(io.BytesIO(data))
    assert next(objects) == [1]
    with pytest.raises(t7fast.T7Error, match=r"joined.*T7Reader") as caught:
        next(objects)
    assert t7fast.loads(data[caught.value.offset :]) == []
    reader = T7Reader(io.BytesIO(data))
    assert [reader.read_obj() for _ in range(3)] == [[1], [1], None]


def test_load_all_yields_the_intact_objects_of_a_cut_off_file():
    objects = t7fast.load_all(io.BytesIO(case("several.b32").read_bytes()[:-5]))
    assert [type(next(objects)) for _ in range(3)] == [list, str, list]
    with pytest.raises(t7fast.TruncatedError):
        next(objects)


@pytest.mark.parametrize("wrap", [bytearray, memoryview, lambda data: np.repeat(np.frombuffer(data, np.uint8), 2)[::2]])
def test_loads_takes_any_buffer_and_shares_nothing_with_it(wrap):
    data = encode(np.arange(4, dtype=np.uint8))
    buffer = wrap(data)
    t7fast.loads(buffer)[:] = 9
    assert bytes(buffer) == data
    assert t7fast.loads(buffer).tolist() == [0, 1, 2, 3]
