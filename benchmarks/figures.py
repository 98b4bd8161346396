"""The tables of the benchmarks: printed as they grow, and written into the page that BENCH_PAGE names, if any."""

from __future__ import annotations

import os
import re
from pathlib import Path


def page() -> Path | None:
    return Path(name) if (name := os.environ.get("BENCH_PAGE")) else None


def publish(name: str, text: str) -> None:
    """Replaces what stands between `<!-- NAME -->` and the next `<!-- end -->`."""
    if path := page():
        before, rest = path.read_text().split(opening := f"<!-- {name} -->\n")
        path.write_text(f"{before}{opening}{text}\n{rest[rest.index('<!-- end -->') :]}")


def published(name: str) -> list[list[str]]:
    """The cells of each row of that table on the page, without its headings."""
    if not (path := page()):
        return []
    lines = path.read_text().split(f"<!-- {name} -->\n")[1].split("<!-- end -->")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def machine() -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"The figures are from {len(os.sched_getaffinity(0))} cores of an {processor}, with {memory:.0f} GiB."


def cpu_ticks() -> tuple[int, int]:
    """Of the whole machine since it started: those that its host gave to others, and all."""
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    return ticks[-1], sum(ticks)


class Table:
    """What is printed has a last column for each row's goal. The page gets only the measurements."""

    def __init__(self, name: str, *headings: str) -> None:
        self.name = name
        self.lines: list[str] = []
        self.verdicts: list[bool] = []
        self.ticks = cpu_ticks()
        self._write(*headings, goal="Goal")
        self._write(*["---"] * len(headings), goal="---")

    def _write(self, *cells: str, goal: str) -> None:
        self.lines.append(f"| {' | '.join(cells)} |")
        print(f"{self.lines[-1]} {goal} |", flush=True)

    def note(self, *cells: str) -> None:
        """A row without a goal."""
        self._write(*cells, goal="")

    def check(self, *cells: str, goal: str, met: bool) -> None:
        self.verdicts.append(met)
        self._write(*cells, goal=goal if met else f"**{goal}, missed**")

    def finish(self) -> None:
        """Exits, and fails if a goal was missed."""
        stolen, passed = (now - then for now, then in zip(cpu_ticks(), self.ticks, strict=True))
        if stolen > 0.02 * passed:
            print(f"The machine's host withheld {stolen / passed:.0%} of its CPU time during these runs.")
        publish("machine", machine())
        publish(self.name, "\n".join(self.lines))
        print(f"{self.verdicts.count(True)} goals met, {self.verdicts.count(False)} missed")
        raise SystemExit(0 if self.verdicts and all(self.verdicts) else 1)
