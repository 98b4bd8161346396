"""Each mistake gets its code and the name of its field, before anything in the cloud has changed."""

from __future__ import annotations

from tests.support.gardener.seed import PROVIDER, Shoot, encoded
from tests.support.gardener.world import CONFIGURATION, DEPENDENCIES, UNAUTHENTICATED
from tests.support.web import Json

NOWHERE = "0a1b2c3d-0000-4000-8000-00000000000f"
# The part of the shoot, what is changed in it, the code, and what the description must name.
MISTAKES: list[tuple[str, Json, str, str]] = [
    ("credentials", {"tenantName": ""}, CONFIGURATION, "key tenantName: is required"),
    ("credentials", {"password": "typed with echo\n"}, CONFIGURATION, "key password: begins or ends with a line"),
    ("credentials", {"applicationCredentialSecret": "both"}, CONFIGURATION, "key password: cannot be set"),
    ("credentials", {"caCert": "-----"}, CONFIGURATION, "key caCert"),
    ("credentials", {"tenantName": "elsewhere"}, UNAUTHENTICATED, "tenantName"),
    ("spec", {"secretRef": {"name": "other"}}, CONFIGURATION, "spec.secretRef.name"),
    ("spec", {"secretRef": {"name": "cloudprovider", "namespace": "default"}}, CONFIGURATION, "secretRef.namespace"),
    ("spec", {"region": "Atlantis"}, CONFIGURATION, "spec.region"),
    ("spec", {"sshPublicKey": encoded("not a key")}, CONFIGURATION, "spec.sshPublicKey"),
    ("config", {"floatingPool": "public"}, CONFIGURATION, "spec.providerConfig.floatingPool: unknown field"),
    ("config", {"floatingPoolName": '${file("x")}'}, CONFIGURATION, "spec.providerConfig.floatingPoolName"),
    ("config", {"floatingPoolName": "public&name=dual"}, CONFIGURATION, "spec.providerConfig.floatingPoolName"),
    ("config", {"floatingPoolSubnetName": "^private"}, CONFIGURATION, "spec.providerConfig.floatingPoolSubnetName"),
    ("networks", {"workers": "10.250.0.1/19"}, CONFIGURATION, "spec.providerConfig.networks.workers"),
    ("networks", {"ipv6": {"nodeCIDR": "2001:db8::/64"}}, CONFIGURATION, "networks.ipv6: is not supported"),
    ("networks", {"subnetPool": {"id": NOWHERE}}, CONFIGURATION, "networks.subnetPool: is not supported"),
    ("networks", {"id": NOWHERE}, CONFIGURATION, "spec.providerConfig.networks.id"),
    ("networks", {"router": {"id": NOWHERE}}, DEPENDENCIES, "spec.providerConfig.networks.router.id"),
    ("networks", {"shareNetwork": {"enabled": True}}, CONFIGURATION, "networks.shareNetwork.enabled"),
    ("profile", {"constraints": {"floatingPools": [{"name": "dual"}]}}, CONFIGURATION, "floatingPoolName: the cloud"),
    ("profile", {"keystoneURL": ""}, CONFIGURATION, "providerConfig.keystoneURL"),
    ("profile", {"dnsServers": ["dns.example"]}, CONFIGURATION, "providerConfig.dnsServers"),
]


def is_refused(shoot: Shoot, kind: str, code: str, *words: str) -> None:
    shoot.fails(kind, code, *words)
    assert shoot.leftovers() == []


def test_a_mistake_is_named_before_any_change(world):
    for number, (part, change, code, field) in enumerate(MISTAKES):
        shoot = world.shoot(suffix=f"-{number}")
        (shoot.config["networks"] if part == "networks" else getattr(shoot, part)).update(change)
        shoot.submit()
        is_refused(shoot, "Create", code, field)
        shoot.delete()
    assert world.project.contents() == {}


def test_a_copy_of_the_state_that_cannot_be_read_is_not_taken_for_empty(world):
    copies = [
        {"data": "e30=", "encoding": "gzip"},
        {"data": encoded("{ half a state"), "encoding": "base64"},
        {"apiVersion": PROVIDER.replace("v1alpha1", "v2"), "kind": "InfrastructureState", "data": {}},
        {"apiVersion": PROVIDER, "kind": "InfrastructureState", "data": {"Router": 1}},
    ]
    for number, copy in enumerate(copies):
        shoot = world.shoot(suffix=f"-{number}")
        shoot.hand_over({"state": copy})
        is_refused(shoot, "Restore", CONFIGURATION, "status.state")
        assert shoot.read()["status"]["state"] == copy
        shoot.ask("wait-for-state")
    assert world.project.contents() == {}


def test_snat_is_refused_to_a_member(world):
    shoot = world.shoot()
    shoot.profile["useSNAT"] = True
    shoot.submit()
    shoot.fails("Create", "ERR_INFRA_UNAUTHORIZED", "PolicyNotAuthorized")
    shoot.ask("wait-for-state")
