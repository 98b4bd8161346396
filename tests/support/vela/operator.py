"""An operator, installed by the Helm chart."""

from __future__ import annotations

import json
import os
import signal
import urllib.request
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from tests.support import ROOT
from tests.support.expectations import until
from tests.support.kubernetes import Json

from .cluster import CACHE, IMAGE, TOOLS, Cluster, Namespace


def merged(base: Json, more: Json) -> Json:
    nested = {key: merged(base[key], value) for key, value in more.items() if isinstance(base.get(key), dict)}
    return base | more | nested


class Pod:
    """A Pod that the stand-in for the kubelet runs."""

    def __init__(self, namespace: Namespace, name: str) -> None:
        self.namespace, self.name = namespace, name
        self.directory = namespace.cluster.pods / namespace.name / name

    @property
    def pid(self) -> int:
        file = self.directory / "pid"
        return int(until(f"the process of {self.name}", lambda: file.exists() and file.read_text()))

    @property
    def log(self) -> str:
        return "".join(log.read_text() for log in sorted(self.directory.glob("*.log")))

    def ended(self) -> int:
        """Gives the exit status."""

        def end() -> Any:
            statuses = self.namespace.get(f"pods/{self.name}")["status"].get("containerStatuses", [])
            return statuses and statuses[0]["state"].get("terminated")

        return int(until(f"the end of {self.name}", end)["exitCode"])

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def logged(self, message: str) -> Json:
        def entry() -> Any:
            lines = (json.loads(line) for line in self.log.splitlines(keepends=True) if line.endswith("}\n"))
            return next((line for line in lines if line["message"] == message), None)

        return dict(until(lambda: f"{message!r} in the log:\n{self.log}", entry))


class Operator:
    """The cluster has no controller for Deployments, so each Pod is made here from the Deployment's template."""

    def __init__(self, stack: ExitStack, shared: Cluster, namespace: str, values: Json) -> None:
        self.home, self.pods, self.numbers = Namespace(shared, namespace), list[Pod](), count()
        repository, tag = IMAGE.split(":")
        self.values = merged(
            {
                "image": {"repository": repository, "tag": tag},
                "leaderElection": False,
                "backend": {"namespace": ""},
                "cliConfig": Path(os.environ["TF_CLI_CONFIG_FILE"]).read_text(),
                "cacheVolume": {"persistentVolumeClaim": {"claimName": CACHE}},
                "passEnv": {"AWS_EC2_METADATA_DISABLED": "true", "GIT_ALLOW_PROTOCOL": "file:ssh"},
                "operator": {"extraArgs": ["--metrics-addr=127.0.0.1:0", "--informer-re-sync-interval=1s"]},
                **dict.fromkeys(("terraformImage", "busyboxImage", "gitImage"), TOOLS),
            },
            values,
        )
        stack.callback(self.remove)
        self.upgrade()

    def upgrade(self, **values: Any) -> None:
        self.values = merged(self.values, values)
        options = ["--install", "--create-namespace", "--skip-crds", f"--namespace={self.home.name}", "--values=-"]
        chart = ROOT / "charts/terrane"
        self.home.cluster.must("helm", "upgrade", "terrane", chart, *options, given=json.dumps(self.values))

    def start(self, leads: bool = True) -> Pod:
        spec = self.home.get("deployments/terrane")["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
        self.pods.append(pod := Pod(self.home, f"terrane-{next(self.numbers)}"))
        self.home.create(f"pods/{pod.name}", spec=spec)
        pod.logged("working" if leads else "waiting to become the leader")
        return pod

    def kill(self) -> None:
        self.pods[-1].kill()
        self.pods[-1].ended()

    def stop(self) -> None:
        os.kill(self.pods[-1].pid, signal.SIGTERM)
        assert self.pods[-1].ended() == 0, self.pods[-1].log

    def remove(self) -> None:
        for pod in self.pods:
            self.home.delete(f"pods/{pod.name}", gracePeriodSeconds=1)

    def fetch(self, path: str) -> str:
        address = self.pods[-1].logged("serving metrics and probes")["address"]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}{path}") as response:
            return str(response.read().decode())

    def runs(self, **labels: str) -> int:
        """How many runs of the latest Pod have ended."""
        lines = [line for line in self.fetch("/metrics").splitlines() if line.startswith("terrane_runs_total")]
        return sum(int(line.split()[-1]) for line in lines if all(f'{k}="{v}"' in line for k, v in labels.items()))
