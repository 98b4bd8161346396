#!/usr/bin/env python3
"""Measures the operator on a fleet of small Configurations, in-process, beside `tofu init` and `apply`.

Both sides keep the state in the same real API server, whose own CPU time counts for neither. Providers count for both.
It fails if a goal is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import workloads
from cli import ORACLE, finish, program_path
from vela.cluster import cluster, until
from vela.operator import Operator
from vela.world import RANDOM, World

MODULES = {"one-resource": RANDOM, "small": workloads.small(0)["main.tf"]}
SAMPLES, IDLE_SECONDS = 15, 30
WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".* (\S+)$', re.M
)


def cpu(pid: int, own: bool = True) -> float:
    """The seconds that a process, unless left out, and its children have used, be they running or ended."""
    ticks = 0
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{process}/stat").read_text().rsplit(")", 1)[1].split()
            if int(process) == pid:
                ticks += sum(map(int, fields[11 if own else 13 : 15]))
            elif int(fields[1]) == pid and own:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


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
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        for command in (["init"], ["apply", "-auto-approve"]):
            subprocess.run([ORACLE, *command], cwd=directory, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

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


def fleet(world: World, module: str, count: int, warm: list[str]) -> list[bool]:
    peer, operator = tofu_cpu(world, module), world.operator(inProcess={"warmProviders": warm})
    pid = operator.pods[-1].pid
    world.configure("warm-up", hcl=module).reaches("Available")
    alone = latency(world, module, "alone")

    began, before, already = time.monotonic(), cpu(pid), available(operator)
    for number in range(count):
        make(world, f"fleet-{number}", module)
    for share in range(1, 11):
        goal = already + count * share // 10
        until(f"{goal} to be Available", lambda goal=goal: available(operator) >= goal, pause=1)  # type: ignore[misc]
    each, took = (cpu(pid) - before) / count, time.monotonic() - began

    time.sleep(3)
    written, before = writes(world), cpu(pid)
    time.sleep(IDLE_SECONDS)
    written, idle = writes(world) - written, cpu(pid) - before
    beside, memory = latency(world, module, "beside"), peak_mib(pid)

    results = {
        f"CPU per Configuration: {each * 1000:.1f} ms, tofu {peer * 1000:.0f} ms, {peer / each:.1f}x (goal 20x); "
        f"{count} took {took:.0f} s": peer / each >= 20,
        f"peak memory of the operator: {memory:.0f} MiB (goal under 150)": memory < 150,
        f"idle for {IDLE_SECONDS} s: {written:.0f} writes (goal 0), {idle:.2f} s of CPU": written == 0,
        f"until Available: {alone * 1000:.0f} ms alone, {beside * 1000:.0f} ms beside {count} (goal 2x)": beside
        <= 2 * alone,
    }
    for text, is_met in results.items():
        print("  ok  " if is_met else "  MISS", text, flush=True)
    return list(results.values())


def jobs(world: World, module: str) -> None:
    pid = world.operator().pods[-1].pid
    world.configure("warm-up", hcl=module).reaches("Available")
    own, pods = cpu(pid), cpu(world.cluster.kubelet, own=False)
    seconds = latency(world, module, "job")
    own, pods = (cpu(pid) - own) / SAMPLES, (cpu(world.cluster.kubelet, own=False) - pods) / SAMPLES
    print(f"       as a Job: {pods * 1000:.0f} ms of CPU in the Pod, {own * 1000:.0f} ms in the operator, ", end="")
    print(f"{seconds:.1f} s until Available, without scheduling or starting a container", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("modules", nargs="*", default=list(MODULES), help=f"of {', '.join(MODULES)}")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--cold", action="store_true", help="without --keep-warm")
    args = parser.parse_intermixed_args()
    results = []
    for name in args.modules:
        print(name, flush=True)
        with cluster(args.engine) as shared:
            with (world := World(shared, "jobs", "job")).stack:
                jobs(world, MODULES[name])
                world.operators[0].stop()
            with (world := World(shared, "fleet", "in-process")).stack:
                results += fleet(world, MODULES[name], args.count, [] if args.cold else ["local", "random", "tls"])
    finish(results.count(True), results.count(False))


if __name__ == "__main__":
    main()
