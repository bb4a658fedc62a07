"""`t7fast convert --contiguous`."""

import tracemalloc

import numpy as np
import pytest
from support.writer import DIALECTS, STEMS, Store, Tensor, encode

import t7fast


@pytest.fixture
def convert(cli, tmp_path):
    def run(data, *flags):
        (tmp_path / "in.t7").write_bytes(data)
        code, _, run.notes = cli("convert", tmp_path / "in.t7", tmp_path / "out.t7", "--force", *flags)
        return (tmp_path / "out.t7").read_bytes() if code == 0 else None

    return run


def views(dtype, shared=True):
    values = np.arange(24).astype(dtype)
    one = Store(values)
    geometry = [((6, 4), (1, 6), 1), ((4, 6), (6, 1), 1), ((3, 2), (0, 5), 3), ((5,), (3,), 2), ((6, 4), (1, 6), 1)]
    tensors = [Tensor(one if shared else Store(values), *each) for each in geometry]
    wanted = [values[start - 1 + np.tensordot(steps, np.indices(shape), 1)] for shape, steps, start in geometry]
    return tensors, wanted


@pytest.mark.parametrize("flags", [[], ["--ascii"], ["--long-size", 4]])
@pytest.mark.parametrize("dialect", ["b64", "be32", "ascii"])
@pytest.mark.parametrize("dtype", STEMS)
def test_values_are_kept(convert, dtype, dialect, flags):
    (shared, wanted), (own, _) = views(dtype), views(dtype, shared=False)
    loaded = t7fast.loads(convert(encode(shared + own, **DIALECTS[dialect]), "--contiguous", *flags))
    for tensor, values in zip(loaded, wanted * 2, strict=True):
        assert tensor.flags.c_contiguous
        np.testing.assert_array_equal(tensor, values, strict=True)


def test_only_equal_views_go_on_sharing(convert):
    first, plain, *_, twin = t7fast.loads(convert(encode(views("f4")[0]), "--contiguous"))
    assert np.shares_memory(first, twin)
    assert not np.shares_memory(first, plain)
    assert "4 of the tensors made contiguous shared a storage" in convert.notes
    convert(encode(views("f4", shared=False)[0]), "--contiguous")
    assert convert.notes == ""


def test_contiguous_tensors_are_left_as_they_are(convert):
    store = Store(np.arange(24.0))
    data = encode([Tensor(store, (2, 1, 3), (3, 17, 1), 5), Tensor(store, (0, 3), (1, 5)), store])
    assert convert(data, "--contiguous") == convert(data)


def test_expansion_past_the_limit_is_refused(convert, tmp_path):
    assert convert(encode(Tensor(Store(np.zeros(1)), (2**28,), (0,))), "--contiguous", "--strip-functions") is None
    assert "the limit is 1 GB plus 1,000 times the input" in convert.notes
    assert not (tmp_path / "out.t7").exists()


def test_memory_is_bounded(cli, t7_file, tmp_path):
    path = t7_file(Tensor(Store(np.arange(1000.0)), (4000, 1000), (0, 1)))
    tracemalloc.start()
    code = cli("convert", path, tmp_path / "out.t7", "--contiguous")[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (code, peak < 8e6, (tmp_path / "out.t7").stat().st_size > 32e6) == (0, True, True)


@pytest.mark.parametrize("flags", [[], ["--contiguous"]])
def test_ints_of_8_bytes_are_narrowed(convert, flags):
    tensors, wanted = views("i4")
    loaded = t7fast.loads(convert(encode(tensors, int_size=8), "--read-int-size", 8, *flags))
    assert [each.tolist() for each in loaded] == [each.tolist() for each in wanted]
    wide = encode(np.array([77], np.int32), int_size=8)[:-8] + (2**40).to_bytes(8, "little")
    assert convert(wide, "--read-int-size", 8, *flags) is None
    assert "does not fit in a 4-byte int" in convert.notes
