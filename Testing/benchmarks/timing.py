"""What the benchmarks of speed share. Peak memory is read from /proc, so they need Linux."""

import importlib.util
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

# The kernel's own count for a child starts from the size of its parent, so the child reports.
COMMAND = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
from emphysema_{}.cli import main
sys.exit(main())
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    processor_seconds: float = float("nan")


def load_baseline(shared, name="plain"):
    spec = importlib.util.spec_from_file_location(name, shared / "baseline" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def timed(work):
    """The seconds that `work` takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_seconds(work, repeats=5):
    work()
    return statistics.median(timed(work)[0] for _ in range(repeats))


def run_command(module, *arguments, cache=None, status=0):
    """The cost of `emphysema-llp` or `emphysema-relearn`, by default from an empty cache."""
    command = [sys.executable, "-c", COMMAND.format(module), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as empty:
        environment, before = os.environ | {"EMPHYSEMA_CACHE": str(cache or empty)}, os.times()
        seconds, done = timed(lambda: subprocess.run(command, env=environment, capture_output=True))
    if done.returncode != status:
        raise RuntimeError(done.stderr.decode())
    busy = sum(os.times()[2:4]) - sum(before[2:4])
    return Cost(seconds, int(done.stdout.split()[-1]) / 1024, busy)


def in_new_process(function, *arguments):
    """The result of a call, and the peak megabytes of a process that does nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, arguments).result()


def _with_peak(function, arguments):
    result = function(*arguments)
    return result, int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
