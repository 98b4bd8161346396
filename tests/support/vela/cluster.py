"""A real control plane, with a stand-in for its kubelet."""

from __future__ import annotations

import base64
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tests.support import ROOT
from tests.support.expectations import until
from tests.support.kubernetes import POD_RUNNER, Api, ApiError, Json, control_plane

IMAGE, TOOLS, CACHE = "terrane:test", "tools:test", "cache"
GROUPS = {
    "configurations": "terraform.core.oam.dev/v1beta2",
    "providers": "terraform.core.oam.dev/v1beta1",
    "jobs": "batch/v1",
    "leases": "coordination.k8s.io/v1",
    "deployments": "apps/v1",
    "roles": "rbac.authorization.k8s.io/v1",
    "rolebindings": "rbac.authorization.k8s.io/v1",
    "clusterroles": "rbac.authorization.k8s.io/v1",
    "clusterrolebindings": "rbac.authorization.k8s.io/v1",
}


class Cluster:
    def __init__(self, directory: Path, program: str) -> None:
        self.directory, self.program = directory, program
        self.kubeconfig, self.pods = directory / "kubeconfig", directory / "pods"
        self.api = Api(self.kubeconfig)
        # The process id of its stand-in, in the process that has started it.
        self.kubelet = 0

    def run(self, *command: str | Path, given: str | None = None) -> subprocess.CompletedProcess[str]:
        """Runs kubectl or helm as the administrator."""
        env = os.environ | {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.directory)}
        return subprocess.run(command, input=given, env=env, text=True, capture_output=True)

    def must(self, *command: str | Path, given: str | None = None) -> str:
        done = self.run(*command, given=given)
        assert done.returncode == 0, done.stderr
        return done.stdout


class Namespace:
    """Objects are named `RESOURCE/NAME`, such as `secrets/db`. Without a name, the cluster's own are meant."""

    def __init__(self, shared: Cluster, name: str) -> None:
        self.cluster, self.api, self.name = shared, shared.api, name

    def path(self, what: str) -> str:
        group = GROUPS.get(what.split("/")[0].split("?")[0])
        return (
            (f"/apis/{group}" if group else "/api/v1") + (f"/namespaces/{self.name}" if self.name else "") + f"/{what}"
        )

    def get(self, what: str) -> Any:
        try:
            return self.api.call("GET", self.path(what))
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def names(self, resource: str) -> list[str]:
        return [item["metadata"]["name"] for item in self.get(resource)["items"]]

    def create(self, what: str, metadata: Json | None = None, **fields: Any) -> Json:
        resource, name = what.split("/")
        if resource in ("configurations", "providers"):
            fields = {"apiVersion": GROUPS[resource], "kind": resource[:-1].title()} | fields
        return self.api.call("POST", self.path(resource), fields | {"metadata": {"name": name} | (metadata or {})})

    def patch(self, what: str, **fields: Any) -> Json:
        return self.api.call("PATCH", self.path(what), fields)

    def delete(self, what: str, **options: Any) -> None:
        self.api.call("DELETE", self.path(what), {"propagationPolicy": "Background"} | options)

    def gone(self, what: str) -> None:
        until(lambda: f"the end of {what}: {self.get(what)}", lambda: self.get(what) is None)

    def secret(self, name: str) -> dict[str, bytes]:
        return {key: base64.b64decode(value) for key, value in self.get(f"secrets/{name}").get("data", {}).items()}

    def texts(self, name: str) -> dict[str, str]:
        return {key: value.decode() for key, value in self.secret(name).items()}


@contextmanager
def cluster(program: str, directory: Path, crds: Path = ROOT / "charts/terrane/crds") -> Iterator[Cluster]:
    """Starts one, with its logs in `directory`. Its Pods run `program` for the image IMAGE."""
    with ExitStack() as stack:
        stack.enter_context(control_plane(directory))
        shared = Cluster(directory, program)
        shared.must("kubectl", "apply", "--filename", crds)
        shared.must("kubectl", "wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")

        terraform = shutil.which("terraform")
        assert terraform, "terraform is not on PATH"
        (cache := Path(os.environ.get("TERRANE_CACHE_DIR", directory / CACHE))).mkdir(parents=True, exist_ok=True)
        runner = [*POD_RUNNER, f"--kubeconfig={shared.kubeconfig}"]
        runner += [f"--work={shared.pods}", f"--image={IMAGE}={program}", f"--image={TOOLS}={Path(terraform).parent}"]
        runner += [f"--host-path={CACHE}={cache}", "--env=AWS_EC2_METADATA_DISABLED=true", "--env=CHECKPOINT_DISABLE=1"]
        kubelet = stack.enter_context(subprocess.Popen(runner, cwd=ROOT, stdout=subprocess.PIPE, text=True))
        stack.callback(kubelet.terminate)
        shared.kubelet = kubelet.pid
        assert kubelet.stdout and kubelet.stdout.readline() == "ready\n", "the pod runner did not start"
        yield shared
