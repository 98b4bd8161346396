"""Times an engine beside OpenTofu and Terraform, in one run, and compares it with the faster of them.

A row passes when wall time and CPU time (providers included) both reach its ratio. Each program gets one untimed plan
or apply first, so caches on disk are warm.

A first run is `init` and `plan` with a lock file, but without `.terraform` or any cache. Its goal is in wall time
alone, as it puts the second core to work. A restored one has a new copy of an earlier job's plugin cache, and another
home directory and other variables than that job. With a key, both jobs have `TERRANE_CACHE_KEY`, and their variables
differ only in their values, as in two runs of one workflow.
"""

from __future__ import annotations

import argparse
import json
import os
import secrets
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import chart, figures, workloads
from benchmarks.usage import Cost, timed
from tests.support import ROOT
from tests.support.cli import Workdir, program_path
from tests.support.clouds import moto

PLAN, APPLY, REPLAN, FIRST = "plan", "apply", "plan without changes", "first run"
RESTORED, SIGNED = "first run, restored", "first run, restored with a key"
COMMANDS = {PLAN: ("plan",), APPLY: ("apply", "-auto-approve"), REPLAN: ("plan", "-detailed-exitcode")}


class Workload(NamedTuple):
    name: str
    size: int
    goals: dict[str, float | None]  # By command, in the order in which they run.
    runs: int = 3  # Of the plans. An apply and a first run can happen only once.


WORKLOADS = [
    Workload("small", 0, {REPLAN: 10, FIRST: None}, runs=9),
    Workload("aws", 0, {REPLAN: 15, FIRST: 3, RESTORED: 6, SIGNED: 6}),
    Workload("linked", 500, {PLAN: 8}, runs=1),
    Workload("flat", 1000, {APPLY: 6, REPLAN: 4}),
    Workload("modules", 200, {APPLY: 5}),
    Workload("terraform-aws-vpc", 0, {REPLAN: 10}),
]


def first_run(work: Workdir, home: Path, variables: dict[str, str]) -> Cost:
    shutil.rmtree(work.path / ".terraform")
    home.mkdir()
    job = Workdir(work.program, work.path, {"HOME": str(home), "TERRANE_CACHE_DIR": str(home / "cache")} | variables)
    return timed(lambda: (job.run("init"), job.run(*COMMANDS[REPLAN])))


def restored_run(work: Workdir, is_signed: bool) -> Cost:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        saved, restored = scratch / "saved", scratch / "restored"
        # From a local mirror the programs only make links, so the providers are put where downloads would leave them.
        shutil.copytree(work.path / ".terraform/providers", saved)
        shared = {"TERRANE_CACHE_KEY": secrets.token_hex(32)} if is_signed else {}
        first_run(work, scratch / "earlier", shared | {"TF_PLUGIN_CACHE_DIR": str(saved), "CI_JOB": "1"})
        shutil.copytree(saved, restored, copy_function=shutil.copy)
        os.sync()
        variables = {"TF_PLUGIN_CACHE_DIR": str(restored), "CI_JOB": "2"} | (shared or {"CI_PULL_REQUEST": "7"})
        cost = first_run(work, scratch / "later", variables)
    # Its links led into the cache that is now gone.
    shutil.rmtree(work.path / ".terraform")
    work.run("init")
    return cost


def measure(program: str, workload: Workload, vpc: Path | None) -> dict[str, Cost]:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work, os.environ["TERRANE_CACHE_DIR"] = Workdir(program, scratch / "work"), str(scratch / "cache")
        if vpc and workload.name == "terraform-aws-vpc":
            shutil.copytree(vpc, work.path / "module", ignore=shutil.ignore_patterns(".git"))
            shutil.copy(ROOT / "tests/modules/roots/aws-vpc.tf", work.path)
        else:
            workloads.write(workload.name, workload.size, work.path)
        if "aws" in workload.name:
            (work.path / "terraform.tfvars.json").write_text(json.dumps({"endpoint": stack.enter_context(moto())}))
        work.run("init")
        work.run(*COMMANDS[APPLY if next(iter(workload.goals)) == REPLAN else PLAN])

        def cost(command: str) -> Cost:
            if command == FIRST:
                return first_run(work, scratch / "home", {})
            if command in (RESTORED, SIGNED):
                return restored_run(work, command == SIGNED)
            return timed(lambda: work.run(*COMMANDS[command]), 1 if command == APPLY else workload.runs)

        return {command: cost(command) for command in workload.goals}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--peer", action="append", help="default: tofu and terraform")
    parser.add_argument("--vpc", type=Path, help="a checkout of terraform-aws-vpc, without which its row is left out")
    args = parser.parse_intermixed_args()
    chosen = [it for it in WORKLOADS if it.name in (args.workloads or [it.name]) and (args.vpc or "vpc" not in it.name)]
    table, bars = figures.Table("modules", "Workload", "Runs", "Peer: wall, CPU", "terrane: wall, CPU", "Ratios"), []
    for workload in chosen:
        peers = [measure(peer, workload, args.vpc) for peer in args.peer or ("tofu", "terraform")]
        for command, ours in measure(args.engine, workload, args.vpc).items():
            best = Cost(*map(min, zip(*(peer[command] for peer in peers), strict=True)))
            ratios, goal = best.ratios_to(ours), workload.goals[command]
            label = f"`{workload.name}`{f' {workload.size:,}' if workload.size else ''}, {command}"
            runs = workload.runs if command in (PLAN, REPLAN) else 1
            cells = label, str(runs), str(best), str(ours), "{:.1f}x, {:.1f}x".format(*ratios)
            if goal is None:
                table.note(*cells)
            else:
                table.check(*cells, goal=f"{goal}x", met=(min(ratios) if command in COMMANDS else ratios[0]) >= goal)
                bars.append(chart.Row(label.replace("`", ""), ratios))
    if page := figures.page():
        page.with_name("speed.svg").write_text(chart.svg(bars))
    table.finish()


if __name__ == "__main__":
    main()
