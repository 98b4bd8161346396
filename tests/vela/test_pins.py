"""Which runs take a newer commit, module or provider, and which do not."""

from __future__ import annotations

import json
import os
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.expectations import says, until
from tests.support.vela.operator import Operator
from tests.support.vela.world import QUICKLY, Configuration, World

from .executors import by_both, by_job, in_process

NULL = "registry.opentofu.org/hashicorp/null"


def release(world: World, version: str, source: str = NULL) -> None:
    """Offers a stand-in for that version of the null provider: it notes its version, and becomes the real one."""
    real = next(Path(os.environ["TERRANE_TEST_MIRROR"], source).glob("*/*/terraform-provider-null*"))
    (directory := world.file("mirror") / source / version / real.parent.name).mkdir(parents=True)
    program = directory / f"terraform-provider-null_v{version}"
    program.write_text(f'#!/bin/sh\necho {version} > "{world.file("started")}"\nexec "{real}" "$@"\n')
    program.chmod(0o755)


def mirror(world: World) -> str:
    return f'provider_installation {{\n filesystem_mirror {{\n path = "{world.file("mirror")}"\n }}\n}}'


def after_a_run(operator: Operator, it: Configuration, what: str, **fields: object) -> dict[str, str]:
    """Patches an object, and gives the outputs after the run that this starts."""
    runs = operator.runs(outcome="converged")
    it.namespace.patch(what, **fields)
    until(lambda: f"another run: {it.status}", lambda: operator.runs(outcome="converged") > runs)
    return it.outputs()


def key(text: str) -> dict[str, object]:
    return {"stringData": {"credentials": f"TF_VAR_key: {text}"}}


@by_both
def test_new_keys_keep_the_commit_the_modules_and_the_providers(world):
    release(world, "1.0.0")
    operator = world.operator(cliConfig=mirror(world))

    def push(word: str, more: str = "") -> str:
        world.commit({"main.tf": f'output "word" {{ value = "{word}" }}'}, repository="called")
        root = f"""module "called" {{ source = "git::file://{world.file("called")}?ref=main&depth=1" }}
          resource "null_resource" "{word}" {{}}
          output "words" {{ value = "{word} ${{module.called.word}}" }}
          {more}"""
        return world.commit({"main.tf": root})

    def has(words: str, commit: str, version: str) -> None:
        it.when(f"{commit} with {version}", lambda status: status.get("providers", {NULL: version}) == {NULL: version})
        assert (it.outputs(), world.file("started").read_text().strip()) == ({"words": words}, version)
        assert (it.status["revision"], it.status["providers"]) == (commit, {NULL: version})

    first = push("one")
    provider = world.provider("cloud", "custom", "TF_VAR_key: first")
    it = world.configure("db", remote=str(world.file("repository")), providerRef=provider)
    it.reaches("Available")
    second = push("two")
    release(world, "2.0.0")

    after_a_run(operator, it, "secrets/cloud", **key("second"))
    has("one one", first, "1.0.0")
    after_a_run(operator, it, it.what, metadata={"annotations": {"terrane.dev/upgrade-providers": "1"}})
    has("one one", first, "2.0.0")
    release(world, "3.0.0")
    after_a_run(operator, it, it.what, spec={"variable": {"edited": True}})
    has("two two", second, "2.0.0")
    third = push("three", 'terraform {\n required_providers {\n null = { version = "!= 2.0.0" }\n }\n}')
    it.annotate("rerun", "1")
    it.shows(words="three three")
    has("three three", third, "3.0.0")


@in_process
def test_the_commit_stays_through_retries_new_values_and_the_check_of_new_keys(world):
    operator = world.operator()

    def push(word: str) -> str:
        module = f"""variable "key" {{}}
          variable "value" {{}}
          data "local_file" "login" {{ filename = "{world.directory}/${{var.key}}" }}
          output "words" {{ value = "{word} ${{var.value}}" }}"""
        return world.commit({"main.tf": module})

    world.commit({"main.tf": "broken {"})
    world.file("first").touch()
    world.create("configmaps/values", data={"value": "a"})
    spec = {"remote": str(world.file("repository")), "variablesFrom": [{"kind": "ConfigMap", "name": "values"}]}
    it = world.configure(
        "db", None, None, providerRef=world.provider("cloud", "custom", "TF_VAR_key: first"), retry=QUICKLY, **spec
    )
    it.reaches("TerraformInitError")
    applied = push("one")
    it.shows(words="one a")
    push("two")

    world.patch("secrets/cloud", **key("second"))
    failed = it.reaches("ApplyFailed")
    world.file("second").touch()
    assert it.outputs() == {"words": "one a"}
    says(failed["apply"]["message"], applied, "terrane.dev/rerun")
    # An edit that changes no input.
    it.change(variablesFrom=[{"kind": "ConfigMap", "name": "values", "optional": True}]).reaches("Available")
    world.patch("configmaps/values", data={"value": "b"})
    it.shows(words="one b")

    it.change(interval="100000h", drift="Repair").condition("Drifted", "False")
    world.patch("secrets/cloud", **key("third"))
    it.condition("Drifted", "Unknown")
    world.file("third").touch()
    it.condition("Drifted", "False")
    assert operator.runs(purpose="check", outcome="converged")
    assert (it.outputs(), it.status["revision"]) == ({"words": "one b"}, applied)
    it.change(interval="1s").shows(words="two b")


@by_job
def test_terraforms_job_keeps_its_commit_and_providers_and_gets_the_specs_values(world):
    source = "registry.terraform.io/hashicorp/null"
    release(world, "1.0.0", source)
    operator = world.operator(allowTerraformEngine=True)
    world.create("configmaps/rc", data={".terraformrc": mirror(world)})
    given = {"account": 123456789012, "tags": {"a": "%{x} ${x} $${x}"}}

    def push(word: str, more: str = "") -> str:
        module = f"""variable "account" {{ type = string }}
          variable "tags" {{ type = map(string) }}
          resource "null_resource" "a" {{}}
          output "all" {{ value = jsonencode(["{word}", var.account, var.tags]) }}
          {more}"""
        return world.commit({"main.tf": module, "terraform.tfvars": 'account = "file"\nundeclared = 1\n'})

    first = push("one")
    it = world.configure(
        "db",
        engine="terraform",
        remote=str(world.file("repository")),
        variable=given | {"undeclared": 2},
        providerRef=world.provider("cloud", "custom", "TF_VAR_key: first"),
        terraformRCConfigMapReference={"name": "rc", "namespace": world.name},
    )
    outputs = it.outputs()
    assert json.loads(outputs["all"]) == ["one", "123456789012", given["tags"]]
    second = push("two", 'terraform {\n required_providers {\n null = { version = ">= 2.0.0" }\n }\n}')
    release(world, "2.0.0", source)

    assert after_a_run(operator, it, "secrets/cloud", **key("second")) == outputs
    assert (it.status["revision"], world.file("started").read_text()) == (first, "1.0.0\n")
    it.annotate("rerun", "1")
    assert it.when("the next commit", lambda status: status["revision"] == second)["providers"] == {source: "2.0.0"}


@in_process
def test_new_keys_after_a_failed_apply_take_its_commit(world):
    world.operator()
    provider = world.provider("cloud", "custom", "TF_VAR_key: first")
    database = 'variable "key" {}\n' + world.marked("database")
    login = 'resource "terraform_data" "a" {\n provisioner "local-exec" { command = "test ${var.key} = second" }\n}'
    world.commit({"main.tf": database})
    it = world.configure("db", remote=str(world.file("repository")), providerRef=provider, retry={"limit": 0})
    it.reaches("Available")
    failed = world.commit({"main.tf": database + login})
    it.annotate("rerun", "1")
    it.condition("Stalled")
    world.commit({"main.tf": 'variable "key" {}'})

    world.patch("secrets/cloud", **key("second"))

    assert (it.reaches("Available")["revision"], world.file("database").exists()) == (failed, True)


@in_process
def test_with_repair_a_fix_is_taken_though_the_keys_have_changed_since_the_failure(world):
    world.operator()
    provider = world.provider("cloud", "custom", "TF_VAR_key: first")
    world.commit({"main.tf": 'resource "terraform_data" "a" {\n provisioner "local-exec" { command = "false" }\n}'})
    policy = {"interval": "100000h", "drift": "Repair", "retry": QUICKLY}
    it = world.configure("db", None, None, remote=str(world.file("repository")), providerRef=provider, **policy)
    it.reaches("ApplyFailed")
    world.patch("secrets/cloud", **key("second"))
    it.reaches("ApplyFailed", "The run used the commit")

    fixed = world.commit({"main.tf": 'resource "terraform_data" "a" {}'})
    it.change(interval="1s")

    assert it.reaches("Available")["revision"] == fixed


@in_process
def test_taking_away_the_request_for_newer_providers_starts_no_apply(world):
    release(world, "1.7.0")
    operator = world.operator(cliConfig=mirror(world))
    provider = world.provider("cloud", "custom", "TF_VAR_key: first")
    it = world.configure("db", hcl='resource "null_resource" "a" {}', providerRef=provider, interval="100000h")
    it.reaches("Available")
    release(world, "1.8.0")
    it.annotate("upgrade-providers", "1")
    it.when("the newer provider", lambda status: status.get("providers") == {NULL: "1.8.0"})

    applies = operator.runs(purpose="apply")
    it.annotate("upgrade-providers", None)
    after_a_run(operator, it, "secrets/cloud", **key("second"))
    assert operator.runs(purpose="apply") == applies


@by_job
def test_terraforms_job_does_not_guess_a_commit_that_its_pod_has_taken_along(world):
    operator = world.operator(allowTerraformEngine=True)
    provider = world.provider("cloud", "custom", "TF_VAR_key: first")
    world.commit({"main.tf": 'resource "terraform_data" "database" {}\n' + world.gate("terraform_data.database")})
    it = world.configure("db", engine="terraform", remote=str(world.file("repository")), providerRef=provider)
    world.appears("reached")
    pod = world.pod_of("db-apply")
    operator.stop()
    world.file("open").touch()
    until("the Job to succeed", lambda: world.get("jobs/db-apply")["status"].get("succeeded"))
    world.delete(f"pods/{pod.name}", gracePeriodSeconds=0)
    world.gone(f"pods/{pod.name}")
    operator.start()
    it.reaches("Available")
    newest = world.commit({"main.tf": 'output "n" { value = 1 }'})

    world.patch("secrets/cloud", **key("second"))

    it.reaches("WaitingForApproval", "not on record", "terrane.dev/rerun")
    it.annotate("rerun", "1")
    assert it.reaches("Available")["revision"] == newest


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


@in_process
def test_new_keys_keep_a_registrys_module_and_refuse_an_archive_that_has_changed(world):
    # A stand-in for a registry.
    server = world.stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=world.directory)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.stack.callback(server.shutdown)
    url, listed = f"http://127.0.0.1:{server.server_port}", world.file("acme/net/null")

    def archive(name: str, word: str) -> None:
        with zipfile.ZipFile(world.file(f"{name}.zip"), "w") as packed:
            packed.writestr("main.tf", f'output "word" {{ value = "{word}" }}')

    def publish(version: str) -> None:
        archive(version, version)
        (listed / version).mkdir(parents=True)
        (listed / version / "download").write_text(json.dumps({"location": f"{url}/{version}.zip"}))
        versions = [{"version": it.name} for it in listed.iterdir() if it.is_dir()]
        (listed / "versions").write_text(json.dumps({"modules": [{"versions": versions}]}))

    publish("1.0.0")
    archive("plain", "first")
    operator = world.operator(
        cliConfig=f'host "registry.example.com" {{\n services = {{ "modules.v1" = "{url}/" }}\n}}'
    )
    module = f"""module "listed" {{ source = "registry.example.com/acme/net/null" }}
      module "plain" {{ source = "{url}/plain.zip" }}
      output "words" {{ value = "${{module.listed.word}} ${{module.plain.word}}" }}"""
    it = world.configure("db", hcl=module, providerRef=world.provider("cloud", "custom", "TF_VAR_key: first"))
    it.shows(words="1.0.0 first")

    publish("2.0.0")
    assert after_a_run(operator, it, "secrets/cloud", **key("second")) == {"words": "1.0.0 first"}
    archive("plain", "second")
    world.patch("secrets/cloud", **key("third"))
    it.reaches("TerraformInitError", "no longer the one that was applied", "terrane.dev/rerun")
    it.annotate("rerun", "1")
    it.shows(words="2.0.0 second")


@in_process
def test_new_keys_do_not_withdraw_the_report_of_a_new_commit(world):
    world.operator()
    world.commit({"main.tf": world.marked("database")})
    provider = world.provider("cloud", "custom", "TF_VAR_key: first")
    it = world.configure("db", remote=str(world.file("repository")), providerRef=provider, interval="1s")
    it.reaches("Available")
    world.commit({"main.tf": 'output "n" { value = 1 }'})
    it.condition("Drifted")
    reported = it.change(interval="100000h").plan()[0]

    world.patch("secrets/cloud", **key("second"))

    status = it.when("another plan", lambda status: status.get("plan", {}).get("id", reported) != reported)
    says(status["plan"]["summary"], "1 to destroy")
    assert world.file("database").exists()
