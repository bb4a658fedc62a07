"""`t7fast ls --stats`, and the mark on a tensor that is not contiguous."""

import json

import numpy as np
import pytest
from support.writer import Store, Tensor

from t7fast._base import pieces

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("dialect", ["b64", "be", "ascii"])
@pytest.mark.parametrize(
    ("tensor", "wanted"),
    [
        (np.arange(1, 11, dtype="u1"), [1, 10, 5.5, 0]),
        (np.array([2**63 - 1, 2**63 - 1, 1 - 2**63, 4 - 2**63]), [1 - 2**63, 2**63 - 1, 0.75, 0]),
        (np.full((9, 9), 60000, "f2"), [60000, 60000, 60000, 0]),
        (np.array([1.5e308, 1.5e308, 0]), [0, 1.5e308, 1e308, 0]),
        (np.array([NAN, NAN, NAN, 1, -4, NAN]), [-4, 1, -1.5, 4]),
        (np.array([NAN], "f4"), [None, None, None, 1]),
        (np.array([1, 2, INF]), [1, "inf", "inf", 0]),
        (np.array([-INF, 2, INF]), ["-inf", "inf", "nan", 0]),
        (np.zeros((0, 3)), [None, None, None, 0]),
        (np.array([1 + 2j, 3 - 4j, complex(5, NAN)]), [None, None, [2, -1], 1]),
        (Tensor(Store(np.array([1, NAN, 2])), (10**12, 3), (0, 1)), [1, 2, 1.5, 10**12]),
        (Tensor(Store(np.arange(9)), (2, 2), (1, 6), 2), [1, 8, 4.5, 0]),
    ],
)
def test_figures(cli, t7_file, monkeypatch, dialect, tensor, wanted):
    monkeypatch.setattr(pieces, "CHUNK_BYTES", 16)
    path = t7_file(tensor, dialect)
    entry = json.loads(cli("ls", path, "--stats", "--json")[1])["entries"][0]
    assert entry["stats"] == dict(zip(["min", "max", "mean", "nan"], wanted, strict=True))
    assert cli("ls", path, "--stats")[::2] == (0, "")


def test_lines(cli, t7_file):
    turned = Tensor(Store(np.array([0, 1, 2, NAN], "f4")), (2, 2), (1, 2))
    windows = Tensor(Store(np.zeros(400, "u1")), (50,) * 8, (1,) * 8)
    path = t7_file({"labels": np.array([1, 10]), "turned": turned, "windows": windows})
    assert cli("ls", path, "--stats")[1].splitlines()[2:] == [
        "├─ labels: int64[2], 16 B, min 1, max 10, mean 5.5",
        "├─ turned: float32[2, 2], 16 B, not contiguous, min 0, max 2, mean 1, 1 NaN",
        f"└─ windows: uint8{[50] * 8}, 39.1 TB, not contiguous, overlaps itself too much for statistics",
    ]
    entries = json.loads(cli("ls", path, "--json")[1])["entries"]
    assert [entry.get("contiguous") for entry in entries] == [None, None, False, False]


def test_a_column(cli, t7_file):
    path = t7_file([{"label": label, "hard": label > 2} for label in (1, 2, 6)])
    assert "min 1, max 6, mean 3" in cli("ls", path, "*/label", "--stats")[1]
    assert "min 0, max 1, mean 0.333333" in cli("ls", path, "*/hard", "--stats")[1]
