"""Compares an engine's CPU time, providers included, with the floor that `floor.py` measures for the same calls.

The three figures of a row take turns, so that a slow minute of the machine falls on all of them.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import floor, workloads
from benchmarks.figures import Table
from benchmarks.usage import timed
from tests.support.cli import Workdir, program_path

APPLY, REPLAN = ("apply", "-auto-approve"), ("plan", "-detailed-exitcode")
GOAL = 1.15


class Workload(NamedTuple):
    label: str
    name: str
    size: int
    command: tuple[str, ...]
    runs: int


WORKLOADS = [
    Workload("`small`, plan without changes", "small", 0, REPLAN, runs=61),
    Workload("`flat` 1,000, apply", "flat", 1000, APPLY, runs=9),
    Workload("`flat` 1,000, plan without changes", "flat", 1000, REPLAN, runs=9),
]


def measure(engine: str, workload: Workload, module: Path) -> list[float]:
    """The medians of the floor, of the floor under terrane's settings, and of the engine."""
    workloads.write(workload.name, workload.size, module)
    work = Workdir(engine, module)
    work.run("init")
    work.run(*(APPLY if workload.command == REPLAN else ("plan",)))
    scripts = floor.record([engine, *workload.command], module, warm_up=[engine, "plan"])

    def once() -> list[float]:
        if workload.command == APPLY:
            (module / "terraform.tfstate").unlink(missing_ok=True)
        floors = [floor.replay(scripts, module, settings) for settings in (floor.PLAIN, floor.TUNED)]
        return [*floors, timed(lambda: work.run(*workload.command)).cpu]

    return list(map(median, zip(*(once() for _ in range(workload.runs)), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    engine = parser.parse_args().engine
    table = Table("floor", "Workload", "Runs", "Floor", "Tuned floor", "terrane", "Ratios")
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            plain, tuned, ours = costs = measure(engine, workload, Path(scratch))
        times, ratios = (f"{1000 * cost:,.0f} ms" for cost in costs), f"{ours / plain:.2f}x, {ours / tuned:.2f}x"
        goal = f"{GOAL}x the floor"
        table.check(workload.label, str(workload.runs), *times, ratios, goal=goal, met=ours <= GOAL * plain)
    table.finish()


if __name__ == "__main__":
    main()
