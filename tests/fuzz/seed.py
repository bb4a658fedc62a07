"""Fills a corpus folder with the small fixtures, and with the layouts and formats that they lack."""

import gzip
import sys
from pathlib import Path

import numpy as np
from detect.test_foreign import FOREIGN
from support.listing import CASES
from support.writer import DIALECTS, Instance, encode, tensor_of, vec

LINEAR = {"weight": np.ones((2, 3), np.float32), "bias": np.ones(2, np.float32), "gradWeight": np.ones((2, 3))}
CONVOLUTION = {"weight": np.ones((2, 4)), "nInputPlane": 1, "nOutputPlane": 2, "kW": 2, "kH": 2}
LAYERS = [
    Instance("nn.Linear", LINEAR),
    Instance("my.Linear", LINEAR),
    Instance("nn.SpatialConvolutionMM", CONVOLUTION),
    Instance("nn.BatchNormalization", {"running_mean": np.ones(2), "running_std": np.ones(2), "eps": 0.5}),
]
RECORDS = [
    {"id": i, "name": "é" * i, "ok": i > 1, "box": [i, 0.5], "size": {"w": i}, "words": np.arange(i, dtype=np.int32)}
    for i in range(1, 5)
]
VALUES = [
    RECORDS,
    [["a", "bc"], ["d"], [], ["e", "f"]],
    Instance("nn.Sequential", {"modules": [*LAYERS, Instance("nn.ConcatTable", {"modules": LAYERS})]}),
    {"a/b": LAYERS, "a": {"b": LINEAR, 1: 2, "1": b"\xff", "$ref": "a"}, "z": LAYERS},
    [np.arange(length, dtype=np.int32) for length in (2, 1, 3)],
    vec([np.arange(length, dtype=np.int64) for length in (2, 1, 3)]),
    np.arange(4, dtype=np.complex64).reshape(2, 2),
    tensor_of(np.ones(3, np.float16), "CudaHalf"),
    Instance("nn.DataSet", lambda writer: (writer.int(1, 2), writer.value("a").value([1]))),
    Instance("package.x", lambda writer: None),
    Instance("a.B", 5, "V 1.5 "),
]

seeds = [path.read_bytes() for path in CASES if path.stat().st_size < 6000]
seeds += [encode(value, dialect) for value in VALUES for dialect in DIALECTS]
seeds += [encode(VALUES, int_size=8), gzip.compress(encode(VALUES)), encode(VALUES, "ascii").replace(b"\n", b"\r\n")]
seeds += [data[:2000] for data, _ in FOREIGN.values()]
for number, seed in enumerate(seeds):
    Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
