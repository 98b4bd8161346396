"""A cluster and a node pool are created, changed, replaced, imported and destroyed.

The real google provider must send the stand-in the changing requests that it sends under OpenTofu, both for `gke.tf`
and for the SDK's example.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import Workdir
from tests.support.clouds import gke, through_proxy
from tests.support.web import send

HERE = Path(__file__).parent
IMPORTS = """
import {
  to = google_container_cluster.main
  id = "projects/demo-project/locations/us-central1-a/clusters/main"
}
import {
  to = google_container_node_pool.workers
  id = "demo-project/us-central1-a/main/workers"
}
"""


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def api(tmp_path, monkeypatch):
    with gke(f"--log={tmp_path}/requests.jsonl") as url:
        monkeypatch.setenv("TF_VAR_api", url)
        yield url


@pytest.mark.parametrize("front_end", ["module", "sdk"])
def test_life_cycle(request, front_end, api, tmp_path, monkeypatch):
    if front_end == "sdk":
        work, plan, apply = Workdir(request.getfixturevalue("example"), tmp_path), "preview", "up"
    else:
        work, plan, apply = request.getfixturevalue("engine"), "plan", "apply"
        for name, value in through_proxy(api).items():
            monkeypatch.setenv(name, value)
        shutil.copy(HERE / "gke.tf", work.path)
        work.run("init")

    def applied(**variables):
        """Sets variables for this apply and the later ones, and gives the planned actions."""
        for name, value in variables.items():
            monkeypatch.setenv(f"TF_VAR_{name}", value)
        messages = json_lines(work.run(apply, "-auto-approve", "-json"))
        changes = [it["change"] for it in messages if it["type"] == "planned_change"]
        return sorted(f"{it['resource']['resource_name']}:{it['action']}" for it in changes if it["action"] != "read")

    def output(name):
        return work.state()["outputs"][name]["value"]

    def expect_empty_plan():
        work.run(plan, "-detailed-exitcode")

    assert applied() == ["main:create", "workers:create"]
    assert output("pool_sizes") == {"workers": 2}
    assert output("master_version") == "1.33.5-gke.200"
    assert output("repository_url") == "eu.gcr.io/demo-project"
    assert output("image_url") == "gcr.io/demo-project/app:v1"
    expect_empty_plan()

    assert applied(node_count="5", env="prod", machine_type="e2-standard-8") == ["main:update", "workers:update"]
    # The provider's process caches pool sizes, so the state just written still has the old one.
    work.run(apply, "-refresh-only", "-auto-approve")
    assert output("pool_sizes") == {"workers": 5}
    expect_empty_plan()

    assert applied(spot="true") == ["workers:replace"]
    assert applied(description="second") == ["main:replace", "workers:replace"]

    (work.path / "terraform.tfstate").rename(work.path / "before-import.tfstate")
    if front_end == "sdk":
        assert applied(adopt="true") == ["main:update", "workers:import"]
        monkeypatch.delenv("TF_VAR_adopt")
    else:
        (work.path / "imports.tf").write_text(IMPORTS)
        assert applied() == ["main:update", "workers:import"]
        (work.path / "imports.tf").unlink()
    expect_empty_plan()

    work.run("destroy", "-auto-approve")
    left = send("GET", f"{api}/v1/projects/demo-project/locations/-/clusters", None, {"Authorization": "Bearer x"})
    assert left.body == {"clusters": []}
    requests = json_lines((tmp_path / "requests.jsonl").read_text())
    assert [it for it in requests if it.get("status") == 501] == [], "the stand-in does not model these"
    writes = [it for it in requests if it["method"] not in ("GET", "CONNECT")]
    expected = json_lines((HERE / "expected-writes.jsonl").read_text())
    # As text, since to Python 1 equals true.
    assert list(map(json.dumps, writes)) == list(map(json.dumps, expected))
