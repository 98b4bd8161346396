"""What Gardener would provide: a seed's API server, an operator on it, and the objects of a shoot."""

from __future__ import annotations

import base64
import json
import os
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack
from datetime import datetime, timezone
from functools import partial
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from tests.support import ROOT, expectations
from tests.support.kubernetes import Api, ApiError, control_plane
from tests.support.processes import start
from tests.support.web import Json

from .testbed import REGION, Project

GROUP = "extensions.gardener.cloud"
PROVIDER = "openstack.provider.extensions.gardener.cloud/v1alpha1"
OPERATION = "gardener.cloud/operation"
WORKERS = "10.250.0.0/19"
SSH_KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()
# Those of the lab.
VERSIONS = ("--openstack-provider-version=1.31.0", "--null-provider-version=3.3.0")
# OpenStack serves one request at a time, to all scenarios.
until = partial(expectations.until, pause=0.5, patience=900)


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def definition(kind: str, scope: str) -> Json:
    """A CRD that takes anything. Gardener's own have schemas."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": kind, "plural": plural}
    spec = {"group": GROUP, "scope": scope, "names": names, "versions": [version | {"subresources": {"status": {}}}]}
    return {"metadata": {"name": f"{plural}.{GROUP}"}, "spec": spec}


class KeptAlive(Api):
    """Scenarios poll, and a handshake for each request would cost more than all that they wait for."""

    def __init__(self, kubeconfig: Path) -> None:
        super().__init__(kubeconfig)
        self.tls = ssl.create_default_context(
            cadata=base64.b64decode(self.cluster["certificate-authority-data"]).decode()
        )
        self.own = threading.local()

    def call(self, method: str, path: str, body: Json = None) -> Json:
        # The server closes a connection that has been idle for 90 seconds.
        if time.monotonic() > getattr(self.own, "good_until", 0):
            self.own.connection = HTTPSConnection(urlsplit(self.cluster["server"]).netloc, context=self.tls)
        self.own.good_until = time.monotonic() + 30
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        self.own.connection.request(method, path, body and json.dumps(body).encode(), headers)
        response = self.own.connection.getresponse()
        text = response.read().decode()
        if response.status >= 400:
            raise ApiError(response.status, text)
        return json.loads(text)


class Seed:
    """A real API server, without nodes. Operators on it have the rights that the Helm chart gives."""

    def __init__(self, directory: Path, program: str) -> None:
        """Connects to the one that runs in `directory`."""
        self.directory, self.program = directory, program
        self.api = KeptAlive(directory / "kubeconfig")

    @staticmethod
    def start(stack: ExitStack, directory: Path, program: str) -> Seed:
        """Runs one until `stack` closes."""
        stack.enter_context(control_plane(directory))
        seed = Seed(directory, program)
        for kind, scope in (("Infrastructure", "Namespaced"), ("Cluster", "Cluster")):
            seed.api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(kind, scope))
        seed.kubectl("wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
        for executor in ("in-process", "job"):
            seed.install(executor)
        return seed

    def kubeconfig(self, executor: str) -> Path:
        """That of the chart's account."""
        return self.directory / f"terrane-{executor}"

    def kubectl(self, *args: str, given: str | None = None) -> str:
        options = [f"--kubeconfig={self.directory}/kubeconfig", f"--cache-dir={self.directory}/kubectl"]
        return subprocess.check_output(["kubectl", *options, *args], input=given, text=True)

    def install(self, executor: str) -> None:
        """Applies the chart's account and roles, and writes a kubeconfig for that account."""
        name = f"terrane-{executor}"
        values = ["--set=controllers={infrastructure}", f"--set=infrastructure.executor={executor}"]
        helm = ["helm", "template", name, str(ROOT / "charts/terrane"), f"--namespace={name}", *values]
        rights = subprocess.check_output([*helm, "--show-only=templates/rbac.yaml"], text=True)
        self.kubectl("create", "namespace", name)
        self.kubectl("apply", f"--namespace={name}", "--filename=-", given=rights)
        accounts = self.api.call("GET", f"/api/v1/namespaces/{name}/serviceaccounts")["items"]
        [account] = [it["metadata"]["name"] for it in accounts if it["metadata"]["name"] != "default"]
        token = self.kubectl("create", "token", account, f"--namespace={name}", "--duration=24h").strip()
        admin = (self.directory / "kubeconfig").read_text()
        (kubeconfig := self.kubeconfig(executor)).write_text(admin.replace(self.api.token, token))
        own = ["kubectl", f"--kubeconfig={kubeconfig}", "config", "set-context", "--current", f"--namespace={name}"]
        subprocess.run(own, check=True, stdout=subprocess.DEVNULL)

    def find(self, path: str) -> Json:
        try:
            return self.api.call("GET", path)
        except ApiError as error:
            if error.code != 404:
                raise
            return None


class Operator:
    """`terrane operator`, for the objects of one class."""

    def __init__(self, stack: ExitStack, seed: Seed, kind: str, *flags: str, executor: str = "in-process") -> None:
        self.stack, self.log = stack, seed.directory / f"operator-{kind}.log"
        self.command = [seed.program, "operator", "--controllers=infrastructure", *VERSIONS, *flags]
        self.command += [f"--infrastructure-class={kind}", f"--infrastructure-executor={executor}"]
        self.command += ["--metrics-addr=0", "--max-concurrent-runs=32"]
        own = {"KUBECONFIG": seed.kubeconfig(executor), "TMPDIR": seed.directory}
        self.environment = {**os.environ, **own}
        self.start()

    def start(self) -> None:
        self.process = start(self.stack, self.command, self.log, env=self.environment)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Shoot:
    """A namespace with its Cluster, Secret and Infrastructure. Its fields count from the next `submit`."""

    def __init__(self, seed: Seed, project: Project, form: str | dict[str, str] = "password", suffix: str = "") -> None:
        self.seed, self.api, self.project = seed, seed.api, project
        self.name = f"shoot--test--{project.name}{suffix}"
        self.core = f"/api/v1/namespaces/{self.name}"
        self.collection = f"/apis/{GROUP}/v1alpha1/namespaces/{self.name}/infrastructures"
        self.path, self.cluster = f"{self.collection}/a", f"/apis/{GROUP}/v1alpha1/clusters/{self.name}"
        self.credentials = project.credentials(form) if isinstance(form, str) else form
        self.profile: Json = {"keystoneURL": project.testbed.auth_url, "dnsServers": ["192.0.2.53"]}
        self.config: Json = {"floatingPoolName": "public", "networks": {"workers": WORKERS}}
        self.spec: Json = {"type": "openstack", "region": REGION, "sshPublicKey": encoded(SSH_KEY)}
        self.spec["secretRef"] = {"name": "cloudprovider", "namespace": self.name}
        self.shoot: Json = {}
        self.api.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.name}})

    def put(self, path: str, fields: Json) -> None:
        """Makes the object have `fields`, and keeps its metadata."""
        collection, name = path.rsplit("/", 1)
        while True:
            found = self.seed.find(path)
            metadata = (found["metadata"] if found else {"name": name}) | fields.get("metadata", {})
            try:
                self.api.call(
                    "PUT" if found else "POST", path if found else collection, fields | {"metadata": metadata}
                )
                return
            except ApiError as error:
                if error.code != 409:
                    raise

    def submit_surroundings(self) -> None:
        self.put(f"{self.core}/secrets/cloudprovider", {"data": {k: encoded(v) for k, v in self.credentials.items()}})
        profile = {"apiVersion": PROVIDER, "kind": "CloudProfileConfig", **self.profile}
        spec = {"cloudProfile": {"spec": {"providerConfig": profile}}, "seed": {}, "shoot": self.shoot}
        self.put(self.cluster, {"apiVersion": f"{GROUP}/v1alpha1", "kind": "Cluster", "spec": spec})

    def submit(self, operation: str | None = "reconcile") -> None:
        """Writes all three as they are now, and asks for `operation`."""
        self.submit_surroundings()
        self.submit_infrastructure(operation)

    def submit_infrastructure(self, operation: str | None) -> None:
        config = self.config and {"apiVersion": PROVIDER, "kind": "InfrastructureConfig", **self.config}
        self.timestamp = datetime.now(timezone.utc).isoformat()
        annotations = {"gardener.cloud/timestamp": self.timestamp} | ({OPERATION: operation} if operation else {})
        fields = {"metadata": {"annotations": annotations}, "spec": self.spec | {"providerConfig": config}}
        self.put(self.path, {"apiVersion": f"{GROUP}/v1alpha1", "kind": "Infrastructure", **fields})

    def hand_over(self, status: Json, operation: str = "restore") -> None:
        """Makes the Infrastructure with `status`, before the controller may touch it."""
        self.submit("wait-for-state")
        self.api.call("PATCH", f"{self.path}/status", {"status": status})
        self.ask(operation)

    def ask(self, operation: str) -> None:
        """Gardener waits for a status that is newer than its request. Times have only seconds, so this clears it."""
        self.forget_time()
        self.api.call("PATCH", self.path, {"metadata": {"annotations": {OPERATION: operation}}})

    def forget_time(self) -> None:
        if (self.read() or {}).get("status", {}).get("lastOperation"):
            self.api.call("PATCH", f"{self.path}/status", {"status": {"lastOperation": {"lastUpdateTime": None}}})

    def read(self) -> Json:
        return self.seed.find(self.path)

    def ended(self, kind: str, states: tuple[str, ...] = ("Succeeded", "Error")) -> Json:
        """Waits for the end of what was last asked for, and gives the status."""

        def probe() -> Json:
            found = self.read()
            status, asked = found.get("status", {}), found["metadata"]["annotations"].get(OPERATION)
            last = status.get("lastOperation", {})
            is_new = last.get("lastUpdateTime") and status.get("observedGeneration") == found["metadata"]["generation"]
            is_taken = not asked or (asked != "reconcile" and last.get("state") == "Error")
            return found if is_new and is_taken and last["type"] == kind and last["state"] in states else None

        found = until(f"the end of the {kind} of {self.name}", probe)
        assert found["metadata"]["annotations"]["gardener.cloud/timestamp"] == self.timestamp
        self.check_secrecy(found)
        return found["status"]

    def succeeds(self, kind: str, after_errors: bool = False) -> Json:
        status = self.ended(kind, ("Succeeded",) if after_errors else ("Succeeded", "Error"))
        assert "lastError" not in status, status["lastError"]
        assert (status["lastOperation"]["state"], status["lastOperation"]["progress"]) == ("Succeeded", 100)
        return status

    def fails(self, kind: str, code: str, *words: str) -> Json:
        status = self.ended(kind)
        assert (status["lastOperation"]["state"], status["lastOperation"]["progress"]) == ("Error", 50), status
        error = status["lastError"]
        assert error.get("codes") == [code] and all(word in error["description"] for word in words), error
        return status

    def create(self) -> Json:
        self.submit()
        return self.succeeds("Create")

    def reconcile(self) -> Json:
        self.resubmit()
        return self.succeeds("Reconcile")

    def resubmit(self) -> None:
        self.forget_time()
        self.submit()

    def delete(self) -> None:
        def is_gone() -> bool:
            found = self.read()
            last = (found or {}).get("status", {}).get("lastOperation", {})
            assert (last.get("type"), last.get("state")) != ("Delete", "Error"), last
            return not found

        self.api.call("DELETE", self.path)
        until(f"the deletion of {self.name}", is_gone)

    def leftovers(self) -> list[str]:
        """What the controller has made in the namespace."""
        paths = [f"{self.core}/{kind}" for kind in ("configmaps", "secrets")]
        paths += [f"/apis/coordination.k8s.io/v1/namespaces/{self.name}/leases"]
        paths += [f"/apis/batch/v1/namespaces/{self.name}/jobs"]
        names = (it["metadata"]["name"] for path in paths for it in self.api.call("GET", path)["items"])
        return sorted(set(names) - {"cloudprovider", "kube-root-ca.crt"})

    def live_state(self) -> str:
        return str(self.api.call("GET", f"{self.core}/configmaps/a.infra.tf-state")["data"]["terraform.tfstate"])

    def check_secrecy(self, infrastructure: Json) -> None:
        shown = [self.api.call("GET", f"{self.core}/{kind}") for kind in ("configmaps", "events", "pods")]
        text = json.dumps([infrastructure, *shown]) + copied_state(infrastructure.get("status", {}))
        assert not any(secret in text for secret in self.project.secrets), f"a secret is shown in {self.name}"


def copied_state(status: Json) -> str:
    copy = status.get("state", {})
    return base64.b64decode(copy["data"]).decode() if copy.get("encoding") == "base64" else ""
