"""Compares the CPU time of a reconcile with no changes with that of `tofu init` and `tofu apply` on the same module.

Both sides include their providers, and leave out the servers. OpenTofu gets the module, the values and the state that
the operator used, in a new directory each time, as in a new Pod. It installs from a local mirror, and is not charged
for a Pod's start or for saving its state in a ConfigMap. The operator's side is all that its process does meanwhile.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks import usage
from benchmarks.figures import Table
from tests.support.cli import ORACLE, Workdir, program_path
from tests.support.gardener.openstack import start_openstack
from tests.support.gardener.seed import SSH_KEY, WORKERS, Operator, Seed, Shoot
from tests.support.gardener.testbed import DOMAIN, REGION, Project

GOAL = 5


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

    def reconcile() -> None:
        (tofu := Workdir(ORACLE, directory)).run("init")
        said = tofu.run("apply", "-auto-approve", "-parallelism=4")
        assert "0 added, 0 changed, 0 destroyed" in said, said

    return usage.timed(reconcile).cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("--runs", type=int, default=10)
    args = parser.parse_args()
    with ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        seed, testbed = Seed.start(stack, top / "seed", args.engine), start_openstack(stack, top / "openstack")
        operator, shoot = Operator(stack, seed, "shoot"), Shoot(seed, Project(stack, testbed, "speed"))
        shoot.create()
        cloud = shoot.project.contents()

        before = usage.process(operator.process.pid)
        for _ in range(args.runs):
            shoot.reconcile()
        after = usage.process(operator.process.pid)
        ours = (after.own_cpu + after.children_cpu - before.own_cpu - before.children_cpu) / args.runs
        theirs = sum(tofus_cpu(shoot, top / f"tofu-{run}") for run in range(args.runs)) / args.runs
        assert shoot.project.contents() == cloud
    table = Table("gardener", "Measure", "`tofu init` and `apply`", "terrane", "Ratio")
    cells = f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}x"
    measure = f"CPU of a reconcile without changes, mean of {args.runs}"
    table.check(measure, *cells, goal=f"{GOAL}x", met=theirs >= GOAL * ours)
    table.finish()


if __name__ == "__main__":
    main()
