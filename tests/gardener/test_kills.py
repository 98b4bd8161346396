"""SIGKILL at a random moment of a create leaves no duplicate, and nothing that a delete would miss."""

from __future__ import annotations

import json
import random
import time
import zlib

import pytest

from tests.support.gardener.seed import Operator, Shoot, until
from tests.support.gardener.world import FORMS, WHOLE, World

# How many creates the module makes. The last is the router's interface, which the provider leaves for five seconds.
CREATES, LONGEST_DELAY = 11, 4.0


def kill_during_create(world: World, shoot: Shoot, chance: random.Random) -> tuple[Operator, list[str]]:
    """Gives the dead operator, and the kinds of object that exist although neither state nor journal has them.

    The moment follows one of the creates' starts, and not the clock, so that it is within the run on any machine.
    """
    operator = Operator(world.stack, world.seed, world.project.name, f"--namespace={shoot.name}")
    shoot.spec["class"] = world.project.name
    shoot.submit()
    number, delay = chance.randint(1, CREATES), chance.random() ** 2 * LONGEST_DELAY
    until(
        f"create number {number}", lambda: operator.log.read_text().count('"message":"started"') >= number, pause=0.05
    )
    time.sleep(delay)
    operator.kill()

    assert shoot.read()["status"]["lastOperation"]["state"] == "Processing"
    recorded = json.dumps(shoot.api.call("GET", f"{shoot.core}/configmaps"))
    cloud = world.project.contents()
    return operator, [
        kind for kind, objects in cloud.items() if any(it.get("id", "") not in recorded for it in objects)
    ]


def test_a_group_whose_create_was_killed_halfway_is_replaced(world):
    """A random kill seldom falls between a group's creation and the deletion of its rules, so this is staged."""
    shoot = world.shoot()
    unfinished = world.project.make("security_group", name=shoot.name, description="Cluster Nodes")
    begun = {"id": 0, "object": "openstack_networking_secgroup_v2.cluster", "operation": "create"}
    frame = json.dumps({"checkpoint": [{"lineage": "", "serial": 0, "sha256": ""}, [{"begin": begun}]]})
    journal = f"terrane journal 1\n{zlib.crc32(frame.encode()):08x} {frame}\n"
    shoot.put(f"{shoot.core}/configmaps/a.infra.tf-state.journal", {"data": {"journal": journal}})

    status = shoot.create()

    assert world.project.counts() == WHOLE
    assert status["providerStatus"]["securityGroups"][0]["id"] != unfinished
    assert "a.infra.tf-state.journal" not in shoot.leftovers()


@pytest.mark.seeds(first=0, count=10)
def test_a_killed_create_is_finished(world, seed, tally):
    chance = random.Random(seed)
    shoot = world.shoot(chance.choice(FORMS))
    operator, unrecorded = kill_during_create(world, shoot, chance)

    operator.start()
    shoot.succeeds("Create")

    assert world.project.counts() == WHOLE
    state = shoot.live_state()
    assert all(it.get("id", "") in state for objects in world.project.contents().values() for it in objects)
    tally(f"kills that left unrecorded: {', '.join(unrecorded) or 'nothing'}")


@pytest.mark.seeds(first=0, count=10, every=5)
def test_a_killed_create_is_deleted(world, seed):
    shoot = world.shoot()
    operator, _ = kill_during_create(world, shoot, random.Random(seed))
    shoot.api.call("DELETE", shoot.path)

    operator.start()
    until("the deletion", lambda: not shoot.read())

    assert (world.project.contents(), shoot.leftovers()) == ({}, [])
