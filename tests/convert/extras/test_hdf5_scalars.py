"""Scalars in an .h5 export are as h5py's own assignment would store them, and Ctrl-C ends a long run of them."""

import h5py
import numpy as np

from t7fast._convert import hdf5

VALUES = {"n": -3, "big": 2**53, "x": 0.5, "inf": np.inf, "yes": True, "no": False, "é": 7, "text": "猫", "none": ""}


def test_scalars_match_plain_assignment(cli, t7_file, tmp_path):
    values = VALUES | {f"word{number}": number for number in range(300)}
    path = t7_file({"a": values, "between": np.arange(5), "b": dict(values)})
    assert cli("convert", path, tmp_path / "out.h5")[0] == 0
    with h5py.File(tmp_path / "out.h5") as ours, h5py.File(tmp_path / "plain.h5", "w") as plain:
        assert ours["between"][:].tolist() == [0, 1, 2, 3, 4]
        for name, value in values.items():
            plain[name] = value
            for dataset in (ours["a"][name], ours["b"][name]):
                assert (dataset.shape, dataset[()]) == ((), plain[name][()])
                assert dataset.id.get_type() == plain[name].id.get_type()
            assert ours["a"].id.links.get_info(name.encode()).cset == plain.id.links.get_info(name.encode()).cset


def test_ctrl_c_in_a_finalizer_is_not_lost(cli, t7_file, tmp_path, monkeypatch):
    class Finalized:
        def __del__(self):
            raise KeyboardInterrupt

    def interrupted(value):
        written.append(value)
        Finalized()
        return value

    written = []
    monkeypatch.setattr(hdf5, "_storable", interrupted)
    assert cli("convert", t7_file({"a": 1, "b": 2}), tmp_path / "out.h5")[0] == 130
    assert len(written) == 1
    assert not (tmp_path / "out.h5").exists()
