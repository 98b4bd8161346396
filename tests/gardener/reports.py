"""Faults that were reported of gardener-extension-provider-openstack, by the number of their issue or pull request.

Its 1069 is in `operations.py`, and Gardener's own 8058 in `adoption.py` and `kills.py`.
"""

from __future__ import annotations

from expectations import same

from .seed import Shoot
from .testbed import FULL_REGION
from .web import Json
from .world import CONFIGURATION, UNAUTHENTICATED, World, for_each_form, scenario


@scenario
def report_897_and_672_ipv6_is_published_as_such_and_octavia_is_not_needed(world: World) -> None:
    shoot = world.shoot()
    shoot.config["floatingPoolName"] = "dual"
    status = shoot.create()

    gateway = world.project.listed("routers")[0]["external_gateway_info"]["external_fixed_ips"]
    four, six = sorted((it["ip_address"] for it in gateway), key=lambda address: ":" in address)
    same(set(status["egressCIDRs"]), {f"{four}/32", f"{six}/128"})
    same(set(status["providerStatus"]["networks"]["router"]["externalFixedIP"]), {four, six})

    # The default region has no load balancers in its catalogue.
    shoot.delete()
    same(world.project.contents(), {})


@for_each_form
def report_605_a_failed_login_has_a_code(world: World, form: str) -> None:
    good = world.project.credentials(form)
    keys = {"password": ["password"], "id": ["applicationCredentialID"], "name": ["applicationCredentialName"]}[form]
    for number, key in enumerate(keys + ["applicationCredentialSecret"] * (form != "password")):
        shoot = Shoot(world.seed, world.project, good | {key: "0" * 32}, f"-{number}")
        shoot.submit()
        shoot.fails("Create", UNAUTHENTICATED, key)
        shoot.delete()


@scenario
def report_328_a_mistyped_pool_is_named_and_has_one_code(world: World) -> None:
    shoot = world.shoot()
    # A network of the project's own is no floating pool, and this name is one of the phrases for another code.
    world.project.make("network", name="unauthorized")
    for pool in ("pubilc", "unauthorized"):
        shoot.config["floatingPoolName"] = pool
        shoot.resubmit()
        shoot.fails("Create", CONFIGURATION, "spec.providerConfig.floatingPoolName", pool)
    same(world.project.counts(), {"networks": 1})
    shoot.delete()


def use_existing(world: World, shoot: Shoot) -> tuple[str, str]:
    """Gives the shoot a router and a network that are the project's."""
    gateway = {"network_id": world.testbed.pools["public"]}
    router = world.project.make("router", name="shared", external_gateway_info=gateway)
    network = world.project.make("network", name="shared")
    shoot.config["networks"] |= {"id": network, "router": {"id": router}}
    return router, network


@scenario
def report_514_only_the_shoots_routes_and_load_balancers_are_cleared(world: World) -> None:
    project, shoot = world.project, world.shoot()
    shoot.spec["region"] = FULL_REGION
    router, network = use_existing(world, shoot)
    neighbour = project.make("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    project.neutron("PUT", f"routers/{router}/add_router_interface", {"subnet_id": neighbour})
    before = project.counts()
    networks = shoot.create()["providerStatus"]["networks"]
    same((networks["id"], networks["name"], networks["router"]["id"]), (network, "shared", router))
    subnet = networks["subnets"][0]["id"]

    theirs = {"destination": "100.97.0.0/24", "nexthop": "10.9.0.7"}
    routes = [{"destination": "100.96.0.0/24", "nexthop": "10.250.0.7"}, theirs]
    project.neutron("PUT", f"routers/{router}", {"router": {"routes": routes}})
    balancers = world.testbed.load_balancers.objects[project.id]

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

    same(sorted(balancers), ["1-longer-name", "4-other-subnet"])
    same((project.listed("routers")[0]["routes"], project.counts()), ([theirs], before))


@scenario
def report_794_a_router_that_is_gone_does_not_block_a_delete(world: World) -> None:
    project, shoot = world.project, world.shoot()
    router, _ = use_existing(world, shoot)
    subnet = shoot.create()["providerStatus"]["networks"]["subnets"][0]["id"]
    project.neutron("PUT", f"routers/{router}/remove_router_interface", {"subnet_id": subnet})
    project.neutron("DELETE", f"routers/{router}")

    shoot.delete()

    same(project.counts(), {"networks": 1})
