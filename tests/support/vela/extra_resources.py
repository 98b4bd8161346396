"""Writes entries of `spec.extraResources`, and the rights that they need."""

from __future__ import annotations

from typing import Any

from tests.support.kubernetes import Json

from .cluster import Namespace

PICKED = {"labels": {"picked": "yes"}}
CONFIGURATION = {"apiVersion": "terraform.core.oam.dev/v1beta2", "kind": "Configuration"}
EACH = """
variable "found" {}
resource "terraform_data" "each" {
  for_each = { for it in var.found : it.metadata.name => it }
  input    = each.value.data.value
}
output "values" { value = join(",", [for it in terraform_data.each : it.output]) }
"""


def allow(
    namespace: Namespace, resource: str, account: str = "default", to: Namespace | None = None, **rule: Any
) -> None:
    """Lets an account of `to`, or of the same namespace, read a resource. A nameless namespace is the cluster."""
    prefix, kind = ("", "Role") if namespace.name else ("cluster", "ClusterRole")
    home = (to or namespace).name
    name, group = f"{home}-{account}-{resource}", "rbac.authorization.k8s.io"
    rule = {"apiGroups": ["*"], "resources": [resource], "verbs": ["list", "watch"]} | rule
    namespace.create(f"{prefix}roles/{name}", rules=[rule])
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": home}]
    role = {"apiGroup": group, "kind": kind, "name": name}
    namespace.create(f"{prefix}rolebindings/{name}", roleRef=role, subjects=subjects)


def picked(namespace: Namespace, kind: str = "ConfigMap", **selector: Any) -> Json:
    """The entry `found`, for the objects that are labelled PICKED."""
    selector = {"matchLabels": [{"key": "picked", "type": "Value", "value": "yes"}]} | selector
    entry = {"into": "found", "apiVersion": "v1", "kind": kind, "type": "Selector", "selector": selector}
    return entry | ({"namespace": namespace.name} if namespace.name else {})


def named(name: str, kind: str = "ConfigMap") -> Json:
    return {"into": "found", "apiVersion": "v1", "kind": kind, "ref": {"name": name}}


def pick(namespace: Namespace, what: str, label: str | None = "yes") -> None:
    namespace.patch(what, metadata={"labels": {"picked": label}})
