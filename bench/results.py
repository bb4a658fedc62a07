"""Joins runs of the benchmark into one result for each row."""

from statistics import median
from typing import NamedTuple

from workloads import WORKLOADS


class Verdict(NamedTuple):
    target: str
    is_met: bool


class Row:
    """A workload and its `runs`, each of which has the figures of its contenders by name."""

    def __init__(self, workload, runs, is_quick):
        self.workload, self.runs, self.is_quick = workload, runs, is_quick
        self.contenders = list(dict.fromkeys(name for run in runs for name in run))
        self.peers = self.contenders[1:]

    def rounds(self, contender):
        """The compared figure of each round of each run."""
        return [value for run in self.runs if contender in run for value in run[contender][self.workload.compared]]

    def memory(self, contender, kind):
        """The most `resident` or `anonymous` bytes in any run, if they were measured."""
        return max((run[contender][kind] for run in self.runs if kind in run.get(contender, ())), default=None)

    def ratio(self, peer):
        """The peer's median over t7fast's in one run; of several runs, the median ratio."""
        compared = self.workload.compared
        return median(median(run[peer][compared]) / median(run["t7fast"][compared]) for run in self.runs if peer in run)

    @property
    def best_peer(self):
        return min((peer for peer in self.peers if peer != "uncached"), key=self.ratio)

    def verdict(self, contender):
        """How t7fast did against what the row asks with regard to this contender, if it asks anything."""
        workload = self.workload
        if target := workload.targets.get(contender):
            return Verdict(f"≥ {target:.3g}x", self.ratio(contender) >= target)
        if limit := workload.limits.get(contender):
            growth = (self.memory(contender, "resident") or 0) / (self.memory("t7fast", "resident") or 1)
            return Verdict(f"≤ {limit:.3g}x", max(self.ratio(contender), growth) <= limit)
        if margin := workload.margins.get(contender):
            excess = median(self.rounds("t7fast")) - median(self.rounds(contender))
            return Verdict(f"within {margin * 1e3:.3g} ms", excess <= margin)
        anonymous = self.memory(contender, "anonymous")
        if contender == "t7fast" and workload.max_anonymous and anonymous is not None:
            return Verdict(f"anon. < {workload.max_anonymous / 1e6:.0f} MB", anonymous < workload.max_anonymous)
        return None


def figures_by_row(benchmarks):
    """One run's contenders for each row, with those that it borrows. Rows that failed or are gone are left out."""
    own = {each["group"]: each["extra_info"]["contenders"] for each in benchmarks if each["extra_info"]}
    return {
        name: own[name] | {peer: own[row][peer] for peer, row in workload.borrowed.items() if peer in own.get(row, ())}
        for name, workload in WORKLOADS.items()
        if name in own
    }


def rows_of(runs):
    """The rows that any run has, by name. A run is the "benchmarks" of pytest-benchmark's JSON."""
    is_quick = any(each["extra_info"].get("quick") for benchmarks in runs for each in benchmarks)
    figures = [figures_by_row(benchmarks) for benchmarks in runs]
    return {
        name: Row(workload, having, is_quick)
        for name, workload in WORKLOADS.items()
        if (having := [run[name] for run in figures if name in run])
    }
