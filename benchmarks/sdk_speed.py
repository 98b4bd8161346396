"""Measures the SDK: the time to compile the GKE crate, and the example's preview beside OpenTofu's plan of gke.tf.

The previews run against the stand-in for GKE. Each program gets one untimed run first, so caches on disk are warm.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.figures import Table
from benchmarks.usage import Cost, timed
from tests.support import ROOT
from tests.support.cli import Workdir, program_path
from tests.support.clouds import gke, through_proxy

COMPILE_SECONDS = 5
PREVIEW_RATIO = 4


def compilation(table: Table, runs: int) -> None:
    """A debug build from nothing but its dependencies, in a target directory of its own."""
    target = str(ROOT / ".cache/sdk-speed")
    environment = os.environ | {"CARGO_TARGET_DIR": target, "CARGO_BUILD_BUILD_DIR": target, "CARGO_INCREMENTAL": "0"}

    def cargo(*args: str) -> str:
        command = ["cargo", *args, "--frozen", "--quiet", "--package", "terrane-gke"]
        return subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    def again() -> float:
        cargo("clean")
        return timed(lambda: cargo("build")).cpu

    cargo("build")
    seconds = statistics.median(again() for _ in range(runs))
    heavy = {"tonic", "kube"} & set(cargo("tree", "--prefix=none").split())
    cells = "Compiling the GKE crate", "", f"{seconds:.1f} s of CPU", f"It needs {heavy or 'no engine'}"
    table.check(*cells, goal=f"under {COMPILE_SECONDS} s", met=seconds < COMPILE_SECONDS and not heavy)


def previews(program: str, words: tuple[str, str], runs: int) -> dict[str, Cost]:
    """Median wall and CPU time before anything exists, and with no changes. `words` are its plan and its apply."""
    plan, apply = words
    with tempfile.TemporaryDirectory() as scratch, gke() as api:
        work = Workdir(program, Path(scratch))
        os.environ.update(through_proxy(api), TF_VAR_api=api)
        if plan == "plan":
            shutil.copy(ROOT / "tests/gke/gke.tf", scratch)
            work.run("init")

        def median(*args: str) -> Cost:
            work.run(*args)
            return timed(lambda: work.run(*args), runs)

        before = median(plan)
        work.run(apply, "-auto-approve")
        return {"nothing created": before, "no changes": median(plan, "-detailed-exitcode")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=program_path, help="the built example-gke")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    table = Table("sdk", "Measure", "`tofu plan`: wall, CPU", "terrane", "Result")
    compilation(table, args.runs)
    theirs, ours = previews("tofu", ("plan", "apply"), args.runs), previews(args.example, ("preview", "up"), args.runs)
    for row, cost in ours.items():
        ratios = theirs[row].ratios_to(cost)
        cells = f"`preview`, {row}", str(theirs[row]), str(cost), "{:.1f}x, {:.1f}x".format(*ratios)
        table.check(*cells, goal=f"{PREVIEW_RATIO}x", met=min(ratios) >= PREVIEW_RATIO)
    table.finish()


if __name__ == "__main__":
    main()
