"""Prints the table of one or more saved runs, or writes their figures into the README and the manual."""

import argparse
import json
import re
import textwrap
from pathlib import Path

from chart import draw_chart
from results import rows_of
from tables import full_table, peers_table, targets_met

ROOT = Path(__file__).resolve().parent.parent

# The rows of docs/performance.md and of the chart.
TASKS = {
    "images: load": "Load 2 GB of images",
    "images: load, read every byte": "Load 2 GB of images and read every byte",
    "download: load, read every byte": "Load 400 MB just downloaded and read every byte",
    "mmap=False: 400 MB": "Copy a tensor of 400 MB into memory",
    "mmap=False: 5,000 of 40 kB": "Copy 5,000 tensors of 40 kB into memory",
    "file of 5 kB": "Load a file of 5 kB, 2,000 times",
    "ragged": "Load a list of 300,000 small tensors",
    "records": "Load 200,000 records",
    "captions": "Load 200,000 captions, as lists of words",
    "text": "Parse 5 million floats from an ascii file",
    "first load: .gz": "Load 77 MB from a .gz for the first time",
    "batches: rows of 2 kB": "A shuffled epoch of 100,000 rows of 2 kB",
    "batches: rows of 16 bytes": "A shuffled epoch of 1 million rows of 16 bytes",
    "batches: 100 shards": "A shuffled epoch of 50,000 images in 100 shards",
    "batches: first epoch, cold": "A shuffled epoch of 400 MB that is not cached",
    "features: 4 batches, cold": "Four random batches from a file that is not cached",
    "ragged: padded batches": "An epoch of 300,000 sentences, padded",
    "images: DataLoader, whole batches": "An epoch of 50,000 images through DataLoader",
    "images: loader, normalized": "An epoch of 50,000 images, normalized",
    "images: 256 rows over HTTP": "Read 256 rows over HTTP, at 20 ms a request",
    "records: to an Arrow table": "Read 200,000 records into Arrow",
    "records: dumps": "Write 200,000 records to bytes",
}
# Those of them that the README shows.
HEADLINES = (
    "images: load, read every byte",
    "ragged",
    "records",
    "text",
    "features: 4 batches, cold",
    "images: DataLoader, whole batches",
    "images: 256 rows over HTTP",
    "records: dumps",
)


def machine(info):
    """A sentence on the hardware and the versions, from a run's "machine_info"."""
    memory = f", {info['memory'] / 2**30:.0f} GiB of RAM" if info["memory"] else ""
    libraries = ", ".join(f"{name} {version}" for name, version in info["libraries"].items())
    return (
        f"Measured on {info['cpu']['count']} cores ({info['cpu'].get('brand_raw', info['machine'])}){memory} and "
        f"{info['system']}, with Python {info['python_version']}, {libraries}."
    )


def paragraph(text):
    return textwrap.fill(text, 120, break_on_hyphens=False)


def fill(page, *blocks):
    """Replaces what stands between the page's two markers."""
    markers = r"(?s)(<!-- bench/report.py: start -->\n).*(<!-- bench/report.py: end -->)"
    content = "\n\n".join(blocks)
    text, count = re.subn(markers, lambda match: f"{match[1]}\n{content}\n\n{match[2]}", page.read_text("utf-8"))
    if not count:
        raise SystemExit(f"{page} has lost the markers between which its figures go")
    page.write_text(text, "utf-8")


def publish(rows, machine_info):
    if missing := [name for name in TASKS if name not in rows]:
        raise SystemExit(f"--publish needs a full run among its files. These rows are in none: {'; '.join(missing)}")
    hardware = paragraph(machine(machine_info))
    fill(ROOT / "README.md", peers_table(rows, {name: TASKS[name] for name in HEADLINES}))
    fill(ROOT / "docs/performance.md", peers_table(rows, TASKS), hardware)
    fill(ROOT / "docs/benchmark.md", hardware, paragraph(targets_met(rows)), full_table(rows))
    draw_chart(rows, TASKS, ROOT / "docs/performance.svg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="files from --benchmark-json or --benchmark-autosave")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this image file")
    parser.add_argument("--publish", action="store_true", help="refresh the figures in README.md and docs/")
    arguments = parser.parse_args()
    runs = [json.loads(path.read_text()) for path in arguments.runs]
    rows = rows_of([run["benchmarks"] for run in runs])
    if arguments.chart:
        if not (tasks := {name: task for name, task in TASKS.items() if name in rows}):
            parser.error("these runs have none of the chart's rows")
        draw_chart(rows, tasks, arguments.chart)
    if arguments.publish:
        publish(rows, runs[0]["machine_info"])
    print(full_table(rows), targets_met(rows), sep="\n\n")


if __name__ == "__main__":
    main()
