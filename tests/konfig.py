#!/usr/bin/env python3
"""Runs the Specs that KusionStack/konfig publishes (commit c28b3c00), from a checkout of it.

Every `ci-test/stdout.golden.yaml` must give a graph. Those with only Kubernetes objects must also apply to a throwaway
cluster, plan empty, and be destroyed. What a Spec expects of its cluster is made first: namespaces, and stand-in
definitions of custom kinds, which accept any object.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cli import Mismatch, Workdir, brief, finish, program_path

CLUSTER = Path(__file__).parent.parent / "scripts" / "cluster.sh"
MONITORING = {
    "Alertmanager": "v1",
    "AlertmanagerConfig": "v1alpha1",
    "PodMonitor": "v1",
    "Prometheus": "v1",
    "PrometheusRule": "v1",
}
# Specs with an object that Kubernetes itself refuses, and the fault that must be named.
INVALID = {
    "base/examples/server/app_main_container/prod": "startupProbe.successThreshold",
    "base/examples/server/app_secret/prod": "is not base64",
}


@contextmanager
def cluster() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([CLUSTER, "up", directory], check=True, stdout=subprocess.DEVNULL)
        os.environ.update(KUBECONFIG=f"{directory}/kubeconfig", KUBECACHEDIR=f"{directory}/cache")
        try:
            yield
        finally:
            subprocess.run([CLUSTER, "down", directory], check=True)


def provide(manifest: dict[str, object]) -> None:
    command = ["kubectl", "apply", "--server-side", "--filename", "-"]
    subprocess.run(command, input=json.dumps(manifest), text=True, check=True, stdout=subprocess.DEVNULL)


def define(group: str, version: str, kind: str) -> None:
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    provide(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }
    )


def check(work: Workdir, text: str) -> str:
    spec = "-spec=spec.yaml"
    work.run("graph", spec)
    if re.search(r"^\W*type: Terraform$", text, re.MULTILINE):
        return "parsed"
    work.run("validate", spec)
    used = set(re.findall(r"^\W*id: [^:\s]+:\w+:([^:\s]+):\S+$", text, re.MULTILINE))
    for name in used - set(re.findall(r"id: v1:Namespace:(\S+)", text)):
        provide({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    work.run("apply", spec, "-auto-approve", "-wait=false")
    second = work.attempt("plan", spec, "-detailed-exitcode")
    work.run("destroy", "-auto-approve")
    if second.returncode != 0:
        raise Mismatch(f"the second plan is not empty: {brief(second.stderr or second.stdout)}")
    return "applied"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=program_path)
    parser.add_argument("checkout", type=Path)
    options = parser.parse_args()
    specs, failed = sorted(options.checkout.glob("**/ci-test/stdout.golden.yaml")), 0
    with cluster():
        for kind, version in MONITORING.items():
            define("monitoring.coreos.com", version, kind)
        for spec in specs:
            name = str(spec.parent.parent.relative_to(options.checkout))
            with tempfile.TemporaryDirectory() as directory:
                shutil.copy(spec, Path(directory, "spec.yaml"))
                try:
                    outcome = check(Workdir(options.program, Path(directory)), spec.read_text())
                except Mismatch as error:
                    expected = name in INVALID and INVALID[name] in str(error)
                    outcome = "refused, as it is invalid" if expected else f"FAILED: {error}"
                    failed += not expected
            print(f"{name}: {outcome}", flush=True)
    finish(len(specs) - failed, failed)


if __name__ == "__main__":
    main()
