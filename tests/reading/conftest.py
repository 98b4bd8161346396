"""terrane remembers the aws provider's schemas and its approval of a configuration, which take it seconds to give.

So all tests have one endpoint, one configuration of the provider and the same environment variables.
"""

from __future__ import annotations

import shutil

import pytest

from tests.support.cli import Workdir
from tests.support.parameters import provider
from tests.support.stand_ins.parameter_store import ParameterStore, parameter_store


@pytest.fixture(scope="session")
def server():
    with parameter_store() as store:
        yield store


@pytest.fixture
def store(server):
    """The parameter store, empty and quick."""
    vars(server).update(vars(ParameterStore(server.url)))
    return server


@pytest.fixture(scope="session")
def initialized(terrane, server, tmp_path_factory):
    path = tmp_path_factory.mktemp("initialized")
    # The provider takes this for the number of attempts, so it never retries.
    (path / "provider.tf").write_text(provider(server.url, "max_retries = 1"))
    Workdir(terrane, path).run("init")
    return path


@pytest.fixture
def engine(engine, initialized, store):
    """terrane in a directory that has the provider's configuration, after `init`."""
    shutil.copytree(initialized, engine.path, symlinks=True, dirs_exist_ok=True)
    engine.env["PYTEST_CURRENT_TEST"] = ""
    return engine


@pytest.fixture
def write(engine):
    """Replaces the resources of terrane's directory."""
    return (engine.path / "main.tf").write_text


@pytest.fixture
def create(engine, write, store):
    """Writes resources and applies them. The store forgets the calls that this took."""

    def apply(resources):
        write(resources)
        engine.run("apply", "-auto-approve")
        store.calls.clear()

    return apply
