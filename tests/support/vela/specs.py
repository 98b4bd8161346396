"""Writes the Kubernetes objects of a Configuration's Spec, and the account that applies them."""

from __future__ import annotations

from tests.support.kubernetes import Json

from .world import World


def deployer(world: World) -> None:
    world.create("serviceaccounts/deployer")
    world.create("roles/deployer", rules=[{"apiGroups": ["", "apps"], "resources": ["*"], "verbs": ["*"]}])
    subjects = [{"kind": "ServiceAccount", "name": "deployer"}]
    world.create("rolebindings/deployer", roleRef={"kind": "Role", "name": "deployer"}, subjects=subjects)


def entry(world: World, version: str, kind: str, name: str, **fields: Json) -> Json:
    manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": world.name}} | fields
    return {"id": f"{version}:{kind}:{world.name}:{name}", "type": "Kubernetes", "attributes": manifest}


def settings(world: World, word: str) -> Json:
    return entry(world, "v1", "ConfigMap", "settings", data={"word": word})
