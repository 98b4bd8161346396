"""Measures how an engine's costs grow when a workload does tenfold, and the engine's own share of them.

Memory is the peak of the engine's process alone. CPU time includes the providers, except where it is called own.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import usage, workloads
from benchmarks.figures import Table
from tests.support.cli import Mismatch, Workdir, program_path

SIZES = {"flat": 1000, "flatset": 1000, "linked": 500, "modules": 200, "spec": 1000}
COMMANDS = {"apply": ("apply", "-auto-approve"), "plan without changes": ("plan", "-detailed-exitcode")}
GROWTH, SHARE, MEMORY = 12, 0.15, 200


class Cost(NamedTuple):
    wall: float
    cpu: float
    memory: float
    own_cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s, {self.cpu:.2f} s, {self.memory:.0f} MiB"


def watch(command: list[str], directory: Path) -> Cost:
    began, peak, ended = time.perf_counter(), [0.0], threading.Event()
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL) as running:

        def sample() -> None:
            while not ended.wait(0.01):
                peak.append(usage.memory_mib(running.pid))

        (sampler := threading.Thread(target=sample)).start()
        # Until it is reaped, its own time can be told from its children's.
        os.waitid(os.P_PID, running.pid, os.WEXITED | os.WNOWAIT)
        wall, used = time.perf_counter() - began, usage.process(running.pid)
        ended.set()
        sampler.join()
    if running.returncode != 0:
        raise Mismatch(f"`{' '.join(command)}` exited with {running.returncode}")
    return Cost(wall, used.own_cpu + used.children_cpu, max(peak), used.own_cpu)


def measure(engine: str, workload: str, size: int, runs: int) -> list[Cost]:
    """The medians of each command."""

    def once() -> list[Cost]:
        with tempfile.TemporaryDirectory() as scratch:
            workloads.write(workload, size, Path(scratch))
            source = ["-spec=spec.json"] if workload == "spec" else []
            Workdir(engine, Path(scratch)).run("init", *source)
            return [watch([engine, *words, *source], Path(scratch)) for words in COMMANDS.values()]

    by_command = zip(*(once() for _ in range(runs)), strict=True)
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in by_command]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("workloads", nargs="*", default=list(SIZES), help=f"of {', '.join(SIZES)}")
    args = parser.parse_args()
    table = Table("growth", "Workload", "Wall, CPU, memory", "At ten times the size", "Result")
    for name in args.workloads:
        size = SIZES[name]
        both = measure(args.engine, name, size, runs=3), measure(args.engine, name, 10 * size, runs=1)
        for command, small, large in zip(COMMANDS, *both, strict=True):
            ratios = [after / before for before, after in zip(small[:3], large[:3], strict=True)]
            cells = f"`{name}` {size:,}, {command}", str(small), str(large), ", ".join(f"{it:.1f}x" for it in ratios)
            bounded = name == "flat"
            met = max(ratios) <= GROWTH and not (bounded and large.memory >= MEMORY)
            table.check(*cells, goal=f"{GROWTH}x" + f" and {MEMORY} MiB" * bounded, met=met)
            if bounded:
                share = small.own_cpu / small.cpu
                cells = "terrane's own CPU in that", f"{small.own_cpu:.2f} s", f"{large.own_cpu:.2f} s", f"{share:.1%}"
                table.check(*cells, goal=f"under {SHARE:.0%}", met=share < SHARE)
    table.finish()


if __name__ == "__main__":
    main()
