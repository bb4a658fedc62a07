import gc
import time

import memory
import pytest
from workloads import WORKLOADS

SECONDS_PER_CONTENDER = 3
MIN_ROUNDS, MAX_ROUNDS = 3, 25


@pytest.mark.parametrize(
    ("name", "contender"), [(name, peer) for name, workload in WORKLOADS.items() for peer in workload.contenders()]
)
def test_workload(benchmark, inputs, results, name, contender):
    workload = WORKLOADS[name](inputs)
    run = getattr(workload, f"run_{contender}")
    held = []  # Keeps each result until the next round, so that freeing it is not timed.

    def setup():
        held.clear()
        gc.collect()
        workload.before_round(contender)

    def timed():
        held.append(run())
        gc.collect(0)  # Charges the work that a paused collector has put off.

    workload.prepare(contender)
    try:
        rounds = 1
        if not inputs.quick and contender not in workload.slow:
            start = time.perf_counter()
            setup()
            timed()
            affordable = int(SECONDS_PER_CONTENDER / (time.perf_counter() - start))
            rounds = min(max(affordable, MIN_ROUNDS), MAX_ROUNDS)
        benchmark.group = name
        benchmark.pedantic(timed, setup=setup, rounds=rounds)
        workload.check(held.pop(), contender)
    finally:
        workload.finish()
    benchmark.extra_info.update(memory.measure(workload, contender))
    results.setdefault(name, {})[contender] = {"seconds": benchmark.stats["min"], **benchmark.extra_info}
