"""Rows are paired by Lua key, and a batch holds exactly what its samples hold."""

import numpy as np
import pytest
from support.samples import plain
from support.writer import Table, encode, hash_of

import t7fast
from t7fast import Dataset, Field, T7Error

LONG = 2**53 + 1


@pytest.fixture
def tables(t7_file):
    return t7_file(
        {"named": {"img_1": 1, "img_2": 2, "img_10": 10}, "hole": {1: 1, 2: 2, 4: 4}, "list": [1, 2, 10],
         "tensor": np.array([1, 2, 10]), "hash": hash_of({3: 10, 1: 1, 2: 2}), "nested": [[1, 2], [10]],
         "alike": [[1, 2], [10]], "unlike": [[1], [2, 10]]}
    )  # fmt: skip


@pytest.mark.parametrize(
    "keys",
    [("named/*", "tensor"), ("list", "named/*"), ("hole/*", "list/*"), ("hole/*", "named/*"), ("named/*", np.ones(3)),
     ("nested/*/*", "unlike/*/*"), ("nested/*/*", "tensor"), (Field("named/*", key_of=0), "tensor")],
)  # fmt: skip
def test_rows_with_other_keys_are_refused(tables, keys):
    for paths in (tables, [tables]):
        with pytest.raises(T7Error, match=r"the rows differ.*rows=\.\.\."):
            Dataset(paths, *keys)
    f = t7fast.open(tables)
    if not isinstance(keys[0], Field):
        with pytest.raises(T7Error, match="the rows differ"):
            Dataset.from_fields(*(f[key] if isinstance(key, str) else key for key in keys))
        with pytest.raises(T7Error, match="the rows differ"):
            Dataset(tables, keys[0], f[keys[1]] if isinstance(keys[1], str) else keys[1])


@pytest.mark.parametrize(
    "keys",
    [("hash/*", "tensor"), ("nested/*/*", "alike/*/*"), ("nested/*/*", np.array([1, 2, 10])),
     ("named/*", Field("tensor", rows=[0, 2, 1]))],
)  # fmt: skip
def test_rows_with_the_same_keys_or_told_rows_are_paired(tables, keys):
    first, second = Dataset(tables, *keys)[:]
    assert first.tolist() == second.tolist()


def test_tables_in_two_files_are_paired_by_key(t7_file):
    shards, labels = [t7_file({"a": 1}), t7_file({"b": 2})], t7fast.open(t7_file({"b": 20, "a": 10}))["*"]
    assert list(Dataset(shards, "*", labels)) == [(1, 10), (2, 20)]
    with pytest.raises(T7Error, match="the rows differ"):
        Dataset(shards[::-1], "*", labels)


def test_a_cut_list_that_has_lost_its_first_entries_is_not_shifted(t7_file):
    written = encode(Table([("y", np.array([1, 2, 3])), ("x", Table([(3, 3), (2, 2), (1, 1)]))]))
    with pytest.warns(t7fast.T7Warning), pytest.raises(T7Error, match="the rows differ"):
        Dataset(t7_file(written[:-3]), "x/*", "y", partial=True)


def test_a_byte_tensor_is_a_mask(t7_file):
    path = t7_file({"x": np.arange(5), "mask": np.array([1, 0, 0, 1, 1], "u1")})
    dataset = Dataset(path, "x")
    for mask in (t7fast.load(path)["mask"], t7fast.open(path)["mask"]):
        assert plain(dataset[mask]) == plain(next(dataset.batches(9, indices=mask))) == [[0, 3, 4]]
        assert plain(dataset.select(mask)[:]) == [[0, 3, 4]]
    with pytest.raises(TypeError, match="each of the 5 rows"):
        dataset.select(np.array([1, 0, 1, 1], "u1"))


@pytest.mark.parametrize("items", [[True, 2], [LONG, 0.5], [2**64, 1], [2**63, -1], [np.int64(LONG), np.float32(1)]])
def test_numbers_that_one_type_would_change_stay_a_list(items):
    (batch,) = Dataset.from_fields(range(2), transform=lambda sample: items[sample[0]])[:]
    assert [(type(item), item) for item in batch] == [(type(item), item) for item in items]


def test_a_list_of_booleans_and_numbers_keeps_each(t7_file):
    assert list(map(repr, Dataset(t7_file([True, 2]), "")[:][0])) == ["True", "2"]


@pytest.mark.parametrize("pad_value", [None, 0])
def test_integer_and_float_tensors_are_not_stacked(t7_file, pad_value):
    dataset = Dataset(t7_file([np.array([LONG]), np.array([0.5], "f4")]), "")
    with pytest.raises(T7Error, match=r"float32 in row 1 .* int64 in row 0 .*dtype"):
        next(dataset.batches(2, pad_value=pad_value))


def test_the_mend_for_tensors_of_two_types_works(t7_file):
    (batch,) = Dataset(t7_file([np.array([1]), np.array([0.5], "f4")]), Field("", dtype="f8"))[:]
    assert batch.tolist() == [[1], [0.5]]


@pytest.mark.parametrize(("dtype", "value"), [("f2", -1e9), ("f2", 50257), ("f4", 1e300), ("i8", "")])
def test_a_padding_that_would_change_is_refused(t7_file, dtype, value):
    path = t7_file(t7fast.dumps([np.ones(1, dtype), np.ones(2, dtype)]))
    for transform in (None, tuple):
        with pytest.raises(ValueError, match="padding"):
            next(Dataset(path, "*", transform=transform).batches(2, pad_value=value))


def test_what_a_transform_makes_is_stacked_but_tables_stay_a_list(t7_file):
    def transform(sample):
        return {"views": (sample[0], sample[0] + 1), "meta": {"n": sample[1]["n"]}, "record": sample[1]}

    batch = Dataset(t7_file({"x": np.arange(2), "r": [{"n": 5}, {"n": 6}]}), "x", "r", transform=transform)[:]
    assert (plain(batch["views"]), batch["meta"]["n"].tolist()) == ([[0, 1], [1, 2]], [5, 6])
    assert batch["record"] == [{"n": 5}, {"n": 6}]


def test_an_assigned_transform_takes_effect_on_that_dataset_alone(t7_file):
    class Passing(Dataset):
        def __getitem__(self, index):
            return super().__getitem__(index)

    for kind in (Dataset, Passing):
        dataset = kind(t7_file(np.arange(4)), "")
        train, val = dataset.select([0, 1]), dataset.select([2, 3])
        train.transform = lambda sample: (-sample[0],)
        assert plain([train[1], next(train.batches(2)), train[:], val[:]]) == [[-1], [[0, -1]], [[0, -1]], [[2, 3]]]
        dataset.transform = train.transform
        assert dataset[3] == (-3,)


def test_a_subclass_that_calls_its_own_transform_runs_it_once(t7_file):
    class Images(Dataset):
        def __init__(self, path, transform):
            super().__init__(path, "")
            self.transform = transform

        def __getitem__(self, index):
            return (self.transform(super().__getitem__(index)[0]),)

    assert plain(next(Images(t7_file(np.arange(2)), lambda x: x + 10).batches(2))) == [[10, 11]]


def test_ranks_take_whole_batches_of_a_given_order(t7_file):
    dataset, order = Dataset(t7_file(np.arange(7)), ""), [6, 5, 4, 3, 2, 1, 0]
    for read in (
        lambda **given: dataset.batches(2, indices=order, **given),
        lambda **given: dataset.select(order).batches(2, **given),
    ):
        assert [plain(list(read(rank=rank, world_size=2))) for rank in (0, 1)] == [
            [[[6, 5]], [[2, 1]]],
            [[[4, 3]], [[0]]],
        ]
    assert plain(list(dataset.batches(2, rank=1, world_size=2))) == [[[1, 3]], [[5]]]


def test_a_split_is_disjoint_and_depends_on_the_seed_alone(t7_file):
    dataset = Dataset([t7_file(np.arange(5)), t7_file(np.arange(5, 20))], "")
    rest, part = (plain(each[:][0]) for each in dataset.split(0.25, seed=1))
    assert (len(part), sorted(rest + part)) == (5, list(range(20)))
    assert part == plain(dataset.split(0.25, seed=1)[1][:][0]) != plain(dataset.split(0.25, seed=2)[1][:][0])
    assert dataset.split(0.25, seed=1)[1].select([-1])[0] == (part[-1],)


def test_a_vocabulary_is_not_built_for_each_sample_but_arrays_are(t7_file):
    vocabulary = {f"w{n}": n for n in range(1000)}
    meta = {"mean": np.zeros(2), "words": vocabulary}
    records = [{"meta": meta, "own": list(range(n, n + 1000))} for n in range(3)]
    dataset = Dataset(t7_file(t7fast.dumps(records)), "")
    for _ in range(3):
        samples = [record for (record,) in dataset]
        assert [(record["meta"]["mean"][0], len(record["own"])) for record in samples] == [(0, 1000)] * 3
        for record in samples:
            record["meta"]["mean"] += 1
            record["own"].append(0)
    assert samples[0]["meta"]["words"] is samples[2]["meta"]["words"] == vocabulary


def test_keys_that_look_like_numbers_stay_strings_after_a_shard_that_is_a_list(t7_file):
    dataset = Dataset([t7_file([5, 6]), t7_file({"007": 1, "a": 2})], Field("*", key_of=0))
    assert list(dataset[:][0]) == [key for (key,) in dataset] == [1, 2, "007", "a"]


def test_a_byte_mask_is_refused_as_a_fields_rows():
    mask = np.array([1, 0, 1, 1], np.uint8)
    with pytest.raises(T7Error, match="takes as a mask"):
        Dataset.from_fields(Field(np.arange(4), rows=mask))
    assert Dataset.from_fields(Field(np.array([7, 8]), rows=mask))[:][0].tolist() == [8, 7, 8, 8]


def test_a_mean_for_each_entry_is_refused_on_a_ragged_axis(t7_file):
    with pytest.raises(T7Error, match="mean and std have 4 numbers"):
        Dataset(t7_file([np.ones((4, 4)), np.ones((2, 4))]), Field("*", mean=[1, 2, 3, 4], pad=0))


@pytest.mark.parametrize("rows", [[[[1], [2, 3]], [[4]], []], [[np.array([1]), np.array([2, 3])], [np.array([4])], []]])
def test_lists_within_lists_are_padded_alike_by_every_route(t7_file, rows):
    path, files = t7_file(rows), list(map(t7_file, rows))
    for dataset in (
        Dataset(path, Field("*", pad=9)),
        Dataset(path, Field("*", pad=9), transform=tuple),
        Dataset(path, Field("", pad=9, transform=list)),
        Dataset.from_files(files, Field("", pad=9)),
        Dataset.from_files(files, Field("", pad=9, dtype="float32")),
        Dataset.from_fields(Field(rows, pad=9)),
    ):
        assert dataset[:][0].tolist() == [[[1, 9], [2, 3]], [[4, 9], [9, 9]], [[9, 9], [9, 9]]]


def test_an_empty_default_is_padded_beside_the_tensors_of_files(t7_file):
    files = [t7_file({"boxes": np.ones((1, 2), np.float32)}), t7_file({"name": "none"})]
    (boxes,) = Dataset.from_files(files, Field("boxes", default=[], pad=0))[:]
    assert (boxes.dtype, boxes.tolist()) == (np.float32, [[[1, 1]], [[0, 0]]])


def test_pairs_of_unlike_tensors_are_not_padded(t7_file):
    dataset = Dataset.from_files([t7_file([np.ones((2, 2)), np.ones(3)])] * 2, "")
    (pairs,) = next(dataset.batches(2, pad_value=0))
    assert [[part.shape for part in pair] for pair in pairs] == [[(2, 2), (3,)]] * 2


@pytest.mark.parametrize("dtype", ["float32", bytes])
@pytest.mark.parametrize("is_cyclic", [False, True])
def test_a_list_that_is_no_small_tree_is_not_converted(t7_file, dtype, is_cyclic):
    value = [np.ones(1, np.uint8)]
    for _ in range(40):
        value = [value, value]
    if is_cyclic:
        value[:] = [value]
    path = t7_file(t7fast.dumps(value))
    with pytest.raises(T7Error, match="holds itself"):
        Dataset.from_files([path], Field("", dtype=dtype))[0]
    assert type(Dataset.from_files([path], Field("", pad=0))[:][0]) is list


def test_values_in_memory_keep_their_kind():
    times = np.array(["2020", "2021"], "datetime64[ns]")
    assert Dataset.from_fields(times)[:] == (list(times),)
    assert Dataset.from_fields(Field([(1, 2), (3, 4)], from_one=True))[:][0].tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("transform", "words"),
    [(lambda sample: (1,) * sample[0], "from 1 to 2 items"), (lambda sample: {} if sample[0] == 2 else 1, "dicts")],
)
def test_samples_of_unlike_build_are_refused(transform, words):
    with pytest.raises(ValueError, match=words):
        Dataset.from_fields([1, 2], transform=transform)[:]


def test_a_wrong_default_or_star_is_named(t7_file):
    with pytest.raises(T7Error, match="has a default that is 7, but dtype=bytes"):
        Dataset(t7_file([{"x": "a"}]), Field("*/x", dtype=bytes, default=[7]))
    with pytest.raises(ValueError, match="counts the stars from 0"):
        Field("*", key_of=-1)


def test_a_padded_field_whose_transform_makes_parts_gives_samples(t7_file):
    path = t7_file([np.arange(1), np.arange(2)])
    pairs = Dataset(path, Field("*", pad=9, transform=lambda row: (row, len(row))))
    assert [(row.tolist(), size) for ((row, size),) in pairs.__getitems__([0, 1])] == [([0, 9], 1), ([0, 1], 2)]
    named = Dataset(path, Field("*", pad=9, transform=lambda row: {"row": row, "size": len(row)}))
    assert [(item["row"].tolist(), item["size"]) for (item,) in named.__getitems__([0, 1])] == [
        ([0, 9], 1),
        ([0, 1], 2),
    ]
    named.transform = tuple
    assert named[:][0]["row"].tolist() == [[0, 9], [0, 1]]


def test_bytes_are_the_files_own_in_any_encoding(t7_file):
    raw = b"\xff\xd8\xe9"
    path = t7_file({"list": [raw], "keyed": Table([(raw, 1)])})
    fields = Field("list/0", dtype=bytes), Field("list/*", dtype=bytes), Field("keyed/*", key_of=0, dtype=bytes)
    assert Dataset.from_files([path], *fields, encoding="latin-1")[0] == (raw, [raw], [raw])
    assert Dataset(path, fields[2], encoding="latin-1")[0] == (raw,)
    assert Dataset.from_fields(Field(t7fast.open(path, encoding="latin-1")["keyed/*"], key_of=0, dtype=bytes))[0] == (
        raw,
    )


def test_bytes_are_padded_with_bytes(t7_file):
    (batch,) = Dataset(t7_file([["a"], ["b", "c"]]), Field("*", dtype=bytes, pad="_"))[:]
    assert batch.tolist() == [[b"a", b"_"], [b"b", b"c"]]
