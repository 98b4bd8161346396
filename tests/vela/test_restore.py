"""Configurations that come back from a backup, with new UIDs."""

from __future__ import annotations

from typing import Any

from tests.support.expectations import until
from tests.support.kubernetes import Json
from tests.support.vela.cluster import Namespace
from tests.support.vela.operator import Operator
from tests.support.vela.world import ECHO, RANDOM, Configuration, attributes, stored_state

from .executors import by_both, by_job, in_process

# Objects, each with its namespace and its `RESOURCE/NAME`.
Backup = list[tuple[Namespace, str, Json]]


def lose(operator: Operator, *namespaces: Namespace) -> Backup:
    """Stops the operator, backs its objects up, and removes them as the loss of a cluster would."""
    operator.stop()
    backup = Backup()
    for namespace in (*namespaces, operator.home):
        for resource in ("configurations", "secrets", "leases"):
            for name in namespace.names(resource):
                if namespace is not operator.home or name.startswith("terrane-ledger-"):
                    backup.append((namespace, what := f"{resource}/{name}", namespace.get(what)))
                    namespace.patch(what, metadata={"finalizers": []})
                    namespace.delete(what)
                    namespace.gone(what)
    return backup


def restore(backup: Backup, *starts: str, without: tuple[str, ...] = ()) -> None:
    """As backup tools do: with no UID and no status, and never over an object that exists."""
    for namespace, what, stored in backup:
        if what.startswith(starts):
            kept = {"labels", "annotations", "finalizers"}.difference(without)
            metadata = {key: value for key, value in stored["metadata"].items() if key in kept}
            namespace.create(what, metadata, **{k: v for k, v in stored.items() if k not in ("metadata", "status")})


def uid(it: Configuration) -> str:
    return str(it.object["metadata"]["uid"])


def named(namespace: Namespace, start: str) -> list[str]:
    return sorted(name for name in namespace.names("secrets") if name.startswith(start))


@by_both
def test_a_restored_configuration_goes_on_with_its_state_and_its_commit(world):
    run = world.namespace("-run")
    operator = world.operator(controllerNamespace=run.name)
    applied = world.commit({"main.tf": RANDOM + world.marked("file")})
    connection = {"name": "connection", "namespace": world.name}
    it = world.configure("db", remote=str(world.file("repository")), writeConnectionSecretToRef=connection)
    outputs, earlier = it.outputs(), uid(it)
    before = stored_state(world, earlier)
    world.commit({"main.tf": RANDOM})

    restore(lose(operator, world, run), "")
    operator.start()

    assert (it.outputs(), world.texts("connection"), it.status["revision"]) == (outputs, outputs, applied)
    assert attributes(stored_state(world, uid(it))) == attributes(before)
    assert named(world, "tfstate-") == [f"tfstate-default-{uid(it)}"]
    assert [name for name in run.names("secrets") + operator.home.names("secrets") if earlier in name] == []
    it.delete().gone()
    assert (world.file("file").exists(), world.names("secrets")) == (False, [])


@in_process
def test_a_restored_configuration_waits_for_its_state(world):
    operator = world.operator()
    late, lost = (world.configure(name, hcl=RANDOM) for name in ("late", "lost"))
    outputs, lost_outputs = late.outputs(), lost.outputs()
    backup = lose(operator, world)
    operator.start()

    restore(backup, "configurations/")
    for it in (late, lost):
        it.reaches("StateMissing", "once the state is restored")
    assert (operator.runs(), world.names("secrets")) == (0, [])
    restore(backup, "secrets/tfstate-default-late")
    assert late.outputs() == outputs

    lost.annotate("rerun", "1")
    assert lost.change(approvePlan=lost.plan()[0]).outputs() != lost_outputs


@in_process
def test_a_state_is_found_with_no_ledger_unless_it_was_given_up(world):
    operator = world.operator(controllerNamespace=world.namespace("-run").name)
    modules = {"same": RANDOM, "outdated": RANDOM + world.marked("file"), "twice": RANDOM}
    same_again, outdated, twice = (world.configure(name, hcl=module) for name, module in modules.items())
    outputs = same_again.outputs()
    outdated.reaches("Available")

    kept_outputs, kept = twice.outputs(), f"tfstate-default-{uid(twice)}"
    twice.change(deleteResource=False).delete().gone()
    twice_outputs = world.configure("twice", hcl=RANDOM).outputs()
    assert twice_outputs != kept_outputs

    backup = lose(operator, world)
    world.file("file").unlink()
    restore(backup, "secrets/tfstate-")

    def owned_by(owner: Any) -> None:
        world.patch(f"secrets/{kept}", metadata={"annotations": {"terrane.dev/owner": owner}})

    owned_by(f"Configuration {world.name}/twice")
    # As they are in Git.
    restore(backup, "configurations/", without=("finalizers",))
    operator.start()

    assert same_again.outputs() == outputs
    outdated.reaches("WaitingForApproval", "taken over", "1 to add")
    outdated.delete().gone()
    outdated.told("ResourcesKept")
    assert not world.file("file").exists()
    twice.reaches("StateConflict", kept, "name this Configuration")
    owned_by(None)
    assert twice.outputs() == twice_outputs


@in_process
def test_a_state_among_other_tenants_is_not_taken_on_its_word_alone(world):
    states, run = world.namespace("-states"), world.namespace("-run")
    apart = {"noCrossNamespaceRefs": True, "backend": {"namespace": states.name}}
    operator = world.operator(controllerNamespace=run.name, **apart)
    it = world.configure("db", hcl=RANDOM)
    outputs = it.outputs()
    backup = lose(operator, world, states)
    restore(backup, "configurations/", "secrets/tfstate-")
    operator.start()

    it.reaches("StateConflict", "no ledger confirms")
    restore(backup, "secrets/terrane-ledger-")

    assert it.outputs() == outputs
    until("the earlier ledger to go", lambda: named(operator.home, "terrane-ledger-") == [f"terrane-ledger-{uid(it)}"])


@in_process
def test_a_ledger_from_before_the_first_apply_does_not_make_a_configuration_new(world):
    operator = world.operator()
    it = world.configure("db", hcl=world.marked("file"), dependsOn=[{"name": "absent"}])
    it.reaches("WaitingForDependency")
    backup = lose(operator, world)
    restore(backup, "")
    it.change(dependsOn=None)
    operator.start()

    it.reaches("StateMissing")
    assert not world.file("file").exists()


@in_process
def test_a_configuration_that_is_deleted_before_its_first_run_still_finds_its_state(world):
    operator = world.operator(controllerNamespace=world.namespace("-run").name)
    it = world.configure("db", hcl=world.marked("file"), providerRef=world.provider("cloud", "custom", "TOKEN: first"))
    it.reaches("Available")
    restore(lose(operator, world), "configurations/", "secrets/tfstate-", "secrets/terrane-ledger-")
    operator.start()
    it.reaches("ProviderNotReady")

    it.delete().gone()

    it.told("ResourcesKept")
    until("the ledgers to go", lambda: not named(operator.home, "terrane-ledger-"))


@by_job
def test_terraforms_job_keeps_values_intact_on_a_kept_state_and_can_start_afresh(world):
    operator = world.operator(allowTerraformEngine=True)
    spec = {"engine": "terraform", "hcl": ECHO, "variable": {"word": 123456789012}, "deleteResource": False}
    it = world.configure("db", None, None, **spec)
    it.reaches("Available")
    it.delete().gone()
    assert world.configure("db", None, None, **spec).outputs() == {"word": "123456789012"}

    restore(lose(operator, world), "configurations/")
    operator.start()
    it.reaches("StateMissing", "terrane.dev/rerun")
    it.annotate("rerun", "1")
    assert it.outputs() == {"word": "123456789012"}
