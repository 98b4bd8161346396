"""Installations as terraform-controller leaves them. Their states are written by the real Terraform."""

from __future__ import annotations

from tests.support.expectations import says, until
from tests.support.vela.predecessor import FINALIZERS, applied_by_terraform, inherited
from tests.support.vela.world import RANDOM, World, attributes, stored_state

from .executors import by_both, by_job, in_process


def old_job(world: World, name: str) -> None:
    """One that runs until the file `open` exists."""
    command = ["sh", "-c", f"until [ -e {world.file('open')} ]; do sleep 0.1; done"]
    pod = {
        "restartPolicy": "OnFailure",
        "containers": [{"name": "terraform-executor", "image": "tools:test", "command": command}],
    }
    world.create(f"jobs/{name}", spec={"template": {"spec": pod}})


@by_both
def test_a_state_of_terraforms_is_taken_over_unchanged(world):
    states, module = world.namespace("-vela"), RANDOM + world.marked("file")
    # The backend namespace is shared, so the name must be that of no other scenario's Configuration.
    name = world.name
    before = applied_by_terraform(world, module, states, name)
    it = inherited(world, name, hcl=module)
    old_job(world, f"{name}-apply")
    written = world.file("file").stat().st_mtime_ns

    operator = world.operator(backend={"namespace": states.name})
    it.reaches("ProvisioningAndChecking", "Waiting for the Job", f"{name}-apply")
    assert operator.runs() == 0
    world.file("open").touch()

    it.shows(id=before["outputs"]["id"]["value"])
    it.told("Applied", "0 to add, 0 to change, 0 to destroy")
    assert (attributes(after := stored_state(states, name)), after["lineage"]) == (
        attributes(before),
        before["lineage"],
    )
    assert world.file("file").stat().st_mtime_ns == written

    it.change(hcl=module + 'output "more" { value = 1 }').shows(more="1")
    providers = {resource["provider"] for resource in stored_state(states, name)["resources"]}
    assert providers == {f'provider["registry.terraform.io/hashicorp/{name}"]' for name in ("local", "random")}
    it.delete().gone()
    assert not world.file("file").exists()
    assert (world.names("secrets"), world.names("jobs"), states.names("secrets")) == ([], [], [])


@in_process
def test_a_first_plan_with_changes_waits_for_approval(world):
    applied_by_terraform(world, RANDOM + world.marked("file"), world, "db")
    it = inherited(world, "db", hcl=RANDOM)

    world.operator()

    it.reaches("WaitingForApproval", "taken over", "1 to destroy")
    plan, text = it.plan()
    says(text, "local_file.file will be destroyed")
    assert world.file("file").exists()
    it.annotate("approve-plan", plan)
    it.reaches("Available")
    assert not world.file("file").exists()


@in_process
def test_nothing_is_done_without_a_state_or_with_a_shared_one(world):
    states, other = world.namespace("-vela"), world.namespace("-other")
    before = applied_by_terraform(world, world.marked("file"), states, "shared")
    lost = inherited(world, "lost", hcl=world.marked("lost"))
    one, two = (inherited(world, "shared", within, hcl=world.marked("file")) for within in (world, other))

    world.operator(backend={"namespace": states.name})

    lost.reaches("StateMissing")
    one.reaches("StateConflict", f"{other.name}/shared uses the state")
    two.reaches("StateConflict", f"{world.name}/shared uses the state")
    two.delete().reaches("DestroyFailed", "nothing is created or destroyed")
    assert (stored_state(states, "shared"), world.file("file").exists(), world.file("lost").exists()) == (
        before,
        True,
        False,
    )

    two.change(deleteResource=False).gone()
    one.reaches("Available")
    lost.change(approvePlan=lost.plan()[0]).reaches("Available")


@by_job
def test_a_controller_namespace_takes_the_state_under_either_name(world):
    run = world.namespace("-run")
    before = applied_by_terraform(world, RANDOM, world, "by-name")
    by_name, by_uid = inherited(world, "by-name", hcl=RANDOM), inherited(world, "by-uid", hcl=RANDOM)
    uids = [it.object["metadata"]["uid"] for it in (by_name, by_uid)]
    # terraform-controller's own copy has no labels.
    world.create(f"secrets/tfstate-default-{uids[1]}", data=world.get("secrets/tfstate-default-by-name")["data"])

    world.operator(controllerNamespace=run.name)

    for it, uid in zip((by_name, by_uid), uids, strict=True):
        it.shows(id=before["outputs"]["id"]["value"])
        assert world.get(f"secrets/tfstate-default-{uid}")["metadata"]["labels"]["tfstateSecretSuffix"] == uid
        assert run.get(f"jobs/{uid}-apply")
    assert world.get("secrets/tfstate-default-by-name") is None
    by_name.change(variable={"unused": 1}).reaches("Available")
    assert run.get(f"configmaps/tf-{uids[0]}") and run.get(f"secrets/variable-{uids[0]}")
    for it in (by_name, by_uid):
        it.delete().gone()
    assert (world.names("secrets"), run.names("secrets"), run.names("jobs")) == ([], [], [])


@in_process
def test_an_inherited_configuration_is_destroyed_without_its_provider(world):
    check = 'provisioner "local-exec" {\n when = destroy\n command = "echo $TOKEN > ' + f'{world.file("token")}"\n}}'
    module = f'resource "terraform_data" "a" {{\n{check}\n}}\n'
    applied_by_terraform(world, module, world, "db")
    it = inherited(world, "db", hcl=module, providerRef={"name": "gone", "namespace": world.name}).delete()

    world.operator()

    it.gone()
    assert (world.file("token").read_text(), world.names("secrets")) == ("old\n", [])


@in_process
def test_an_identity_in_a_cloud_takes_a_job_and_the_old_account(world):
    world.operator()
    plain = world.namespace("-plain")
    plain.create("serviceaccounts/tf-executor-service-account")
    world.create(
        "serviceaccounts/tf-executor-service-account", {"annotations": {"eks.amazonaws.com/role-arn": "arn:x"}}
    )
    world.create(
        "providers/pod", spec={"provider": "aws", "region": "r-1", "credentials": {"source": "InjectedIdentity"}}
    )

    world.configure("plain", plain, hcl=RANDOM).reaches("Available")
    world.configure("old", hcl=RANDOM).reaches("Available")
    world.configure("injected", plain, hcl=RANDOM, providerRef={"name": "pod", "namespace": world.name}).reaches(
        "Available"
    )

    assert (
        world.get("jobs/old-apply")["spec"]["template"]["spec"]["serviceAccountName"] == "tf-executor-service-account"
    )
    assert (plain.names("jobs"), plain.texts("variable-injected")) == (
        ["injected-apply"],
        {"AWS_DEFAULT_REGION": "r-1"},
    )
    until("the Provider to be ready", lambda: world.get("providers/pod").get("status", {}).get("state") == "ready")


@in_process
def test_a_state_that_terraform_has_blanked_counts_as_missing(world):
    assert applied_by_terraform(world, "", world, "blank")["resources"] == []
    it = inherited(world, "blank", hcl=world.marked("file"))

    world.operator()

    it.reaches("StateMissing")
    it.delete().reaches("DestroyFailed", "no state")
    assert not world.file("file").exists()


@in_process
def test_a_copy_of_a_manifest_does_not_destroy_a_state_that_it_never_adopted(world):
    applied_by_terraform(world, world.marked("file"), world, "theirs")
    world.operator()
    it = world.configure("copy", None, FINALIZERS, hcl=RANDOM, backend={"secretSuffix": "theirs"})
    it.reaches("WaitingForApproval", "1 to destroy")

    it.delete().gone()

    it.told("ResourcesKept")
    assert world.file("file").exists() and attributes(stored_state(world, "theirs"))
