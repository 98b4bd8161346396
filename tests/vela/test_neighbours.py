"""What one tenant's run does is no concern of the operator's probes, its leadership or other tenants."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import urllib.request
from typing import Any

from tests.support import ROOT
from tests.support.expectations import until
from tests.support.vela.cluster import Namespace
from tests.support.vela.operator import Pod
from tests.support.vela.world import RANDOM

from .executors import by_both, in_process

NOTE = "app.terraform.io/lock-info"


def changes(namespace: Namespace, lease: str) -> None:
    """Waits until the holder of `lease` renews it."""
    before = namespace.get(f"leases/{lease}")
    holder, version = before["spec"]["holderIdentity"], before["metadata"]["resourceVersion"]
    until(f"{lease} to be renewed", lambda: namespace.get(f"leases/{lease}")["metadata"]["resourceVersion"] != version)
    assert namespace.get(f"leases/{lease}")["spec"]["holderIdentity"] == holder


@by_both
def test_a_run_that_never_yields_holds_up_nothing_else(world):
    """A lock file that is a pipe stands in for a computation without end: the run's thread blocks in reading it."""
    operator, lock = world.operator(leaderElection=True), "lock-tfstate-default-busy"
    world.create(f"leases/{lock}", {"annotations": {NOTE: json.dumps({"ID": "test"})}}, spec={"holderIdentity": "test"})
    busy = world.configure("busy", hcl=RANDOM)
    pod: Pod = world.pod_of("busy-apply") if world.executor == "job" else operator.pods[-1]
    module = until("the run's files", lambda: next(pod.directory.glob("volumes/work/*/source/main.tf"), None))
    os.mkfifo(pipe := module.with_name(".terraform.lock.hcl"))
    world.patch(f"leases/{lock}", spec={"holderIdentity": None})

    def opened() -> int | None:
        try:
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return None

    with open(until("the run to read the pipe", opened), "wb"):
        changes(world, lock)
        changes(operator.home, operator.home.names("leases")[0])
        assert operator.fetch("/healthz") == "ok"
        world.configure("other", world.namespace("-other"), hcl=RANDOM).reaches("Available")
        assert busy.status["apply"]["state"] == "ProvisioningAndChecking"
        pipe.unlink()
    busy.reaches("Available")


@in_process
def test_probes_answer_by_both_versions_of_ip(world):
    operator = world.operator(operator={"extraArgs": ["--metrics-addr=:0"]})
    port = operator.pods[-1].logged("serving metrics and probes")["address"].rpartition(":")[2]
    hosts = ["127.0.0.1"]
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        hosts.append("[::1]")
    except OSError:
        print("this host has no IPv6, so the probes are asked by IPv4 alone")
    for host in hosts:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{host}:{port}/healthz") as it:
            assert it.read() == b"ok"


@in_process
def test_the_chart_asks_for_the_memory_of_the_providers_that_run_inside_the_operator(world):
    def resources(**values: Any) -> Any:
        helm = ["helm", "template", str(ROOT / "charts/terrane"), "--show-only=templates/deployment.yaml", "--values=-"]
        lines = subprocess.check_output(helm, input=json.dumps(values), text=True).splitlines()
        return json.loads(next(line for line in lines if "resources: " in line).split(": ", 1)[1])

    with_aws = {"executor": "in-process", "inProcess": {"allowedProviders": ["aws"]}}
    assert resources() == {"requests": {"cpu": "100m", "memory": "128Mi"}}
    assert resources(**with_aws) == {"requests": {"cpu": "100m", "memory": "1Gi"}}
    limited = {"limits": {"memory": "900Mi"}}
    assert resources(**with_aws, operator={"resources": limited}) == limited | {"requests": {"cpu": "100m"}}
