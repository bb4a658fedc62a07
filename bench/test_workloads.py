"""The method: the contenders of a row take turns, also at going first, so that a slow spell falls on all of them.

pytest-benchmark times t7fast, and the peers run in its `setup`. A row's `extra_info` holds:

- `contenders`: for each, the `seconds` of its rounds, and where measured its `resident` and `anonymous` bytes. A
  row that runs in fresh processes has their own clocks' seconds, and the `bytes_read` of each round.
- `ratios`: for each peer, its median time (or bytes read) over t7fast's in those same rounds.
"""

import gc
import re
import time
from contextlib import ExitStack
from itertools import takewhile
from statistics import median

import footprint
import pytest
from workloads import WORKLOADS

# The seconds that a row's rounds should take together, and the fewest rounds.
EFFORT = (1.5, 3)
CONTESTED_EFFORT = (3, 5)


class Contender:
    """One side of a row. A round is `set_up`, `run` and `tear_down`, of which only `run` is timed."""

    def __init__(self, name, workload):
        self.name, self.workload = name, workload
        self.work = getattr(workload, f"run_{name}")
        self.results = []  # Holds a round's result, so that freeing it is not timed.
        self.own_figures = []  # What each round measured of itself.
        self.is_checked = False
        self.round_seconds = 0  # What the last `time_round` cost, with its setting up.

    def set_up(self):
        gc.collect()
        self.workload.inputs.empty_cache()
        self.workload.before_round(self.name)

    def run(self):
        self.results.append(self.work())
        gc.collect(0)  # Charges the work that a paused collector has put off.

    def tear_down(self):
        if not self.is_checked:
            self.workload.check(self.results[0], self.name)
            self.is_checked = True
        self.own_figures.append(self.workload.figures_of(self.results[0]))
        self.workload.after_round()
        self.results.clear()

    def time_round(self):
        arrival = time.perf_counter()
        self.set_up()
        start = time.perf_counter()
        self.run()
        end = time.perf_counter()
        self.round_seconds = end - arrival
        self.tear_down()
        return end - start


def prepared(kind, inputs, stack):
    """The contenders that can run here, each with its own instance of the workload. t7fast comes first."""
    contenders = []
    for name in kind.contenders():
        workload = kind(inputs)
        stack.callback(workload.finish)
        inputs.empty_cache()
        try:
            workload.prepare(name)
        except pytest.skip.Exception:
            if name == "t7fast":
                raise
        else:
            contenders.append(Contender(name, workload))
    return contenders


def warm_up(kind, contenders):
    """Runs a round of each contender that is not slow, and returns how many rounds each contender then gets."""
    brisk = [contender for contender in contenders if contender.name not in kind.slow]
    for contender in brisk:
        contender.time_round()
    each_round = sum(contender.round_seconds for contender in brisk)
    seconds, fewest = CONTESTED_EFFORT if kind.is_contested else EFFORT
    rounds = min(max(int(seconds / (each_round or 1)), fewest), kind.max_rounds) | 1
    return {contender.name: rounds if contender in brisk else kind.slow_rounds for contender in contenders}


def schedule(contenders, rounds):
    """Every turn in order. Each round starts one contender further on, and leaves out those that have had enough."""
    for number in range(max(rounds.values())):
        playing = [contender for contender in contenders if number < rounds[contender.name]]
        first = number % len(playing)
        yield from playing[first:] + playing[:first]


def take_turns(benchmark, contenders, rounds):
    """Runs the rounds, and returns the seconds of each by contender."""
    ours, *peers = contenders
    seconds = {peer.name: [] for peer in peers}
    turns = schedule(contenders, rounds)

    def run_peers_until_our_turn():
        for peer in takewhile(lambda contender: contender is not ours, turns):
            seconds[peer.name].append(peer.time_round())

    def setup():
        run_peers_until_our_turn()
        ours.set_up()

    benchmark.pedantic(ours.run, setup=setup, teardown=ours.tear_down, rounds=rounds[ours.name])
    run_peers_until_our_turn()
    return {ours.name: benchmark.stats.stats.data, **seconds}


def figures(contender, seconds):
    """The entry in `contenders` of one whose timed rounds took these seconds here."""
    workload = contender.workload
    if not workload.measures_itself:
        return {"seconds": seconds, **footprint.measure(workload, contender.name)}
    rounds = contender.own_figures[-len(seconds) :]
    series = {name: [each[name] for each in rounds] for name in rounds[0]}
    return series | {name: max(series[name]) for name in ("resident", "anonymous") if name in series}


def row_id(name):
    """A row's name as one word, which `-k` can match."""
    return "_".join(re.findall(r"\w+", re.sub(r"(?<=\d),|'", "", name)))


def case(kind):
    return pytest.param(kind.name, id=row_id(kind.name), marks=[pytest.mark.contested] if kind.is_contested else [])


@pytest.mark.parametrize("name", [case(kind) for kind in WORKLOADS.values()])
def test_row(benchmark, inputs, name):
    if benchmark.disabled:
        pytest.skip("needs pytest-benchmark's timer; --quick checks the suite")
    kind = WORKLOADS[name]
    benchmark.group = name
    with ExitStack() as stack:
        contenders = prepared(kind, inputs, stack)
        gc.freeze()  # Or a collection would also walk whatever the suite and the other contenders hold.
        stack.callback(gc.unfreeze)
        rounds = {contender.name: 1 for contender in contenders} if inputs.quick else warm_up(kind, contenders)
        seconds = take_turns(benchmark, contenders, rounds)
    results = {contender.name: figures(contender, seconds[contender.name]) for contender in contenders}
    medians = {each: median(results[each][kind.compared]) for each in results}
    benchmark.extra_info.update(
        quick=inputs.quick,
        contenders=results,
        ratios={peer: medians[peer] / medians["t7fast"] for peer in medians if peer != "t7fast"},
    )
