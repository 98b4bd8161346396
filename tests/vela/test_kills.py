"""Ends of the operator and of Pods in mid-apply. Reports 7, 8 and 9 are of these."""

from __future__ import annotations

import json
import os
import signal

from tests.support.expectations import says, until
from tests.support.vela.world import QUICKLY, RANDOM, World, attributes, stored_state

from .executors import by_both, by_job, in_process


def noted(world: World) -> str:
    """A module that adds its random id to the file `ids`, and then waits at the gate."""
    note = f'provisioner "local-exec" {{ command = "echo ${{self.hex}} >> {world.file("ids")}" }}'
    return RANDOM.replace("{ byte_length = 4 }", f"{{\n byte_length = 4\n {note}\n}}") + world.gate("random_id.a")


@in_process
def test_report_7_and_8_a_killed_operator_loses_nothing_and_needs_no_unlock(world):
    operator = world.operator()
    it = world.configure("db", hcl=noted(world), retry={"limit": 0})
    world.appears("reached")

    operator.kill()
    holder = json.loads(
        world.get("leases/lock-tfstate-default-db")["metadata"]["annotations"]["app.terraform.io/lock-info"]
    )
    says(holder["Info"], "terrane", "heartbeat")
    world.file("open").touch()
    operator.start()

    assert [it.outputs()["id"]] == world.file("ids").read_text().split()


@by_job
def test_report_9_a_killed_pod_is_reported_and_loses_nothing(world):
    world.operator()
    it = world.configure("db", hcl=noted(world), retry=QUICKLY)
    world.appears("reached")

    world.pod_of("db-apply").kill()

    it.reaches("ApplyFailed", "ended with the status 137")
    world.file("open").touch()
    assert [it.outputs()["id"]] == world.file("ids").read_text().split()


@by_job
def test_report_7_a_restarted_operator_adopts_a_job_and_lets_it_finish(world):
    operator = world.operator()
    it = world.configure("db", hcl=noted(world))
    world.appears("reached")
    job = world.get("jobs/db-apply")["metadata"]["uid"]

    operator.kill()
    it.change(variable={"unused": 1})
    operator.start()
    it.reaches("ConfigurationReloading", "variable has changed")
    assert world.get("jobs/db-apply")["metadata"].get("deletionTimestamp", job) == job
    world.file("open").touch()

    assert [it.outputs()["id"]] == world.file("ids").read_text().split()
    assert (world.file("reached").read_text(), operator.runs(outcome="converged")) == ("\n", 2)


@in_process
def test_report_7_sigterm_cancels_running_calls_saves_them_and_frees_the_lock(world):
    operator = world.operator()
    later = world.marked("later").replace("content", "depends_on = [terraform_data.gate]\n content")
    it = world.configure("db", hcl=noted(world) + later)
    world.appears("reached")

    os.kill(operator.pods[-1].pid, signal.SIGTERM)

    assert operator.pods[-1].ended() == 0
    assert set(attributes(stored_state(world, "db"))) == {"random_id.a", "terraform_data.gate"}
    assert world.get("leases/lock-tfstate-default-db")["spec"] == {}
    world.file("open").touch()
    operator.start()
    it.reaches("Available")
    # The gate's provisioner was ended, so the gate was replaced.
    assert (world.file("reached").read_text(), world.file("later").exists()) == ("\n\n", True)
    assert [it.outputs()["id"]] == world.file("ids").read_text().split()


@in_process
def test_report_8_a_lock_of_someone_elses_is_named_and_left(world):
    world.operator()
    note = {"app.terraform.io/lock-info": json.dumps({"ID": "their-id", "Who": "someone@laptop"})}
    world.create("leases/lock-tfstate-default-db", {"annotations": note}, spec={"holderIdentity": "their-id"})
    it = world.configure("db", hcl=RANDOM, retry=QUICKLY)

    world.configure("other", hcl=RANDOM).reaches("Available")
    it.reaches("TerraformInitError", "someone@laptop", "their-id")
    world.patch("leases/lock-tfstate-default-db", spec={"holderIdentity": None})
    it.reaches("Available")


@in_process
def test_an_interrupted_create_is_named_and_can_stop_the_retry(world):
    operator = world.operator()
    world.file("duration").write_text("1h")
    module = f"""data "local_file" "duration" {{ filename = "{world.file("duration")}" }}
      resource "time_sleep" "slow" {{ create_duration = data.local_file.duration.content }}"""
    retries, stops = (
        world.configure("retries", hcl=module),
        world.configure("stops", hcl=module, onInterruptedCreate="Stop"),
    )
    until(
        "both creates to begin",
        lambda: all(world.get(f"secrets/terrane-journal-default-{it.name}") for it in (retries, stops)),
    )

    operator.kill()
    world.file("duration").write_text("1ms")
    operator.start()

    retries.reaches("Available")
    says(retries.condition("InterruptedCreate")["message"], "time_sleep.slow")
    stops.reaches("WaitingForApproval", "killed while it created time_sleep.slow")
    stops.change(approvePlan=stops.plan()[0]).reaches("Available")


@by_both
def test_a_deletion_stops_an_apply_and_destroys_what_it_made(world):
    world.operator()
    after = f'provisioner "local-exec" {{ command = "touch {world.file("later")}" }}'
    later = f'resource "terraform_data" "later" {{\n depends_on = [terraform_data.gate]\n {after}\n}}\n'
    it = world.configure("db", hcl=world.marked("file") + world.gate("local_file.file") + later)
    world.appears("reached")

    if world.executor == "job":
        pod = world.pod_of("db-apply")
        it.delete()
        pod.logged("stopping: running operations are cancelled, and their results are saved")
    else:
        it.delete().reaches("Destroying")
        world.file("open").touch()

    it.gone()
    assert not world.file("file").exists() and not world.file("later").exists()


@in_process
def test_without_the_feature_gate_a_deletion_waits_for_the_apply(world):
    operator = world.operator(featureGates={"AllowDeleteProvisioningResource": False})
    later = world.marked("later").replace("content", "depends_on = [terraform_data.gate]\n content")
    it = world.configure("db", hcl=world.gate("") + later)
    world.appears("reached")

    it.delete().reaches("Destroying")
    world.file("open").touch()

    it.gone()
    it.told("Destroyed", "2 to destroy")
    assert operator.runs(outcome="failed") == 0


@by_job
def test_a_pod_whose_job_is_deleted_keeps_its_rights_until_it_has_saved(world):
    world.operator()
    it = world.configure("db", hcl=noted(world), retry=QUICKLY)
    world.appears("reached")
    pod = world.pod_of("db-apply")

    os.kill(pod.pid, signal.SIGSTOP)
    world.delete("jobs/db-apply")
    until("the Pod's deletion", lambda: "deletionTimestamp" in world.get(f"pods/{pod.name}")["metadata"])
    it.change(variable={"unused": 1}).reaches("ConfigurationReloading")
    os.kill(pod.pid, signal.SIGCONT)
    # This is logged once the state and the report have been written.
    says(pod.logged("failed")["error"], "interrupted")
    world.file("open").touch()

    it.reaches("Available")
    assert [it.outputs()["id"]] == world.file("ids").read_text().split()
