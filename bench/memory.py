"""Measures one contender's memory in a process of its own. It reads /proc, so other systems get no figures."""

import json
import subprocess
import sys
import threading
from pathlib import Path

STATUS = Path("/proc/self/status")
SAMPLE_SECONDS = 0.002


def status_bytes(field, status=STATUS):
    line = next(line for line in status.read_text().splitlines() if line.startswith(f"{field}:"))
    return int(line.split()[1]) * 1024


def measure(workload, contender):
    """How far the resident set and its anonymous part rose, in bytes. Mapped file pages count only in the first."""
    if not STATUS.exists() or contender in workload.runs_elsewhere:
        return {}
    arguments = json.dumps([sys.path, workload.name, contender, str(workload.inputs.folder), workload.inputs.quick])
    return json.loads(subprocess.check_output([sys.executable, __file__, arguments]).splitlines()[-1])


def run_and_measure(workload, contender):
    workload.prepare(contender)
    workload.before_round(contender)
    done, samples = threading.Event(), []

    def sample():  # The kernel keeps a peak for the resident set, but not for its parts.
        while not done.wait(SAMPLE_SECONDS):
            samples.append(status_bytes("RssAnon"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    Path("/proc/self/clear_refs").write_text("5")
    resident, anonymous = status_bytes("VmRSS"), status_bytes("RssAnon")
    result = getattr(workload, f"run_{contender}")()
    samples.append(status_bytes("RssAnon"))
    figures = {"resident": status_bytes("VmHWM") - resident, "anonymous": max(samples) - anonymous}
    done.set()
    sampler.join()
    del result
    figures["anonymous"] = max(figures["anonymous"], workload.worker_memory)
    workload.finish()
    return figures


if __name__ == "__main__":
    sys.path[:], name, contender, folder, quick = json.loads(sys.argv[1])
    from inputs import Inputs
    from workloads import WORKLOADS

    print(json.dumps(run_and_measure(WORKLOADS[name](Inputs(folder, quick)), contender)))
