"""The method: the contenders of a row take turns, so that a slow spell of the machine falls on all of them."""

import gc
import time
from contextlib import ExitStack

import footprint
import pytest
from workloads import WORKLOADS

SECONDS_PER_ROW = 4
MIN_ROUNDS, MAX_ROUNDS = 5, 31
SLOW_ROUNDS = 3


def one_round(workload, contender, check=False):
    run = getattr(workload, f"run_{contender}")
    gc.collect()
    workload.before_round(contender)
    start = time.perf_counter()
    result = run()
    gc.collect(0)  # Charges the work that a paused collector has put off.
    seconds = time.perf_counter() - start
    if check:
        workload.check(result, contender)
    workload.after_round()
    return seconds


def prepared(kind, inputs, stack):
    """Each contender that can run here, with its own instance of the workload."""
    workloads = {}
    for contender in kind.contenders():
        workload = kind(inputs)
        stack.callback(workload.finish)
        try:
            workload.prepare(contender)
        except pytest.skip.Exception:
            if contender == "t7fast":
                raise
        else:
            workloads[contender] = workload
    return workloads


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(inputs, results, name):
    kind = WORKLOADS[name]
    with ExitStack() as stack:
        workloads = prepared(kind, inputs, stack)
        gc.freeze()  # Or a collection would also walk whatever the suite and the other contenders hold.
        stack.callback(gc.unfreeze)
        first = {contender: one_round(workload, contender, check=True) for contender, workload in workloads.items()}
        # That round warms up. It counts only where another would take too long.
        samples = {contender: [first[contender]] * (inputs.quick or contender in kind.slow) for contender in first}
        each_round = sum(seconds for contender, seconds in first.items() if contender not in kind.slow)
        rounds = min(max(int(SECONDS_PER_ROW / (each_round or 1)), MIN_ROUNDS), MAX_ROUNDS) | 1
        for _ in range(0 if inputs.quick else rounds):
            for contender, workload in workloads.items():
                wanted = rounds if contender not in kind.slow else SLOW_ROUNDS if kind.has_target(contender) else 1
                if len(samples[contender]) < wanted:
                    samples[contender].append(one_round(workload, contender))
    results[name] = {
        contender: {"seconds": seconds, **footprint.measure(kind(inputs), contender)}
        for contender, seconds in samples.items()
    }
