"""`backend "remote"` and the `cloud` block, beside OpenTofu and Terraform, on a stand-in for HCP Terraform."""

from __future__ import annotations

import json
import os
import subprocess

import pytest

from tests.support import paused
from tests.support.cli import Workdir
from tests.support.cloud import cloud_service
from tests.support.paused import paused_apply
from tests.support.stand_ins.cloud_api import Response

APPLY = ("apply", "-auto-approve")
MODULE = """
variable "n" { default = 1 }
resource "terraform_data" "a" { input = var.n }
output "where" { value = [terraform.workspace, var.n] }
output "hidden" {
  value     = "marker-secret"
  sensitive = true
}
"""


@pytest.fixture
def cloud(tmp_path, engine, oracle):
    with cloud_service(tmp_path) as service:
        for work in engine, oracle:
            work.env = service.env | {"HOME": str(tmp_path)}
        yield service


def write(work, text):
    (work.path / "main.tf").write_text(text)


def answering(work, answers, *args):
    env = os.environ | work.env
    done = subprocess.run([work.program, *args], cwd=work.path, env=env, input=answers, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("kind", "workspaces", "short", "full"),
    [
        ("remote", 'name = "app"', "default", "app"),
        ("remote", 'prefix = "app-"', "one", "app-one"),
        ("cloud", 'name = "app"\nproject = "shop"', "app", "app"),
        ("cloud", 'tags = ["web", "eu"]\nproject = "shop"', "one", "one"),
    ],
)
def test_each_goes_on_in_the_others_directory(cloud, engine, oracle, kind, workspaces, short, full):
    cloud.api.add("not-app-ours", tags={"web": ""})
    for work in engine, oracle:
        write(work, cloud.block(kind, workspaces) + MODULE)
    if short == "one":
        assert "does not exist" in engine.refusal("init")
        engine.run("workspace", "new", short)
    engine.run("init")
    engine.run(*APPLY)
    visitor = Workdir(oracle.program, engine.path, oracle.env)

    assert visitor.json("output") == engine.json("output")
    assert engine.json("output", "where") == [short, 1]
    visitor.run("plan", "-detailed-exitcode")
    oracle.run("init", "-input=false")
    oracle.run(*APPLY, "-var=n=2")
    visitor = Workdir(engine.program, oracle.path, engine.env)
    visitor.run("plan", "-detailed-exitcode", "-var=n=2")
    assert visitor.run("workspace", "list").split() == ["*", short]
    assert [(it.name, it.mode, it.locked_by) for it in cloud.api.workspaces[1:]] == [(full, "local", "")]
    assert cloud.api.projects.get(cloud.api[full].project) == ("shop" if kind == "cloud" else None)
    records = [json.loads((it.path / ".terraform/terraform.tfstate").read_text())["backend"] for it in (engine, oracle)]
    assert records[0] == records[1]


@pytest.mark.parametrize("tags", ['{ team = "web", zone = "eu" }', '["team", "zone"]'])
def test_terraforms_directory_and_tags(cloud, engine, tags):
    cloud.api.add("other", tags={"team": "db"})
    cloud.api.add("one", tags={"team": "web", "zone": "eu"})
    write(engine, cloud.block("cloud", f"tags = {tags}") + MODULE)
    terraform = Workdir("terraform", engine.path, engine.env)
    terraform.run("init")
    terraform.run(*APPLY)

    engine.run("plan", "-detailed-exitcode")
    engine.run("workspace", "new", "two")
    engine.run(*APPLY)
    assert terraform.run("workspace", "list").split() == ["one", "*", "two"]
    terraform.run("plan", "-detailed-exitcode")


def test_workspaces_are_paged_through_a_rate_limit_and_deleted_only_if_empty_or_forced(cloud, engine):
    for number in range(205):
        cloud.api.add(f"app-{number}")
    limits = iter([Response(429, headers={"X-RateLimit-Reset": "0.01"})] * 6)
    cloud.intercept = lambda it: ("page" in it.target and next(limits, None)) or cloud.api.answer(it)
    write(engine, cloud.block("remote", 'prefix = "app-"') + MODULE)

    assert len(engine.run("workspace", "list").split()) == 205 and next(limits, None) is None
    assert "only named workspaces" in engine.refusal("plan")
    engine.run("workspace", "select", "7")
    engine.run(*APPLY)
    engine.run("workspace", "select", "8")
    assert "not empty" in engine.refusal("workspace", "delete", "7")
    engine.run("workspace", "delete", "-force", "7")
    engine.run("workspace", "delete", "9")
    engine.env["TF_WORKSPACE"] = "9"
    assert "doesn't exist" in engine.refusal(*APPLY)
    assert len(cloud.api.workspaces) == 203


def test_a_workspace_that_has_just_got_objects_is_not_deleted(cloud, engine):
    cloud.api.add("app-a")
    cloud.api.add("app-b")
    write(engine, cloud.block("remote", 'prefix = "app-"') + MODULE)
    engine.run("workspace", "select", "a")
    engine.run(*APPLY)
    engine.run("workspace", "select", "b")
    workspace = cloud.api["app-a"]
    versions, workspace.versions = workspace.versions, []

    def apply_once_unlocked(request):
        answer = cloud.api.answer(request)
        if request.path.endswith("/unlock"):
            workspace.versions = versions
        return answer

    cloud.intercept = apply_once_unlocked
    engine.refusal("workspace", "delete", "a")

    assert cloud.api["app-a"].versions == versions


def test_a_name_that_repeats_the_prefix_is_not_taken_for_another(cloud, engine):
    cloud.api.add("app-x")
    cloud.api.add("app-app-x")
    write(engine, cloud.block("remote", 'prefix = "app-"') + MODULE)
    engine.run("workspace", "select", "x")

    assert engine.run("workspace", "list").split() == ["app-app-x", "*", "x"]
    engine.refusal("workspace", "delete", "app-x")
    engine.run("workspace", "delete", "app-app-x")
    assert [workspace.name for workspace in cloud.api.workspaces] == ["app-x"]


def test_another_configurations_workspace_gets_no_tags(cloud, engine, oracle):
    cloud.api.add("prod", mode="local")
    cloud.api.add("mine", tags={"web": ""})
    write(oracle, cloud.block("cloud", 'name = "prod"') + MODULE)
    oracle.run("init")
    oracle.run(*APPLY)
    write(engine, cloud.block("cloud", 'tags = ["web"]'))
    engine.run("init")

    assert "already exists" in engine.refusal("workspace", "new", "prod")
    engine.refusal("workspace", "select", "prod")
    assert cloud.api["prod"].tags == {}


def test_an_empty_download_does_not_pass_for_no_state(cloud, engine):
    write(engine, cloud.settings + MODULE)
    engine.run(*APPLY)
    cloud.intercept = lambda it: Response(200) if it.path.startswith("/archive") else cloud.api.answer(it)

    assert "gives nothing" in engine.refusal("plan")


def test_the_token_goes_to_no_service_without_tls(cloud, engine):
    services = json.dumps({"tfe.v2.1": "http://127.0.0.1:1/api/"}).encode()
    cloud.intercept = lambda _: Response(200, services, {"Content-Type": "application/json"})
    write(engine, cloud.settings)

    assert "which is not https" in engine.refusal("init")


def test_variables_can_say_it_all_but_lead_to_no_foreign_workspace(cloud, engine):
    cloud.api.add("app")
    engine.env |= {"TF_CLOUD_HOSTNAME": cloud.hostname, "TF_CLOUD_ORGANIZATION": "lab", "TF_WORKSPACE": "app"}
    write(engine, "terraform {\ncloud {}\n}" + MODULE)
    engine.run(*APPLY)
    assert engine.json("output", "where") == ["app", 1]

    for workspaces, why in ('tags = ["web"]', "lacks the block's tags"), ('name = "other"', "but TF_WORKSPACE names"):
        write(engine, cloud.block("cloud", workspaces))
        assert why in engine.refusal("init")


def test_a_missing_or_weak_token_is_named_and_no_state_passes_for_empty(cloud, engine, tmp_path):
    write(engine, cloud.settings + MODULE)
    engine.run(*APPLY)
    variable = f"TF_TOKEN_{cloud.hostname}"
    for token, why in ("", "terrane login"), ("marker-secret", "not accept the token"), ("blind-token", "may not read"):
        engine.env[variable] = token
        printed = engine.refusal("plan")

        assert why in printed and "marker-secret" not in printed
    (tmp_path / "rc").write_text(f'credentials "{cloud.hostname}" {{ token = "lab-token" }}')
    engine.env |= {variable: "", "TF_CLI_CONFIG_FILE": str(tmp_path / "rc")}
    engine.run("plan", "-detailed-exitcode")


@pytest.mark.parametrize("mode", ["remote", "agent"])
def test_remote_execution_is_refused_but_the_state_can_be_read_and_edited(cloud, engine, mode):
    write(engine, cloud.settings + MODULE)
    engine.run(*APPLY)
    engine.run("plan", "-out=saved", "-var=n=2")
    workspace = cloud.api["app"]
    workspace.mode, workspace.version = mode, "1.5.7"
    cloud.api.requests.clear()
    for command in ["plan"], APPLY, ["destroy", "-auto-approve"], ["refresh"], ["apply", "saved"]:
        assert f'execution mode "{mode}"' in engine.refusal(*command)
    assert "-ignore-remote-version" in engine.refusal("taint", "terraform_data.a")
    assert {request.method for request in cloud.api.requests} == {"GET"}

    assert engine.json("output", "where") == ["default", 1]
    engine.run("taint", "-ignore-remote-version", "terraform_data.a")
    workspace.version = "1.12.0"
    engine.run("state", "rm", "terraform_data.a")
    workspace.version, workspace.variables = "~> 1.9", ["n"]
    assert "input variables" in engine.refusal("import", "terraform_data.a", "x")
    workspace.variables = []
    engine.run("import", "terraform_data.a", "x")
    engine.env["TF_FORCE_LOCAL_BACKEND"] = "1"
    engine.run(*APPLY)


def test_locks_exclude_and_a_run_neither_writes_under_nor_releases_the_next_ones(cloud, engine, oracle):
    for work in engine, oracle:
        write(work, cloud.settings + paused.MODULE)
        work.run("init")
    other = Workdir(engine.program, oracle.path, engine.env)
    with paused_apply(engine) as first:
        assert "already locked" in oracle.refusal("plan")
        assert "Locked by terrane" in other.refusal("plan")
        assert '"lab/app"' in other.refusal("force-unlock", "-force", "wrong")
        other.run("force-unlock", "-force", "lab/app")
        with paused_apply(oracle) as second:
            assert "ID: lab/app" in other.refusal("plan")
            versions = len(cloud.api["app"].versions)
            status, printed = first.finish()

            assert status == 1 and "lost its lock" in printed
            assert (len(cloud.api["app"].versions), cloud.api["app"].reason) == (versions, "Locked by OpenTofu")
            assert second.finish()[0] == 0


@pytest.mark.parametrize("has_upload_links", [True, False])
def test_lost_answers_do_no_harm(cloud, engine, has_upload_links):
    cloud.api.has_upload_links = has_upload_links
    lost = set()

    def lose_each_first_answer(request):
        response, kind = cloud.api.answer(request), (request.method, request.path.rstrip("0123456789"))
        if request.method == "GET" or kind in lost or response.status >= 400:
            return response
        lost.add(kind)
        return None

    cloud.intercept = lose_each_first_answer
    write(engine, cloud.settings + MODULE)
    engine.run(*APPLY)

    assert len(lost) == 4 + has_upload_links and not cloud.api["app"].locked_by
    engine.run("plan", "-detailed-exitcode")


def test_only_a_forced_push_is_forced_and_lock_false_can_write(cloud, engine):
    write(engine, cloud.settings + MODULE)
    engine.run(*APPLY, "-lock=false")
    state = json.loads(engine.run("state", "pull")) | {"lineage": "another", "serial": 1}
    (engine.path / "other.json").write_text(json.dumps(state))
    engine.refusal("state", "push", "other.json")
    engine.run("state", "push", "-force", "other.json")

    *earlier, last = [version.attributes for version in cloud.api["app"].versions]
    assert last["force"] and last["lineage"] == "another" and not any(it["force"] for it in earlier)


def test_the_servers_interval_gathers_results_while_something_runs(cloud, engine):
    steps = """
    resource "terraform_data" "x" {
      count = 4
      provisioner "local-exec" { command = "sleep ${count.index / 2}" }
    }
    """
    counts = []
    for interval in 0, 3600:
        cloud.api.snapshot_interval = interval
        write(engine, cloud.block("remote", f'name = "w{interval}"') + steps)
        engine.run("init", "-reconfigure")
        engine.run(*APPLY, "-refresh-only")
        engine.run(*APPLY)
        counts.append(len(cloud.api[f"w{interval}"].versions))

    assert counts[1] <= 4 and counts[1] < counts[0]


def test_a_remote_state_is_read_and_makes_no_workspace(cloud, engine, oracle):
    cloud.api.add("app-one", mode="local")
    write(oracle, cloud.block("remote", 'name = "app-one"') + MODULE)
    oracle.run("init")
    oracle.run(*APPLY)
    cloud.api["app-one"].mode = "remote"
    config = f'{{ hostname = "{cloud.hostname}", organization = "lab", workspaces = {{ prefix = "app-" }} }}'
    data = f'data "terraform_remote_state" "it" {{\nbackend = "remote"\nworkspace = "one"\nconfig = {config}\n}}\n'
    write(engine, data + 'output "read" { value = data.terraform_remote_state.it.outputs.where }')
    engine.run(*APPLY)

    assert engine.json("output", "read") == ["default", 1]
    write(engine, data.replace('"one"', '"two"'))
    assert "Unable to find remote state" in engine.refusal("plan") and len(cloud.api.workspaces) == 1


def test_states_migrate_from_files_to_a_prefix_to_tags_to_a_name_and_back(cloud, engine):
    write(engine, MODULE)
    engine.run(*APPLY)
    engine.run("workspace", "new", "two")
    engine.run(*APPLY, "-var=n=2")
    write(engine, cloud.block("remote", 'prefix = "app-"') + MODULE)
    assert "needs another name" in engine.refusal("init", "-force-copy") and not cloud.api.workspaces
    answering(engine, "one\nyes\n", "init")
    assert engine.run("workspace", "list").split() == ["one", "*", "two"]

    write(engine, cloud.block("cloud", 'tags = ["web"]') + MODULE)
    engine.run("init")
    assert engine.run("workspace", "list").split() == ["app-one", "*", "app-two"]
    assert [len(workspace.versions) for workspace in cloud.api.workspaces] == [1, 1]
    write(engine, cloud.block("cloud", 'name = "app-one"') + MODULE)
    engine.run("init")
    write(engine, MODULE)
    answering(engine, "yes\n", "init")
    assert engine.run("workspace", "show").strip() == "default"
    engine.run("plan", "-detailed-exitcode")


def test_a_migration_never_replaces_another_configurations_workspace(cloud, engine, oracle):
    cloud.api.add("prod")
    write(oracle, cloud.block("cloud", 'name = "prod"') + MODULE)
    oracle.run("init")
    oracle.run(*APPLY)
    theirs = cloud.api["prod"].current
    write(engine, MODULE)
    engine.run("workspace", "new", "prod")
    engine.run(*APPLY)
    write(engine, cloud.block("cloud", 'tags = ["web"]') + MODULE)
    answering(engine, "web-prod\n", "init", "-force-copy")

    assert (cloud.api["prod"].current, cloud.api["prod"].tags) == (theirs, {})
    assert engine.run("workspace", "list").split() == ["*", "web-prod"]


def test_no_plain_value_of_an_encrypted_state_reaches_the_service(cloud, engine, oracle):
    for work in engine, oracle:
        work.env["TF_ENCRYPTION"] = paused.encryption("one")
        write(work, cloud.block("cloud", 'name = "app"') + MODULE)
        work.run("init")
    engine.run(*APPLY)

    assert all(it.attributes.keys() == {"force", "lineage", "md5", "serial"} for it in cloud.api["app"].versions)
    assert not any(b"marker-secret" in request.body for request in cloud.api.requests)
    oracle.run("plan", "-detailed-exitcode")


def test_an_outage_and_a_kill_lose_nothing(cloud, engine, oracle):
    for work in engine, oracle:
        write(work, cloud.settings + paused.MODULE)
        work.run("init")
    with paused_apply(engine) as run:
        run.kill()
    assert "terraform_data.first" in oracle.run("state", "list")
    engine.run("force-unlock", "-force", "lab/app")

    dropped = []
    with paused_apply(engine) as run:
        cloud.intercept = dropped.append
        run.resume()
        paused.wait_until(lambda: len(dropped) > 4)
        cloud.resume()
        assert run.finish()[0] == 0
    oracle.run("plan", "-detailed-exitcode")


def test_only_an_administrator_frees_the_lock_of_a_run_that_died_in_an_upload(cloud, engine, oracle):
    for work in engine, oracle:
        write(work, cloud.settings + paused.MODULE)
    with paused_apply(engine) as run:
        cloud.intercept = lambda request: None if request.method == "PUT" else cloud.api.answer(request)
        run.resume()
        paused.wait_until(lambda: cloud.api["app"].versions[-1].status == "pending")
        run.kill()
    cloud.resume()

    assert "only an administrator" in engine.refusal("force-unlock", "-force", "lab/app")
    engine.env[f"TF_TOKEN_{cloud.hostname}"] = "admin-token"
    engine.run("force-unlock", "-force", "lab/app")

    assert "terraform_data.first: Creating" not in engine.run(*APPLY)
    oracle.run("init")
    oracle.run("plan", "-detailed-exitcode")
