"""Wall time, processor time, peak memory and traffic of commands."""

import json
import subprocess
import sys
from dataclasses import dataclass

import psutil

from tests.benchmarks.extract_parts.peers import QUIET
from tests.support.processes import environment

# A child's peak memory starts at its parent's, so a bare interpreter does the starting.
_WATCHER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
for command in json.load(sys.stdin):
    if status := subprocess.call(command, stdout=subprocess.DEVNULL):
        sys.exit(status)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
kilobytes = used.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime, kilobytes / 1024)
"""


class ContenderError(Exception):
    """It failed, or delivered the wrong rows."""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float | None = None
    traffic_megabytes: float | None = None  # all that crossed loopback meanwhile


def cost_of(*commands, folder) -> Cost:
    """One after another, with `folder` as every tool's home."""
    homes = dict.fromkeys(["HOME", "BYNINE_HOME", "DLT_DATA_DIR"], str(folder))
    sent_before = _loopback_bytes()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _WATCHER],
        input=json.dumps(commands, default=str),
        capture_output=True,
        encoding="utf-8",
        cwd=folder,
        env=environment(PYTHONDONTWRITEBYTECODE="", **QUIET, **homes),
    )
    if done.returncode:
        last_words = done.stderr.strip().splitlines()[-12:]
        raise ContenderError(f"exit status {done.returncode}: {' '.join(last_words)[-900:]}")
    return Cost(*map(float, done.stdout.split()), (_loopback_bytes() - sent_before) / 1e6)


def _loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in counters.items() if name.startswith("lo"))
