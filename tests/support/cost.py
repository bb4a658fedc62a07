"""Measures of work that do not depend on the machine's speed."""

import sys
import tracemalloc


def nested(depth, wrap, value):
    for _ in range(depth):
        value = wrap(value)
    return value


def peak_memory(call, value):
    tracemalloc.start()
    try:
        call(value)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def calls_made(call, value):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        call(value)
    finally:
        sys.setprofile(previous)
    return count


def assert_linear(call, make, size):
    """Ten times the input costs at most 13 times the calls. Memory has more room, since dicts grow in leaps."""
    call(make(size))  # Imports and caches.
    for measure, bound in ((calls_made, 13), (peak_memory, 25)):
        small, large = (measure(call, make(each)) for each in (size, 10 * size))
        assert large <= bound * small, measure.__name__


def sharing_one_table(make, count, table):
    instances = [make() for _ in range(count)]
    for instance in instances:
        instance.__t7_fields__ = table
    return instances
