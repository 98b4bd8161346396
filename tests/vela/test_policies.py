"""The fields that terraform-controller lacks."""

from __future__ import annotations

from tests.support.expectations import says, until
from tests.support.vela.world import MARKER, RANDOM

from .executors import by_both, in_process


@by_both
def test_drift_is_repaired_on_request(world):
    world.operator()
    it = world.configure("db", hcl=world.marked("file"), interval="2s", drift="Repair")
    it.reaches("Available")

    world.file("file").write_text("tampered")

    it.told("DriftRepaired", "1 to add")
    assert world.file("file").read_text() == "file"


@in_process
def test_a_check_follows_the_branch_and_its_failure_leaves_the_resources_available(world):
    world.operator()
    world.commit({"main.tf": 'output "n" { value = 1 }'})
    it = world.configure("db", remote=str(world.file("repository")), interval="1s", drift="Repair")
    it.shows(n="1")

    world.commit({"main.tf": "broken {"})
    says(it.condition("Drifted", "Unknown")["message"], "main.tf line 1")
    assert it.outputs() == {"n": "1"}
    commit = world.commit({"main.tf": 'output "n" { value = 2 }'})
    it.shows(n="2")
    assert it.status["revision"] == commit


@in_process
def test_an_approval_is_for_one_plan_alone(world):
    world.operator()
    world.file("source").write_text("first")
    module = f"""data "local_file" "source" {{ filename = "{world.file("source")}" }}
      resource "local_file" "copy" {{
        filename = "{world.file("copy")}"
        content  = data.local_file.source.content
      }}"""
    it = world.configure("db", hcl=module, requireApproval=True)
    first, text = it.plan()
    says(text, '+ content = "first"')

    world.file("source").write_text("second")
    it.change(approvePlan=first)

    second = until("another plan", lambda: (plan := it.plan())[0] != first and plan)
    assert isinstance(second, tuple) and '"second"' in second[1] and not world.file("copy").exists()
    it.change(approvePlan=second[0]).reaches("Available")
    assert world.file("copy").read_text() == "second"


def in_rounds(world):
    return f"""resource "terraform_data" "size" {{ input = 2 }}
      resource "local_file" "each" {{
        count    = terraform_data.size.output
        filename = "{world.file("each")}${{count.index}}"
        content  = "x"
      }}
      output "files" {{ value = length(local_file.each) }}"""


@by_both
def test_one_run_goes_through_every_round(world):
    operator = world.operator()
    it = world.configure("db", hcl=in_rounds(world))

    it.reaches("Available")

    assert (it.outputs(), world.file("each1").exists(), operator.runs()) == ({"files": "2"}, True, 1)


@by_both
def test_each_round_is_held_for_approval(world):
    world.operator()
    it = world.configure("db", hcl=in_rounds(world), requireApproval=True)
    first, text = it.plan()
    says(text, "terraform_data.size will be created", "This plan is not complete", "local_file.each[*]")

    it.change(approvePlan=first)

    second, text = until("the second round", lambda: (plan := it.plan())[0] != first and plan)
    says(text, "local_file.each[1] will be created")
    it.reaches("WaitingForApproval")
    assert not world.file("each0").exists()
    it.change(approvePlan=second).reaches("Available")
    assert (it.outputs(), world.file("each1").exists()) == ({"files": "2"}, True)


@in_process
def test_rounds_that_no_approval_can_finish_are_an_error(world):
    world.operator()
    module = in_rounds(world).replace("input = 2", "input = 2 + 0 * length(timestamp())")
    it = world.configure("db", hcl=module, requireApproval=True)

    it.change(approvePlan=it.plan()[0]).reaches("ApplyFailed", "terraform_data.size changes in every plan")


@in_process
def test_a_suspended_configuration_is_neither_applied_nor_destroyed(world):
    operator = world.operator()
    it = world.configure("db", hcl=world.marked("file"), suspend=True)
    it.reaches("Suspended")
    it.change(suspend=False).reaches("Available")
    it.change(suspend=True).reaches("Available")
    it.change(hcl=RANDOM).reaches("Suspended")

    it.delete().reaches("Destroying", "spec.suspend")
    assert (operator.runs(), world.file("file").exists()) == (1, True)
    it.change(suspend=None).gone()
    assert not world.file("file").exists()


@in_process
def test_variables_follow_their_objects_and_those_of_secrets_are_sensitive(world):
    world.operator()
    world.create("configmaps/values", data={"a": "map", "b": "map", "c": "map"})
    world.create("secrets/values", stringData={"secret": MARKER})
    sources = [
        {"kind": "ConfigMap", "name": "values", "keys": ["a", "b"]},
        {"kind": "Secret", "name": "values"},
        {"kind": "ConfigMap", "name": "absent", "optional": True},
    ]
    module = "".join(f'variable "{name}" {{ default = "default" }}\n' for name in ("a", "b", "c", "secret"))
    module += 'output "all" { value = "${var.a} ${var.b} ${var.c}" }\n'
    it = world.configure("db", hcl=module, variablesFrom=sources, variable={"b": "spec"})
    it.shows(all="map spec default")

    world.patch("configmaps/values", data={"a": "changed"})
    it.shows(all="changed spec default")
    world.create("configmaps/absent", data={"c": "present"})
    it.shows(all="changed spec present")
    it.change(hcl=module + 'output "leak" { value = var.secret }').reaches(
        "ApplyFailed", "Output refers to sensitive values"
    )
    it.change(hcl=module + 'resource "terraform_data" "a" { input = var.secret }', requireApproval=True)
    says(it.plan()[1], "(sensitive value)")


@in_process
def test_a_cycle_of_dependencies_is_refused_and_can_be_deleted(world):
    world.operator()
    one = world.configure("one", hcl=world.marked("one"))
    two = world.configure("two", hcl=world.marked("two"), dependsOn=[{"name": "one"}])
    two.reaches("Available")

    one.change(dependsOn=[{"name": "two"}], variable={"unused": 1}).reaches("ConfigurationSpecNotValid", "leads back")

    for it in (one.delete(), two.delete()):
        it.gone()
    assert not world.file("one").exists() and not world.file("two").exists()


@in_process
def test_drift_that_is_only_reported_is_not_applied_along_with_other_changes(world):
    operator = world.operator()
    world.commit({"main.tf": world.marked("database")})
    provider = world.provider("cloud", "custom", "TOKEN: first")
    it = world.configure("db", remote=str(world.file("repository")), providerRef=provider, interval="1000h")
    it.reaches("Available")
    world.file("database").unlink()
    world.commit({"main.tf": RANDOM + world.marked("other")})

    world.patch("secrets/cloud", stringData={"credentials": "TOKEN: second"})
    says(it.condition("Drifted")["message"], "1 to add")
    it.change(variable={"unused": 1}).reaches("WaitingForApproval", "drift that has not been approved")
    assert (world.file("database").exists(), world.file("other").exists()) == (False, False)
    assert operator.runs(outcome="held") == 2

    it.change(approvePlan=it.plan()[0]).reaches("Available")
    it.change(variable={"unused": 2}, remote="", hcl=world.marked("later")).reaches("Available")
