"""Measures the operator on a fleet of small Configurations, in-process, beside `tofu init` and `apply`.

Both sides keep the state in the same real API server, whose own CPU time counts for neither. Providers count for both.
It fails if a goal is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks import usage, workloads
from benchmarks.figures import Table
from tests.support.cli import ORACLE, Workdir, program_path
from tests.support.expectations import until
from tests.support.vela.cluster import cluster
from tests.support.vela.operator import Operator
from tests.support.vela.world import RANDOM, World

MODULES = {"one-resource": RANDOM, "small": workloads.small(0)["main.tf"]}
SAMPLES, IDLE_SECONDS = 15, 30
WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".* (\S+)$', re.M
)


def cpu(pid: int, own: bool = True) -> float:
    """The seconds that a process, unless left out, and its children have used, be they running or ended."""
    if not own:
        return usage.process(pid).children_cpu
    seconds = 0.0
    for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(FileNotFoundError, ProcessLookupError):
            found = usage.process(other)
            seconds += (found.own_cpu + found.children_cpu) * (pid in (other, found.parent))
    return seconds


def writes(world: World) -> float:
    """By anyone. The API server renews a Lease of its own, and the operator's are only for runs."""
    metrics = b"".join(world.api.lines("GET", "/metrics")).decode()
    return sum(float(count) for kind, count in WRITES.findall(metrics) if kind != "leases")


def tofu_cpu(world: World, module: str) -> float:
    def once(number: int) -> float:
        (directory := world.file(f"tofu-{number}")).mkdir()
        settings = {
            "secret_suffix": directory.name,
            "namespace": world.name,
            "config_path": str(world.cluster.kubeconfig),
        }
        (directory / "backend.tf.json").write_text(json.dumps({"terraform": {"backend": {"kubernetes": settings}}}))
        (directory / "main.tf").write_text(module)
        tofu = Workdir(ORACLE, directory)
        return usage.timed(lambda: (tofu.run("init"), tofu.run("apply", "-auto-approve"))).cpu

    return statistics.median(map(once, range(5)))


def latency(world: World, module: str, prefix: str) -> float:
    """From the request that makes a Configuration to the event that shows it Available: the median, in seconds."""

    def once(number: int) -> float:
        version, name = world.get("configurations?limit=1")["metadata"]["resourceVersion"], f"{prefix}-{number}"
        began = time.monotonic()
        make(world, name, module)
        for event in world.api.watch(world.path("configurations"), version):
            found = event["object"]
            if (
                found["metadata"].get("name") == name
                and found.get("status", {}).get("apply", {}).get("state") == "Available"
            ):
                return time.monotonic() - began
        raise AssertionError(f"{name} did not become Available")

    return statistics.median(map(once, range(SAMPLES)))


def make(world: World, name: str, module: str) -> None:
    world.configure(name, hcl=module, writeConnectionSecretToRef={"name": name, "namespace": world.name})


def available(operator: Operator) -> int:
    found = re.search(r'terrane_configurations\{state="Available"\} (\d+)', operator.fetch("/metrics"))
    return int(found[1]) if found else 0


def fleet(table: Table, world: World, name: str, count: int, warm: list[str]) -> None:
    module = MODULES[name]
    peer, operator = tofu_cpu(world, module), world.operator(inProcess={"warmProviders": warm})
    pid = operator.pods[-1].pid
    world.configure("warm-up", hcl=module).reaches("Available")
    alone = latency(world, module, "alone")

    before, already = cpu(pid), available(operator)
    for number in range(count):
        make(world, f"fleet-{number}", module)
    for share in range(1, 11):
        goal = already + count * share // 10
        until(f"{goal} to be Available", lambda goal=goal: available(operator) >= goal, pause=1)  # type: ignore[misc]
    each = (cpu(pid) - before) / count

    time.sleep(3)
    written = writes(world)
    time.sleep(IDLE_SECONDS)
    written = writes(world) - written
    beside, memory = latency(world, module, "beside"), usage.memory_mib(pid)

    ratio = f"{each * 1000:.0f} ms; tofu {peer * 1000:,.0f} ms; {peer / each:.1f}x"
    table.check(name, "CPU for each Configuration", ratio, goal="20x", met=peer / each >= 20)
    table.check("", "Peak memory of the operator", f"{memory:.0f} MiB", goal="under 150 MiB", met=memory < 150)
    table.check("", f"API writes in {IDLE_SECONDS} idle seconds", f"{written:.0f}", goal="0", met=written == 0)
    waits = f"Until `Available`, alone and beside {count:,}", f"{alone * 1000:.0f} ms, {beside * 1000:.0f} ms"
    table.check("", *waits, goal="within 2x", met=beside <= 2 * alone)


def jobs(world: World, module: str) -> tuple[str, str]:
    pid = world.operator().pods[-1].pid
    world.configure("warm-up", hcl=module).reaches("Available")
    own, pods = cpu(pid), cpu(world.cluster.kubelet, own=False)
    seconds = latency(world, module, "job")
    own, pods = (cpu(pid) - own) / SAMPLES, (cpu(world.cluster.kubelet, own=False) - pods) / SAMPLES
    figures = f"{pods * 1000:.0f} ms, {own * 1000:.0f} ms; {seconds:.1f} s"
    return "As a Job: CPU in the Pod and in the operator; until `Available`", figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("modules", nargs="*", default=list(MODULES), help=f"of {', '.join(MODULES)}")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--cold", action="store_true", help="without --keep-warm")
    args = parser.parse_intermixed_args()
    table = Table("operator", "Module", "Measure", "Result")
    for name in args.modules:
        with tempfile.TemporaryDirectory() as top, cluster(args.engine, Path(top)) as shared:
            with (world := World(shared, "jobs", "job")).stack:
                as_a_job = jobs(world, MODULES[name])
                world.operators[0].stop()
            with (world := World(shared, "fleet", "in-process")).stack:
                fleet(table, world, name, args.count, [] if args.cold else ["local", "random", "tls"])
        table.note("", *as_a_job)
    table.finish()


if __name__ == "__main__":
    main()
