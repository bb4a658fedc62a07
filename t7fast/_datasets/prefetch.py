"""Reads the next batch in a thread, while reads are slow."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from threading import Thread, current_thread
from time import perf_counter
from typing import Any, TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")

MIN_PREFETCH_SECONDS = 0.0005  # Passing a read to a thread and back costs a good part of this.
MAX_WAIT_SECONDS = 0.5


def read_ahead(read: Callable[[Request], Result], requests: Sequence[Request]) -> Iterator[Result]:
    """`map(read, requests)`. While reads are slow, a thread makes the next result as the caller uses this one."""
    done = 0
    while done < len(requests):
        # A forked child has neither the thread nor what it was reading, so it comes round again for its own.
        process, is_asked = os.getpid(), False
        with closing(_Prefetcher(read)) as prefetcher:
            while done < len(requests) and process == os.getpid():
                result, seconds = prefetcher.answer() if is_asked else _timed(read, requests[done])
                done += 1
                if is_asked := seconds >= MIN_PREFETCH_SECONDS and done < len(requests):
                    prefetcher.ask(requests[done])
                yield result


def _timed(read: Callable[[Request], Result], request: Request) -> tuple[Result, float]:
    start = perf_counter()
    return read(request), perf_counter() - start


class _Prefetcher:
    """A daemon thread. Python would wait for a ThreadPoolExecutor's at exit, however long a server stays silent."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self._thread = Thread(target=self._serve, name="t7fast-prefetch", daemon=True)

    def ask(self, request: Any) -> None:
        if self._thread.ident is None:
            self._thread.start()
        self._requests.put(request)

    def answer(self) -> Any:
        while True:
            with suppress(Empty):
                answer = self._answers.get(timeout=MAX_WAIT_SECONDS)  # On Windows, Ctrl-C does not end a wait.
                break
        if isinstance(answer, BaseException):
            raise answer
        return answer

    def close(self) -> None:
        self._requests.put(None)
        if self._thread.is_alive() and self._thread is not current_thread():  # The collector may call from any thread.
            self._thread.join(MAX_WAIT_SECONDS)

    def _serve(self) -> None:
        while (request := self._requests.get()) is not None:
            try:
                self._answers.put(_timed(self._read, request))
            except BaseException as error:
                self._answers.put(error)
