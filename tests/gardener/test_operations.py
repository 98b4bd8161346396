"""Gardener's operations, and the shapes that a shoot's network can have."""

from __future__ import annotations

import json
import os

import pytest

from tests.support import ROOT
from tests.support.gardener.seed import (
    OPERATION,
    PROVIDER,
    SSH_KEY,
    WORKERS,
    Operator,
    Shoot,
    copied_state,
    encoded,
    until,
)
from tests.support.gardener.testbed import FULL_REGION
from tests.support.gardener.world import CONFIGURATION, FORMS, WHOLE
from tests.support.kubernetes import POD_RUNNER
from tests.support.processes import start

THREE = ["a.infra.tf-config", "a.infra.tf-state", "a.infra.tf-vars"]
FORCE = {"metadata": {"annotations": {"confirmation.gardener.cloud/force-deletion": "true"}}}


@pytest.mark.parametrize("form", FORMS)
def test_every_operation(world, form):
    """Also the provider's issue 1069: each form of credentials works for direct calls as it does for the provider."""
    project, shoot = world.project, world.shoot(form)
    status = shoot.create()
    cloud = project.contents()
    assert project.counts() == WHOLE
    [router], [network], [subnet], [group] = (cloud[it] for it in ("routers", "networks", "subnets", "security-groups"))
    address = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
    networks = {
        "id": network["id"],
        "name": shoot.name,
        "floatingPool": {"id": world.testbed.pools["public"], "name": "public"},
        "router": {"id": router["id"], "ip": address, "externalFixedIP": [address]},
        "subnets": [{"purpose": "nodes", "id": subnet["id"], "cidr": WORKERS}],
    }
    published = {"apiVersion": PROVIDER, "kind": "InfrastructureStatus", "networks": networks}
    groups = [{"purpose": "nodes", "id": group["id"], "name": shoot.name}]
    assert status["providerStatus"] == published | {"securityGroups": groups, "node": {"keyName": shoot.name}}
    assert status["egressCIDRs"] == [f"{address}/32"]
    assert (subnet["cidr"], subnet["dns_nameservers"]) == (WORKERS, ["192.0.2.53"])
    assert cloud["key-pairs"][0]["public_key"] == SSH_KEY
    assert copied_state(status) == shoot.live_state()
    metadata = shoot.read()["metadata"]
    assert metadata["finalizers"] == ["extensions.gardener.cloud/infrastructure"]
    for name, kind in zip(THREE, ("configmaps", "configmaps", "secrets"), strict=True):
        own = shoot.api.call("GET", f"{shoot.core}/{kind}/{name}")["metadata"]
        assert (own["finalizers"], own["ownerReferences"][0]["uid"]) == (
            ["gardener.cloud/terraformer"],
            metadata["uid"],
        )

    others = {"conditions": [{"type": "Other", "status": "True"}], "nodesCIDR": WORKERS}
    shoot.api.call("PATCH", f"{shoot.path}/status", {"status": others})
    assert others.items() <= shoot.reconcile().items()
    assert project.contents() == cloud

    # Without the Secret, no call to the cloud could succeed.
    shoot.api.call("DELETE", f"{shoot.core}/secrets/cloudprovider")
    shoot.ask("migrate")
    carried = shoot.succeeds("Migrate")["state"]
    assert (shoot.leftovers(), shoot.read()["metadata"].get("finalizers")) == ([], None)
    shoot.delete()

    moved = Shoot(world.other_seed, project, shoot.credentials)
    moved.hand_over({"state": carried})
    assert moved.succeeds("Restore")["providerStatus"] == status["providerStatus"]
    assert project.contents() == cloud

    moved.shoot = FORCE
    moved.submit_surroundings()
    moved.delete()
    assert project.contents() == cloud

    shoot.hand_over({"state": {"data": copied_state({"state": carried}), "encoding": "none"}})
    shoot.succeeds("Restore")
    shoot.delete()
    assert (project.contents(), shoot.leftovers()) == ({}, [])


def test_the_ranges_are_published_also_for_an_infrastructure_from_before(world):
    operator, shoot = Operator(world.stack, world.seed, "ranges"), world.shoot()
    ranges = {"nodes": WORKERS, "pods": "100.96.0.0/11", "services": "100.64.0.0/13"}
    shoot.spec["class"], shoot.shoot = "ranges", {"spec": {"networking": ranges | {"type": "calico"}}}
    status = shoot.create()
    assert status.get("networking") == {name: [it] for name, it in ranges.items()}
    [subnet] = status["providerStatus"]["networks"]["subnets"]
    assert subnet["cidr"] == WORKERS

    operator.kill()
    without = {"networks": {"subnets": [{"purpose": "nodes", "id": subnet["id"]}]}}
    shoot.api.call("PATCH", f"{shoot.path}/status", {"status": {"networking": None, "providerStatus": without}})
    # Without the Secret, no call to the cloud could succeed.
    shoot.api.call("DELETE", f"{shoot.core}/secrets/cloudprovider")
    operator.start()

    until("the ranges", lambda: "networking" in shoot.read()["status"])
    assert shoot.read()["status"] == status


def test_results_that_could_not_be_saved_are_stored_before_a_migration(world):
    shoot = world.shoot()
    lock = f"/apis/coordination.k8s.io/v1/namespaces/{shoot.name}/leases/a.infra.tf-state.lock"
    shoot.submit()
    until("a network", lambda: world.project.listed("networks"), pause=1)

    shoot.api.call("PATCH", lock, {"spec": {"holderIdentity": "someone"}})
    assert shoot.ended("Create")["lastOperation"]["state"] == "Error"
    kept = f"/api/v1/namespaces/terrane-in-process/secrets/terrane-results-{shoot.read()['metadata']['uid']}-infra"
    assert world.seed.find(kept)
    shoot.ask("migrate")
    until("the migration", lambda: shoot.read()["status"]["lastOperation"]["type"] == "Migrate")
    shoot.api.call("PATCH", lock, {"spec": {"holderIdentity": None}})

    carried = copied_state(shoot.succeeds("Migrate", after_errors=True))
    cloud = world.project.contents()
    made = [it["id"] for kind in ("networks", "routers", "subnets", "security-groups") for it in cloud.get(kind, [])]
    assert ([it for it in made if it not in carried], world.seed.find(kept)) == ([], None)


def test_changes_are_applied_unless_they_would_replace_the_network(world):
    shoot = world.shoot()
    shoot.spec["region"], shoot.config["networks"]["shareNetwork"] = FULL_REGION, {"enabled": False}
    shoot.create()

    shoot.profile["dnsServers"] = ["192.0.2.54"]
    shoot.spec["sshPublicKey"] = encoded(f"\ufeff{SSH_KEY} rotated\r\n")
    shoot.config["networks"]["shareNetwork"]["enabled"] = True
    status, cloud = shoot.reconcile(), world.project.contents()
    assert cloud["subnets"][0]["dns_nameservers"] == ["192.0.2.54"]
    assert cloud["key-pairs"][0]["public_key"] == f"{SSH_KEY} rotated"
    [share] = cloud["share-networks"]
    assert share["neutron_subnet_id"] == cloud["subnets"][0]["id"]
    assert status["providerStatus"]["networks"]["shareNetwork"] == {"id": share["id"], "name": shoot.name}

    good = shoot.config
    for field, networks, more in (
        ("floatingPoolName", {}, {"floatingPoolName": "dual"}),
        ("floatingPoolSubnetName", {}, {"floatingPoolSubnetName": "public-b"}),
        ("networks.shareNetwork.enabled", {"shareNetwork": {"enabled": False}}, {}),
        ("networks.id", {"id": cloud["networks"][0]["id"]}, {}),
        ("networks.router.id", {"router": {"id": cloud["routers"][0]["id"]}}, {}),
        ("networks.workers", {"workers": "10.251.0.0/19"}, {}),
    ):
        shoot.config = good | more | {"networks": good["networks"] | networks}
        shoot.resubmit()
        shoot.fails("Reconcile", CONFIGURATION, f"spec.providerConfig.{field}: cannot")
    assert world.project.contents() == cloud

    shoot.delete()
    assert world.project.contents() == {}


def test_a_floating_subnet_is_chosen_by_the_config_or_the_profile(world):
    chosen, default = world.shoot(suffix="-1"), world.shoot(suffix="-2")
    pool = {"name": "pub*", "region": chosen.spec["region"], "defaultFloatingSubnet": "-b$"}
    for shoot in (chosen, default):
        shoot.profile["constraints"] = {"floatingPools": [pool]}
        # Without a key there is no key pair, whose private half would be in the state.
        del shoot.spec["sshPublicKey"]
    chosen.config["floatingPoolSubnetName"] = r"^\w+-a"
    chosen.submit()
    default.submit()

    for shoot, prefix in ((chosen, "192.0.2."), (default, "198.51.100.")):
        status = shoot.succeeds("Create")
        assert status["egressCIDRs"][0].startswith(prefix), status["egressCIDRs"]
        assert status["providerStatus"]["node"] == {"keyName": ""}
    cloud = world.project.contents()
    default.profile["constraints"]["floatingPools"][0]["defaultFloatingSubnet"] = "-a$"
    default.reconcile()
    assert world.project.contents() == cloud


def test_a_private_ca_is_trusted_only_when_it_is_given(world):
    shoot, ca = world.shoot(), world.testbed.private_ca
    shoot.profile["keystoneURLs"] = [{"region": shoot.spec["region"], "url": world.testbed.private_auth_url}]
    shoot.submit()
    shoot.fails("Create", CONFIGURATION, "caCert")

    shoot.credentials["caCert"] = ca.replace("\n", "\r\n")
    shoot.submit_surroundings()
    shoot.succeeds("Create", after_errors=True)

    del shoot.credentials["caCert"]
    shoot.profile["keystoneForceInsecure"] = True
    shoot.reconcile()

    shoot.profile |= {"keystoneForceInsecure": False, "keystoneCACert": ca}
    shoot.submit_surroundings()
    shoot.delete()
    assert world.project.contents() == {}


def test_a_failed_apply_is_not_forgotten_by_a_migration(world):
    project, shoot = world.project, world.shoot()
    world.testbed.neutron("PUT", f"quotas/{project.id}", {"quota": {"network": 0}})
    shoot.submit()
    status = shoot.fails("Create", "ERR_INFRA_QUOTA_EXCEEDED", "Quota exceeded")
    [router] = project.listed("routers")
    assert router["id"] in copied_state(status)

    shoot.ask("migrate")
    moved = Shoot(world.other_seed, project, shoot.credentials)
    # The restore fails before it has filled the live state, so the delete has only the copy.
    moved.config["floatingPoolName"] = ""
    moved.hand_over({"state": shoot.succeeds("Migrate")["state"]})
    moved.fails("Restore", CONFIGURATION, "floatingPoolName")
    moved.delete()
    assert project.contents() == {}


def test_what_is_not_asked_for_is_left_alone(world):
    shoots = {name: world.shoot(suffix=f"-{name}") for name in ("aws", "class", "waiting", "failed", "done", "moved")}
    shoots["aws"].spec["type"], shoots["class"].spec["class"] = "aws", "garden"
    shoots["failed"].shoot = {"status": {"lastOperation": {"state": "Failed"}}}
    for name in ("aws", "class", "failed"):
        shoots[name].submit()
    shoots["waiting"].submit("wait-for-state")
    for name, kind, request in (("done", "Create", None), ("moved", "Migrate", "reconcile")):
        last = {"type": kind, "state": "Succeeded", "progress": 100, "description": ""}
        shoots[name].submit("wait-for-state")
        shoots[name].api.call("PATCH", f"{shoots[name].path}/status", {"status": {"lastOperation": last}})
        shoots[name].config["networks"]["workers"] = "10.1.0.0/16"
        shoots[name].submit(request)
    before = {name: shoot.read() for name, shoot in shoots.items()}

    # The controller takes objects as they come, so it has seen the others once it has dealt twice with a later one.
    late = world.shoot(suffix="-late")
    late.config = None
    late.submit_infrastructure("reconcile")
    events = f"{late.core}/events"
    until("an Event", lambda: "the Cluster" in json.dumps(late.api.call("GET", events)))
    assert "status" not in late.read()
    late.submit_surroundings()
    late.fails("Create", CONFIGURATION, "spec.providerConfig: ")

    assert {name: shoot.read() for name, shoot in shoots.items()} == before
    assert not any("finalizers" in it["metadata"] for it in before.values())
    # With no state there is nothing to destroy, so neither a config nor credentials are needed.
    late.api.call("DELETE", f"{late.core}/secrets/cloudprovider")
    late.delete()


def test_changes_can_stand_in_for_the_annotation(world):
    Operator(world.stack, world.seed, "eager", "--ignore-operation-annotation")
    shoot = world.shoot()
    shoot.spec["class"] = "eager"
    shoot.submit(None)
    shoot.succeeds("Create")

    shoot.forget_time()
    shoot.profile["dnsServers"] = []
    shoot.submit_surroundings()
    shoot.succeeds("Reconcile")
    assert world.project.listed("subnets")[0]["dns_nameservers"] == []

    shoot.config["networks"]["router"] = {"id": "0a1b2c3d-0000-4000-8000-00000000000f"}
    shoot.submit_infrastructure(None)
    shoot.fails("Reconcile", CONFIGURATION, "networks.router.id")


def test_a_job_is_like_terraformers_pod_and_outlives_its_operator(world):
    seed, shoot, pods = world.seed, world.shoot("name"), world.directory / "pods"
    pods.mkdir()
    (hold := pods / f"hold-{shoot.name}").touch()
    runner = [*POD_RUNNER, f"--kubeconfig={seed.directory}/kubeconfig"]
    runner += [f"--work={pods}", f"--namespace={shoot.name}", f"--image=terrane:test={seed.program}"]
    runner += [f"--env=TF_CLI_CONFIG_FILE={os.environ['TF_CLI_CONFIG_FILE']}"]
    kubelet = start(world.stack, runner, world.directory / "pod_runner.log", cwd=ROOT)
    world.stack.callback(kubelet.wait)
    world.stack.callback(kubelet.terminate)
    flags = ["--image=terrane:test", "--disable-projected-token-mount=false"]
    operator = Operator(world.stack, seed, "jobs", *flags, executor="job")
    shoot.spec["class"] = "jobs"
    shoot.submit()

    [pod] = until("a Pod", lambda: shoot.api.call("GET", f"{shoot.core}/pods")["items"])
    shoot.check_secrecy(shoot.read())
    spec, labels = pod["spec"], pod["metadata"]["labels"]
    assert pod["metadata"]["name"].startswith("a.infra.tf-apply-")
    assert (spec["serviceAccountName"], spec["terminationGracePeriodSeconds"]) == ("terraformer", 630)
    assert [labels[f"terraformer.gardener.cloud/{key}"] for key in ("name", "purpose")] == ["a", "infra"]
    targets = ("dns", "private-networks", "public-networks", "runtime-apiserver")
    assert {labels[f"networking.gardener.cloud/to-{target}"] for target in targets} == {"allowed"}
    variables = [it for it in spec["containers"][0]["env"] if it["name"].startswith("TF_VAR_")]
    assert {it["valueFrom"]["secretKeyRef"]["key"] for it in variables} == set(shoot.credentials)
    account = f"{shoot.core}/serviceaccounts/terraformer"
    assert shoot.api.call("GET", account)["automountServiceAccountToken"] is False

    # No webhook projects a token here, so this Pod could not reach its state.
    operator.kill()
    shoot.api.call(
        "DELETE", f"/apis/batch/v1/namespaces/{shoot.name}/jobs/a.infra.tf-apply?propagationPolicy=Background"
    )
    until("the Pod to go", lambda: not shoot.api.call("GET", f"{shoot.core}/pods")["items"])
    operator.command.remove(flags[1])
    hold.unlink()
    operator.start()
    until("a network", lambda: world.project.listed("networks"), pause=1)
    assert "automountServiceAccountToken" not in shoot.api.call("GET", account)
    operator.kill()
    operator.start()
    shoot.succeeds("Create")
    assert world.project.counts() == WHOLE
    assert len(list(pods.glob("*/*/*.log"))) == 1

    # The look-up works inside a Job too: with no state at all, the destroy still finds everything.
    shoot.api.call("PATCH", f"{shoot.core}/configmaps/a.infra.tf-state", {"data": {"terraform.tfstate": ""}})
    shoot.api.call("PATCH", f"{shoot.path}/status", {"status": {"state": None}})
    shoot.delete()
    assert (world.project.contents(), shoot.leftovers()) == ({}, [])
    logs = "".join(log.read_text() for log in pods.glob("*/*/*.log"))
    assert "openstack_networking_router_v2" in logs and not any(it in logs for it in world.project.secrets)


def test_an_operator_that_is_told_to_end_saves_its_work(world):
    operator, shoot = Operator(world.stack, world.seed, "ending"), world.shoot()
    shoot.spec["class"] = "ending"
    shoot.submit()
    [network] = until("a network", lambda: world.project.listed("networks"), pause=1)

    operator.process.terminate()
    assert operator.process.wait(600) == 0

    assert network["id"] in shoot.live_state()
    assert OPERATION not in shoot.read()["metadata"]["annotations"]
    operator.start()
    shoot.succeeds("Create", after_errors=True)
    assert world.project.counts() == WHOLE
