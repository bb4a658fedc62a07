"""Makes the table and the chart from pytest-benchmark's JSON."""

import argparse
import json
from pathlib import Path

import numpy as np
from workloads import WORKLOADS
from workloads.base import PEER_NAMES

HEADER = (
    "Workload",
    "Conditions",
    "Threads",
    "Contender",
    "Median",
    "Spread",
    "Rounds",
    "Ratio",
    "Target",
    "Peak MB",
    "Anon. MB",
)


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def times(ratio):
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"


def median(figures, compared="seconds"):
    return float(np.median(figures[compared]))


def amount(figures, compared):
    middle = median(figures, compared)
    return duration(middle) if compared == "seconds" else f"{middle / 1e6:.3g} MB"


def spread(figures, compared):
    """Half the distance between the quartiles."""
    low, high = np.percentile(figures[compared], [25, 75])
    return f"±{(high - low) / 2 / median(figures, compared):.0%}" if len(figures[compared]) > 1 else ""


def results_of(benchmarks):
    """Each row's figures by contender, without the rows that failed or no longer exist."""
    details = {each["group"]: each["extra_info"] for each in benchmarks}
    return {name: details[name]["contenders"] for name in WORKLOADS if details.get(name)}


def with_borrowed(results):
    return {
        name: contenders
        | {peer: results[row][peer] for peer, row in WORKLOADS[name].borrowed.items() if peer in results.get(row, ())}
        for name, contenders in results.items()
    }


def ratios(results):
    for name, contenders in with_borrowed(results).items():
        compared = WORKLOADS[name].compared
        for peer, figures in contenders.items():
            if peer != "t7fast" and "t7fast" in contenders:
                yield name, peer, median(figures, compared) / median(contenders["t7fast"], compared)


def marked(target, is_missed):
    return f"{target} MISSED" if is_missed else target


def verdict(workload, contenders, peer, ratio):
    if peer in workload.targets:
        return marked(f"≥ {times(workload.targets[peer])}", ratio < workload.targets[peer])
    if peer in workload.limits:
        memory_ratio = contenders[peer].get("resident", 0) / max(contenders["t7fast"].get("resident", 0), 1)
        return marked(f"≤ {times(workload.limits[peer])}", max(ratio, memory_ratio) > workload.limits[peer])
    if peer in workload.margins:
        excess = median(contenders["t7fast"]) - median(contenders[peer])
        return marked(f"within {duration(workload.margins[peer])}", excess > workload.margins[peer])
    if peer == "t7fast" and workload.max_anonymous and "anonymous" in contenders[peer]:
        is_missed = contenders[peer]["anonymous"] >= workload.max_anonymous
        return marked(f"anon. < {workload.max_anonymous / 1e6:.0f} MB", is_missed)
    return ""


def rows(results):
    speedups = {(name, peer): ratio for name, peer, ratio in ratios(results)}
    for name, contenders in with_borrowed(results).items():
        workload = WORKLOADS[name]
        for position, (peer, figures) in enumerate(contenders.items()):
            ratio = speedups.get((name, peer))
            yield (
                *(("", "", "") if position else (name, workload.conditions, workload.threads)),
                PEER_NAMES.get(peer, peer),
                amount(figures, workload.compared),
                spread(figures, workload.compared),
                str(len(figures["seconds"])),
                times(ratio) if ratio else "",
                verdict(workload, contenders, peer, ratio),
                *(
                    f"{max(figures[kind], 0) / 1e6:,.0f}" if kind in figures else ""
                    for kind in ("resident", "anonymous")
                ),
            )


def table(results):
    """In Markdown, so that it can go into docs/performance.md as it is."""
    lines = [HEADER, *rows(results)]
    lines.insert(1, ["---"] * len(HEADER))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw_chart(results, path):
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    bars = [(name, peer, ratio) for name, peer, ratio in ratios(results) if peer in WORKLOADS[name].targets]
    bars.sort(key=lambda bar: bar[2])
    highest = bars[-1][2] if bars else 1
    layout = ConstrainedLayoutEngine(w_pad=0.3)  # Room for a viewer's wider font.
    figure = Figure(figsize=(9, 1 + 0.36 * len(bars)), layout=layout)
    axes = figure.subplots()
    labels = [f"{name}, against {PEER_NAMES.get(peer, peer)}" for name, peer, _ in bars]
    drawn = axes.barh(labels, [ratio - 1 for *_, ratio in bars], left=1, color="#2a6fb0")
    axes.bar_label(drawn, [times(ratio) for *_, ratio in bars], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.15, 5 * highest))
    axes.set_xlabel("The peer's time, or bytes read, over t7fast's (log scale)")
    axes.xaxis.set_major_formatter(lambda value, _: times(value))
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "t7fast"}):
        figure.savefig(path, metadata={"Date": None})


def report(benchmarks, chart=None):
    """Returns the table for the JSON's "benchmarks", and draws their chart if given a path for it."""
    results = results_of(benchmarks)
    if chart:
        draw_chart(results, chart)
    if any(each["extra_info"].get("quick") for each in benchmarks):
        return f"Quick mode: the inputs are tiny, so these figures mean nothing.\n{table(results)}"
    return table(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a file from --benchmark-json or --benchmark-autosave")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this image file")
    arguments = parser.parse_args()
    print(report(json.loads(arguments.run.read_text())["benchmarks"], arguments.chart))
