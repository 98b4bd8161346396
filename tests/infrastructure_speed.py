#!/usr/bin/env python3
"""Compares the CPU time of a reconcile with no changes with that of `tofu init` and `tofu apply` on the same module.

Both sides include their providers, and leave out the servers. OpenTofu gets the module, the values and the state that
the operator used, in a new directory each time, as in a new Pod. It installs from a local mirror, and is not charged
for a Pod's start or for saving its state in a ConfigMap. The operator's side is all that its process does meanwhile.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from cli import finish, program_path
from gardener.seed import SSH_KEY, WORKERS, Operator, Seed, Shoot
from gardener.testbed import DOMAIN, REGION, Project, Testbed

GOAL = 5


def cpu_of(pid: int) -> list[float]:
    """Of a process that is running, and then of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return [sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") for ticks in (fields[11:13], fields[13:15])]


def tofus_cpu(shoot: Shoot, directory: Path) -> float:
    project = shoot.project
    values = dict.fromkeys(("floating_subnet", "floating_subnet_id", "router_id", "network_id"), None)
    settings = values | {"auth_url": project.testbed.auth_url, "region": REGION, "name": shoot.name, "workers": WORKERS}
    login = {
        "DOMAIN_NAME": DOMAIN,
        "TENANT_NAME": project.name,
        "USER_NAME": project.name,
        "PASSWORD": project.password,
    }
    rest = {"floating_pool": "public", "dns_servers": shoot.profile["dnsServers"], "ssh_public_key": SSH_KEY}
    unset = {"profile_ca_cert": "", "chosen_floating_subnet": ""}
    off = dict.fromkeys(("insecure", "use_snat", "share_network"), False)
    files = shoot.api.call("GET", f"{shoot.core}/configmaps/a.infra.tf-config")["data"]
    files["terraform.tfvars.json"] = json.dumps({**settings, **login, **rest, **unset, **off})
    files["terraform.tfstate"] = shoot.live_state().replace("registry.terraform.io", "registry.opentofu.org")
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)

    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in (["init"], ["apply", "-auto-approve", "-parallelism=4"]):
        said = subprocess.check_output(["tofu", *command, "-no-color", "-input=false"], cwd=directory, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert "0 added, 0 changed, 0 destroyed" in said, said
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_args()
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        seed, testbed = Seed(stack, top / "seed", args.engine), Testbed(stack, top / "openstack")
        operator, shoot = Operator(stack, seed, "shoot"), Shoot(seed, Project(testbed, "speed"))
        shoot.create()
        cloud = shoot.project.contents()

        before = cpu_of(operator.process.pid)
        for _ in range(args.runs):
            shoot.reconcile()
        own, providers = ((b - a) / args.runs for a, b in zip(before, cpu_of(operator.process.pid), strict=True))
        theirs = sum(tofus_cpu(shoot, top / f"tofu-{run}") for run in range(args.runs)) / args.runs
        assert shoot.project.contents() == cloud
    ratio = theirs / (own + providers)
    ours = f"operator {own:.3f} s and its providers {providers:.3f} s"
    print(f"No changes, CPU, mean of {args.runs}: tofu {theirs:.2f} s; {ours}; {ratio:.1f}x, goal {GOAL}x")
    finish(int(ratio >= GOAL), int(ratio < GOAL))


if __name__ == "__main__":
    main()
