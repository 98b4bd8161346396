"""What the operator of release 0.1 has left in a cluster: tests/stored/operator-1.json.

Its digests cover the namespace and the repositories' addresses, and its ledgers name a commit, so those are fixed here.
"""

from __future__ import annotations

import json
import os
import subprocess

from tests.support import ROOT
from tests.support.expectations import says, until
from tests.support.kubernetes import Json
from tests.support.vela.cluster import Namespace
from tests.support.vela.operator import Operator
from tests.support.vela.world import ECHO, RANDOM, Configuration, World, attributes, stored_state

from .executors import in_process

NAMESPACE, SERVER = "release-1", "https://git.example.com/"
STORED = ROOT / "tests/stored/operator-1.json"
REPOSITORIES = {
    "plain": {"main.tf": RANDOM},
    "tfvars": {"main.tf": ECHO, "terraform.tfvars": 'word = "file"\n'},
}


def prepare(world: World) -> tuple[Namespace, Operator]:
    """Makes the namespace and the repositories, and installs an operator without starting it."""
    for name, files in REPOSITORIES.items():
        world.commit(files, repository=name)
        dates = {f"GIT_{who}_DATE": "2026-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")}
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        again = ["commit", "--quiet", "--amend", "--no-edit", "--reset-author"]
        subprocess.run(["git", "-C", world.file(name), *identity, *again], env=os.environ | dates, check=True)
    Namespace(world.cluster, "").create(f"namespaces/{NAMESPACE}")
    world.namespaces.append(namespace := Namespace(world.cluster, NAMESPACE))
    rewrite = {"COUNT": "1", "KEY_0": f"url.file://{world.directory}/.insteadOf", "VALUE_0": SERVER}
    return namespace, world.install(passEnv={f"GIT_CONFIG_{name}": value for name, value in rewrite.items()})


def load(world: World, namespace: Namespace, operator: Operator) -> None:
    stored = json.loads(STORED.read_text())
    for what, fields in stored["objects"].items():
        namespace.create(what, fields.pop("metadata"), **fields)
    for name, it in stored["configurations"].items():
        metadata = {"labels": {"world": world.name}, "finalizers": it["finalizers"]}
        made = namespace.create(f"configurations/{name}", metadata, spec=it["spec"])["metadata"]
        namespace.patch(f"configurations/{name}/status", status=it["status"])
        ledger = it["ledger"]
        operator.home.create(f"secrets/terrane-ledger-{made['uid']}", ledger["metadata"], data=ledger["data"])


def go_on(world: World, namespace: Namespace, operator: Operator) -> None:
    """Starts the operator on what the earlier one has left."""
    names = ("plain", "number", "tfvars", "branch", "calling", "held")
    plain, number, tfvars, branch, calling, held = (Configuration(namespace, name) for name in names)

    def resources() -> list[Json]:
        by_uid = "controllerNamespace" in operator.values
        suffixes = [
            it.object["metadata"]["uid"] if by_uid else it.name for it in (plain, number, tfvars, branch, calling)
        ]
        return [attributes(stored_state(namespace, suffix)) for suffix in suffixes]

    before, commit, plan = resources(), branch.status["revision"], held.plan()[0]
    world.commit({"main.tf": 'output "id" { value = "none" }'}, repository="plain")
    # The keys of `branch` change while no operator runs.
    namespace.patch("secrets/other", stringData={"credentials": "TOKEN: second"})
    operator.start()

    says(number.condition("Drifted")["message"], "var.word, which used to arrive altered", "1 to change")
    assert number.outputs() == {"word": "1.23456789012e+11"}
    until("the run for the new keys", lambda: operator.runs(purpose="apply", outcome="converged"))
    assert (branch.reaches("Available")["revision"], operator.runs()) == (commit, 2)
    assert list(plain.when("providers", lambda it: it.get("providers"))["providers"].values()) == ["3.9.0"]

    tfvars.change(interval="1s")
    says(tfvars.condition("Drifted")["message"], "var.word, which used to come from terraform.tfvars")
    tfvars.change(interval="100000h")
    namespace.patch("secrets/cloud", stringData={"credentials": "TOKEN: second"})
    number.reaches("WaitingForApproval", "var.word")
    calling.reaches("WaitingForApproval", "not on record", "1 to destroy")
    until("the run of plain", lambda: operator.runs(purpose="apply", outcome="converged") == 2)
    assert (resources(), tfvars.outputs()) == (before, {"word": "file"})

    applied = tfvars.status["revision"]
    world.commit({"main.tf": 'variable "word" {}'}, repository="tfvars")
    # The first try has a typo, and fails as the repository is away.
    away = world.file("tfvars").rename(world.file("away"))
    tfvars.change(variable={"word": "flie"}, retry={"limit": 0}).reaches("TerraformInitError")
    away.rename(world.file("tfvars"))
    tfvars.change(variable={"word": "file"}).condition("Drifted", "False")
    assert (tfvars.reaches("Available")["revision"], resources()) == (applied, before)

    held.change(approvePlan=plan).shows(word="1000")
    number.change(approvePlan=number.plan()[0]).shows(word="123456789012")
    number.change(variable={"word": 123456789013}).shows(word="123456789013")
    for it in [it.delete() for it in (plain, number, tfvars, branch, calling, held)]:
        it.gone()
    assert [name for name in namespace.names("secrets") if name.startswith("tfstate-")] == []


@in_process
def test_what_release_1_has_applied_is_taken_up_with_no_resource_changed(world):
    namespace, operator = prepare(world)
    load(world, namespace, operator)

    go_on(world, namespace, operator)
