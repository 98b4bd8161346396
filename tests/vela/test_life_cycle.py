"""What terraform-controller's users know: objects, variables, outputs, backends and deletion."""

from __future__ import annotations

import json
import urllib.error
import urllib.request

from tests.support.clouds import moto
from tests.support.expectations import says, until
from tests.support.vela.cluster import Namespace
from tests.support.vela.world import MARKER, RANDOM, attributes, stored_state

from .executors import by_both, by_job, in_process

ECHO = 'variable "word" { default = "none" }\noutput "word" { value = var.word }\n'


@by_both
def test_a_configuration_is_applied_changed_and_destroyed(world):
    operator = world.operator()
    connection = {"name": "connection", "namespace": world.name}
    module = RANDOM + ECHO + world.marked("file")
    it = world.configure(
        "db", hcl=module, variable={"word": "one", "undeclared": 1}, writeConnectionSecretToRef=connection
    )

    world.cluster.must("kubectl", "wait", "--for=condition=Ready", f"-n={world.name}", "conf/db", "--timeout=240s")
    outputs = it.outputs()
    assert it.status["apply"]["message"] == "Cloud resources are deployed and ready to use"
    assert outputs == {"id": attributes(stored_state(world, "db"))["random_id.a"]["hex"], "word": "one"}
    assert world.texts("connection") == outputs
    labels = world.get("secrets/connection")["metadata"]["labels"]
    owner = {"created-by": "terraform-controller", "owned-by": "db", "owned-namespace": world.name}
    assert labels == {f"terraform.core.oam.dev/{label}": value for label, value in owner.items()}
    assert world.texts("variable-db") == {"TF_VAR_word": "one", "TF_VAR_undeclared": "1"}
    says(world.get("configmaps/tf-db")["data"]["main.tf"], 'backend "kubernetes"', 'secret_suffix = "db"', "random_id")
    assert it.object["metadata"]["finalizers"] == ["configuration.finalizers.terraform-controller"]
    assert world.names("jobs") == (["db-apply"] if world.executor == "job" else [])
    assert world.cluster.must("kubectl", "get", "conf", f"-n={world.name}").split()[:7] == [
        *("NAME", "APPLY", "DESTROY", "AGE", "PLAN", "db", "Available")
    ]
    it.told("Applied", "2 to add")

    assert it.change(variable={"word": "two"}).outputs() == outputs | {"word": "two"}
    assert it.change(variable=None).outputs() == outputs | {"word": "none"}
    world.delete("secrets/connection")
    until("the connection Secret to come back", lambda: world.get("secrets/connection"))
    it.change(writeConnectionSecretToRef={"name": "renamed"}).reaches("Available")
    assert (world.get("secrets/connection"), world.texts("renamed")["word"]) == (None, "none")
    assert operator.runs() == 3

    it.delete().gone()
    assert not world.file("file").exists()
    left = {kind: world.names(kind) for kind in ("secrets", "jobs", "leases", "roles", "rolebindings")}
    assert left == {kind: [] for kind in left}
    assert (world.names("configmaps"), world.names("serviceaccounts")) == (["kube-root-ca.crt"], ["default"])
    until("the ledger to go", lambda: not any("ledger" in name for name in operator.home.names("secrets")))


@in_process
def test_variables_arrive_as_they_did_through_the_environment(world):
    world.operator()
    provider = world.provider("cloud", "custom", "TF_VAR_a: credentials\nTF_VAR_b: credentials")
    declared = {"text": "", "big": "", "nothing": "", "a": "", "b": "", "typed": "type = map(list(number))"}
    module = "".join(f'variable "{name}" {{ {body} }}\n' for name, body in declared.items())
    module += 'output "all" { value = [var.text, var.big, var.nothing, upper(var.a), var.b, var.typed] }\n'
    module += 'output "number" { value = 1000000 }\n'
    variable = {"text": ["<x>"], "big": 1000000, "a": "spec", "b": "spec", "typed": {"k": [1, 2]}, "nothing": "null"}

    outputs = world.configure(
        "v", hcl=module, variable=variable, providerRef=provider, JobEnv={"TF_VAR_b": 7}
    ).outputs()

    assert json.loads(outputs["all"]) == ['["\\u003cx\\u003e"]', "1000000", "null", "CREDENTIALS", "7", {"k": [1, 2]}]
    assert outputs["number"] == "1e+06"


@in_process
def test_the_older_version_is_served_and_erases_nothing(world):
    world.operator()
    older = world.path("configurations").replace("v1beta2", "v1beta1")
    it = world.configure("old", hcl=ECHO, interval="1h")
    it.reaches("Available")

    world.api.call("PATCH", f"{older}/old", {"spec": {"variable": {"word": "older"}, "JSON": "lost"}})

    assert it.outputs() == {"word": "older"}
    assert (it.object["spec"]["interval"], it.object["spec"]["inlineCredentials"]) == ("1h", True)
    assert world.api.call("GET", f"{older}/old")["status"]["apply"]["state"] == "Available"


@by_both
def test_a_bucket_is_made_with_a_providers_keys_and_its_state_is_in_s3(world):
    url = world.stack.enter_context(moto())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def status(method: str, path: str) -> int:
        signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/s3/aws4_request"}
        try:
            return int(opener.open(urllib.request.Request(f"{url}/{path}", method=method, headers=signed)).status)
        except urllib.error.HTTPError as error:
            return error.code

    assert status("PUT", "states") == 200
    # The provider puts the account's id before the host's name for some calls, which only a proxy can serve.
    world.operator(passEnv={"AWS_ENDPOINT_URL": url, "HTTP_PROXY": url})
    keys = f"awsAccessKeyID: testing\nawsSecretAccessKey: {MARKER}"
    provider = world.provider("aws", "aws", keys, region="us-east-1")
    module = 'resource "aws_s3_bucket" "b" { bucket = "made" }\noutput "region" { value = aws_s3_bucket.b.region }'
    backend = {"backendType": "s3", "s3": {"bucket": "states", "key": f"{world.name}/state"}}
    it = world.configure("bucket", hcl=module, providerRef=provider, backend=backend)

    assert it.outputs() == {"region": "us-east-1"}
    assert (it.object["spec"]["customRegion"], it.status["apply"]["region"]) == ("us-east-1", "us-east-1")
    assert (status("HEAD", "made"), status("HEAD", f"states/{world.name}/state")) == (200, 200)
    assert world.get("providers/aws")["status"]["state"] == "ready"
    world.configure("second", hcl=RANDOM, providerRef=provider, backend=backend).reaches("StateConflict", "bucket")

    world.delete("providers/aws")
    world.delete("secrets/aws")
    it.reaches("Authorizing", "provider not found")
    world.delete("configurations/second")
    it.delete().gone()
    assert (status("HEAD", "made"), status("HEAD", f"states/{world.name}/state")) == (404, 404)


@in_process
def test_resources_are_kept_only_on_request_and_so_is_their_state(world):
    world.operator()
    for name, spec in (("kept", {"deleteResource": False}), ("forced", {"forceDelete": True})):
        it = world.configure(name, None, None, hcl=RANDOM + world.marked(name), **spec)
        outputs = it.outputs()
        it.delete().gone()
        assert world.file(name).exists() and f"local_file.{name}" in attributes(stored_state(world, name))
        it.told("ResourcesKept", f"tfstate-default-{name}")

        heir = world.configure(f"{name}-heir", hcl=RANDOM + world.marked(name), backend={"secretSuffix": name})
        assert heir.outputs() == outputs
        heir.delete().gone()
        assert not world.file(name).exists() and not world.get(f"secrets/tfstate-default-{name}")


@in_process
def test_a_destroy_that_fails_keeps_the_state_until_the_spec_is_mended(world):
    world.operator()
    guarded = world.marked("file").replace("content", "lifecycle { prevent_destroy = true }\n content")
    it = world.configure("guarded", hcl=guarded)
    it.reaches("Available")

    it.delete().reaches("DestroyFailed", "prevent_destroy")
    assert world.file("file").exists() and attributes(stored_state(world, "guarded"))
    it.change(hcl=world.marked("file")).gone()
    assert not world.file("file").exists()


@in_process
def test_a_state_that_has_vanished_stops_both_apply_and_deletion(world):
    world.operator(backend={"namespace": (states := world.namespace("-states")).name})
    it = world.configure("lost", hcl=RANDOM)
    it.reaches("Available")
    saved = states.get("secrets/tfstate-default-lost")
    states.delete("secrets/tfstate-default-lost")

    it.change(hcl=RANDOM + world.marked("file")).reaches("StateMissing", "tfstate-default-lost")
    it.delete().reaches("DestroyFailed", "no state")
    assert not world.file("file").exists()
    states.patch("secrets/tfstate-default-lost", data=saved["data"])
    it.gone()


@in_process
def test_a_backend_is_not_changed_away_from_its_resources(world):
    world.operator()
    it = world.configure("moved", hcl=RANDOM)
    outputs = it.outputs()

    it.change(backend={"secretSuffix": "other"}).reaches("StateConflict", "tfstate-default-other, which is empty")
    world.create("secrets/tfstate-default-copy", data=world.get("secrets/tfstate-default-moved")["data"])
    assert it.change(backend={"secretSuffix": "copy"}).outputs() == outputs
    assert world.get("secrets/tfstate-default-copy")["metadata"]["labels"]["tfstate"] == "true"


@by_both
def test_deleting_the_namespace_destroys_the_resources(world):
    operator, doomed = world.operator(), world.namespace("-doomed")
    world.configure("db", doomed, hcl=world.marked("file")).reaches("Available")

    Namespace(world.cluster, "").delete(f"namespaces/{doomed.name}")

    Namespace(world.cluster, "").gone(f"namespaces/{doomed.name}")
    assert not world.file("file").exists()
    assert [name for name in operator.home.names("secrets") if "tfstate" in name] == []


@by_job
def test_deleting_the_apply_job_applies_again(world):
    world.operator()
    world.configure("again", hcl=world.marked("file")).reaches("Available")
    world.file("file").unlink()

    world.delete("jobs/again-apply")

    world.appears("file")


@by_job
def test_a_long_name_with_dots_gets_its_jobs(world):
    world.operator()
    name, connection = "a.b-" * 20 + "c", {"name": "connection", "namespace": world.name}
    it = world.configure(
        name, hcl=world.marked("file"), backend={"secretSuffix": "long"}, writeConnectionSecretToRef=connection
    )
    it.reaches("Available")
    it.delete().gone()
    assert not world.file("file").exists()


@by_job
def test_a_state_may_outgrow_its_secret(world):
    world.operator()
    module = """variable "n" {}
      resource "random_bytes" "noise" {
        count  = var.n
        length = 30000
      }
      output "first" { value = nonsensitive(substr(random_bytes.noise[0].hex, 0, 16)) }"""
    it = world.configure("large", hcl=module, variable={"n": 8})
    outputs = it.outputs()

    assert it.change(variable={"n": 20}).outputs() == outputs
    assert world.secret("tfstate-default-large-part-1")["tfstate"]
    assert it.change(variable={"n": 1}).outputs() == outputs
    assert world.secret("tfstate-default-large-part-1") == {"tfstate": b""}
    it.delete().gone()
    assert world.names("secrets") == []


@in_process
def test_a_destroy_has_todays_keys_and_the_variables_that_were_applied(world):
    world.operator()
    world.create("configmaps/values", data={"region": "applied"})
    module = f"""variable "region" {{}}
      resource "terraform_data" "a" {{
        provisioner "local-exec" {{
          when    = destroy
          command = "echo $TOKEN $TF_VAR_region > {world.file("seen")}"
        }}
      }}"""
    sources, provider = [{"kind": "ConfigMap", "name": "values"}], world.provider("cloud", "custom", "TOKEN: old")
    it = world.configure("db", hcl=module, variablesFrom=sources, providerRef=provider)
    it.reaches("Available")
    it.change(suspend=True, hcl="broken {").reaches("Suspended")
    world.patch("configmaps/values", data={"region": "never-applied"})
    world.patch("secrets/cloud", stringData={"credentials": "TOKEN: new"})

    it.delete().change(suspend=False).gone()

    assert world.file("seen").read_text() == "new applied\n"


@in_process
def test_a_change_of_backend_that_never_took_effect_does_not_spare_the_resources(world):
    world.operator(passEnv={"AWS_ENDPOINT_URL": "http://127.0.0.1:1"})
    it = world.configure("db", hcl=world.marked("file"))
    it.reaches("Available")
    it.change(backend={"backendType": "s3", "s3": {"bucket": "b", "key": "k"}}).reaches("TerraformInitError", "s3")

    it.delete().gone()

    assert (world.file("file").exists(), world.names("secrets")) == (False, [])


@in_process
def test_a_namespace_can_go_after_a_deletion_that_was_forced(world):
    world.operator()
    forced, by_hand = (world.configure(name, hcl=RANDOM) for name in ("forced", "by-hand"))
    for it in (forced, by_hand):
        it.reaches("Available")
    world.patch("secrets/tfstate-default-forced", data={"tfstate": None})

    forced.delete().reaches("DestroyFailed", "no state")
    forced.change(forceDelete=True).gone()
    by_hand.change(suspend=True).delete().reaches("Destroying")
    world.patch(by_hand.what, metadata={"finalizers": []})

    states = [f"secrets/tfstate-default-{it.name}" for it in (forced, by_hand)]
    until("the states to be let go", lambda: not any(world.get(it)["metadata"].get("finalizers") for it in states))


@in_process
def test_a_destroy_does_not_go_on_under_another_identity(world):
    operator, doomed = world.operator(), world.namespace("-doomed")
    doomed.create("serviceaccounts/own")
    it = world.configure("db", doomed, hcl=world.marked("file"), serviceAccountName="own")
    it.reaches("Available")
    rescued = it.object["metadata"]["uid"]

    Namespace(world.cluster, "").delete(f"namespaces/{doomed.name}")

    it.reaches("DestroyFailed", f"{operator.home.name}/tfstate-default-{rescued}", "forceDelete")
    it.change(forceDelete=True).gone()
    assert world.file("file").exists() and attributes(stored_state(operator.home, rescued))
