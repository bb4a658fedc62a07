"""What must hold for any bytes at all. The fuzzer looks for input that breaks it."""

import ctypes
import io
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

import t7fast
import t7fast.nn
from t7fast._base.options import Options
from t7fast._columns.schema import Schema
from t7fast._convert import plan
from t7fast._convert.t7 import Settings, transcode
from t7fast._convert.tree import Losses
from t7fast._format.dialects import guess_dialect
from t7fast._read.detect import Trial
from t7fast._read.document import Document
from t7fast._sources.source import from_buffer

from .exports import WRITERS, assert_export_holds
from .lazy import assert_lazy_equals
from .prefixes import assert_is_prefix

LIMITS = {"max_decompressed_size": 1 << 20}
EXPORT_LIMITS = {"OUTPUT_ALLOWANCE": 100_000, "OUTPUT_GROWTH": 10}  # So that what passes them is quick to check.


def exact_copy(data):
    """In an allocation of just this size. A bytes object has a spare NUL, where an overread would go unseen."""
    return np.frombuffer(data, np.uint8).copy()


def touch(value):
    """Read the two ends of every array, so that a view outside its storage meets the sanitizer."""
    for _, item in t7fast.walk(value):
        if isinstance(item, np.ndarray) and item.size:
            ctypes.string_at(item.ctypes.data, item.itemsize)
            np.asarray(item[(-1,) * item.ndim]).tobytes()
        elif isinstance(item, t7fast.TorchObject):
            repr(item)


def check_scan_and_builder_agree(buffer, dialect):
    source, options = from_buffer(buffer, Options()), Options()
    strict = Trial(source, dialect, options, "continued", parse_text=True)
    quick = Trial(source, dialect, options, "continued")
    built = 0
    with suppress(t7fast.T7Error), Document(source, quick.object_indexes, options) as document:
        builder = document.builder()
        while built < quick.root_count:
            touch(builder.build(quick.object_index.root(built)))
            built += 1
    assert built >= strict.root_count, "the scan accepted what the builder refused"
    if strict.is_whole and dialect.int_size == 4:
        check_transcoding(strict)


def check_transcoding(trial):
    for settings in (Settings(ascii=True), Settings(long_size=8, cpu=True, strip_functions=True)):
        output = io.BytesIO()
        transcode(Document(trial.source, trial.object_indexes, Options()), output.write, settings)
        dialect = trial.dialect._replace(ascii=settings.ascii, byteorder=sys.byteorder, long_size=8)
        again = Trial(from_buffer(output.getvalue(), Options()), dialect, Options(), "continued", parse_text=True)
        assert again.is_whole, "transcoding wrote what does not scan"
        assert again.root_count == trial.root_count


def check_lazy_access_and_saving(data, partial=False):
    loaded = t7fast.loads(data, partial=partial, **LIMITS)
    assert_lazy_equals(t7fast.open(io.BytesIO(data), partial=partial, **LIMITS).root, loaded)
    saved = t7fast.dumps(loaded)
    touch(t7fast.loads(saved, long_size=8))


def check_all_objects(data):
    """Whatever `load_all` reads to its end opens as the list of that."""
    loaded = list(t7fast.load_all(io.BytesIO(data), **LIMITS))
    try:
        file = t7fast.open(io.BytesIO(data), all_objects=True, **LIMITS)
    except t7fast.T7Error as error:
        raise AssertionError("the list of a file's objects does not open") from error
    assert_lazy_equals(file.root, loaded)


def check_columns(data):
    """The entries of the top-level table make arrays that equal them, or are refused."""
    loaded, file = t7fast.loads(data, **LIMITS), t7fast.open(io.BytesIO(data), **LIMITS)
    if not isinstance(loaded, list | dict):
        return
    rows = file[...]._rows
    touch(file[...]._items(slice(None)) if _expands_little(rows) else [])
    for column in (file[...], file[..., 0], file[..., "a"]):
        if column._is_array and _expands_little(column._rows):
            touch([column[:], column.padded([0] * bool(len(column)))])
    if isinstance(loaded, list) and file[...]._is_array and _expands_little(rows):
        assert repr(_numbers_in(file[...][:])) == repr(_numbers_in(loaded))


def _expands_little(rows):
    """Also runs the pass that fills Arrow's buffers, which needs no pyarrow."""

    def allocate(size):
        if size > 1 << 20:
            raise MemoryError
        return bytearray(size)

    with suppress(MemoryError), rows as reader:
        schema = Schema(reader.gatherer, allocate)
        schema.survey(rows.offsets(reader), 1 << 40)
        return schema.root(with_values=schema.problem is None) and schema.problem is None
    return False


def _numbers_in(value):
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, list):
        return [_numbers_in(each) for each in value]
    return float(value) if type(value) is int else value


def check_exports(data):
    """Each is refused before it writes anything, or holds the file's values."""
    loaded = t7fast.loads(data, **LIMITS)
    root = t7fast.open(io.BytesIO(data), **LIMITS).root
    with tempfile.TemporaryDirectory() as folder, mock.patch.multiple(plan, **EXPORT_LIMITS):
        for suffix, write in WRITERS.items():
            path = Path(folder, "out" + suffix)
            try:
                write(root, "data", str(path), Losses(), lambda size: None)
            except t7fast.T7Error:
                assert not path.exists(), "an export failed on a file that loads"
            else:
                assert_export_holds(path, loaded)


def check_state_dict(data):
    """A network has the same weights whether it was loaded or opened."""
    loaded = t7fast.loads(data, **LIMITS)
    if isinstance(loaded, list | dict | t7fast.TorchObject):  # A string would be taken for a path.
        state = t7fast.nn.state_dict(loaded)
        touch(state)
        assert_lazy_equals(t7fast.nn.state_dict(t7fast.open(io.BytesIO(data), **LIMITS).root), state)


def check_partial(data):
    """What is recovered can be read lazily and saved. Half of a whole file gives a true part of it."""
    check_lazy_access_and_saving(data, partial=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        whole = t7fast.loads(data, **LIMITS)
    if not caught:
        data = t7fast.dumps(whole)  # Which repeats no key, whose first value the half might keep.
        half = exact_copy(data[: len(data) // 2])
        assert_is_prefix(t7fast.loads(half, partial=True, long_size=8), t7fast.loads(data, long_size=8))


def check_invariants(data):
    buffer = exact_copy(data)
    for int_size in (4, 8):
        if dialect := guess_dialect(data[:64], int_size):
            for long_size in (8,) if dialect.ascii else (8, 4):
                check_scan_and_builder_agree(buffer, dialect._replace(long_size=long_size))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", t7fast.T7Warning)
        with suppress(t7fast.T7Error):
            t7fast.loads(buffer, long_dtype=np.int32, encoding=None, **LIMITS)
        with suppress(t7fast.T7Error):
            check_all_objects(data)
        for check in (check_lazy_access_and_saving, check_partial, check_columns, check_exports, check_state_dict):
            with suppress(t7fast.T7Error):
                check(data)
