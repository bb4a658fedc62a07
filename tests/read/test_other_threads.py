"""What the rest of the process may do in the middle of a load."""

import bz2
import gc
import gzip
import lzma
import weakref

import numpy as np
import pytest
from support import archives
from support.system import posix_only, run_python
from support.writer import Instance, encode

import t7fast
from t7fast import _objects


@pytest.fixture
def during_load(monkeypatch):
    """Runs an action while the builder is halfway through a list, where another thread could run it."""

    def load(action):
        monkeypatch.setattr(_objects, "torch_class", lambda name: (action(), t7fast.torch_class(name))[1])
        return t7fast.loads(encode([[1], Instance("my.Pause"), *[[2]] * 775]))

    return load


def test_an_unfinished_list_can_be_read(during_load):
    seen = []
    during_load(lambda: seen.extend(each[-1] for each in gc.get_objects() if type(each) is list and len(each) == 777))
    assert seen == [None]


def test_the_collectors_switch_is_left_alone(during_load):
    states = []
    try:
        during_load(lambda: (states.append(gc.isenabled()), gc.disable()))
        assert (states, gc.isenabled()) == ([True], False)
    finally:
        gc.enable()


def test_cycles_in_a_result_are_collected():
    module = Instance("my.Module")
    module.payload["self"] = [{"again": module}]
    reference = weakref.ref(t7fast.loads(encode(module)))
    gc.collect()
    assert reference() is None


@posix_only
def test_a_fork_waits_for_a_thread_that_is_making_a_class():
    script = """
        import os, signal, threading, time, t7fast
        from t7fast._objects import hierarchy
        started, parent_of = threading.Event(), hierarchy.parent_of
        hierarchy.parent_of = lambda name: (started.set(), time.sleep(0.1), parent_of(name))[-1]
        threading.Thread(target=t7fast.torch_class, args=["my.Slow"]).start()
        started.wait()
        if os.fork() == 0:
            signal.alarm(20)
            t7fast.torch_class("my.Other")
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(script) == "0"


def zipped(data):
    return archives.zipped({"a.t7": data})


@posix_only
@pytest.mark.parametrize(
    "pack",
    [bytes, gzip.compress, bz2.compress, lzma.compress, zipped, lambda data: data + b"\0", lambda data: data[:-9]],
    ids=["plain", "gzip", "bzip2", "xz", "zip", "padded", "cut"],
)
def test_a_fork_waits_for_whatever_a_read_imports(t7_file, pack):
    """An import that one thread has begun never ends in the child of another thread's fork."""
    script = """
        import contextlib, sys, warnings, t7fast
        from t7fast._base.threads import no_fork
        readers, unguarded = [t7fast.load, t7fast.open], []
        warnings.simplefilter("ignore")
        sys.addaudithook(lambda event, args: event != "import" or no_fork._is_owned() or unguarded.append(args[0]))
        for read in readers:
            with contextlib.suppress(t7fast.TruncatedError):
                assert read(sys.argv[1], mmap=True)[0][1] == 1
            assert read(sys.argv[1], mmap=True, partial=True, encoding="cp1252")[0][1] == 1
        print(unguarded)
    """
    assert run_python(script, t7_file(pack(encode([np.ones(3), np.ones(3)])))) == "[]"


@posix_only
def test_the_child_of_a_fork_in_the_middle_of_such_an_import_can_read(t7_file):
    script = """
        import os, signal, sys, threading, time, t7fast
        started = threading.Event()
        def dawdle(event, args):
            if event == "import" and args[0] == "t7fast._cache.folder":
                started.set()
                time.sleep(0.1)
        sys.addaudithook(dawdle)
        threading.Thread(target=t7fast.load, args=[sys.argv[1]], kwargs={"mmap": True}).start()
        assert started.wait(20)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(t7fast.load(sys.argv[1], mmap=True) != 7)
        print(os.wait()[1])
    """
    assert run_python(script, t7_file(gzip.compress(encode(7)))) == "0"
