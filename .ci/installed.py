"""Checks that an installed t7fast loads a file without any extra. Usage: python -I installed.py train.t7"""

import sys
from importlib.metadata import distributions
from pathlib import Path

import numpy

import t7fast

print(f"Python {sys.version.split()[0]}, NumPy {numpy.__version__}, {t7fast.__file__}")
assert Path(t7fast.__file__).resolve().is_relative_to(Path(sys.prefix).resolve())
installed = sorted(each.name.replace("_", "-") for each in distributions())
assert installed == ["filelock", "numpy", "platformdirs", "t7fast", "tqdm", "zlib-ng"]

data = t7fast.load(sys.argv[1])
assert data["classes"] == ["horizontal", "vertical", "diagonal"]
assert data["train"]["data"].shape == (384, 1, 8, 8)
assert data["train"]["labels"][:5].tolist() == [2, 1, 2, 3, 3]
