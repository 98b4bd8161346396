"""Faults that users have reported of terraform-controller and tofu-controller. Each test has its number in its name.

1. A failed apply stays provisioning: https://github.com/kubevela/terraform-controller/issues/383
2. Available despite bad credentials: https://github.com/kubevela/terraform-controller/issues/126
3. Sensitive outputs in the status: https://github.com/kubevela/terraform-controller/issues/82
4. Broken HCL blocks deletion: https://github.com/kubevela/terraform-controller/issues/83
5. Endless retries: https://github.com/kubevela/terraform-controller/issues/361
6. One state for one name in two namespaces: https://github.com/kubevela/kubevela/issues/4189
7. A restart kills runs: https://github.com/flux-iac/tofu-controller/issues/531
8. A dead runner's lock: https://github.com/flux-iac/tofu-controller/issues/1876
9. Frozen after a kill for memory: https://github.com/flux-iac/tofu-controller/pull/1838
10. Deletion needs the variables' ConfigMap: https://github.com/flux-iac/tofu-controller/issues/720
11. A deleted dependant blocks its dependency: https://github.com/flux-iac/tofu-controller/issues/1293
12. Plans over 1 MiB: https://github.com/flux-iac/tofu-controller/issues/271
13. Drift with no plan to approve: https://github.com/flux-iac/tofu-controller/issues/1619
14. A restart plans everything: https://github.com/flux-iac/tofu-controller/pull/1648
"""

from __future__ import annotations

from tests.support.expectations import says, until
from tests.support.vela.world import MARKER, QUICKLY, RANDOM

from .executors import by_both, in_process


def failing(command: str) -> str:
    return f'resource "terraform_data" "a" {{\n provisioner "local-exec" {{ command = "{command}" }}\n}}\n'


@by_both
def test_report_1_a_failed_apply_says_so(world):
    world.operator()
    it = world.configure("db", hcl=failing("echo out of quota; exit 3"))

    it.reaches("ApplyFailed", "local-exec provisioner error", "exit status 3", "out of quota")
    says(it.condition("Ready", "False")["reason"], "ApplyFailed")
    it.told("ApplyFailed", "out of quota")


@by_both
def test_report_2_bad_credentials_end_available(world):
    world.operator()
    provider = world.provider("cloud", "custom", "TOKEN: good")
    login = "[ $TOKEN = good ] && echo {} || { echo $TOKEN is refused >&2; exit 1; }"
    it = world.configure(
        "db", hcl=f'data "external" "login" {{ program = ["sh", "-c", "{login}"] }}', providerRef=provider
    )
    it.reaches("Available")

    world.patch("secrets/cloud", stringData={"credentials": f"TOKEN: {MARKER}"})
    it.reaches("ApplyFailed", "(sensitive value) is refused")
    world.patch("secrets/cloud", stringData={"credentials": "TOKEN: good"})
    it.reaches("Available")


@by_both
def test_report_3_sensitive_outputs_are_only_in_the_secret(world):
    world.operator()
    provider = world.provider("cloud", "custom", f"TF_VAR_token: {MARKER}-token")
    module = """variable "token" {}
      output "token" { value = var.token }
      output "password" {
        value     = join("-", ["hunter2", "marker"])
        sensitive = true
      }"""
    connection = {"name": "connection", "namespace": world.name}
    it = world.configure("db", hcl=module, providerRef=provider, writeConnectionSecretToRef=connection)

    assert it.outputs() == {"token": "<sensitive>", "password": "<sensitive>"}
    assert world.texts("connection") == {"token": f"{MARKER}-token", "password": MARKER}


@by_both
def test_report_4_broken_hcl_does_not_hold_up_a_deletion(world):
    operator = world.operator()
    never = world.configure("never", hcl="resource {")
    never.reaches("TerraformInitError", "main.tf line 1")
    never.delete().gone()
    assert operator.runs(purpose="destroy") == 0

    later = world.configure("later", hcl=world.marked("file"))
    later.reaches("Available")
    later.change(hcl="resource {").reaches("TerraformInitError")
    later.delete().gone()
    assert (world.file("file").exists(), world.names("secrets")) == (False, [])


@in_process
def test_report_5_retries_end_at_the_limit_and_begin_again_with_new_inputs(world):
    world.operator(jobBackoffLimit=1)
    it = world.configure("db", hcl=failing(f"echo >> {world.file('tries')}; false"), retry=QUICKLY)

    def tries() -> int:
        it.condition("Stalled")
        return len(world.file("tries").read_text())

    assert tries() == 2
    it.change(variable={"unused": 1}, retry={"limit": 2})
    assert tries() == 2 + 3
    it.annotate("rerun", "1")
    until("three more tries", lambda: tries() == 2 + 3 + 3)


@in_process
def test_report_6_the_same_name_in_two_namespaces_does_not_share_a_state(world):
    states, other = world.namespace("-vela"), world.namespace("-other")
    world.operator(backend={"namespace": states.name})
    first = world.configure("db", hcl=RANDOM + world.marked("file"))
    outputs = first.outputs()

    second = world.configure("db", other, hcl=RANDOM)
    second.reaches("StateConflict", f"belongs to Configuration {world.name}/db")
    second.delete().gone()
    assert world.file("file").exists()

    first.change(deleteResource=False).delete().gone()
    second = world.configure("db", other, hcl=RANDOM)
    second.reaches("StateConflict", f"belongs to the namespace {world.name}")
    assert second.change(backend={"secretSuffix": "own"}).outputs() != outputs


@by_both
def test_report_10_deletion_outlasts_the_variables(world):
    world.operator()
    world.create("secrets/values", stringData={"content": MARKER})
    world.create("configmaps/values", data={"path": str(world.file("file"))})
    module = """variable "path" {}
      variable "content" {}
      resource "local_file" "file" {
        filename = var.path
        content  = var.content
      }"""
    it = world.configure(
        "db", hcl=module, variablesFrom=[{"kind": kind, "name": "values"} for kind in ("Secret", "ConfigMap")]
    )
    it.reaches("Available")
    assert world.file("file").read_text() == MARKER

    world.delete("configmaps/values")
    world.delete("secrets/values")
    it.reaches("InvalidVariablesFrom", "values does not exist")
    it.delete().gone()
    assert not world.file("file").exists()


@in_process
def test_report_11_dependants_come_after_go_first_and_leave_no_trace(world):
    world.operator()
    app = world.configure("app", hcl=world.marked("app"), dependsOn=[{"name": "db"}])
    app.reaches("WaitingForDependency", "db does not exist")
    db = world.configure("db", hcl=world.marked("db") + world.gate("local_file.db"))
    app.reaches("WaitingForDependency", "db is not Available")
    world.file("open").touch()
    app.reaches("Available")

    db.delete().reaches("Destroying", f"Waiting for Configuration {world.name}/app")
    assert world.file("db").exists()
    world.patch(app.what, metadata={"finalizers": []})
    app.delete()
    db.gone()


@by_both
def test_report_12_a_plan_over_a_mebibyte_can_be_approved(world):
    world.operator()
    module = """resource "terraform_data" "large" {
        count = 30
        input = join("\\n", [for line in range(600) : sha256("${count.index} ${line}")])
        lifecycle { ignore_changes = all }
      }"""
    it = world.configure("large", hcl=module.replace("sha256(", 'format("%064s", '), requireApproval=True)

    plan, text = it.plan()
    assert text.endswith("[...]") and len(text) < 1 << 20
    assert it.status["plan"]["summary"] == "30 to add, 0 to change, 0 to destroy"
    it.change(approvePlan=plan).reaches("Available")


@by_both
def test_report_13_drift_gives_a_plan_to_approve(world):
    world.operator()
    it = world.configure("db", hcl=world.marked("file"), interval="2s")
    it.condition("Drifted", "False")

    world.file("file").unlink()

    says(it.condition("Drifted")["message"], "1 to add")
    plan, text = it.plan()
    says(text, "local_file.file will be created")
    it.told("DriftDetected", plan)
    assert (it.status["apply"]["state"], world.file("file").exists()) == ("Available", False)
    it.change(approvePlan=plan).condition("Drifted", "False")
    assert (world.file("file").exists(), world.get("configmaps/db-terrane-plan")) == (True, None)

    world.file("file").unlink()
    assert it.plan()[0] != plan and not world.file("file").exists(), "an approval must hold only once"


@by_both
def test_report_14_a_restart_plans_nothing_and_writes_nothing(world):
    operator = world.operator()
    connection = {"name": "connection", "namespace": world.name}
    it = world.configure("db", hcl=RANDOM, interval="1000h", writeConnectionSecretToRef=connection)
    it.reaches("Available")
    operator.stop()

    def versions() -> list[str]:
        objects = [it.object, world.get("secrets/connection"), world.get("secrets/tfstate-default-db")]
        objects.append(operator.home.get(f"secrets/terrane-ledger-{it.object['metadata']['uid']}"))
        return [each["metadata"]["resourceVersion"] for each in objects]

    before = versions()
    operator.start()
    world.configure("new", hcl=RANDOM).reaches("Available")

    assert (versions(), operator.runs()) == (before, 1)
