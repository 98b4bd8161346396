"""What the operator leaves alone: keys stay out of tenants' namespaces, and an unchanged state is not written."""

from __future__ import annotations

import base64
import gzip
import json
import os
from pathlib import Path

from tests.support.expectations import says, until
from tests.support.vela.predecessor import applied_by_terraform, inherited
from tests.support.vela.world import MARKER, RANDOM, World, stored_state

from .executors import by_both, by_job, in_process


def holders(world: World) -> list[str]:
    """The Secrets of the tenant's namespace from which the key can be read."""

    def plain(value: bytes) -> bytes:
        return gzip.decompress(value[value.index(b"\x1f\x8b") :]) if b"\x1f\x8b" in value else value

    names = [name for name in world.names("secrets") if world.get(f"secrets/{name}")]
    return [name for name in names if any(MARKER.encode() in plain(it) for it in world.secret(name).values())]


def platform_provider(world: World) -> dict[str, str]:
    platform = world.namespace("-platform")
    platform.create("secrets/cloud", stringData={"credentials": f"TOKEN: {MARKER}"})
    reference = {"namespace": platform.name, "name": "cloud", "key": "credentials"}
    credentials = {"source": "Secret", "secretRef": reference}
    platform.create("providers/cloud", spec={"provider": "custom", "credentials": credentials})
    return {"name": "cloud", "namespace": platform.name}


def using_the_key(world: World) -> str:
    use = f'provisioner "local-exec" {{ command = "echo $TOKEN > {world.file("used")}" }}'
    return f'resource "terraform_data" "use" {{\n {use}\n}}\n' + world.gate("terraform_data.use")


@by_both
def test_a_providers_keys_stay_out_of_the_tenants_namespace(world):
    world.operator()
    it = world.configure("db", hcl=using_the_key(world), providerRef=platform_provider(world), variable={"a": "b"})
    world.appears("reached")

    assert (world.file("used").read_text().strip(), holders(world)) == (MARKER, [])
    world.file("open").touch()
    it.reaches("Available")
    assert world.texts("variable-db") == {"TF_VAR_a": "b"}


@by_job
def test_terraforms_job_has_the_keys_only_while_it_runs(world):
    world.operator(allowTerraformEngine=True)
    it = world.configure("db", hcl=using_the_key(world), providerRef=platform_provider(world), engine="terraform")
    world.appears("reached")
    assert (world.file("used").read_text().strip(), holders(world)) == (MARKER, ["variable-db"])

    world.file("open").touch()

    it.reaches("Available")
    assert holders(world) == []


@in_process
def test_keys_that_an_earlier_release_has_left_are_taken_out_without_a_run(world):
    operator = world.operator()
    it = world.configure("db", hcl=RANDOM, providerRef=platform_provider(world), variable={"a": "b"})
    it.reaches("Available")
    operator.stop()
    world.patch("secrets/variable-db", stringData={"TOKEN": MARKER})
    name = f"terrane-ledger-{it.object['metadata']['uid']}"
    heading, packed = operator.home.secret(name)["ledger"].split(b"\n", 1)
    ledger = {key: value for key, value in json.loads(gzip.decompress(packed)).items() if key != "hasWithdrawnKeys"}
    repacked = heading + b"\n" + gzip.compress(json.dumps(ledger).encode())
    operator.home.patch(f"secrets/{name}", data={"ledger": base64.b64encode(repacked).decode()})

    operator.start()

    until("the keys to go", lambda: not holders(world))
    assert (world.texts("variable-db"), operator.runs()) == ({"TF_VAR_a": "b"}, 0)


@in_process
def test_the_old_controllers_keys_leave_the_namespace_and_still_serve_a_destroy(world):
    note = f'provisioner "local-exec" {{\n when = destroy\n command = "echo $TOKEN > {world.file("used")}"\n}}'
    module = f'resource "terraform_data" "a" {{\n {note}\n}}'
    applied_by_terraform(world, module, world, "db")
    it = inherited(world, "db", hcl=module, providerRef={"name": "gone", "namespace": world.name})

    world.operator()

    it.reaches("Authorizing", "provider not found")
    assert world.texts("variable-db") == {}
    it.delete().gone()
    assert world.file("used").read_text() == "old\n"


@in_process
def test_a_check_without_changes_does_not_write_the_state(world):
    operator = world.operator()
    it = world.configure("db", hcl=RANDOM, interval="1s")
    it.reaches("Available")
    before = world.get("secrets/tfstate-default-db")["metadata"]["resourceVersion"]

    until("two checks", lambda: operator.runs(purpose="check", outcome="converged") >= 2)

    assert world.get("secrets/tfstate-default-db")["metadata"]["resourceVersion"] == before
    says(stored_state(world, "db")["resources"][0]["provider"], "registry.terraform.io/hashicorp/random")


@in_process
def test_a_mirror_that_was_made_for_terraform_serves(world):
    (mirror := world.file("mirror")).mkdir()
    (mirror / "registry.terraform.io").symlink_to(Path(os.environ["TERRANE_TEST_MIRROR"]) / "registry.terraform.io")
    only, terraforms = f'filesystem_mirror {{\n path = "{mirror}"\n', '["registry.terraform.io/*/*"]'
    beside_direct = f"{only} include = {terraforms}\n}}\n direct {{\n exclude = {terraforms}\n"
    operator = world.operator(cliConfig=f"provider_installation {{\n {only}}}\n}}\n")
    world.create("configmaps/rc", data={".terraformrc": f"provider_installation {{\n {beside_direct}}}\n}}\n"})
    rc = {"name": "rc", "namespace": world.name}

    inside = world.configure("inside", hcl=RANDOM, interval="1s")
    by_its_own = world.configure("own", hcl=RANDOM, terraformRCConfigMapReference=rc)
    too_new = 'terraform {\n required_providers {\n random = { version = "99.0.0" }\n}\n}\n'
    absent = world.configure("absent", hcl=too_new + RANDOM)

    until("a check", lambda: operator.runs(purpose="check", outcome="converged"))
    for it in (inside, by_its_own):
        it.reaches("Available")
        it.delete().gone()
    absent.reaches("TerraformInitError", "registry.terraform.io/hashicorp/random", "The newest versions there are")
