"""What one scenario has to itself."""

from __future__ import annotations

import gzip
import json
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.support.expectations import says, until
from tests.support.kubernetes import Json

from .cluster import Cluster, Namespace
from .operator import Operator, Pod, merged

# Stands for every secret. No scenario may leave it in a log, an Event, a status, a ConfigMap or a Pod's spec.
MARKER = "hunter2-marker"
RANDOM = 'resource "random_id" "a" { byte_length = 4 }\noutput "id" { value = random_id.a.hex }\n'
ECHO = 'variable "word" { type = string }\nresource "terraform_data" "a" { input = var.word }\n'
ECHO += 'output "word" { value = terraform_data.a.output }\n'
QUICKLY = {"interval": "1s", "maxInterval": "1s"}


class Configuration:
    def __init__(self, namespace: Namespace, name: str) -> None:
        self.namespace, self.name, self.what = namespace, name, f"configurations/{name}"

    @property
    def object(self) -> Json:
        return dict(self.namespace.get(self.what))

    @property
    def status(self) -> Json:
        return dict(self.object.get("status", {}))

    def change(self, **spec: Any) -> Configuration:
        self.namespace.patch(self.what, spec=spec)
        return self

    def annotate(self, name: str, value: str | None) -> None:
        self.namespace.patch(self.what, metadata={"annotations": {f"terrane.dev/{name}": value}})

    def when(self, awaited: str, holds: Callable[[Json], Any]) -> Json:
        """Waits for a status of the current generation."""

        def probe() -> Json | None:
            found = self.object
            status, metadata = found.get("status", {}), found["metadata"]
            is_current = status.get("observedGeneration") == metadata["generation"] or "deletionTimestamp" in metadata
            return status if status and is_current and holds(status) else None

        return until(lambda: f"{awaited} of {self.name}, whose status is {self.status}", probe)

    def reaches(self, state: str, *phrases: str) -> Json:
        part = "destroy" if state.startswith("Destroy") else "apply"

        def holds(status: Json) -> bool:
            shown = status.get(part, {})
            message = " ".join(shown.get("message", "").split())
            return shown.get("state") == state and all(phrase in message for phrase in phrases)

        return self.when(f"{state} {phrases}", holds)

    def outputs(self) -> dict[str, str]:
        return {name: it["value"] for name, it in self.reaches("Available")["apply"].get("outputs", {}).items()}

    def shows(self, **outputs: str) -> None:
        until(lambda: f"{outputs}, and not {self.status}", lambda: outputs.items() <= self.outputs().items())

    def condition(self, kind: str, status: str = "True") -> Json:
        def found(of: Json) -> Any:
            return next((it for it in of.get("conditions", []) if (it["type"], it["status"]) == (kind, status)), None)

        return dict(found(self.when(f"{kind}={status}", found)))

    def plan(self) -> tuple[str, str]:
        """The id and the text of the plan that waits."""
        plan = self.when("a plan", lambda status: status.get("plan"))["plan"]
        return plan["id"], self.namespace.get(f"configmaps/{plan['configMap']}")["data"]["plan"]

    def told(self, reason: str, *phrases: str) -> None:
        events = f"events?fieldSelector=involvedObject.name={self.name},reason={reason}"
        says(until(f"the Event {reason}", lambda: self.namespace.get(events)["items"])[-1]["message"], *phrases)

    def delete(self) -> Configuration:
        self.namespace.delete(self.what)
        return self

    def gone(self) -> None:
        self.namespace.gone(self.what)


def stored_state(namespace: Namespace, suffix: str) -> Json:
    return dict(json.loads(gzip.decompress(namespace.secret(f"tfstate-default-{suffix}")["tfstate"])))


def attributes(state: Json) -> dict[str, Json]:
    managed = (resource for resource in state["resources"] if resource["mode"] == "managed")
    return {f"{it['type']}.{it['name']}": it["instances"][0]["attributes"] for it in managed}


class World(Namespace):
    """A namespace, a directory, and an operator for the Configurations that are made through this."""

    def __init__(self, shared: Cluster, name: str, executor: str) -> None:
        super().__init__(shared, name)
        self.executor, self.stack, self.directory = executor, ExitStack(), shared.directory / name
        self.namespaces, self.operators = list[Namespace](), list[Operator]()
        self.directory.mkdir()
        self.namespace("")

    def namespace(self, suffix: str) -> Namespace:
        Namespace(self.cluster, "").create(f"namespaces/{self.name}{suffix}")
        self.namespaces.append(Namespace(self.cluster, self.name + suffix))
        return self.namespaces[-1]

    def install(self, **values: Any) -> Operator:
        """Without starting it."""
        usual: Json = {"selector": f"world={self.name}", "executor": self.executor}
        if self.executor == "in-process":
            usual["inProcess"] = {"trustedNamespaces": ["*"], "allowProvisioners": True}
            usual["inProcess"]["allowedProviders"] = ["local", "external", "aws"]
        home = f"{self.name}-operator{len(self.operators)}"
        self.operators.append(Operator(self.stack, self.cluster, home, merged(usual, values)))
        return self.operators[-1]

    def operator(self, **values: Any) -> Operator:
        (operator := self.install(**values)).start()
        return operator

    def configure(
        self, name: str, within: Namespace | None = None, metadata: Json | None = None, **spec: Any
    ) -> Configuration:
        namespace, usual = within or self, {} if "providerRef" in spec else {"inlineCredentials": True}
        metadata = {"labels": {"world": self.name}} | (metadata or {})
        namespace.create(f"configurations/{name}", metadata, spec=usual | spec)
        return Configuration(namespace, name)

    def provider(self, name: str, kind: str, yaml: str, **spec: Any) -> Json:
        """Makes a Provider and its Secret, and gives a reference to it."""
        self.create(f"secrets/{name}", stringData={"credentials": yaml})
        credentials = {"source": "Secret", "secretRef": {"namespace": self.name, "name": name, "key": "credentials"}}
        self.create(f"providers/{name}", spec={"provider": kind, "credentials": credentials} | spec)
        return {"name": name, "namespace": self.name}

    def pod_of(self, job: str, within: Namespace | None = None) -> Pod:
        namespace = within or self
        uid = until(f"the Job {job}", lambda: namespace.get(f"jobs/{job}"))["metadata"]["uid"]
        pods = f"pods?labelSelector=batch.kubernetes.io/controller-uid={uid}"
        return Pod(namespace, until(f"a Pod of {job}", lambda: namespace.names(pods))[0])

    def file(self, name: str) -> Path:
        return self.directory / name

    def appears(self, name: str) -> None:
        until(f"the file {name}", self.file(name).exists)

    def marked(self, name: str) -> str:
        """A resource that is a file in the scenario's directory."""
        return f'resource "local_file" "{name}" {{\n filename = "{self.file(name)}"\n content = "{name}"\n}}\n'

    def gate(self, after: str) -> str:
        """A resource whose creation adds a line to the file `reached`, and then waits for the file `open`."""
        command = f"echo >> {self.file('reached')}; until [ -e {self.file('open')} ]; do sleep 0.1; done"
        return f"""resource "terraform_data" "gate" {{
          depends_on = [{after}]
          provisioner "local-exec" {{ command = "{command}" }}
        }}
        """

    def commit(self, files: dict[str, str], *refs: str, repository: str = "repository") -> str:
        """Commits on the branch main, and points each of `refs`, such as tags/v1, at that."""

        def git(*args: str) -> str:
            identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
            return subprocess.check_output(["git", "-C", self.file(repository), *identity, *args], text=True).strip()

        for name, text in files.items():
            (path := self.file(repository) / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        git("-c", "init.defaultBranch=main", "init", "--quiet")
        git("add", "--all")
        git("commit", "--quiet", "--message=change")
        for ref in refs:
            git("update-ref", f"refs/{ref}", "HEAD")
        return git("rev-parse", "HEAD")

    def check_that_no_secret_is_shown(self) -> None:
        for namespace in self.namespaces:
            shown = {kind: namespace.get(kind)["items"] for kind in ("events", "configmaps", "pods")}
            shown |= {
                kind: [it.get("status") for it in namespace.get(kind)["items"]]
                for kind in ("configurations", "providers")
            }
            for kind, items in shown.items():
                assert MARKER not in json.dumps(items), f"a secret is in the {kind} of {namespace.name}: {items}"
        for namespace in self.namespaces + [operator.home for operator in self.operators]:
            for log in (self.cluster.pods / namespace.name).glob("*/*.log"):
                assert MARKER not in log.read_text(), f"a secret is in {log}"

    def ends_of_logs(self) -> str:
        return "\n".join(line[:400] for it in self.operators for pod in it.pods for line in pod.log.splitlines()[-8:])


def applied_environment(operator: Operator, it: Configuration) -> dict[str, str]:
    """The variables of the last run that got as far as an apply, from the ledger."""
    packed = operator.home.secret(f"terrane-ledger-{it.object['metadata']['uid']}")["ledger"]
    environment = json.loads(gzip.decompress(packed.split(b"\n", 1)[1]))["lastGood"]["request"]["environment"]
    return {name: text for name, value in environment.items() for text in value.values()}
