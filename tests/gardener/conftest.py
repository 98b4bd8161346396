"""Each scenario has an OpenStack project of its own.

Scenarios mostly wait for the provider, so `make` runs many at once, and all of pytest's workers share one OpenStack and
two seeds.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.gardener.openstack import start_openstack
from tests.support.gardener.seed import Operator, Seed
from tests.support.gardener.testbed import Project, Testbed
from tests.support.gardener.world import World
from tests.support.sharing import shared

SEEDS = ("seed", "other-seed")


@pytest.fixture(scope="package")
def servers(terrane, rendezvous, server_directory):
    """Their directory. After the last scenario, no secret of any project may be in any operator's log."""

    @contextmanager
    def start():
        with server_directory("gardener") as top, ExitStack() as stack:
            with ThreadPoolExecutor() as background:
                openstack = background.submit(start_openstack, stack.enter_context(ExitStack()), top / "openstack")
                seeds = [Seed.start(stack, top / name, terrane) for name in SEEDS]
            openstack.result()
            for seed in seeds:
                Operator(stack, seed, "shoot")
            yield top
            logs = "".join(log.read_text() for log in top.glob("*/operator-*.log"))
            secrets = [secret for file in top.glob("*/secrets") for secret in file.read_text().splitlines()]
            assert logs and secrets
            assert [secret for secret in secrets if secret in logs] == []

    with shared(rendezvous / "gardener", start) as top:
        yield top


@pytest.fixture(scope="package")
def seeds(terrane, servers):
    return [Seed(servers / name, terrane) for name in SEEDS]


@pytest.fixture(scope="package")
def stand_ins(servers):
    """Keeps the projects' stand-ins serving, as an operator goes on with what a scenario has left."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def world(servers, seeds, stand_ins, test_number):
    testbed = Testbed.load(servers / "openstack")
    project = Project(stand_ins, testbed, f"p{test_number}")
    (directory := servers / project.name).mkdir()
    print(f"The project is {project.name}")
    with ExitStack() as own:
        yield World(*seeds, testbed, project, directory, own)
    (directory / "secrets").write_text("\n".join(project.secrets))
