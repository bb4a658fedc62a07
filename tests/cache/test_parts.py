"""Unpacked bytes go to the cache in parts, each of which a thread writes while the next is made."""

import errno
import gzip
import os
import signal
import threading
import time
from itertools import count

import numpy as np
import pytest
from support.cached_files import kinds_kept
from support.system import posix_only

import t7fast
from t7fast._cache import entries, work

VALUES = np.random.default_rng(0).permutation(400_000)
PART_SIZE = 700_001


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(work, "WRITE_SIZE", PART_SIZE)
    (tmp_path / "values.t7.gz").write_bytes(gzip.compress(t7fast.dumps(VALUES), 1))
    return tmp_path / "values.t7.gz"


def assert_loads(path):
    np.testing.assert_array_equal(t7fast.load(path), VALUES)


@pytest.mark.parametrize("failing_part", range(5))
def test_a_disk_that_fills_at_any_part_loses_nothing(path, failing_part, monkeypatch):
    append, numbers = entries.Draft.append, count()

    def append_or_fail(draft, data):
        if next(numbers) == failing_part:
            raise OSError(errno.ENOSPC, "full")
        append(draft, data)

    monkeypatch.setattr(entries.Draft, "append", append_or_fail)
    assert_loads(path)
    assert (next(numbers), kinds_kept()) == (failing_part + 1, [])


def test_a_profiler_may_hold_on_to_the_parts(path, monkeypatch):
    held, word_sum = [], entries._word_sum
    monkeypatch.setattr(entries, "_word_sum", lambda data, offset: held.append(data) or word_sum(data, offset))
    assert_loads(path)
    assert kinds_kept() == ["unpacked"]


@posix_only
def test_ctrl_c_waits_for_the_write_that_is_under_way(path, cache_folder, monkeypatch):
    def interrupted(draft, data):
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(0.1)

    monkeypatch.setattr(entries.Draft, "append", interrupted)
    usual = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            t7fast.load(path)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert "t7fast" not in [thread.name for thread in threading.enumerate()]
    assert list(cache_folder.iterdir()) == []
