import gc
import math
import time

import footprint
import pytest
from workloads import WORKLOADS

SECONDS_PER_LAP = 1.5
MIN_ROUNDS, MAX_ROUNDS = 2, 25

# A shared machine has slow spells that outlast a contender's rounds, so both sides of each target get a second lap.
RUNS = [(1, name, peer) for name, workload in WORKLOADS.items() for peer in workload.contenders()]
RUNS += [(2, name, peer) for _, name, peer in RUNS if WORKLOADS[name].has_target(peer)]


@pytest.mark.parametrize(("lap", "name", "contender"), RUNS)
def test_workload(benchmark, inputs, results, lap, name, contender):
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
            affordable = int(SECONDS_PER_LAP / (time.perf_counter() - start))
            rounds = min(max(affordable, MIN_ROUNDS), MAX_ROUNDS)
        benchmark.group = name
        benchmark.pedantic(timed, setup=setup, rounds=rounds)
        workload.check(held.pop(), contender)
    finally:
        workload.finish()
    if lap == 1:
        benchmark.extra_info.update(footprint.measure(workload, contender))
    figures = results.setdefault(name, {}).setdefault(contender, {"seconds": math.inf, **benchmark.extra_info})
    figures["seconds"] = min(figures["seconds"], benchmark.stats["min"])
