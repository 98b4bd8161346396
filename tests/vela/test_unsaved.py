"""Results that a state's backend does not take are kept in the operator's namespace until it does."""

from __future__ import annotations

import base64
import gzip
import json
import os
import signal
import urllib.request

from tests.support.clouds import moto
from tests.support.expectations import until
from tests.support.kubernetes import Json
from tests.support.vela.cluster import Namespace
from tests.support.vela.operator import Operator
from tests.support.vela.world import MARKER, QUICKLY, Configuration, World, stored_state

from .executors import by_both, by_job, in_process

FILES = ("first", "second", "third")


def late_files(world: World) -> str:
    """Files whose creates begin together, and end only once the file `open` exists."""
    wait = f"echo >> {world.file('reached')}; until [ -e {world.file('open')} ]; do sleep 0.1; done"
    return f"""resource "terraform_data" "file" {{
      for_each = toset({json.dumps(FILES)})
      provisioner "local-exec" {{ command = "{wait}; echo ${{self.id}} >> {world.directory}/${{each.key}}" }}
      provisioner "local-exec" {{
        when    = destroy
        command = "rm {world.directory}/${{each.key}}"
      }}
    }}
    """


def reach_the_gates(world: World) -> None:
    reached = world.file("reached")
    until("every create to begin", lambda: reached.exists() and len(reached.read_text()) == len(FILES))


def were_made_once(world: World, state: Json) -> None:
    [resource] = (it for it in state["resources"] if it["name"] == "file")
    made = {it["index_key"]: [it["attributes"]["id"]] for it in resource["instances"] if "status" not in it}
    assert made == {name: world.file(name).read_text().split() for name in FILES}


def kept(operator: Operator, it: Configuration) -> Json:
    """The results in the operator's namespace, as a state."""
    first = f"terrane-results-{it.object['metadata']['uid']}"
    # One list has all pieces as they were at one moment, though a run may be writing the next results.
    secrets = {secret["metadata"]["name"]: secret for secret in operator.home.get("secrets")["items"]}
    continued = secrets[first]["metadata"]["annotations"]["terrane.dev/continued"]
    names = [first, *(f"{first}-{continued[0]}{number + 1}" for number in range(int(continued[1:])))]
    stream = b"".join(base64.b64decode(secrets[name]["data"]["errored.tfstate.gz"]) for name in names)
    return dict(json.loads(gzip.decompress(stream)))


def are_kept(world: World, operator: Operator, it: Configuration) -> None:
    """Waits until the results have every file. They are written more than once."""

    def has_every_file() -> bool:
        try:
            were_made_once(world, kept(operator, it))
        except (AssertionError, KeyError, TypeError, ValueError, EOFError, OSError):
            return False
        return True

    until("the results to be kept", has_every_file)


def leftovers(operator: Operator) -> list[str]:
    kinds = ("secrets", "serviceaccounts", "roles", "rolebindings")
    return [name for kind in kinds for name in operator.home.names(kind) if "results" in name or "tfstate" in name]


def delete_namespace(world: World, name: str) -> None:
    Namespace(world.cluster, "").delete(f"namespaces/{name}")
    Namespace(world.cluster, "").gone(f"namespaces/{name}")


@in_process
def test_deleting_the_namespace_in_mid_apply_orphans_nothing(world):
    operator, doomed = world.operator(), world.namespace("-doomed")
    world.configure("db", doomed, hcl=late_files(world))
    reach_the_gates(world)

    Namespace(world.cluster, "").delete(f"namespaces/{doomed.name}")
    doomed.gone("leases/lock-tfstate-default-db")
    doomed.gone("secrets/terrane-journal-default-db")
    world.file("open").touch()

    Namespace(world.cluster, "").gone(f"namespaces/{doomed.name}")
    assert [name for name in FILES if world.file(name).exists()] == []
    until(lambda: f"the end of {leftovers(operator)}", lambda: not leftovers(operator))


@by_job
def test_deleting_a_jobs_namespace_in_mid_apply_orphans_nothing(world):
    operator, doomed = world.operator(), world.namespace("-doomed")
    world.configure("db", doomed, hcl=world.marked("file") + world.gate("local_file.file"))
    world.appears("reached")

    delete_namespace(world, doomed.name)

    assert not world.file("file").exists()
    until(lambda: f"the end of {leftovers(operator)}", lambda: not leftovers(operator))


@by_both
def test_results_outlast_the_states_namespace_and_the_operator(world):
    states = world.namespace("-states")
    operator = world.operator(backend={"namespace": states.name})
    stays, goes = world.name + "-stays", world.name + "-goes"
    it = world.configure(stays, hcl=late_files(world), retry=QUICKLY)
    other = world.configure(goes, hcl=world.marked("other") + world.gate("local_file.other").replace("reached", "met"))
    reach_the_gates(world)
    world.appears("met")

    delete_namespace(world, states.name)
    world.file("open").touch()

    for each in (it, other):
        each.reaches("ApplyFailed", f"kept in the Secret {operator.home.name}/terrane-results-", "namespace again")
    were_made_once(world, kept(operator, it))
    operator.kill()
    operator.start()
    other.delete().gone()
    assert not world.file("other").exists()

    Namespace(world.cluster, "").create(f"namespaces/{states.name}")
    it.reaches("Available")
    it.told("ResultsStored")
    were_made_once(world, stored_state(states, stays))
    it.delete().gone()
    assert leftovers(operator) == []


@by_job
def test_a_job_whose_account_has_gone_still_keeps_its_results(world):
    """Before Kubernetes 1.33, a namespace's accounts and roles go while its Pods are still ending."""
    operator = world.operator()
    it = world.configure("db", hcl=late_files(world), retry=QUICKLY)
    reach_the_gates(world)
    pod = world.pod_of("db-apply")
    account = world.get(f"pods/{pod.name}")["spec"]["serviceAccountName"]

    for kind in ("rolebindings", "serviceaccounts"):
        world.delete(f"{kind}/{account}")
    # The server remembers a token for some seconds, so the binding by which the Pod's own would do goes as well.
    binding = f"rolebindings/{account}-results"
    if found := operator.home.get(binding):
        operator.home.patch(binding, subjects=[each for each in found["subjects"] if each["name"] != account])
    world.file("open").touch()
    are_kept(world, operator, it)
    pod.kill()
    # The Pod could not release its lock, which would otherwise be free after 30 seconds.
    world.patch("leases/lock-tfstate-default-db", spec={"holderIdentity": None})

    it.reaches("Available")
    were_made_once(world, stored_state(world, "db"))


@by_job
def test_the_next_run_stores_results_in_s3_before_it_plans(world):
    url = world.stack.enter_context(moto())

    def ask(method: str, path: str) -> bytes:
        signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=testing/20260101/us-east-1/s3/aws4_request"}
        request = urllib.request.Request(f"{url}/{path}", method=method, headers=signed)
        return bytes(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read())

    ask("PUT", "states")
    world.operator(passEnv={"AWS_ENDPOINT_URL": url})
    provider = world.provider(
        "aws", "aws", f"awsAccessKeyID: testing\nawsSecretAccessKey: {MARKER}", region="us-east-1"
    )
    backend = {"backendType": "s3", "s3": {"bucket": "states", "key": world.name}}
    it = world.configure("db", hcl=late_files(world), providerRef=provider, backend=backend, retry={"limit": 0})
    reach_the_gates(world)

    ask("POST", "moto-api/reset")
    world.file("open").touch()
    it.reaches("ApplyFailed", "are kept in the Secret")
    ask("PUT", "states")
    it.annotate("rerun", "1")

    it.reaches("Available")
    it.told("RunWarning")
    were_made_once(world, json.loads(ask("GET", f"states/{world.name}")))


@in_process
def test_large_results_are_kept_while_the_run_goes_on_and_survive_a_kill(world):
    states = world.namespace("-states")
    operator = world.operator(backend={"namespace": states.name})
    world.file("large").write_bytes(base64.b64encode(os.urandom(600_000)))
    large = f'data "local_file" "large" {{ filename = "{world.file("large")}" }}\n'
    never = world.gate("").replace("reached", "met").replace("open", "never")
    it = world.configure(world.name, hcl=large + late_files(world) + never, retry=QUICKLY)
    reach_the_gates(world)
    world.appears("met")

    delete_namespace(world, states.name)
    world.file("open").touch()

    are_kept(world, operator, it)
    assert len([name for name in leftovers(operator) if "results" in name]) > 1
    os.kill(operator.pods[-1].pid, signal.SIGKILL)
    operator.pods[-1].ended()
    world.file("never").touch()
    Namespace(world.cluster, "").create(f"namespaces/{states.name}")
    operator.start()

    it.reaches("Available")
    assert [len(world.file(name).read_text().split()) for name in FILES] == [1] * len(FILES)
    it.delete().gone()
    assert ([name for name in FILES if world.file(name).exists()], leftovers(operator)) == ([], [])


@by_job
def test_a_first_job_has_room_for_large_results(world):
    states = world.namespace("-states")
    operator = world.operator(backend={"namespace": states.name})
    world.file("large").write_bytes(base64.b64encode(os.urandom(110_000)))
    module = late_files(world).replace("for_each", f'input = file("{world.file("large")}")\n for_each')
    it = world.configure("db", hcl=module, retry={"limit": 0})
    reach_the_gates(world)

    delete_namespace(world, states.name)
    world.file("open").touch()

    are_kept(world, operator, it)


@by_job
def test_a_job_whose_first_write_is_too_large_leaves_the_next_more_room(world):
    world.operator()
    world.file("large").write_bytes(base64.b64encode(os.urandom(600_000)))
    large = f'data "local_file" "large" {{ filename = "{world.file("large")}" }}\n'

    world.configure("db", hcl=large + world.marked("file"), retry=QUICKLY).reaches("Available")


@by_job
def test_a_jobs_account_for_results_goes_even_if_the_finalizer_is_taken_off(world):
    operator = world.operator(featureGates={"AllowDeleteProvisioningResource": False})
    it = world.configure("db", hcl=late_files(world))
    reach_the_gates(world)
    assert leftovers(operator)

    it.delete()
    world.patch(it.what, metadata={"finalizers": None})
    it.gone()
    world.file("open").touch()

    until(lambda: f"the end of {leftovers(operator)}", lambda: not leftovers(operator))


@by_job
def test_a_jobs_rights_go_though_a_new_configuration_has_the_name(world):
    operator = world.operator(featureGates={"AllowDeleteProvisioningResource": False})
    it = world.configure("db", hcl=late_files(world))
    reach_the_gates(world)
    assert world.names("rolebindings")

    it.delete()
    world.patch(it.what, metadata={"finalizers": None})
    it.gone()
    world.configure("db", hcl=late_files(world), suspend=True).reaches("Suspended")
    world.file("open").touch()

    until("the end of the Job's rights", lambda: not leftovers(operator) and not world.names("rolebindings"))
