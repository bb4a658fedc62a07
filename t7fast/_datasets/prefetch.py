"""Reads one batch ahead of its consumer."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")


def read_ahead(read: Callable[[Request], Result], requests: Sequence[Request]) -> Iterator[Result]:
    """`map(read, requests)`, with the next result made in a thread while the caller uses this one."""
    from concurrent.futures import ThreadPoolExecutor

    done = 0
    while done < len(requests):
        # A forked child has neither the thread nor what it was reading, so it comes round again for its own.
        process = os.getpid()
        with ThreadPoolExecutor(1, "t7fast-prefetch") as pool:
            upcoming = pool.submit(read, requests[done])
            while done < len(requests) and process == os.getpid():
                current, done = upcoming, done + 1
                if done < len(requests):
                    upcoming = pool.submit(read, requests[done])
                yield current.result()
