"""Work that is shared among threads, and what keeps a fork from copying it half done."""

import os
from _thread import RLock  # `threading` takes longer to import than a small file to load.
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

# Held while a class is made, and while a load imports what only some files need. The child of a fork would wait for
# ever on either, since it lacks the thread that had begun it. A module imported under it must not take it on import.
no_fork = RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release)


Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_THREADS = 8  # Copies are bound by memory bandwidth well before this.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(work: Callable[[Task], object], tasks: Iterable[Task]) -> None:
    """Run every task, or raise the error of the earliest one that failed. No thread outlives the call.

    The caller works too, which keeps Ctrl-C prompt. A lasting pool would not survive a DataLoader's fork, and
    ThreadPoolExecutor imports `logging`, and takes no work once the main thread has ended.
    """
    with no_fork:
        import threading

    numbered = enumerate(tasks)
    first = list(islice(numbered, min(usable_cores(), MAX_THREADS)))
    queue = chain(first, numbered)
    lock = threading.Lock()
    errors: dict[int, BaseException] = {}

    def drain() -> None:
        position = -1
        try:
            while not errors:
                with lock:
                    entry = next(queue, None)
                if entry is None:
                    return
                position, task = entry
                work(task)
        except BaseException as error:
            errors[position if isinstance(error, Exception) else -1] = error

    helpers = []
    for _ in first[1:]:
        helper = threading.Thread(target=drain, name="t7fast")
        try:
            helper.start()
        except RuntimeError:  # The process may start no more threads; the caller does the rest.
            break
        helpers.append(helper)
    drain()
    for helper in helpers:
        helper.join()
    if errors:
        raise errors.pop(min(errors))


def map_in_threads(work: Callable[[Task], Result], tasks: Iterable[Task], take: Callable[[Result], object]) -> None:
    """Like `run_in_threads`, and the threads pass the results to `take`, one at a time and in order."""
    with no_fork:
        import threading

    lock, taken = threading.Lock(), 0
    waiting: dict[int, Result] = {}

    def run(numbered: tuple[int, Task]) -> None:
        nonlocal taken
        result = work(numbered[1])
        with lock:
            waiting[numbered[0]] = result
            while taken in waiting:
                take(waiting.pop(taken))
                taken += 1

    run_in_threads(run, enumerate(tasks))


def beside(background: Callable[[], object], own: Callable[[], Result]) -> Result:
    """What `own` gives in this thread, while another runs `background`. That has ended when this returns or raises."""
    with no_fork:
        import threading

    errors, ended = [], threading.Event()  # Ctrl-C can interrupt a wait for this, and leave `join` intact.

    def run() -> None:
        try:
            background()
        except Exception as error:
            errors.append(error)
        finally:
            ended.set()

    helper = threading.Thread(target=run, name="t7fast")
    try:
        helper.start()
    except RuntimeError:  # The process may start no more threads.
        background()
        return own()
    try:
        result = own()
        ended.wait()
    finally:
        helper.join()
    if errors:
        raise errors.pop()
    return result
