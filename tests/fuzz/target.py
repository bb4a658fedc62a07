"""The coverage-guided fuzz target. `make fuzz` runs it on a build with ASan and UBSan."""

import sys

import atheris

with atheris.instrument_imports(include=["t7fast"]):
    import t7fast._detect.explain
    import t7fast._read.messages  # noqa: F401  (Imported on demand otherwise, which would leave it uninstrumented.)

from support.invariants import check_invariants

atheris.Setup(sys.argv, check_invariants)
atheris.Fuzz()
