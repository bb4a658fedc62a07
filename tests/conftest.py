import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.writer import encode

from t7fast._cli import main
from t7fast._format import classes
from t7fast._sources.disks import _file_system
from t7fast.nn._network.fields import USER_CONVERTERS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Nothing is cached of a file on tmpfs, where some systems have their /tmp."""
    if _file_system(os.stat(tempfile.gettempdir()).st_dev) == "tmpfs":
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/var/tmp")


def pytest_make_parametrize_id(val):
    if isinstance(val, Path):
        return val.name
    return f"{len(val)}B" if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def _forget_registrations():
    saved = [(table, dict(table)) for table in (classes._parents(), classes._layouts, USER_CONVERTERS)]
    yield
    for table, contents in saved:
        table.clear()
        table.update(contents)
    classes.class_spec.cache_clear()


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """For the fixtures that outlast a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("T7FAST_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("T7FAST_CACHE_SIZE", raising=False)
        yield


@pytest.fixture(autouse=True)
def cache_folder(monkeypatch):
    """Each test starts without a cache, in a folder that does not exist yet."""
    folder = Path(os.environ["T7FAST_CACHE_DIR"], "of-test")
    monkeypatch.setenv("T7FAST_CACHE_DIR", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def t7_file(tmp_path):
    """Writes bytes, or any other value with the reference writer, to a new file."""

    def write(value, dialect="b64"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.t7"
        path.write_bytes(value if isinstance(value, bytes) else encode(value, dialect))
        return path

    return write


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its exit code, its output and its messages."""

    def run(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run
