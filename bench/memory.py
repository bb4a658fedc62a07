"""What Linux says about this process's memory. Other systems get no figures."""

from pathlib import Path

STATUS = Path("/proc/self/status")


def status_bytes(field, status=STATUS):
    line = next(line for line in status.read_text().splitlines() if line.startswith(f"{field}:"))
    return int(line.split()[1]) * 1024


def reset_peak():
    """Makes VmHWM start again from the present resident set."""
    if STATUS.exists():
        Path("/proc/self/clear_refs").write_text("5")
