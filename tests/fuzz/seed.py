"""Fills a corpus folder with the small fixtures, and with the layouts and formats that they lack."""

import gzip
import sys
from pathlib import Path

import numpy as np
from detect.test_foreign import FOREIGN
from support.listing import CASES
from support.writer import DIALECTS, Instance, encode, tensor_of, vec

VALUES = [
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
