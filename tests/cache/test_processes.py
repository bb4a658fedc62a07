"""Several processes at the same work, and one that does not finish it."""

import errno
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest
from support.cached_files import ROWS, kinds_kept, rows_of
from support.system import posix_only, python_outcome, run_python

import t7fast
from t7fast._cache import cached, entries, work
from t7fast._sources.origin import Identity

INTERRUPTED = """
    import os, signal, sys, t7fast
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    from t7fast._cache import entries, work
    work.UNLOCKED_WORK, append = 0, entries.Draft.append
    entries.Draft.append = lambda *given: append(*given) or os.kill(os.getpid(), int(sys.argv[2]))
    t7fast.open(sys.argv[1])
"""


@pytest.fixture
def locking(monkeypatch):
    monkeypatch.setattr(work, "UNLOCKED_WORK", 0)


@pytest.mark.slow
def test_eight_ranks_do_the_work_once(file):
    script = f"""
        import sys, time, t7fast
        from t7fast._cache import work
        work.UNLOCKED_WORK, work.PATIENCE, draft = 0, 200, work.Work.draft
        work.Work.draft = lambda self, size: print(self._kind) or time.sleep(0.5) or draft(self, size)
        dataset = t7fast.Dataset(sys.argv[1], {file.kind.key!r}, axis={file.kind.axis})
        dataset[:100]
        print([row.tolist() for row in dataset[{ROWS}][0]])
    """
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda _: run_python(script, file.path).splitlines(), range(8)))
    assert [lines.pop() for lines in outputs] == [str(file.wanted)] * 8
    assert sorted(line for lines in outputs for line in lines) == sorted(file.kind.entries)


@pytest.mark.parametrize("is_refused", [True, False])
def test_work_that_leaves_no_entry_is_not_done_in_turns(is_refused):
    """All must meet in the middle of it; except the first, if that learns only at its end that it keeps nothing."""
    first, meeting = threading.Lock(), threading.Barrier(4 if is_refused else 3)

    def build(job):
        job.claim()
        if is_refused:
            assert job.draft(2**62) is None
        elif first.acquire(blocking=False):
            return not threading.Event().wait(0.5)
        return meeting.wait(4) >= 0

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: cached(Identity((1,)), "", "", bool, build), range(4)))


@posix_only
def test_a_killed_builder_blocks_nobody_and_its_remains_go(gzipped, cache_folder, locking, monkeypatch):
    assert python_outcome(INTERRUPTED, gzipped.path, int(signal.SIGKILL)).returncode == -signal.SIGKILL
    assert kinds_kept() == ["unfinished"]
    monkeypatch.setattr(work, "POLL", None)  # To wait at all would raise.
    assert rows_of(gzipped.dataset()) == gzipped.wanted
    assert sorted(path.suffix for path in cache_folder.iterdir()) == [".bin", ".json"]


@posix_only
def test_ctrl_c_ends_the_work_and_leaves_nothing(gzipped, cache_folder):
    assert b"KeyboardInterrupt" in python_outcome(INTERRUPTED, gzipped.path, int(signal.SIGINT)).stderr
    assert list(cache_folder.iterdir()) == []


def test_a_builder_that_makes_no_progress_is_not_waited_for(gzipped, locking, monkeypatch):
    monkeypatch.setattr(work, "PATIENCE", 0.05)
    held, open_slot = [], entries.Slot.open

    def hold_the_lock(slot):
        if not held:
            held.append(filelock.FileLock(slot.path("lock")))
            held[0].acquire()
        return open_slot(slot)

    monkeypatch.setattr(entries.Slot, "open", hold_the_lock)
    assert (rows_of(gzipped.dataset()), kinds_kept()) == (gzipped.wanted, ["unpacked"])
    held[0].release()


@posix_only
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(gzipped, locking, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert (rows_of(gzipped.dataset()), kinds_kept()) == (gzipped.wanted, ["unpacked"])


@posix_only
def test_long_work_shows_a_bar_only_on_a_terminal(file):
    pytest.importorskip("tqdm")
    script = f"""
        import fcntl, os, pty, shutil, struct, sys, termios, t7fast
        from t7fast._base import progress
        from t7fast._unpack import archives
        progress.PROGRESS_DELAY, archives._recent = 0, archives.KeptArchives(0, 0)
        screen, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
        for source, sink in ((screen, terminal), os.pipe()):
            os.dup2(sink, 2)
            dataset = t7fast.Dataset(sys.argv[1], {file.kind.key!r}, axis={file.kind.axis})
            dataset[:100], dataset[:100]
            os.write(2, b".")
            print(b"%|" in os.read(source, 10_000))
            del dataset
            shutil.rmtree(os.environ["T7FAST_CACHE_DIR"])
    """
    assert run_python(script, file.path).split() == ["True", "False"]


def test_a_bar_leaves_no_thread_and_chooses_no_start_method(gzipped):
    pytest.importorskip("tqdm")
    script = """
        import io, multiprocessing, sys, threading, t7fast
        from t7fast._base import progress
        progress.PROGRESS_DELAY, sys.stderr = 0, type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
        t7fast.open(sys.argv[1])
        print("%|" in sys.stderr.getvalue(), threading.active_count(), multiprocessing.get_start_method(True))
    """
    assert run_python(script, gzipped.path) == "True 1 None"


@pytest.mark.parametrize(("kind", "key"), [("column", "*"), ("offsets", 5)])
def test_a_pass_over_a_table_tells_of_its_progress(t7_file, monkeypatch, kind, key):
    file, told = t7fast.open(t7_file(t7fast.dumps(list(range(60_000))))), []
    monkeypatch.setattr(work.Work, "advance", lambda self, done, total: told.append((self._kind, done / total)))
    assert (file[key][5] if key == "*" else file[key]) == 5
    assert 0.5 < max(share for each, share in told if each == kind) <= 1
