#!/usr/bin/env python3
"""Measures the SDK: the time to compile the GKE crate, and the example's preview beside OpenTofu's plan of gke.tf.

The previews run against the stand-in for GKE. Each program gets one untimed run first, so caches on disk are warm.
"""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cli import Workdir, finish, program_path

ROOT = Path(__file__).parents[1]
COMPILE_SECONDS = 5
PREVIEW_RATIO = 4


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Wall time, and the CPU time of child processes."""

    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began, used = time.perf_counter(), cpu()
    work()
    return time.perf_counter() - began, cpu() - used


def compiles_quickly(runs: int) -> bool:
    """A debug build from nothing but its dependencies, in a target directory of its own."""
    target = str(ROOT / ".cache/sdk-speed")
    environment = os.environ | {"CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target, "CARGO_INCREMENTAL": "0"}

    def cargo(*args: str) -> str:
        command = ["cargo", *args, "--frozen", "--quiet", "--package", "terrane-gke"]
        return subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    def again() -> float:
        cargo("clean")
        return timed(lambda: cargo("build"))[1]

    cargo("build")
    seconds = statistics.median(again() for _ in range(runs))
    heavy = {"tonic", "kube"} & set(cargo("tree", "--prefix=none").split())
    print(f"terrane-gke compiles in {seconds:.1f} s of CPU, goal {COMPILE_SECONDS} s; it needs {heavy or 'no engine'}")
    return seconds < COMPILE_SECONDS and not heavy


@contextmanager
def stand_in() -> Iterator[str]:
    with subprocess.Popen([sys.executable, ROOT / "tests/gke/gke_api.py"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def previews(program: str, words: tuple[str, str], runs: int) -> dict[str, tuple[float, float]]:
    """Median wall and CPU time before anything exists, and with no changes. `words` are its plan and its apply."""
    plan, apply = words
    with tempfile.TemporaryDirectory() as scratch, stand_in() as api:
        work = Workdir(program, Path(scratch))
        os.environ.update(TF_VAR_api=api, HTTPS_PROXY=api, NO_PROXY="", no_proxy="")
        if plan == "plan":
            shutil.copy(ROOT / "tests/gke/gke.tf", scratch)
            work.run("init")

        def median(*args: str) -> tuple[float, float]:
            work.run(*args)
            walls, cpus = zip(*(timed(lambda: work.run(*args)) for _ in range(runs)), strict=True)
            return statistics.median(walls), statistics.median(cpus)

        before = median(plan)
        work.run(apply, "-auto-approve")
        return {"nothing created": before, "no changes": median(plan, "-detailed-exitcode")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=program_path, help="the built example-gke")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    verdicts = [compiles_quickly(args.runs)]
    theirs, ours = previews("tofu", ("plan", "apply"), args.runs), previews(args.example, ("preview", "up"), args.runs)
    for row, (wall, cpu) in ours.items():
        peer_wall, peer_cpu = theirs[row]
        verdicts.append(min(peer_wall / wall, peer_cpu / cpu) >= PREVIEW_RATIO)
        print(
            f"preview, {row}: tofu {peer_wall:.2f} s wall, {peer_cpu:.2f} s CPU; example {wall:.2f}, {cpu:.2f};"
            f" {peer_wall / wall:.1f}x and {peer_cpu / cpu:.1f}x, goal {PREVIEW_RATIO}x"
        )
    finish(sum(verdicts), verdicts.count(False))


if __name__ == "__main__":
    main()
