"""Runs the Specs that KusionStack/konfig publishes (commit c28b3c00), from a checkout of it.

Every `ci-test/stdout.golden.yaml` must give a graph. Those with only Kubernetes objects must also apply to a throwaway
cluster, plan empty, and be destroyed. What a Spec expects of its cluster is made first: namespaces, and stand-in
definitions of custom kinds, which accept any object.
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
from contextlib import nullcontext

import pytest

from tests.support.cli import Mismatch, Workdir, brief

pytestmark = pytest.mark.checkout

SPEC = "ci-test/stdout.golden.yaml"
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


def check(work: Workdir, text: str) -> None:
    spec = "-spec=spec.yaml"
    work.run("graph", spec)
    if re.search(r"^\W*type: Terraform$", text, re.MULTILINE):
        return
    work.run("validate", spec)
    used = set(re.findall(r"^\W*id: [^:\s]+:\w+:([^:\s]+):\S+$", text, re.MULTILINE))
    for name in used - set(re.findall(r"id: v1:Namespace:(\S+)", text)):
        provide({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
    work.run("apply", spec, "-auto-approve", "-wait=false")
    second = work.attempt("plan", spec, "-detailed-exitcode")
    work.run("destroy", "-auto-approve")
    if second.returncode != 0:
        raise Mismatch(f"the second plan is not empty: {brief(second.stderr or second.stdout)}")


@pytest.fixture(scope="module")
def cluster(kubeconfig):
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("KUBECONFIG", str(kubeconfig))
        environment.setenv("KUBECACHEDIR", str(kubeconfig.with_name("cache")))
        for kind, version in MONITORING.items():
            define("monitoring.coreos.com", version, kind)
        yield


def pytest_generate_tests(metafunc):
    checkout = metafunc.config.option.checkout
    specs = sorted(checkout.glob(f"**/{SPEC}")) if checkout else []
    metafunc.parametrize("name", [str(spec.parents[1].relative_to(checkout)) for spec in specs] or ["no Spec"])


def test_spec(checkout, cluster, engine, name):
    spec = shutil.copy(checkout / name / SPEC, engine.path / "spec.yaml")
    refusal = pytest.raises(Mismatch, match=re.escape(INVALID[name])) if name in INVALID else nullcontext()
    with refusal:
        check(engine, spec.read_text())
