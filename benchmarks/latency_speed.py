"""Times an engine against a cloud that takes time to answer, beside the faster of OpenTofu and Terraform.

The provider is the real aws one. The cloud is a stand-in for its parameter store, or moto for the public modules.
Options are the defaults, but for -minimal-refresh in its row. docs/performance.md says what each row is and checks.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import shutil
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from benchmarks import figures
from benchmarks.usage import timed
from tests.support import ROOT, relays
from tests.support.cli import Mismatch, Workdir, expect_same, program_path
from tests.support.clouds import moto
from tests.support.parameters import chain_among, layers, provider, service
from tests.support.stand_ins.parameter_store import READ, ParameterStore, parameter_store
from tests.support.web import DIRECT

DELAY = 0.15
APPLY, REPLAN = ("apply", "-auto-approve", "-input=false"), ("plan", "-input=false", "-detailed-exitcode")


class Result(NamedTuple):
    command: str
    theirs: float
    ours: float
    remark: str = ""
    goal: str = ""
    met: bool = False


@dataclass
class Bench:
    """The programs, which take turns in one directory."""

    engine: str
    peers: list[str]
    path: Path

    def ready(self, program: str) -> Workdir:
        work = Workdir(program, self.path)
        work.run("init", "-input=false")
        return work

    def write(self, store: ParameterStore, resources: str) -> None:
        (self.path / "main.tf").write_text(provider(store.url) + resources)


def seconds(work: Workdir, *command: str) -> float:
    return timed(lambda: work.run(*command)).wall


def expect_all_read(work: Workdir, store: ParameterStore) -> None:
    if (read := set(store.names(READ))) != store.values.keys():
        raise Mismatch(f"{Path(work.program).name} read {len(read)} of {len(store.values)} objects")


def layered(bench: Bench, depth: int, width: int, goal: float, rate: float = math.inf) -> Result:
    def replan(program: str) -> tuple[float, float]:
        """The seconds that a plan takes, and the share of its requests that are refused."""
        work = bench.ready(program)
        store.calls.clear()
        took = seconds(work, *REPLAN)
        expect_all_read(work, store)
        return took, store.refused() / len(store.calls)

    with parameter_store() as store:
        bench.write(store, layers(depth, width))
        bench.ready(bench.engine).run(*APPLY)
        store.delay, store.rate = DELAY, rate
        ours, refused = replan(bench.engine)
        times, shares = zip(*map(replan, bench.peers), strict=True)
        store.delay, store.rate = 0, math.inf
        store.values[f"/{depth - 1}/0"] = "changed by hand"
        if bench.ready(bench.engine).attempt(*REPLAN).returncode != 2:
            raise Mismatch("a change outside the engine went unnoticed")
    theirs, allowed = min(times), max(*shares, 0.05)
    of_peers = " and ".join(f"{share:.1%}" for share in shares)
    remark = f"Refused: {refused:.1%}; of the peers' requests {of_peers}" if rate < math.inf else ""
    met = theirs / ours >= goal and refused <= allowed
    return Result("plan without changes", theirs, ours, remark, f"{goal}x, at most {allowed:.1%} refused", met)


def adapt_eks(module: Path, kms: Path) -> None:
    """Gives terraform-aws-eks the module that it would download, and has it ignore what moto drops or makes up."""
    shutil.copytree(kms, module / "kms", ignore=shutil.ignore_patterns(".git"))
    main = module / "main.tf"
    main.write_text(re.sub(r'"terraform-aws-modules/kms/aws"\n *version .*', '"./kms"', main.read_text()))
    for directory, kind, ignored in (
        (".", "aws_eks_cluster", "access_config, bootstrap_self_managed_addons"),
        ("modules/eks-managed-node-group", "aws_eks_node_group", "remote_access, update_config"),
    ):
        override = f'resource "{kind}" "this" {{\n  lifecycle {{ ignore_changes = [{ignored}] }}\n}}\n'
        (module / directory / "moto_override.tf").write_text(override)


def public_module(bench: Bench, root: Path, checkout: Path, kms: Path | None = None) -> Result:
    shutil.copy(root, bench.path)
    shutil.copytree(checkout, bench.path / "module", ignore=shutil.ignore_patterns(".git"))
    if kms:
        adapt_eks(bench.path / "module", kms)
    line = relays.Line()
    with moto() as url, relays.listen(line.to(urlsplit(url).port or 80)) as port:
        with DIRECT.open(urllib.request.Request(url, headers={"Connection": "keep-alive"})) as answer:
            if answer.headers["Connection"] != "close":
                raise Mismatch("moto keeps connections open, so the delay of a connection is not that of a request")
        (bench.path / "terraform.tfvars.json").write_text(json.dumps({"endpoint": f"http://127.0.0.1:{port}"}))
        bench.ready(bench.engine).run(*APPLY)
        line.delay = DELAY
        ours, *times = (seconds(bench.ready(program), *REPLAN) for program in (bench.engine, *bench.peers))
    return Result("plan without changes", min(times), ours)


def one_change(bench: Bench, goal: float) -> Result:
    def plan(program: str, *options: str) -> float:
        work, printed = bench.ready(program), []
        store.calls.clear()
        took = timed(lambda: printed.append(work.run("plan", "-input=false", *options))).wall
        changes = re.findall(r"^ *# (\S+ (?:will|must) be .*)|^(Plan: .*)", printed[0], re.MULTILINE)
        expected = [
            f"aws_ssm_parameter.{changed}_app will be updated in-place",
            "Plan: 0 to add, 1 to change, 0 to destroy.",
        ]
        expect_same(f"the plan of {Path(program).name}", expected, list(map("".join, changes)))
        if not options:
            expect_all_read(work, store)
        return took

    names, changed = [f"service{number}" for number in range(200)], "service100"
    with parameter_store() as store:
        bench.write(store, "".join(map(service, names)))
        bench.ready(bench.engine).run(*APPLY)
        bench.write(store, "".join(service(name, 2 if name == changed else 1) for name in names))
        store.delay = DELAY
        ours = plan(bench.engine, "-minimal-refresh")
        if f"/{changed}_app" not in store.names(READ):
            raise Mismatch("the object that changes was not read")
        remark = f"{len(set(store.names(READ)))} of {len(store.values):,} objects read"
        theirs = min(map(plan, bench.peers))
    return Result("plan with `-minimal-refresh`", theirs, ours, remark, f"{goal}x", theirs / ours >= goal)


def chain(bench: Bench, length: int, others: int, goal: float) -> Result:
    def apply(program: str, others: int) -> float:
        for file in bench.path.glob("terraform.tfstate*"):
            file.unlink()
        store.values.clear()
        bench.write(store, chain_among(length, others))
        took = seconds(bench.ready(program), *APPLY)
        expect_same(f"the objects that {Path(program).name} created", length + others, len(store.values))
        return took

    with parameter_store() as store:
        apply(bench.engine, 0)  # Warms the caches, as the first apply does in the other rows.
        store.delay = DELAY
        alone, ours = apply(bench.engine, 0), apply(bench.engine, others)
        theirs = min(apply(peer, others) for peer in bench.peers)
    remark = f"{ours / alone - 1:+.0%} on the chain alone, {alone:.1f} s"
    return Result("apply", theirs, ours, remark, f"{goal:+.0%} on the chain alone", ours / alone - 1 <= goal)


def rows(vpc: Path | None, eks: Path | None, kms: Path | None) -> dict[str, Callable[[Bench], Result]]:
    found: dict[str, Callable[[Bench], Result]] = {
        "deep": partial(layered, depth=30, width=3, goal=12),
        "wide": partial(layered, depth=2, width=400, goal=10),
        "throttled": partial(layered, depth=2, width=100, goal=1, rate=40),
    }
    if vpc:
        found["terraform-aws-vpc"] = partial(public_module, root=ROOT / "tests/modules/roots/aws-vpc.tf", checkout=vpc)
    if eks:
        found["terraform-aws-eks"] = partial(public_module, root=ROOT / "benchmarks/aws-eks.tf", checkout=eks, kms=kms)
    # Nine places get through the 200 in 23 turns, before the chain has had its 30.
    return found | {
        "one-change": partial(one_change, goal=20),
        "chain": partial(chain, length=30, others=200, goal=0.15),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("rows", nargs="*", help="default: all")
    parser.add_argument("--peer", action="append", help="default: tofu and terraform")
    parser.add_argument("--vpc", type=Path, help="a checkout of terraform-aws-vpc, without which its row is left out")
    parser.add_argument("--eks", type=Path, help="a checkout of terraform-aws-eks, without which its row is left out")
    parser.add_argument("--kms", type=Path, help="a checkout of terraform-aws-kms, which terraform-aws-eks calls")
    args = parser.parse_intermixed_args()
    if args.eks and not args.kms:
        parser.error(
            "terraform-aws-eks calls terraform-aws-kms: name a checkout of that with --kms, or KMS=DIR for make"
        )
    known = rows(args.vpc, args.eks, args.kms)
    if unknown := [name for name in args.rows if name not in known]:
        parser.error(f"no row {unknown[0]}: with these checkouts there are {', '.join(known)}")
    os.environ["MOTO_IAM_LOAD_MANAGED_POLICIES"] = "true"  # terraform-aws-eks attaches some.
    table = figures.Table("latency", "Workload", "Peer", "terrane", "Ratio", "Remark")
    for name in args.rows or known:
        with tempfile.TemporaryDirectory() as scratch:
            it = known[name](Bench(args.engine, args.peer or ["tofu", "terraform"], Path(scratch)))
        cells = (
            f"`{name}`, {it.command}",
            f"{it.theirs:.1f} s",
            f"{it.ours:.1f} s",
            f"{it.theirs / it.ours:.1f}x",
            it.remark,
        )
        if it.goal:
            table.check(*cells, goal=it.goal, met=it.met)
        else:
            table.note(*cells)
    table.finish()


if __name__ == "__main__":
    main()
