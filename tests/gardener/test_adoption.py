"""Taking over from Terraformer, and from the reconciler that Gardener calls "flow"."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.gardener.seed import PROVIDER, SSH_KEY, WORKERS, Shoot, copied_state, until
from tests.support.gardener.testbed import DOMAIN, FULL_REGION, REGION
from tests.support.gardener.world import CONFIGURATION, DEPENDENCIES, WHOLE, World
from tests.support.web import Json

LABELS = {"terraformer.gardener.cloud/name": "a", "terraformer.gardener.cloud/purpose": "infra"}


def last_operation(kind: str, state: str) -> Json:
    return {"lastOperation": {"type": kind, "state": state, "progress": 1, "description": ""}}


def terraformers_state(world: World, shoot: Shoot) -> str:
    """Has OpenTofu make the shoot's objects."""
    shutil.copy(Path(__file__).with_name("terraformer.tf"), world.directory)
    login = {"AUTH_URL": world.testbed.auth_url, "REGION_NAME": REGION, "DOMAIN_NAME": DOMAIN}
    login |= {"PROJECT_NAME": world.project.name, "USERNAME": world.project.name, "PASSWORD": world.project.password}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
    environment |= {f"OS_{name}": value for name, value in login.items()}
    environment |= {"TF_VAR_name": shoot.name, "TF_VAR_key": SSH_KEY}
    for command in (["init"], ["apply", "-auto-approve"]):
        done = subprocess.run(["tofu", *command], cwd=world.directory, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return (world.directory / "terraform.tfstate").read_text()


def leave_state(shoot: Shoot, state: str) -> None:
    fields = {"metadata": {"finalizers": ["gardener.cloud/terraformer"]}, "data": {"terraform.tfstate": state}}
    shoot.put(f"{shoot.core}/configmaps/a.infra.tf-state", fields)


def test_terraformers_state_is_adopted_without_a_change(world):
    shoot = world.shoot()
    state, cloud = terraformers_state(world, shoot), world.project.contents()

    # Its Pod is still at work, and saves the state last.
    leave_state(shoot, "")
    pod = {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "terraform", "image": "terraformer"}]}}
    shoot.put(path := f"{shoot.core}/pods/a.infra.tf-apply-x", pod)
    shoot.hand_over(last_operation("Reconcile", "Succeeded"), "reconcile")
    until("the operation", lambda: shoot.read()["status"]["lastOperation"]["state"] == "Processing")
    leave_state(shoot, state)
    assert shoot.leftovers() == ["a.infra.tf-state"]
    shoot.api.call("PATCH", f"{path}/status", {"status": {"phase": "Succeeded"}})

    shoot.succeeds("Reconcile")
    assert (world.project.contents(), shoot.seed.find(path)) == (cloud, None)
    adopted = shoot.live_state()
    assert json.loads(adopted)["lineage"] == json.loads(state)["lineage"]
    assert "registry.opentofu.org" not in adopted, "Terraform could not take the state back"

    # As Terraform 0.12 has left it.
    leave_state(shoot, state.replace("/terraform-provider-openstack/", "/-/").replace("/hashicorp/", "/-/"))
    shoot.reconcile()
    assert world.project.contents() == cloud
    assert json.loads(shoot.live_state())["lineage"] == json.loads(state)["lineage"]


def test_what_an_interrupted_terraformer_has_left_is_adopted(world):
    """Gardener's issue 8058. There is no journal here, and the state lacks all but the router."""
    shoot = world.shoot()
    state, cloud = json.loads(terraformers_state(world, shoot)), world.project.contents()
    state["resources"] = [it for it in state["resources"] if it["name"] in ("router", "fip")]
    leave_state(shoot, json.dumps(state))
    twin = world.project.make("network", name=shoot.name)

    shoot.hand_over(last_operation("Create", "Processing"), "reconcile")
    shoot.fails("Create", DEPENDENCIES, twin, cloud["networks"][0]["id"])

    world.project.neutron("DELETE", f"networks/{twin}")
    shoot.succeeds("Create", after_errors=True)
    assert world.project.contents() == cloud
    shoot.delete()
    assert world.project.contents() == {}


def flows_state(world: World, shoot: Shoot) -> Json:
    """Makes the shoot's objects by direct calls. Its group keeps the two rules that Neutron gives it."""
    project, name = world.project, shoot.name
    router = project.make("router", name=name, external_gateway_info={"network_id": world.testbed.pools["public"]})
    network = project.make("network", name=name)
    fields = {"cidr": WORKERS, "ip_version": 4, "dns_nameservers": shoot.profile["dnsServers"]}
    subnet = project.make("subnet", name=name, network_id=network, **fields)
    project.neutron("PUT", f"routers/{router}/add_router_interface", {"subnet_id": subnet})
    group = project.make("security_group", name=name, description="Cluster Nodes")
    ports = {"port_range_min": 30000, "port_range_max": 32767, "remote_ip_prefix": "0.0.0.0/0"}
    for rule in ({"remote_group_id": group}, {"protocol": "tcp", **ports}, {"protocol": "udp", **ports}):
        project.make("security_group_rule", security_group_id=group, direction="ingress", **rule)
    project.stand_ins.key_pairs[name] = {"name": name, "public_key": SSH_KEY}
    data = {"Router": router, "Network": network, "Subnet": subnet, "SecurityGroup": group, "KeyPair": name}
    data |= {"FloatingNetworkName": "public", "ShareNetwork": "<deleted>", "resource_exist": "true"}
    return {"apiVersion": PROVIDER, "kind": "InfrastructureState", "data": data}


def test_a_flow_state_is_imported_without_a_change(world):
    shoot = world.shoot()
    flow = flows_state(world, shoot)
    # Only the recorded id tells this one from the shoot's.
    world.project.make("network", name=shoot.name)
    cloud = world.project.contents()

    shoot.config["networks"]["workers"] = "10.251.0.0/19"
    shoot.hand_over({"state": flow, **last_operation("Reconcile", "Succeeded")}, "reconcile")
    assert shoot.fails("Reconcile", CONFIGURATION, "networks.workers")["state"] == flow

    shoot.config["networks"]["workers"] = WORKERS
    shoot.resubmit()
    status = shoot.succeeds("Reconcile", after_errors=True)

    assert world.project.contents() == cloud
    assert status["providerStatus"]["networks"]["id"] == flow["data"]["Network"]
    assert (sorted(status["state"]), copied_state(status)) == (["data", "encoding"], shoot.live_state())
    shoot.reconcile()
    assert world.project.contents() == cloud


def test_a_flow_state_survives_a_migration_and_is_deleted(world):
    shoot = world.shoot()
    shoot.spec["region"], shoot.config["networks"]["shareNetwork"] = FULL_REGION, {"enabled": True}
    flow = flows_state(world, shoot)
    share = {"id": "share-1", "name": shoot.name, "neutron_subnet_id": flow["data"]["Subnet"]}
    world.project.stand_ins.share_networks[share["id"]] = share
    assert world.project.counts() == WHOLE | {"security-group-rules": 5, "share-networks": 1}
    shoot.hand_over({"state": flow}, "migrate")
    assert shoot.succeeds("Migrate")["state"] == flow

    shoot.api.call("PATCH", f"{shoot.path}/status", {"status": last_operation("Reconcile", "Succeeded")})
    shoot.api.call("PATCH", shoot.path, {"metadata": {"finalizers": ["extensions.gardener.cloud/infrastructure"]}})
    shoot.delete()
    assert world.project.contents() == {}
