"""A Spec's Kubernetes objects: a rollout that never gets ready, and fields that someone else has set.

The cluster has no controller for Deployments, so one is ready only when a scenario says so.
"""

from __future__ import annotations

import base64
import gzip
import json
import re

from tests.support.expectations import until
from tests.support.kubernetes import Json
from tests.support.vela.specs import deployer, entry, settings
from tests.support.vela.world import QUICKLY, Configuration, World, stored_state

from .executors import by_both, in_process


def web(world: World, image: str, word: str = "", label: str = "web") -> list[Json]:
    pod = {"metadata": {"labels": {"app": label}}, "spec": {"containers": [{"name": "web", "image": image}]}}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": label}}, "template": pod}
    return [entry(world, "apps/v1", "Deployment", "web", spec=spec), settings(world, word)]


def rolls_out(world: World, image: str) -> Json:
    def found() -> Json | None:
        it = world.get("deployments/web")
        return it if it and it["spec"]["template"]["spec"]["containers"][0]["image"] == image else None

    return until(f"the image {image}", found)


def gets_ready(world: World, image: str) -> None:
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
    generation = rolls_out(world, image)["metadata"]["generation"]
    world.patch("deployments/web/status", status=counts | {"observedGeneration": generation, "conditions": None})


def waits(world: World, times: int) -> None:
    """Until that many runs have begun to wait for the Deployment."""
    seen: dict[str, int] = {}

    def count() -> bool:
        pods = world.cluster.pods
        for log in [*pods.glob(f"{world.name}/*/*.log"), *pods.glob(f"{world.name}-operator*/*/*.log")]:
            seen[str(log)] = log.read_text().count('"message":"waiting"')
        return sum(seen.values()) >= times

    until(lambda: f"wait number {times}, after {seen}", count)


@by_both
def test_new_inputs_and_a_deletion_end_the_wait_for_a_bad_rollout(world):
    world.operator(featureGates={"AllowDeleteProvisioningResource": False})
    deployer(world)
    it = world.configure("web", resources=web(world, "bad"), serviceAccountName="deployer")
    waits(world, 1)

    # A change that does not mend the rollout is applied, and does not make it count as ready.
    it.change(resources=web(world, "bad", "other"))
    waits(world, 2)
    assert world.get("configmaps/settings")["data"] == {"word": "other"}
    it.reaches("ProvisioningAndChecking")

    it.change(resources=web(world, "good", "other"))
    gets_ready(world, "good")
    it.reaches("Available")

    it.change(resources=web(world, "worse", "other"))
    rolls_out(world, "worse")
    it.delete().gone()
    assert world.names("deployments") == []


@in_process
def test_a_failed_rollout_does_not_pass_at_its_retry(world):
    operator = world.operator()
    deployer(world)
    it = world.configure("web", resources=web(world, "bad"), serviceAccountName="deployer", retry=QUICKLY)
    condition = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    generation = rolls_out(world, "bad")["metadata"]["generation"]
    world.patch("deployments/web/status", status={"conditions": [condition], "observedGeneration": generation})

    until("the retry", lambda: operator.runs() >= 2)

    assert operator.runs(outcome="converged") == 0
    it.change(resources=web(world, "good"))
    gets_ready(world, "good")
    it.reaches("Available")


def come_from_another_cluster(world: World, suffix: str) -> None:
    """Makes the state say that its objects are elsewhere, and takes them out of this cluster."""
    state = stored_state(world, suffix)
    for instance in (it for resource in state["resources"] for it in resource["instances"]):
        notes = json.loads(base64.b64decode(instance["private"]))
        notes["cluster"] |= {"uid": "another", "server": "https://cluster.example"}
        instance["private"] = base64.b64encode(json.dumps(notes).encode()).decode()
    packed = base64.b64encode(gzip.compress(json.dumps(state).encode())).decode()
    world.patch(f"secrets/tfstate-default-{suffix}", data={"tfstate": packed})
    for what in ("deployments/web", "configmaps/settings"):
        world.delete(what)


def advises(it: Configuration, state: str, *phrases: str) -> None:
    message = it.reaches(state, *phrases)["apply"]["message"]
    assert not re.search(r"\s--?[a-z]|`terrane |\"terrane ", message), f"this names the command line: {message}"


@in_process
def test_advice_in_a_status_can_be_followed_there(world):
    world.operator()
    deployer(world)
    unset = world.configure("unset", hcl='variable "word" {}')
    counted = world.configure("counted", hcl='resource "terraform_data" "b" { count = uuid() == "" ? 0 : 1 }')
    protected = 'resource "terraform_data" "a" {\n triggers_replace = 1\n lifecycle { prevent_destroy = true }\n}'
    guarded = world.configure("guarded", hcl=protected)
    it = world.configure("web", resources=web(world, "one", "ours"), serviceAccountName="deployer", retry=QUICKLY)
    gets_ready(world, "one")
    it.reaches("Available")

    world.patch("configmaps/settings?fieldManager=someone", data={"word": "theirs"})
    advises(it.change(resources=web(world, "one", "ours again")), "ApplyFailed", "someone", "spec.forceConflicts")
    it.change(forceConflicts=True).reaches("Available")
    assert world.get("configmaps/settings")["data"] == {"word": "ours again"}

    advises(it.change(resources=web(world, "two", label="other")), "ApplyFailed", "delete the object from the cluster")
    world.delete("deployments/web")
    gets_ready(world, "two")
    it.reaches("Available")

    come_from_another_cluster(world, "web")
    it.change(forceConflicts=False)
    advises(it, "ApplyFailed", "another cluster", "spec.moveCluster")
    it.change(moveCluster=True)
    gets_ready(world, "two")
    it.reaches("Available")

    advises(unset, "TerraformInitError", "spec.variable")
    unset.change(forceConflicts=True).reaches("ConfigurationSpecNotValid", "without spec.resources")
    advises(counted, "ApplyFailed", "Derive it from something else")
    guarded.reaches("Available")
    advises(guarded.change(hcl=protected.replace("= 1", "= 2")), "ApplyFailed", "turn prevent_destroy off")
