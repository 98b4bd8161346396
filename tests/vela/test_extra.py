"""`spec.extraResources`: live objects as variables."""

from __future__ import annotations

import json
import os

from tests.support import ROOT
from tests.support.expectations import says, until
from tests.support.kubernetes import Json
from tests.support.manual import examples
from tests.support.vela.cluster import Namespace
from tests.support.vela.extra_resources import CONFIGURATION, EACH, PICKED, allow, named, pick, picked
from tests.support.vela.world import MARKER, Configuration, attributes, stored_state

from .executors import by_both, in_process

WAITING, INVALID = "WaitingForExtraResources", "InvalidExtraResources"
NAMES = """
variable "found" { default = [{ metadata = { name = "absent" } }] }
output "names" { value = join(",", var.found[*].metadata.name) }
"""


def ids(it: Configuration) -> dict[str, str]:
    instances = (
        each for resource in stored_state(it.namespace, it.name)["resources"] for each in resource["instances"]
    )
    return {each["index_key"]: each["attributes"]["id"] for each in instances}


@by_both
def test_extra_resources_follow_labels_and_contents(world):
    world.operator()
    allow(world, "configmaps")
    world.create("configmaps/a", PICKED, data={"value": "1"})
    world.create("configmaps/b", data={"value": "2"})
    it = world.configure("teams", hcl=EACH, extraResources=[picked(world)])
    it.shows(values="1")
    first = ids(it)

    pick(world, "configmaps/b")
    it.shows(values="1,2")
    world.patch("configmaps/a", data={"value": "3"})
    it.shows(values="3,2")
    world.delete("configmaps/b")
    it.shows(values="3")
    assert ids(it) == first

    world.delete("configmaps/a")
    it.reaches(WAITING)
    it.delete().gone()
    assert world.get("secrets/tfstate-default-teams") is None


@in_process
def test_extra_resources_that_are_too_few_mean_waiting_and_delete_nothing(world):
    operator = world.operator()
    allow(world, "configmaps")
    world.create("configmaps/a", PICKED, data={"value": "1"})
    it = world.configure("teams", hcl=EACH, extraResources=[picked(world, minMatch=2)])
    it.reaches(WAITING, f'"found" (ConfigMap labelled picked=yes in {world.name})', "minMatch is 2", "objects is 1")
    assert (it.condition("Ready", "False")["reason"], operator.runs()) == (WAITING, 0)
    world.create("configmaps/b", PICKED, data={"value": "2"})
    it.shows(values="1,2")
    both = ids(it)

    for name in "ab":
        pick(world, f"configmaps/{name}", None)
    it.reaches(WAITING, "objects is 0")
    it.change(extraResources=[picked(world)]).reaches(WAITING, "set selector.minMatch to 0")
    operator.stop()
    operator.start()
    it.change(interval="1h").reaches(WAITING, "set selector.minMatch to 0")
    assert ids(it) == both

    world.configure("new", hcl=EACH, extraResources=[picked(world)]).shows(values="")
    it.change(extraResources=[picked(world, minMatch=0)]).shows(values="")
    assert ids(it) == {}


@in_process
def test_extra_resources_that_find_nothing_delete_nothing_whatever_the_variable_held(world):
    world.operator()
    allow(world, "configmaps")
    module = EACH.replace('"found" {}', '"found" {\n type = any\n default = []\n}')
    given = {"found": [{"metadata": {"name": "a"}, "data": {"value": "1"}}]}
    it = world.configure("teams", hcl=module, variable=given)
    it.shows(values="1")
    first = ids(it)
    label = {"key": "picked", "valueFromFieldPath": "metadata.annotations.pick", "fromFieldPathPolicy": "Optional"}
    it.change(variable=None, extraResources=[picked(world, matchLabels=[label])]).reaches(WAITING, "all missing")
    world.patch(it.what, metadata={"annotations": {"pick": "yes"}})
    it.reaches(WAITING, "picked=yes", "set selector.minMatch to 0")

    world.create("configmaps/a", PICKED, data={"value": "2"})
    it.shows(values="2")
    world.patch(it.what, metadata={"annotations": {"pick": None}})
    it.reaches(WAITING, "all missing")
    mistyped = picked(world, matchLabels=[{"key": "piked", "type": "Value", "value": "yes"}]) | {"into": "teams"}
    it.change(hcl=module.replace("found", "teams"), extraResources=[mistyped]).reaches(WAITING, "piked=yes")
    assert ids(it) == first


@in_process
def test_extra_resources_gain_no_rights_from_whom_the_operator_impersonates(world):
    config = json.loads(world.cluster.must("kubectl", "config", "view", "--flatten", "--minify", "--output=json"))
    config["users"][0]["user"] |= {"as": "root", "as-groups": ["system:masters"]}
    world.file("kubeconfig").write_text(json.dumps(config))
    world.operator(passEnv={"KUBECONFIG": str(world.file("kubeconfig"))})
    world.create("secrets/db")
    world.configure("it", hcl=NAMES, extraResources=[named("db", "Secret")]).reaches(INVALID, "forbidden")


@by_both
def test_extra_resources_are_read_as_the_account_and_secrets_stay_sensitive(world):
    world.operator()
    world.create("secrets/db", PICKED, stringData={"password": MARKER})
    for account in ("trusted", "other"):
        world.create(f"serviceaccounts/{account}")
    allow(world, "secrets", "trusted", resourceNames=["db"])
    allow(world, "configmaps", "other")
    module = 'variable "found" {}\nlocals { password = base64decode(var.found[0].data.password) }\n'
    output = module + 'output "password" {\n value = local.password\n sensitive = %s\n}'
    spec: Json = {"hcl": output % "true", "extraResources": [named("db", "Secret")]}
    connection = {"name": "connection", "namespace": world.name}
    it = world.configure("trusted", serviceAccountName="trusted", writeConnectionSecretToRef=connection, **spec)
    assert (it.outputs(), world.texts("connection")) == ({"password": "<sensitive>"}, {"password": MARKER})

    # The operator may read the Secret, and holds it at this moment.
    refused = world.configure("other", serviceAccountName="other", **spec)
    refused.reaches(INVALID, "as the ServiceAccount other", "forbidden")
    refused.change(extraResources=[picked(world, "Secret")]).reaches(INVALID, "forbidden")
    world.configure("plain", **spec).reaches(INVALID, "as the ServiceAccount default", "forbidden")
    assert world.get("secrets/tfstate-default-other") is None

    it.change(hcl=output % "false").reaches("ApplyFailed", "sensitive")
    failing = 'provisioner "local-exec" { command = "echo ${nonsensitive(local.password)}; false" }'
    it.change(hcl=module + f'resource "terraform_data" "a" {{\n{failing}\n}}')
    it.reaches("ApplyFailed", "echo (sensitive value)")


@in_process
def test_extra_resources_let_one_configuration_read_anothers_outputs(world):
    operator = world.operator()
    allow(world, "configurations")
    module = 'variable "found" {}\noutput "cidr" { value = var.found[0].status.apply.outputs.cidr.value }'
    it = world.configure("app", hcl=module, extraResources=[named("network") | CONFIGURATION])
    it.reaches(WAITING, "Configuration named network", "does not exist")
    network = world.configure("network", hcl='output "cidr" { value = "10.0.0.0/16" }', suspend=True)
    it.reaches(WAITING, f"{world.name}/network is not Available")
    network.change(suspend=False)
    it.shows(cidr="10.0.0.0/16")

    network.change(hcl='output "cidr" { value = "10.1.0.0/16" }\n' + world.gate(""))
    world.appears("reached")
    assert it.change(interval="24h").outputs() == {"cidr": "10.0.0.0/16"}
    world.file("open").touch()
    it.shows(cidr="10.1.0.0/16")

    applied = operator.runs(purpose="apply")
    network.change(interval="1s")
    until("the run for the network's new spec", lambda: operator.runs(purpose="apply") == applied + 1)
    checks = operator.runs(purpose="check")
    until("three more checks", lambda: operator.runs(purpose="check") >= checks + 3)
    assert operator.runs(purpose="apply") == applied + 1


@in_process
def test_extra_resources_leave_out_the_outputs_that_a_status_withholds_or_cuts(world):
    world.operator()
    allow(world, "configurations")
    outputs = 'output "name" { value = "db" }\noutput "long" { value = format("%70000s", "") }\n'
    world.configure("db", hcl=outputs + 'output "password" {\n value = "hunter2"\n sensitive = true\n}')
    module = 'variable "found" {}\noutput "names" { value = join(",", keys(var.found[0].status.apply.outputs)) }'
    world.configure("app", hcl=module, extraResources=[named("db") | CONFIGURATION]).shows(names="name")


@in_process
def test_extra_resources_start_no_run_for_the_configurations_own_objects_or_for_bookkeeping(world):
    operator = world.operator()
    allow(world, "*")
    world.create("secrets/a", stringData={"key": "value"})
    entries = [
        picked(world, "Secret", matchLabels=[]) | {"into": "secrets"},
        picked(world, "ConfigMap", matchLabels=[]) | {"into": "maps"},
        picked(world, matchLabels=[]) | CONFIGURATION | {"into": "peers"},
    ]
    until("the cluster's own ConfigMap", lambda: world.get("configmaps/kube-root-ca.crt"))
    module = "".join(f'variable "{entry["into"]}" {{}}\n' for entry in entries)
    module += 'resource "terraform_data" "a" { input = timestamp() }\n'
    module += (
        'output "names" { value = join(",", nonsensitive(concat(var.secrets, var.maps, var.peers)[*].metadata.name)) }'
    )
    connection = {"name": "connection", "namespace": world.name}
    it = world.configure("all", hcl=module, extraResources=entries, writeConnectionSecretToRef=connection)
    it.shows(names="a,kube-root-ca.crt")
    runs = operator.runs()

    world.patch("secrets/a", metadata={"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}})
    world.patch("secrets/a", metadata={"managedFields": [{}]})
    it.change(retry={"limit": 3}).reaches("Available")
    world.create("secrets/b")
    it.shows(names="a,b,kube-root-ca.crt")
    assert operator.runs() == runs + 1


@in_process
def test_extra_resources_take_paths_policies_and_cluster_wide_searches(world):
    world.operator()
    other, everywhere = world.namespace("-other"), Namespace(world.cluster, "")
    allow(everywhere, "namespaces", to=world)
    allow(everywhere, "configmaps", to=world)
    for namespace, name, rank in ((world, "x", "3"), (other, "y", "2"), (other, "z", "1")):
        namespace.create(f"configmaps/{name}", {"labels": {"of": world.name}}, data={"rank": rank})
    by_label = [{"key": "of", "valueFromFieldPath": "metadata.labels.world"}]
    ranked = picked(everywhere, matchLabels=by_label, sortByFieldPath="data.rank")
    it = world.configure("it", hcl=NAMES, extraResources=[ranked])
    it.shows(names="z,y,x")

    world.patch(it.what, metadata={"annotations": {"home": other.name}})
    ranked |= {"namespaceFromCompositeFieldPath": "metadata.annotations.home"}
    it.change(extraResources=[ranked]).shows(names="z,y")
    world.patch(it.what, metadata={"annotations": {"home": world.name}})
    it.shows(names="x")
    it.change(extraResources=[named(other.name, "Namespace")]).shows(names=other.name)
    it.change(extraResources=[named("late")], extraResourcesPolicy={"resolution": "Optional"}).shows(names="absent")
    world.create("configmaps/late")
    it.shows(names="late")


@in_process
def test_extra_resources_are_listed_in_pages_and_limited_in_size(world):
    world.operator()
    allow(world, "configmaps")
    for number in range(260):
        world.create(f"configmaps/m{number:03}", PICKED)
    module = 'variable "found" {}\noutput "count" { value = length(var.found) }'
    it = world.configure("many", hcl=module, extraResources=[picked(world)])
    it.shows(count="260")

    world.create("configmaps/noise", PICKED, data={"value": os.urandom(400_000).hex()})
    it.reaches("ConfigurationSpecNotValid", "KiB after compression")
    for number in range(4):
        world.create(f"configmaps/large{number}", PICKED, data={"value": "x" * 1_000_000})
    it.reaches(INVALID, "over 4 MiB")
    for name in ("noise", *(f"large{number}" for number in range(4))):
        world.delete(f"configmaps/{name}")
    it.shows(count="260")

    for number in range(17):
        world.create(f"configmaps/huge{number}", {"labels": {"size": "huge"}}, data={"value": "x" * 1_000_000})
    huge = picked(world, matchLabels=[{"key": "size", "type": "Value", "value": "huge"}])
    it.change(extraResources=[huge]).reaches(INVALID, "one page of the objects that match is over 16 MiB")


@in_process
def test_extra_resources_that_are_wrong_are_named_and_recover(world):
    world.operator(noCrossNamespaceRefs=True, allowTerraformEngine=True)
    other, bad = world.namespace("-other"), "ConfigurationSpecNotValid"
    allow(world, "configmaps")
    allow(other, "configmaps", to=world)
    allow(world, "services", verbs=["list"])
    world.create("configmaps/a", PICKED)
    two_labels = [{"key": "picked", "type": "Value", "value": "yes,other"}]
    cases: list[tuple[Json, str, str]] = [
        (named("a") | {"ref": None}, bad, 'extraResources[0] (into "found"): ref'),
        (picked(world, matchLabels=[{"key": "k", "valueFromFieldPath": "status.apply.state"}]), bad, "no such field"),
        (picked(world, matchLabels=two_labels), INVALID, "no label can have"),
        (picked(world, sortByFieldPath="metadata.name.x"), INVALID, "cannot sort"),
        (named("a,metadata.name!=b"), WAITING, "does not exist"),
        (named("a") | {"apiVersion": ""}, INVALID, "VERSION or GROUP/VERSION"),
        (named("a", "Configmap"), INVALID, 'no kind "Configmap" in v1'),
        (named("a", "Service"), INVALID, "cannot watch"),
        (picked(other), INVALID, "--no-cross-namespace-refs"),
        (picked(Namespace(world.cluster, "")), INVALID, "--no-cross-namespace-refs"),
        (named("a") | {"into": "undeclared"}, "TerraformInitError", "undeclared"),
    ]
    for number, (entry, state, phrase) in enumerate(cases):
        world.configure(f"case{number}", hcl=NAMES, extraResources=[entry]).reaches(state, phrase)
    clashes: dict[str, Json] = {"variable": {"hcl": NAMES, "variable": {"found": []}}, "resources": {"resources": []}}
    for field, spec in (clashes | {"engine": {"hcl": NAMES, "engine": "terraform"}}).items():
        world.configure(field, extraResources=[named("a")], **spec).reaches(bad, f"spec.{field}", "spec.extraResources")

    # The function's own CRD, which is thereby shown to be one that Kubernetes accepts.
    entry = named("a", "Input") | {"apiVersion": "extra-resources.fn.crossplane.io/v1beta1"}
    late = world.configure("late", hcl=NAMES, extraResources=[entry])
    late.reaches(INVALID, "no kind")
    says(world.cluster.must("kubectl", "create", "--filename", ROOT / "package/input.yaml"), "created")
    late.reaches(INVALID, "forbidden")
    allow(world, "inputs")
    late.reaches(WAITING, "does not exist")


@in_process
def test_the_extra_resources_of_the_manual_work(world):
    world.operator()
    page = "docs/extra-resources.md"
    for command in examples(page, "sh")[0].replace("platform", world.name).splitlines():
        world.cluster.must(*command.split())
    world.create("configmaps/blue", {"labels": {"role": "team"}}, data={"quota": "3"})
    world.cluster.must(
        "kubectl", "apply", "--filename=-", given=examples(page, "yaml")[1].replace("platform", world.name)
    )
    world.patch("configurations/teams", metadata={"labels": {"world": world.name}})
    Configuration(world, "teams").reaches("Available")
    assert attributes(stored_state(world, "teams"))["terraform_data.team"]["output"]["value"] == "3"
