"""What one tenant can and cannot do to another, and to the operator."""

from __future__ import annotations

import os
import signal
from pathlib import Path

import pytest

from tests.support.expectations import until
from tests.support.vela.cluster import Namespace
from tests.support.vela.world import MARKER, RANDOM

from .executors import by_job, in_process


@in_process
def test_a_secret_of_someone_elses_is_neither_written_nor_deleted(world):
    world.operator()
    other = world.namespace("-other")
    theirs = {"name": "theirs", "namespace": other.name}
    world.configure("db", other, hcl=RANDOM, writeConnectionSecretToRef=theirs).reaches("Available")
    other.create("secrets/bare", stringData={"key": "value"})
    world.create("secrets/variable-squatter", stringData={"key": "value"})
    world.create("secrets/tfstate-default-odd", stringData={"key": "value"})
    before = other.texts("theirs")

    it = world.configure("db", hcl=RANDOM, writeConnectionSecretToRef=theirs)
    it.reaches("GeneratingTerraformOutputs", "Hit an issue to generate outputs", "do not name this Configuration")
    it.change(writeConnectionSecretToRef={"name": "tfstate-default-x"}).reaches("ConfigurationSpecNotValid", "tfstate-")
    it.change(writeConnectionSecretToRef={"name": "bare"}).reaches("GeneratingTerraformOutputs")
    squatter, odd = world.configure("squatter", hcl=RANDOM), world.configure("odd", hcl=RANDOM)
    squatter.reaches("TerraformInitError", "variable-squatter exists, and does not belong to")
    odd.reaches("StateConflict", "something else than a state")
    for each in (it, squatter, odd):
        each.delete().gone()

    assert (other.texts("theirs"), other.texts("bare")) == (before, {"key": "value"})
    assert [world.texts(name) for name in world.names("secrets")] == [{"key": "value"}] * 2


@in_process
@pytest.mark.own_cluster
def test_references_can_be_confined_to_their_namespace(world):
    other, states = world.namespace("-other"), world.namespace("-vela")
    world.operator(noCrossNamespaceRefs=True, backend={"namespace": states.name})
    abroad = {"name": "x", "namespace": other.name}
    backend = {"backendType": "kubernetes", "kubernetes": {"secret_suffix": "x", "namespace": other.name}}
    fields = {"providerRef": abroad, "writeConnectionSecretToRef": abroad, "dependsOn": [abroad], "backend": backend}
    for field, value in fields.items():
        it = world.configure(field.lower(), None, None, hcl=RANDOM, **{field: value})
        it.reaches("ConfigurationSpecNotValid", f"spec.{field} leads to the namespace {other.name}")

    other.create("secrets/x", stringData={"key": f"TOKEN: {MARKER}"})
    credentials = {"source": "Secret", "secretRef": abroad | {"key": "key"}}
    world.create("providers/thief", spec={"provider": "custom", "credentials": credentials})
    thief = world.configure("thief", hcl=RANDOM, providerRef={"name": "thief", "namespace": world.name})
    thief.reaches("ProviderNotReady", "secretRef leads to the namespace")
    world.configure("home", hcl=RANDOM, providerRef=world.provider("own", "custom", "A: b")).reaches("Available")
    assert other.names("secrets") == ["x"]


@by_job
def test_a_job_has_its_settings_and_reaches_only_its_state_and_inputs(world):
    states = world.namespace("-vela")
    world.operator(
        backend={"namespace": states.name}, jobNodeSelector={"pool": "infra"}, image={"pullSecrets": ["pull"]}
    )
    world.configure("neighbour", hcl=RANDOM).reaches("Available")
    it = world.configure("db", hcl=world.gate(""), providerRef=world.provider("cloud", "custom", f"TOKEN: {MARKER}"))
    world.appears("reached")

    pod = world.get("jobs/db-apply")["spec"]["template"]["spec"]
    [container], account = pod["containers"], pod["serviceAccountName"]
    assert (pod["nodeSelector"], pod["imagePullSecrets"]) == ({"pool": "infra"}, [{"name": "pull"}])
    assert container["resources"] == {
        "limits": {"cpu": "500m", "memory": "2Gi"},
        "requests": {"cpu": "250m", "memory": "768Mi"},
    }
    assert {"name": "cache", "mountPath": "/var/cache/terrane", "readOnly": True} in container["volumeMounts"]
    assert world.secret(account) == {}

    def may(verb: str, namespace: str, name: str = "") -> bool:
        wish = {"verb": verb, "namespace": namespace, "resource": "secrets", "name": name}
        review = {"spec": {"user": f"system:serviceaccount:{world.name}:{account}", "resourceAttributes": wish}}
        return bool(
            world.api.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
        )

    assert may("update", states.name, "tfstate-default-db") and may("get", world.name, account)
    assert not may("get", states.name, "tfstate-default-neighbour") and not may("get", world.name, "cloud")
    assert not any(may(verb, namespace) for verb in ("list", "create") for namespace in (world.name, states.name))
    world.file("open").touch()
    it.reaches("Available")
    until("the grants to go", lambda: not may("get", states.name, "tfstate-default-db"))


@in_process
def test_a_run_inside_the_operator_takes_no_module_from_its_files(world):
    world.operator(passEnv={"GIT_ALLOW_PROTOCOL": ""})
    world.commit({"main.tf": RANDOM})
    path = world.file("repository")
    for name, spec, phrase in (
        ("directory", {"hcl": f'module "m" {{ source = "{path}" }}'}, "cannot come from outside"),
        ("archive", {"hcl": f'module "m" {{ source = "file://{path}/a.tar" }}'}, "cannot come from outside"),
        ("git", {"hcl": f'module "m" {{ source = "git::file://{path}" }}'}, "'file' not allowed"),
        ("remote", {"remote": str(path)}, "'file' not allowed"),
    ):
        world.configure(name, None, None, **spec).reaches("TerraformInitError", phrase)


@in_process
def test_a_run_inside_the_operator_is_confined_and_other_namespaces_get_jobs(world):
    pinned = f"hashicorp/null@{'0' * 64}"
    limits = {"trustedNamespaces": [world.name], "allowProvisioners": False, "allowedProviders": [pinned]}
    world.operator(inProcess=limits)
    world.file("outside").write_text(MARKER)
    world.commit({"main.tf": 'output "a" { value = file("link") }'})
    (world.file("repository") / "link").symlink_to(world.file("outside"))
    world.commit({})
    local = '{\n backend = "local"\n config = { path = "' + f'{world.file("outside")}" }}\n}}'
    for name, spec, state, *phrases in (
        (
            "file",
            {"hcl": f'output "a" {{ value = file("{world.file("outside")}") }}'},
            "ApplyFailed",
            "outside the module",
        ),
        ("link", {"remote": str(world.file("repository"))}, "TerraformInitError", "leads out of the package"),
        (
            "provider",
            {"hcl": world.marked("made")},
            "TerraformInitError",
            "hashicorp/local may not run",
            "ask its administrator",
        ),
        ("build", {"hcl": 'resource "null_resource" "a" {}'}, "TerraformInitError", "none of the allowed checksums"),
        ("provisioner", {"hcl": world.gate("")}, "TerraformInitError", "Provisioner not allowed"),
        ("remote", {"hcl": f'data "terraform_remote_state" "a" {local}'}, "ApplyFailed", "Remote state not allowed"),
        ("variable", {"hcl": RANDOM, "JobEnv": {"LD_PRELOAD": "x"}}, "TerraformInitError", "LD_PRELOAD cannot be set"),
    ):
        assert isinstance(spec, dict)
        world.configure(str(name), None, None, **spec).reaches(str(state), *map(str, phrases))
    assert (world.file("made").exists(), world.file("reached").exists(), world.names("jobs")) == (False, False, [])

    untrusted = world.namespace("-untrusted")
    world.configure("db", untrusted, hcl=world.marked("made")).reaches("Available")
    assert untrusted.names("jobs") == ["db-apply"]


@in_process
def test_another_state_is_read_with_the_rights_of_the_service_account(world):
    world.operator()
    outputs = world.configure("first", hcl=RANDOM).outputs()
    world.create("serviceaccounts/reader")
    module = f"""data "terraform_remote_state" "first" {{
        backend = "kubernetes"
        config  = {{ secret_suffix = "first", namespace = "{world.name}", in_cluster_config = true }}
      }}
      output "id" {{ value = data.terraform_remote_state.first.outputs.id }}"""
    it = world.configure(
        "second", hcl=module, serviceAccountName="reader", retry={"interval": "1s", "maxInterval": "1s"}
    )

    it.reaches("ApplyFailed", "forbidden", "reader")
    rule = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["tfstate-default-first"], "verbs": ["get"]}
    world.create("roles/reader", rules=[rule])
    subjects = [{"kind": "ServiceAccount", "name": "reader"}]
    world.create("rolebindings/reader", roleRef={"kind": "Role", "name": "reader"}, subjects=subjects)
    assert it.outputs() == outputs


@in_process
def test_a_warm_provider_serves_only_its_like(world):
    world.operator(inProcess={"warmProviders": ["external", "local"]})
    script = 'printf \'{\\"pid\\": \\"%s\\", \\"seen\\": \\"%s\\"}\' $PPID \\"$TF_VAR_word $(ls)\\"'
    module = f"""data "external" "self" {{ program = ["sh", "-c", "{script}"] }}
      resource "local_file" "beside" {{
        filename   = "beside"
        content    = "text"
        depends_on = [data.external.self]
      }}
      output "pid" {{ value = data.external.self.result.pid }}
      output "seen" {{ value = data.external.self.result.seen }}"""

    def process(name: str, within: Namespace | None = None, **spec: object) -> str:
        outputs = world.configure(name, within, None, hcl=module, variable={"word": name}, **spec).outputs()
        assert outputs["seen"] == " main.tf"
        return outputs["pid"]

    first = process("first")
    assert process("second") == first
    assert process("other-variables", JobEnv={"TOKEN": "x"}) != first
    assert process("other-tenant", world.namespace("-other")) != first
    os.kill(int(first), signal.SIGKILL)
    until("the provider to be reaped", lambda: not Path(f"/proc/{first}").exists())
    assert process("after-a-crash", retry={"limit": 0}) != first
