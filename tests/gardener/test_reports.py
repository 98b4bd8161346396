"""Faults that were reported of gardener-extension-provider-openstack, by the number of their issue or pull request.

Its 1069 is in `test_operations.py`, and Gardener's own 8058 in `test_adoption.py` and `test_kills.py`.
"""

from __future__ import annotations

import pytest

from tests.support.gardener.seed import Shoot
from tests.support.gardener.testbed import FULL_REGION
from tests.support.gardener.world import CONFIGURATION, FORMS, UNAUTHENTICATED, World
from tests.support.web import Json


def test_report_897_and_672_ipv6_is_published_as_such_and_octavia_is_not_needed(world):
    shoot = world.shoot()
    shoot.config["floatingPoolName"] = "dual"
    status = shoot.create()

    gateway = world.project.listed("routers")[0]["external_gateway_info"]["external_fixed_ips"]
    four, six = sorted((it["ip_address"] for it in gateway), key=lambda address: ":" in address)
    assert set(status["egressCIDRs"]) == {f"{four}/32", f"{six}/128"}
    assert set(status["providerStatus"]["networks"]["router"]["externalFixedIP"]) == {four, six}

    # The default region has no load balancers in its catalogue.
    shoot.delete()
    assert world.project.contents() == {}


@pytest.mark.parametrize("form", FORMS)
def test_report_605_a_failed_login_has_a_code(world, form):
    good = world.project.credentials(form)
    keys = {"password": ["password"], "id": ["applicationCredentialID"], "name": ["applicationCredentialName"]}[form]
    for number, key in enumerate(keys + ["applicationCredentialSecret"] * (form != "password")):
        shoot = Shoot(world.seed, world.project, good | {key: "0" * 32}, f"-{number}")
        shoot.submit()
        shoot.fails("Create", UNAUTHENTICATED, key)
        shoot.delete()


def test_report_328_a_mistyped_pool_is_named_and_has_one_code(world):
    shoot = world.shoot()
    # A network of the project's own is no floating pool, and this name is one of the phrases for another code.
    world.project.make("network", name="unauthorized")
    for pool in ("pubilc", "unauthorized"):
        shoot.config["floatingPoolName"] = pool
        shoot.resubmit()
        shoot.fails("Create", CONFIGURATION, "spec.providerConfig.floatingPoolName", pool)
    assert world.project.counts() == {"networks": 1}
    shoot.delete()


def use_existing(world: World, shoot: Shoot) -> tuple[str, str]:
    """Gives the shoot a router and a network that are the project's."""
    gateway = {"network_id": world.testbed.pools["public"]}
    router = world.project.make("router", name="shared", external_gateway_info=gateway)
    network = world.project.make("network", name="shared")
    shoot.config["networks"] |= {"id": network, "router": {"id": router}}
    return router, network


def test_report_514_only_the_shoots_routes_and_load_balancers_are_cleared(world):
    project, shoot = world.project, world.shoot()
    shoot.spec["region"] = FULL_REGION
    router, network = use_existing(world, shoot)
    neighbour = project.make("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    project.neutron("PUT", f"routers/{router}/add_router_interface", {"subnet_id": neighbour})
    before = project.counts()
    networks = shoot.create()["providerStatus"]["networks"]
    assert (networks["id"], networks["name"], networks["router"]["id"]) == (network, "shared", router)
    subnet = networks["subnets"][0]["id"]

    theirs = {"destination": "100.97.0.0/24", "nexthop": "10.9.0.7"}
    routes = [{"destination": "100.96.0.0/24", "nexthop": "10.250.0.7"}, theirs]
    project.neutron("PUT", f"routers/{router}", {"router": {"routes": routes}})
    balancers = project.stand_ins.load_balancers

    def add(id: str, owner: str, place: str, state: str, **more: Json) -> None:
        name = f"kube_service_{owner}_default_web"
        balancers[id] = {"id": id, "name": name, "vip_subnet_id": place, "provisioning_status": state, **more}

    # The port is real, and keeps the subnet from being deleted for as long as its load balancer is there.
    port = project.make("port", network_id=network, fixed_ips=[{"subnet_id": subnet}], security_groups=[])
    add("1-longer-name", f"{shoot.name}2", subnet, "ACTIVE")
    add("2-ours", shoot.name, subnet, "ERROR", on_delete=lambda: project.neutron("DELETE", f"ports/{port}"))
    add("3-ours", shoot.name, subnet, "PENDING_UPDATE")
    add("4-other-subnet", shoot.name, neighbour, "ACTIVE")

    shoot.delete()

    assert sorted(balancers) == ["1-longer-name", "4-other-subnet"]
    assert (project.listed("routers")[0]["routes"], project.counts()) == ([theirs], before)


def test_report_794_a_router_that_is_gone_does_not_block_a_delete(world):
    project, shoot = world.project, world.shoot()
    router, _ = use_existing(world, shoot)
    subnet = shoot.create()["providerStatus"]["networks"]["subnets"][0]["id"]
    project.neutron("PUT", f"routers/{router}/remove_router_interface", {"subnet_id": subnet})
    project.neutron("DELETE", f"routers/{router}")

    shoot.delete()

    assert project.counts() == {"networks": 1}
