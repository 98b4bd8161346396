"""Each scenario installs the Helm chart for itself. Its operator is the chart's Pod, with that Pod's rights.

Scenarios mostly wait, so `make` runs several at once, and all of pytest's workers share one cluster.
"""

from __future__ import annotations

from contextlib import contextmanager

import pytest

from tests.support.sharing import shared
from tests.support.vela.cluster import Cluster, cluster
from tests.support.vela.world import World


@pytest.fixture(scope="package")
def shared_cluster(terrane, rendezvous, server_directory):
    @contextmanager
    def start():
        with server_directory("vela") as directory, cluster(terrane, directory):
            yield directory

    with shared(rendezvous / "vela", start) as directory:
        yield Cluster(directory, terrane)


@pytest.fixture
def own_cluster(terrane, server_directory):
    with server_directory("vela") as directory, cluster(terrane, directory) as own:
        yield own


@pytest.fixture
def world(request, executor, test_number):
    """Also checks, after the scenario, that no secret has been shown."""
    is_alone = request.node.get_closest_marker("own_cluster")
    world = World(request.getfixturevalue("own_cluster" if is_alone else "shared_cluster"), f"t{test_number}", executor)
    with world.stack:
        yield world
        # pytest shows this only for a scenario that has failed.
        print(f"The namespace is {world.name}, and the operators' logs end with:\n{world.ends_of_logs()}")
        world.check_that_no_secret_is_shown()
