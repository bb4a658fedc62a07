"""Files in other formats are named, with the way to open them."""

import gzip
import io
import os
import pickle

import numpy as np
import pytest
from support.archives import tarred, zipped

import t7fast


def saved(function):
    buffer = io.BytesIO()
    function(buffer, np.arange(3))
    return buffer.getvalue()


def torchscript(code):
    return zipped({"m/data.pkl": "", "m/constants.pkl": "", "m/code/__torch__/boxes.py": code})


FOREIGN = {
    "empty": (b"", "empty"),
    "zeros": (bytes(8192), "zeros"),
    "few zeros": (bytes(12), "all zeros"),
    "zeros first": (bytes(16) + b"then something else", "zeros"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "html": (b"\n\n<!DOCTYPE html><html><title>Quota exceeded</title>", 'HTML page titled "Quota exceeded"'),
    "lua": (b"-- a model\nrequire 'nn'\nlocal net = nn.Sequential()\n", "Lua source"),
    "text": (b"This bird has a red head.\n", "text that begins"),
    "text after a digit": (b"3\nlines of\nwords\n", "text that begins"),
    "csv": (b"1,0.5\n2,0.25\n", "text that begins"),
    "utf-16": ("3\n1\n0\n".encode("utf-16"), "UTF-16"),
    "legacy torch": (pickle.dumps(0x1950A86A20F9469CFC6C, 2) + pickle.dumps(1001, 2), "torch.load"),
    "torch tar": (tarred(dict.fromkeys(["sys_info", "pickle", "tensors", "storages"], b"")), "torch.load"),
    "torch zip": (zipped({"m/data.pkl": "", "m/version": "3"}), "torch.load"),
    "cut torch zip": (zipped({"m/data.pkl": "", "m/version": "3"})[:60], "cut-off PyTorch"),
    "torchscript": (
        torchscript("x = torch.relu(ops.prim.data(x))"),
        "torch.jit.load. Its code calls only PyTorch's own",
    ),
    "npy": (saved(np.save), "numpy.load"),
    "npz": (saved(np.savez), "numpy.load"),
    "hdf5": (b"\x89HDF\r\n\x1a\n" + bytes(64), "h5py"),
    "safetensors": ((64).to_bytes(8, "little") + b'{"a":{}}'.ljust(64), "safetensors"),
    "safetensors that starts with a tag": ((8).to_bytes(8, "little") + b"{}      ", "safetensors"),
    "safetensors that starts like ascii": (b"0\n".ljust(8, b"\0") + b'{"a":{}}'.ljust(0xA30), "safetensors"),
    "zip": (zipped({"readme": "", "data/train.t7": ""}), "zip archive that holds data/train.t7"),
    "tar": (tarred({"train.t7": b""}), "tar archive"),
    "tar.gz": (gzip.compress(tarred({"train.t7": b""})), "gzip compression, it is a tar archive"),
    "zstd": (b"\x28\xb5\x2f\xfd" + bytes(9), "zstd -d"),
    "unknown": (b"\x99\x01\x02\x03\x04", "begins 99 01 02 03 04"),
    **{f"pickle {protocol}": (pickle.dumps({"a": 1}, protocol), "pickle.load") for protocol in range(6)},
}


@pytest.mark.parametrize("name", FOREIGN)
def test_the_format_is_named(name, t7_file):
    data, words = FOREIGN[name]
    for read in (t7fast.load, lambda path: list(t7fast.load_all(path, mmap=True))):
        with pytest.raises(t7fast.NotT7Error) as caught:
            read(t7_file(data))
        assert words in str(caught.value)


def test_torchscript_operators_from_other_libraries_are_listed():
    code = (
        "keep = ops.torchvision.nms(b, ops.prim.data(s))\nx = torch.ops.my_lib.warp(ops.quantized.add(x))\n"
        'f = __torch__.torchvision.ops.boxes.batched_nms\nops.prim.RaiseException("see ops.not_a.call")\n'
    )
    with pytest.raises(t7fast.NotT7Error, match=r"outside PyTorch: my_lib::warp, torchvision::nms\. "):
        t7fast.loads(torchscript(code))


def test_a_pickle_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    payload = pickle.dumps(MakesAFolder())
    for data in (payload, zipped({"m/data.pkl": payload, "m/constants.pkl": payload})):
        with pytest.raises(t7fast.NotT7Error):
            t7fast.loads(data)
    assert not (tmp_path / "ran").exists()
