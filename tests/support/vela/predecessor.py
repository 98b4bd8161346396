"""What terraform-controller leaves in a cluster for terrane to take over."""

from __future__ import annotations

import json
import subprocess

from tests.support.kubernetes import Json

from .cluster import Namespace
from .world import Configuration, World, stored_state

FINALIZERS = {"finalizers": ["configuration.finalizers.terraform-controller"]}


def applied_by_terraform(world: World, module: str, states: Namespace, suffix: str) -> Json:
    (directory := world.file(f"terraform-{suffix}")).mkdir()
    settings = {"secret_suffix": suffix, "namespace": states.name, "config_path": str(world.cluster.kubeconfig)}
    (directory / "backend.tf.json").write_text(json.dumps({"terraform": {"backend": {"kubernetes": settings}}}))
    (directory / "main.tf").write_text(module)
    for command in (["init"], ["apply", "-auto-approve", "-lock=false"]):
        subprocess.run(["terraform", *command], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    return stored_state(states, suffix)


def inherited(world: World, name: str, within: Namespace | None = None, **spec: object) -> Configuration:
    """A Configuration that the old controller calls Available, with its Secret and ConfigMap."""
    it = world.configure(name, within, FINALIZERS, **spec)
    it.namespace.patch(f"{it.what}/status", status={"observedGeneration": 1, "apply": {"state": "Available"}})
    it.namespace.create(f"secrets/variable-{name}", stringData={"TOKEN": "old"})
    it.namespace.create(f"configmaps/tf-{name}", data={"kubeconfig": ""})
    return it
