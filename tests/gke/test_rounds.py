"""One apply makes a cluster on the stand-in, and a definition and an object of that kind on a real API server."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import pytest

from tests.support import cli
from tests.support.clouds import gke, through_proxy
from tests.support.kubernetes import Api
from tests.support.web import send

DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
WIDGET = "/apis/example.com/v1/widgets/first"
CLUSTER, DEFINITION, OBJECT = (
    "google_container_cluster.main",
    "kubernetes_manifest.definition",
    "kubernetes_manifest.widget",
)


@pytest.fixture
def server(kubeconfig):
    return Api(kubeconfig)


@pytest.fixture
def api(server, engine):
    endpoint = server.cluster["server"].removeprefix("https://")
    with gke(f"--endpoint={endpoint}", f"--ca-certificate={server.cluster['certificate-authority-data']}") as url:
        engine.env = through_proxy(url) | {"TF_VAR_api": url, "TF_VAR_token": server.token}
        yield url


def rounds_of(work, *command):
    """The changes that `command` has made, round by round."""
    rounds = [[]]
    for message in map(json.loads, work.run(*command, "-auto-approve", "-json").splitlines()):
        if message["type"] == "round_complete":
            rounds.append([])
        elif message["type"] == "apply_complete" and message["hook"]["action"] != "read":
            rounds[-1].append(f"{message['hook']['action']} {message['hook']['resource']['addr']}")
    return rounds


def test_one_apply_builds_it_all_and_one_destroy_removes_it(engine, api, server):
    shutil.copy(Path(__file__).with_name("rounds.tf"), engine.path)
    engine.run("init")

    assert rounds_of(engine, "apply") == [[f"create {CLUSTER}"], [f"create {DEFINITION}"], [f"create {OBJECT}"]]
    assert server.call("GET", WIDGET)["size"] == 3
    assert cli.plan_as(cli.ORACLE, engine) == {}

    # The stand-in's new cluster has the old one's server, so the objects are found there and stay.
    assert rounds_of(engine, "apply", "-var=description=second") == [[f"delete {CLUSTER}", f"create {CLUSTER}"], []]
    engine.env["TF_VAR_description"] = "second"
    assert cli.plan_as(cli.ORACLE, engine) == {}

    assert rounds_of(engine, "destroy") == [[f"delete {OBJECT}", f"delete {DEFINITION}", f"delete {CLUSTER}"]]
    assert server.call("GET", DEFINITIONS)["items"] == []
    left = send("GET", f"{api}/v1/projects/demo-project/locations/-/clusters", None, {"Authorization": "Bearer x"})
    assert left.body == {"clusters": []}
