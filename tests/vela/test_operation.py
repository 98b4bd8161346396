"""Running the operator: its CRDs, leaders, shards, probes and limits."""

from __future__ import annotations

import subprocess

from tests.support import ROOT
from tests.support.expectations import says, until
from tests.support.vela.cluster import Namespace
from tests.support.vela.world import RANDOM

from .executors import by_job, in_process


@in_process
def test_the_chart_has_the_crds_that_the_program_prints(world):
    printed = subprocess.check_output([world.cluster.program, "operator", "crds"], text=True)
    assert printed == (ROOT / "charts/terrane/crds/crds.yaml").read_text(), "run `terrane operator crds` into the chart"


@in_process
def test_one_leader_works_and_the_next_takes_its_place(world):
    operator = world.install(leaderElection=True, selector="", watchNamespace=world.name)
    old = {"holderIdentity": "terraform-controller", "leaseDurationSeconds": 3600}
    operator.home.create("leases/ce329a9c.core.oam.dev", spec=old)
    first, it = operator.start(leads=False), world.configure("db", hcl=RANDOM)
    assert operator.fetch("/readyz") == "ok"
    says(operator.fetch("/metrics"), "terrane_leader 0")
    assert it.status == {}

    operator.home.patch("leases/ce329a9c.core.oam.dev", spec={"leaseDurationSeconds": 1})
    it.reaches("Available")
    second = operator.start(leads=False)
    it.change(variable={"unused": 1}).reaches("Available")
    assert '"working"' not in second.log

    first.kill()
    it.change(variable={"unused": 2}).reaches("Available")
    operator.home.patch("leases/ce329a9c.core.oam.dev", spec=old)
    assert second.ended() == 1


@in_process
def test_a_selector_shares_a_fleet(world):
    one, two = (world.operator(selector=f"world={world.name},shard={shard}") for shard in "12")

    def labels(shard: str) -> dict[str, dict[str, str]]:
        return {"labels": {"world": world.name, "shard": shard}}

    first = world.configure("first", None, labels("1"), hcl=RANDOM)
    second = world.configure("second", None, labels("2"), hcl=RANDOM, dependsOn=[{"name": "first"}])
    outputs = second.outputs()
    assert (first.status["apply"]["state"], one.runs(), two.runs()) == ("Available", 1, 1)

    world.patch(second.what, metadata=labels("1"))
    until("the other operator to take it over", lambda: one.runs() == 2)
    assert (second.outputs(), two.runs()) == (outputs, 1)


@in_process
def test_runs_are_bounded_and_counted(world):
    operator = world.operator(inProcess={"maxConcurrentRuns": 2})
    held = [world.configure(name, hcl=world.gate("")) for name in "abc"]
    for it in held:
        it.condition("Reconciling")
    world.configure("invalid").reaches("ConfigurationSpecNotValid")
    until("two runs", lambda: world.file("reached").exists() and len(world.file("reached").read_text()) >= 2)
    assert len(world.names("leases")) == 2

    world.file("open").touch()
    for it in held:
        it.reaches("Available")
    assert (operator.fetch("/healthz"), operator.fetch("/readyz")) == ("ok", "ok")
    counted = 'terrane_runs_total{purpose="apply",executor="in-process",outcome="converged"} 3'
    says(
        operator.fetch("/metrics"),
        counted,
        "terrane_run_duration_seconds_bucket",
        'terrane_configurations{state="Avail',
    )


@by_job
def test_a_pod_that_cannot_start_is_explained_and_does_not_hold_up_a_deletion(world):
    world.operator(operator={"extraArgs": ["--metrics-addr=0", "--informer-re-sync-interval=1s", "--image=absent"]})
    it = world.configure("db", hcl=RANDOM)

    it.reaches("ProvisioningAndChecking", "cannot start", "ErrImagePull")
    it.delete().gone()
    assert (world.names("jobs"), world.names("secrets")) == ([], [])


@in_process
def test_a_wrong_setting_is_named(world):
    for flags, variables, phrase in (
        (["--feature-gates=Other=true"], {}, "--feature-gates takes only"),
        (["--trusted-namespace=a"], {}, "without --executor in-process"),
        (["--metrics-addr=:x"], {}, "--metrics-addr"),
        (["--allow-provider=aws@12"], {}, "64 hexadecimal digits"),
        ([], {"JOB_NODE_SELECTOR": "[1]"}, "JOB_NODE_SELECTOR"),
        ([], {"RESOURCES_LIMITS_CPU": "much"}, "RESOURCES_LIMITS_CPU"),
        ([], {"JOB_BACKOFF_LIMIT": "-1"}, "JOB_BACKOFF_LIMIT"),
        ([], {"TF_CLI_CONFIG_FILE": str(world.file("absent"))}, "TF_CLI_CONFIG_FILE"),
        ([], {"KUBECONFIG": str(world.file("absent"))}, "Cannot find the cluster"),
    ):
        done = subprocess.run(
            [world.cluster.program, "operator", *flags], env=variables, capture_output=True, text=True
        )
        assert done.returncode == 1
        says(done.stderr, phrase)


@by_job
def test_pods_meet_the_restricted_standard_and_one_that_is_refused_says_so(world):
    operator = world.install()
    for name in (world.name, operator.home.name):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        Namespace(world.cluster, "").patch(f"namespaces/{name}", metadata={"labels": labels})
    operator.start()
    world.configure("allowed", hcl=RANDOM).reaches("Available")

    operator.stop()
    on_the_node = '--job-cache-volume={"hostPath": {"path": "/cache"}}'
    operator.upgrade(operator={"extraArgs": [*operator.values["operator"]["extraArgs"], on_the_node]})
    operator.start()
    world.configure("refused", hcl=RANDOM).reaches("ProvisioningAndChecking", "has no Pod")


@by_job
def test_the_example_of_the_manual_works(world):
    world.operator(selector="", watchNamespace=world.name)
    world.cluster.must("kubectl", "apply", f"-n={world.name}", "--filename", ROOT / "examples/operator")
    world.cluster.must("kubectl", "wait", f"-n={world.name}", "--for=condition=Ready", "conf/example", "--timeout=240s")
    assert len(Namespace(world.cluster, "default").texts("example")["password"]) == 24
