import tempfile
from pathlib import Path

import pytest
import report
from inputs import Inputs

RESULTS = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="tiny inputs and one round: checks the suite, not the speed")
    parser.addoption("--inputs", type=Path, help="keep the generated files in this folder, and reuse them")
    parser.addoption("--chart", type=Path, help="draw the ratios to this image file")


@pytest.fixture(scope="session")
def inputs(pytestconfig):
    # Not /tmp, which is often held in RAM, where no cache is ever cold.
    parent = "/var/tmp" if Path("/var/tmp").is_dir() else None
    with tempfile.TemporaryDirectory(prefix="t7fast-bench-", dir=parent) as temporary:
        folder = pytestconfig.getoption("inputs") or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        yield Inputs(folder, pytestconfig.getoption("quick"))


@pytest.fixture(scope="session")
def results(pytestconfig):
    return pytestconfig.stash.setdefault(RESULTS, {})


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash.get(RESULTS, None):
        if config.getoption("quick"):
            terminalreporter.write_line("Quick mode: the inputs are tiny, so these figures mean nothing.")
        terminalreporter.write_line(report.table(results))
        if config.getoption("chart"):
            report.draw_chart(results, config.getoption("chart"))
