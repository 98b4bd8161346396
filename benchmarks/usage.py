"""What programs cost: wall time, CPU time and memory."""

from __future__ import annotations

import os
import resource
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.2f} s, {self.cpu:.2f} s"

    def ratios_to(self, other: Cost) -> tuple[float, float]:
        return self.wall / other.wall, self.cpu / other.cpu


def timed(work: Callable[[], object], runs: int = 1) -> Cost:
    """The medians of wall time, and of the CPU time of the child processes that `work` waits for."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def once() -> Cost:
        began, used = time.perf_counter(), cpu()
        work()
        return Cost(time.perf_counter() - began, cpu() - used)

    return Cost(*map(statistics.median, zip(*(once() for _ in range(runs)), strict=True)))


class Process(NamedTuple):
    parent: int
    own_cpu: float
    children_cpu: float  # Of those that it has waited for.


def process(pid: int) -> Process:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own, children = (sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") for ticks in (fields[11:13], fields[13:15]))
    return Process(int(fields[1]), own, children)


def memory_mib(pid: int, field: str = "VmHWM") -> float:
    """The peak of its resident memory, or another field of its status. It is 0 once the process has ended."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")
    return int(rest.split()[0]) / 1024 if rest else 0
