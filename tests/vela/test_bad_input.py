"""Each mistake is named on its own object, and holds up no other."""

from __future__ import annotations

import base64
import random

from tests.support.expectations import says, until
from tests.support.kubernetes import Json
from tests.support.vela.world import MARKER, RANDOM, applied_environment

from .executors import by_both, in_process

INVALID = "ConfigurationSpecNotValid"


@in_process
def test_a_mistake_in_a_spec_is_named_and_the_object_can_be_deleted(world):
    world.operator()
    absent = {"name": "absent", "namespace": world.name}
    cases: list[tuple[Json, str, str]] = [
        ({"hcl": ""}, INVALID, "spec.HCL or spec.Remote should be set"),
        ({"remote": "x"}, INVALID, "spec.HCL and spec.Remote cloud not be set at the same time"),
        ({"resources": []}, INVALID, "spec.resources cannot be set beside"),
        ({"interval": "soon"}, INVALID, 'spec.interval is "soon"'),
        ({"interval": "99999999999999999999h"}, INVALID, "spec.interval"),
        ({"drift": "Repair"}, INVALID, "without spec.interval"),
        ({"variable": {"größe": 1}}, INVALID, '"TF_VAR_größe" cannot be passed'),
        ({"backend": {"secretSuffix": "../x"}}, INVALID, '"secret_suffix" must be'),
        ({"backend": {"inline": 'backend "gcs" {}'}}, INVALID, '"gcs" is not supported'),
        (
            {"backend": {"backendType": "kubernetes", "kubernetes": {"secret_suffix": "x", "namespace": "nowhere"}}},
            "TerraformInitError",
            '"nowhere" not found',
        ),
        ({"providerRef": absent}, "Authorizing", "provider not found"),
        ({"providerRef": {"name": "../secrets/x"}}, "TerraformInitError", "no object can have that name"),
        (
            {"gitCredentialsSecretReference": {"name": "x"}},
            "InvalidGitCredentialsSecretReference",
            "a name and a namespace",
        ),
        (
            {"terraformCredentialsSecretReference": absent},
            "InvalidTerraformCredentialsSecretReference",
            "does not exist",
        ),
        (
            {"terraformRCConfigMapReference": absent | {"namespace": "default"}},
            "InvalidTerraformRCConfigMapReference",
            "must lead to",
        ),
        (
            {"terraformCredentialsHelperConfigMapReference": absent},
            "InvalidTerraformCredentialsHelperConfigMapReference",
            "does not exist",
        ),
        ({"hcl": 'resourse "a" "b" {}'}, "TerraformInitError", "Unsupported block type"),
        ({"hcl": 'terraform {\n backend "s3" {}\n}'}, "TerraformInitError", "Duplicate backend configuration"),
        ({"hcl": 'variable "needed" {}'}, "TerraformInitError", "No value for required variable"),
        ({"hcl": 'resource "random_id" "a" {}'}, "ApplyFailed", '"byte_length" is required'),
        (
            {"hcl": 'output "a" { value = tonumber("Invalid Alibaba Cloud region") }'},
            "InvalidRegion",
            "Invalid Alibaba",
        ),
        ({"hcl": "", "remote": "--upload-pack=x"}, "TerraformInitError", "git clone failed"),
        ({"hcl": "", "resources": [{"id": "a"}]}, "TerraformInitError", "type"),
    ]
    made = [
        world.configure(f"case-{number}", None, None, **{"hcl": RANDOM} | spec)
        for number, (spec, _, _) in enumerate(cases)
    ]

    world.configure("fine", hcl="\ufeff" + RANDOM.replace("\n", "\r\n\r\n")).reaches("Available")
    for it, (_, state, phrase) in zip(made, cases, strict=True):
        it.reaches(state, phrase)
    for it in [it.delete() for it in made]:
        it.gone()
    assert sorted(world.names("secrets")) == ["tfstate-default-fine", "variable-fine"]


@in_process
def test_a_provider_says_what_is_wrong_with_its_credentials(world):
    operator = world.operator()

    def shows(name: str, state: str, phrase: str) -> None:
        def holds() -> bool:
            status = world.get(f"providers/{name}").get("status", {})
            return status.get("state") == state and phrase in status.get("message", "")

        until(lambda: f"{phrase!r} in {world.get(f'providers/{name}')}", holds)

    reference = world.provider("aws", "aws", f"awsAccessKeyID: [{MARKER}")
    it = world.configure("db", hcl=RANDOM, providerRef=reference)
    shows("aws", "ProviderNotReady", "is not a YAML map")
    it.reaches("ProviderNotReady", f"the Provider {world.name}/aws is not ready", "not a YAML map")
    world.patch("secrets/aws", data={"credentials": None})
    shows("aws", "ProviderNotReady", 'has no key "credentials"')
    world.delete("secrets/aws")
    shows("aws", "ProviderNotReady", "does not exist")
    world.create("secrets/aws", stringData={"credentials": f"awsAccessKeyID: 12\r\nawsSecretAccessKey: {MARKER}"})
    shows("aws", "ready", "")
    it.reaches("Available")
    keys = {"AWS_ACCESS_KEY_ID": "12", "AWS_SECRET_ACCESS_KEY": MARKER}
    assert applied_environment(operator, it) == keys | {"AWS_SESSION_TOKEN": "", "AWS_DEFAULT_REGION": ""}

    world.provider("nimbus", "nimbus", "a: b")
    shows("nimbus", "ProviderNotReady", "unsupported provider")
    world.create("providers/files", spec={"provider": "aws", "credentials": {"source": "Filesystem"}})
    shows("files", "ProviderNotReady", "the credentials type is not supported")


@by_both
def test_a_provider_that_crashes_fails_one_run(world):
    world.operator()
    crash = 'resource "random_id" "crash" {\n byte_length = -1\n depends_on = [local_file.file]\n}\n'
    it = world.configure("crash", hcl=world.marked("file") + crash)

    says(it.reaches("ApplyFailed")["apply"]["message"], "panic")
    world.configure("fine", hcl=RANDOM).reaches("Available")
    assert world.file("file").exists()
    it.delete().gone()
    assert not world.file("file").exists()


@in_process
def test_input_past_a_limit_fails_its_own_run_and_the_operator_stays_up(world):
    world.operator()

    def chain(step: str, length: int) -> str:
        links = (f"l{n + 1} = {step.replace('X', f'local.l{n}')}\n" for n in range(length))
        return f"locals {{\nl0 = 1\n{''.join(links)}}}\n"

    itself = 'locals {\n t = "$${templatestring(t, { t = t })}"\n a = templatestring(local.t, { t = local.t })\n}\n'
    cases = [
        (f"locals {{ a = {'[' * 10_000} }}", "Nesting too deep"),
        (chain("[X]", 300), "Nesting too deep"),
        (chain("[X, X]", 100), "Value too large"),
        (itself, "too deeply"),
    ]
    made = [world.configure(f"case-{number}", hcl=hcl) for number, (hcl, _) in enumerate(cases)]
    deepest = chain("{ a = X }", 198) + f'resource "terraform_data" "a" {{ input = {"(" * 95}local.l198{")" * 95} }}'

    for it, (_, phrase) in zip(made, cases, strict=True):
        says(it.when("a failure", lambda status: "Error" in status["apply"]["message"])["apply"]["message"], phrase)
    world.configure("deepest", hcl=deepest).reaches("Available")


@by_both
def test_inputs_and_outputs_that_cannot_be_stored_are_refused(world):
    world.operator()
    noise = base64.b64encode(random.Random(0).randbytes(300_000)).decode()
    it = world.configure("large", hcl=RANDOM, variable={"noise": noise})
    it.reaches(INVALID, "more than 256 KiB")

    output = 'output "noise" { value = [for a in range(8) : [for b in range(1000) : sha256("${a} ${b}")]] }\n'
    it.change(variable=None, hcl=world.marked("file") + output).reaches("ApplyFailed", "outputs take more than")
    it.delete().gone()
    assert not world.file("file").exists()
