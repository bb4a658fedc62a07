import tempfile
from pathlib import Path

import pytest
from inputs import Inputs
from report import report


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="tiny inputs and one round: checks the suite, not the speed")
    parser.addoption("--inputs", type=Path, help="keep the generated files in this folder, and reuse them")
    parser.addoption("--chart", type=Path, help="draw the ratios to this image file")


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


def pytest_terminal_summary(terminalreporter, config):
    # What pytest-benchmark saves as "benchmarks". Its hook for that runs only when it writes a file.
    if benchmarks := [each.as_dict() for each in config._benchmarksession.benchmarks if each]:
        terminalreporter.write_line(report(benchmarks, config.getoption("chart")))
