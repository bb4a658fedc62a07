"""Reads one batch ahead of its consumer."""

import os
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")

MIN_SECONDS = 0.0005  # Passing a read to a thread and back costs a good part of this, so quicker ones stay here.


def read_ahead(read: Callable[[Request], Result], requests: Sequence[Request]) -> Iterator[Result]:
    """`map(read, requests)`. While reads are slow, a thread makes the next result as the caller uses this one."""
    from concurrent.futures import ThreadPoolExecutor

    def timed(request: Request) -> tuple[Result, float]:
        start = perf_counter()
        return read(request), perf_counter() - start

    done = 0
    while done < len(requests):
        # A forked child has neither the thread nor what it was reading, so it comes round again for its own.
        process, upcoming = os.getpid(), None
        with ThreadPoolExecutor(1, "t7fast-prefetch") as pool:
            while done < len(requests) and process == os.getpid():
                result, seconds = timed(requests[done]) if upcoming is None else upcoming.result()
                done += 1
                is_worth_it = seconds >= MIN_SECONDS and done < len(requests)
                upcoming = pool.submit(timed, requests[done]) if is_worth_it else None
                yield result
