"""What a file repeats is made once, and that changes no value."""

import gc
import pickle
import random
import sys
import tracemalloc
from itertools import pairwise

import pytest
from support.writer import DIALECTS, encode

import t7fast
from t7fast.compat import torchfile

WORDS = ["", "a", "ab", "ab\0", "\0ab", "é", "naïve", "__class__", "\udcff\udcfe"]
WORDS += ["x" * size + middle + "y" * size for size in (2, 3, 4, 7, 8, 9, 31, 40) for middle in ("", "1", "2")]


def records(shapes, count):
    choose = random.Random(0).choice
    values = [*WORDS, -1, 300, 65535, 65536, 300.5, -0.0, True, False]
    return [{key: choose(values) for key in choose(shapes)} for _ in range(count)]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_records_of_several_shapes_keep_their_values_types_and_order(dialect):
    wide = [f"key{i}" for i in range(65)]
    shapes = [["id", "name"], ["name", "id"], ["id", "name", "more"], ["id", 0, 2.5, True], WORDS[1:9], wide[:31], wide]
    value = records(shapes, 2800)
    loaded = t7fast.loads(encode(value, dialect))
    assert repr(loaded) == repr(value)
    assert {type(record) for record in loaded} == {dict}


def test_records_are_independent_of_each_other():
    value = records([["a", "b", "c"]], 1000)
    loaded = t7fast.loads(encode(value))
    for each in (value, loaded):
        each[-1].update(d=1, e=2, f=3)
        each[-2].update({"e": 4, 5: 6})
        each[-3]["a"] = each[-3].pop("a")
        each[-4].popitem()
        each[-5].clear()
    assert repr(loaded) == repr(pickle.loads(pickle.dumps(loaded))) == repr(value)


def test_records_that_are_shared_or_cyclic_keep_their_identity():
    value = [{"id": i, "box": [i]} for i in range(1000)]
    value[900]["box"] = value[900]
    loaded = t7fast.loads(encode([*value, value[800]]))
    assert loaded[900]["box"] is loaded[900]
    assert loaded[-1] is loaded[800]
    assert gc.is_tracked(loaded[700])


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", None])
def test_words_among_unique_strings(encoding):
    stored = [word.encode("utf-8", "surrogateescape") for word in WORDS] * 5
    stored = [*stored, *(b"w%d" % i for i in range(9000)), *stored]
    wanted = [word.decode(encoding, "surrogateescape") if encoding else word for word in stored]
    assert t7fast.loads(encode(stored), encoding=encoding) == wanted


def test_words_and_integers_are_reused():
    value = [*range(66_000), *["first"] * 20, *["word", 1000, 65535, 65536, -1000, 1000.5, -0.0] * 2]
    loaded = t7fast.loads(t7fast.dumps(value))
    assert repr(loaded) == repr(value)
    assert loaded[-14] is loaded[-7]
    assert loaded[-13] is loaded[-6]


def test_records_share_their_keys():
    loaded = t7fast.loads(encode(records([list("abcdef")], 1000)))
    assert sys.getsizeof(loaded[-1]) < sys.getsizeof(loaded[0])


@pytest.mark.parametrize("width", [1, 5, 29, 30, 40, 64])
def test_no_record_is_larger_than_an_ordinary_dict(width):
    loaded = t7fast.loads(t7fast.dumps([dict.fromkeys(map(str, range(width)), 1) for _ in range(700)]))
    assert sys.getsizeof(loaded[-1]) <= sys.getsizeof(loaded[0])


def test_torchfile_keeps_its_own_dicts(t7_file):
    loaded = torchfile.load(t7_file(records([["a", "b"]], 1000)))
    assert {type(record) for record in loaded} == {torchfile.hashable_uniq_dict}


@pytest.mark.parametrize("last", [b"even", b"odd"])
def test_nothing_is_kept_after_success_or_an_error(last):
    value = [{"id": 1000 + i % 9, "of": [b"word", b"wore"], "name": b"even"} for i in range(700)]
    data = t7fast.dumps([list(range(66_000)), *value, {"id": 5000, "of": [b"word"], "name": last}])

    def held_after_load():
        try:
            t7fast.loads(data, encoding="utf-16-le")
        except t7fast.T7Error:
            assert last == b"odd"
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        held = [held_after_load() for _ in range(4)]
    finally:
        tracemalloc.stop()
    assert min(after - before for before, after in pairwise(held)) <= 32  # One reading's own size.
