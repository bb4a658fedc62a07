"""Runs a job in a new interpreter, which times and measures it. Starting the interpreter and imports are left out.

A job is an object that pickles, with an untimed `set_up` and a timed `run`.
"""

import gc
import os
import pickle
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import memory

IO_COUNTERS = Path("/proc/self/io")


class Outcome(NamedTuple):
    value: object
    figures: dict  # `seconds`; and on Linux `bytes_read` from disk, and the growth in `resident` and `anonymous` bytes.
    late_imports: list  # The modules that `run` imported, for the next process to import beforehand.


class FreshProcess:
    """Once made, it has imported `modules` and set the job up, and waits for `run`."""

    def __init__(self, job, modules=()):
        command = [sys.executable, "-P", "-c", "import fresh_process; fresh_process.serve()"]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment())
        self.ask((job, modules))

    def ask(self, request):
        send(request, self.child.stdin)
        return pickle.load(self.child.stdout)

    def run(self):
        return self.ask("run")

    def close(self):
        self.child.communicate()


def run_once(job):
    """The job's value, from a process that has ended."""
    process = FreshProcess(job)
    try:
        return process.run().value
    finally:
        process.close()


def environment():
    """In which a new interpreter finds the modules that this one does."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def send(message, pipe):
    pickle.dump(message, pipe)
    pipe.flush()


# In the new process


def serve():
    job, modules = pickle.load(sys.stdin.buffer)
    for name in modules:
        import_module(name)
    job.set_up()
    gc.collect()
    send("ready", sys.stdout.buffer)
    if sys.stdin.buffer.peek():
        pickle.load(sys.stdin.buffer)
        send(measured(job), sys.stdout.buffer)


def measured(job):
    known = set(sys.modules)
    memory.reset_peak()
    before = counters()
    start = time.perf_counter()
    value = job.run()
    gc.collect(0)  # Charges the work that a paused collector has put off.
    seconds = time.perf_counter() - start
    growth = {name: count - before[name] for name, count in counters().items()}
    # Extensions also register modules that have no spec, and cannot be imported.
    late = [name for name, module in sys.modules.items() if name not in known and getattr(module, "__spec__", None)]
    return Outcome(value, {"seconds": seconds, **growth}, late)


def counters():
    counts = {}
    if memory.STATUS.exists():
        counts.update(resident=memory.status_bytes("VmHWM"), anonymous=memory.status_bytes("RssAnon"))
    if IO_COUNTERS.exists():  # This count includes page faults and readahead.
        counts["bytes_read"] = int(dict(line.split(":") for line in IO_COUNTERS.read_text().splitlines())["read_bytes"])
    return counts
