import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import memory
import pytest
from inputs import Inputs
from results import rows_of
from tables import full_table

LIBRARIES = ("numpy", "torch", "torchfile", "msgspec", "safetensors", "pyarrow", "h5py", "fsspec", "isal")
MEMORY_INFO = Path("/proc/meminfo")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="tiny inputs and one round: checks the suite, not the speed")
    parser.addoption("--inputs", type=Path, help="keep the generated files in this folder, and reuse them")


@pytest.fixture(scope="session")
def inputs(pytestconfig):
    # Not /tmp, which is often held in RAM, where no cache is ever cold.
    parent = "/var/tmp" if Path("/var/tmp").is_dir() else None
    with (
        tempfile.TemporaryDirectory(prefix="t7fast-bench-", dir=parent) as temporary,
        pytest.MonkeyPatch.context() as patch,
    ):
        folder = pytestconfig.getoption("inputs") or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        cache_folder = Path(temporary, "cache")
        patch.setenv("T7FAST_CACHE_DIR", str(cache_folder))
        patch.delenv("T7FAST_CACHE_SIZE", raising=False)
        yield Inputs(folder, cache_folder, pytestconfig.getoption("quick"))


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["libraries"] = {name: version(name) for name in LIBRARIES if find_spec(name)}
    machine_info["memory"] = memory.status_bytes("MemTotal", MEMORY_INFO) if MEMORY_INFO.exists() else None


def pytest_terminal_summary(terminalreporter, config):
    # What pytest-benchmark saves as "benchmarks". Its hook for that runs only when it writes a file.
    if benchmarks := [each.as_dict() for each in config._benchmarksession.benchmarks if each]:
        terminalreporter.write_line(full_table(rows_of([benchmarks])))
