"""Measures one contender's memory in a process of its own."""

import json
import subprocess
import sys
import threading

from fresh_process import environment
from inputs import Inputs
from memory import STATUS, reset_peak, status_bytes
from workloads import WORKLOADS

SAMPLE_SECONDS = 0.002


def measure(workload, contender):
    """How far the resident set and its anonymous part rose, in bytes. Mapped file pages count only in the first."""
    # In quick mode, one row shows that this works.
    is_wanted = workload.name == next(iter(WORKLOADS)) or not workload.inputs.quick
    if not (is_wanted and STATUS.exists()) or contender not in workload.weighed:
        return {}
    inputs = workload.inputs
    arguments = json.dumps([workload.name, contender, inputs.folder, inputs.cache_folder, inputs.quick], default=str)
    output = subprocess.check_output([sys.executable, __file__, arguments], env=environment())
    return json.loads(output.splitlines()[-1])


def run_and_measure(workload, contender):
    workload.inputs.empty_cache()
    workload.prepare(contender)
    workload.inputs.empty_cache()
    workload.before_round(contender)
    done, samples = threading.Event(), []

    def sample():  # The kernel keeps a peak for the resident set, but not for its parts.
        while not done.wait(SAMPLE_SECONDS):
            samples.append(status_bytes("RssAnon"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    reset_peak()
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
    name, contender, *settings = json.loads(sys.argv[1])
    print(json.dumps(run_and_measure(WORKLOADS[name](Inputs(*settings)), contender)))
