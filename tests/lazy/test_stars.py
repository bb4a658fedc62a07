import pickle

import numpy as np
import pytest
from support.writer import DIALECTS, Instance, hash_of, vec

import t7fast


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_entry_of_every_entry_in_order(t7_file, dialect):
    data = {"b": vec([{"x": 3}]), "a": [{"x": 1}, {"x": 2}], "c": [], "d": hash_of({9: {"x": 5}, 7: {"x": 4}})}
    data["e"] = Instance("my.Group", {"only": {"x": 6}})
    column = pickle.loads(pickle.dumps(t7fast.open(t7_file({"data": data}, dialect))["data/*/*/x"]))
    assert column[:].tolist() == [1, 2, 3, 4, 5, 6]
    assert column.row_keys() == [("a", 0), ("a", 1), ("b", 0), ("d", 7), ("d", 9), ("e", "only")]
    assert column._rows.lua_keys(1).tolist() == [1, 2, 1, 7, 9, "only"]


def test_steps_between_the_stars(t7_file):
    f = t7fast.open(t7_file([{"parts": [[1, 2], [3]]}, {"parts": [[4]]}]))
    assert f["*/parts/*/*"][:].tolist() == f[..., "parts", ..., ...][:].tolist() == [1, 2, 3, 4]
    assert f["*/parts/*/*"].row_keys() == [(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)]
    assert f["*/parts/*"].lengths().tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    ("last", "message"),
    [({"objects": [{"name": "b"}, {"nome": "c"}]}, "1/objects/1/name is missing.*nome"),
     ({"objects": 5}, r"1/objects is 5, but \* takes"), ({"other": 1}, "1/objects is missing.*other")],
)  # fmt: skip
def test_a_bad_row_is_named_by_its_whole_path(t7_file, last, message):
    with pytest.raises(t7fast.T7Error, match=message):
        t7fast.open(t7_file([{"objects": [{"name": "a"}]}, last]))["*/objects/*/name"][:]


def test_shared_tables_cannot_make_any_number_of_rows(t7_file):
    value = [1] * 5000
    with pytest.raises(t7fast.T7Error, match="25,000,000 entries"):
        len(t7fast.open(t7_file(t7fast.dumps([value] * 5000)))["*/*"])


@pytest.mark.parametrize("key", ["tensor", "numbers/*", "ragged/*"])
def test_a_byte_mask_is_not_read_as_the_rows_0_and_1(t7_file, key):
    mask = np.array([1, 0, 1, 1], "u1")
    f = t7fast.open(
        t7_file({"tensor": np.arange(4), "numbers": [1, 2, 3, 4], "ragged": [[1], [2], [3], [4, 5]], "mask": mask})
    )
    for index in (mask, f["mask"]):
        with pytest.raises(TypeError, match=r"astype\(bool\)"):
            f[key][index]
    assert len(f[key][mask.astype(bool)]) == 3
