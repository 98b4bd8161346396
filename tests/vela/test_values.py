"""The spec's values, names of any length, and Configurations that wait for each other."""

from __future__ import annotations

import json

from tests.support.vela.extra_resources import CONFIGURATION, allow, named
from tests.support.vela.world import RANDOM

from .executors import by_both, by_job, in_process


@by_both
def test_the_specs_values_arrive_intact_and_win_over_tfvars(world):
    world.operator()
    templates = {"percent": "%{x}", "dollar": "${x}", "escaped": "$${x}", "${key}": "<&>"}
    # The type, what the spec has, and what must arrive.
    cases = {
        "account": ("string", 123456789012, "123456789012"),
        "untyped": (None, 123456789012, "123456789012"),
        "small": ("string", 0.00001, "0.00001"),
        "beyond_a_double": ("number", 9007199254740993, 9007199254740993),
        "nested": ("list(string)", [9007199254740993], ["9007199254740993"]),
        "templates": ("map(string)", templates, templates),
        "nothing": ("string", None, None),
        "release": ("any", "1.10", "1.10"),
        "as_text": ("list(string)", '["a"]', ["a"]),
        "list_without_type": (None, ["a"], '["a"]'),
        "in_tfvars": ("string", "spec", "spec"),
        "in_auto": ("list(string)", ["spec"], ["spec"]),
    }
    expected = {name: arrives for name, (_, _, arrives) in cases.items()}
    expected |= {"from_map": "map", "from_job_env": "123456789012", "only_in_file": "file"}
    types = {name: f"type = {kind}" for name, (kind, _, _) in cases.items() if kind}
    module = "".join(f'variable "{name}" {{ {types.get(name, "")} }}\n' for name in expected)
    module += f'output "all" {{ value = jsonencode({{ {", ".join(f"{it} = var.{it}" for it in expected)} }}) }}\n'
    command = f"echo $ACCOUNT $TF_VAR_account > {world.file('environment')}"
    module += f'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{command}" }}\n}}'
    tfvars = "".join(f'{name} = "file"\n' for name in ("in_tfvars", "from_map", "from_job_env", "only_in_file"))
    world.commit({"main.tf": module, "terraform.tfvars": tfvars, "z.auto.tfvars.json": '{"in_auto": ["file"]}'})
    world.create("configmaps/values", data={"from_map": "map"})

    it = world.configure(
        "db",
        remote=str(world.file("repository")),
        variable={name: given for name, (_, given, _) in cases.items()} | {"undeclared": {"a": 1}},
        variablesFrom=[{"kind": "ConfigMap", "name": "values"}],
        JobEnv={"TF_VAR_from_job_env": 123456789012, "ACCOUNT": 123456789012},
    )

    assert json.loads(it.outputs()["all"]) == expected
    assert world.file("environment").read_text() == "123456789012 123456789012\n"


@by_job
def test_names_of_any_length_have_states_of_their_own(world):
    world.operator()
    # The longest that Kubernetes allows. They differ only after the part that a label has room for.
    names = ["a.b-" * 63 + end for end in "cd"]
    both = [
        world.configure(
            name,
            hcl=RANDOM + world.marked(name[-1]),
            requireApproval=True,
            writeConnectionSecretToRef={"name": name, "namespace": world.name},
        )
        for name in names
    ]

    for it in both:
        it.change(approvePlan=it.plan()[0])
    outputs = [it.outputs() for it in both]
    assert outputs[0] != outputs[1]
    assert [world.texts(name) for name in names] == outputs
    both[0].told("Applied", "2 to add")
    for it in [it.delete() for it in both]:
        it.gone()
    assert not world.file("c").exists() and not world.file("d").exists()
    assert [world.names(kind) for kind in ("secrets", "jobs", "leases")] == [[], [], []]


@in_process
def test_configurations_that_wait_for_each_other_name_the_cycle(world):
    world.operator()
    allow(world, "configurations")
    module = 'variable "found" { default = [] }'

    def cycle(*names: str) -> str:
        return " -> ".join(f"{world.name}/{name}" for name in names)

    def selecting(name: str) -> list[dict[str, object]]:
        return [named(name) | CONFIGURATION]

    one = world.configure("one", hcl=module, extraResources=selecting("two"))
    two = world.configure("two", hcl=module, extraResources=selecting("one"))
    outside = world.configure("outside", hcl=module, extraResources=selecting("one"))
    one.reaches("InvalidExtraResources", cycle("one", "two", "one"))
    two.reaches("InvalidExtraResources", cycle("two", "one", "two"))
    outside.reaches("WaitingForExtraResources", "one is not Available")

    three = world.configure("three", hcl=module, dependsOn=[{"name": "one"}])
    two.change(extraResources=selecting("three"))
    three.reaches("ConfigurationSpecNotValid", cycle("three", "one", "two", "three"))
    one.reaches("InvalidExtraResources", cycle("one", "two", "three", "one"))
    three.change(dependsOn=[{"name": "three"}]).reaches("ConfigurationSpecNotValid", cycle("three", "three"))
    one.reaches("WaitingForExtraResources", "two is not Available")
    three.change(dependsOn=None, extraResources=selecting("three"))
    three.reaches("InvalidExtraResources", cycle("three", "three"))

    three.change(extraResources=None)
    assert "waitingFor" not in outside.reaches("Available")


@by_job
def test_a_value_that_terraform_read_otherwise_holds_the_plan_of_the_other_engine(world):
    world.operator(allowTerraformEngine=True)
    module = 'variable "v" { type = any }\nresource "terraform_data" "a" { triggers_replace = "r-${var.v}" }'
    it = world.configure("db", engine="terraform", hcl=module, variable={"v": "1.10"})
    it.reaches("Available")

    it.change(engine="terrane").reaches("WaitingForApproval", "var.v")
