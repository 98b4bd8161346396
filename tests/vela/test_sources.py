"""Git, Kusion Specs, and Terraform's own Job."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from tests.support.expectations import says
from tests.support.kubernetes import Json
from tests.support.vela.specs import deployer, settings
from tests.support.vela.world import MARKER, QUICKLY, RANDOM, attributes, stored_state

from .executors import by_both, by_job, in_process

# A stand-in for ssh: it checks the key and the hosts that it is told to use, and then runs the command here.
SSH = """#!/bin/sh
for argument; do
  case $previous:$argument in
    -i:*) key=$argument ;;
    -o:UserKnownHostsFile=*) hosts=${argument#*=} ;;
  esac
  previous=$argument
done
printf 'BEGIN\\nMARKER\\nEND\\n' | cmp -s - "$key" && grep -q '^git-server ' "$hosts" || { echo denied >&2; exit 255; }
cd "$(dirname "$0")" && exec sh -c "git ${argument#git-}"
"""


@by_both
def test_git_references_are_followed_and_deletion_outlasts_the_repository(world):
    world.operator()

    def files(word: str) -> dict[str, str]:
        root = 'module "shared" { source = "../shared" }\noutput "word" { value = module.shared.word }\n'
        shared = world.marked("file") + 'output "word" { value = file("${path.module}/data/word") }\n'
        return {"root/main.tf": root, "shared/main.tf": shared, "shared/data/word": word}

    commit = world.commit(files("commit"))
    world.commit(files("tag"), "tags/same")
    world.commit(files("branch"), "heads/same")
    head = world.commit(files("head"))
    it = world.configure("git", remote=str(world.file("repository")), path="root")

    assert (it.outputs(), it.status["revision"]) == ({"word": "head"}, head)
    for kind, name in (("branch", "same"), ("tag", "same"), ("commit", commit[:10])):
        assert it.change(gitRef={kind: name}).outputs() == {"word": kind}
    it.change(path="shared/data").reaches("TerraformInitError", "No configuration files")
    it.change(path="../home").reaches("TerraformInitError", 'no directory "../home"')
    it.change(path="root", gitRef={"commit": "", "tag": "v9"}).reaches("TerraformInitError", "refs/tags/v9")

    shutil.rmtree(world.file("repository"))
    assert world.file("file").exists()
    it.delete().gone()
    assert not world.file("file").exists()


@by_both
def test_a_key_for_git_is_there_for_the_clone_alone(world):
    (ssh := world.file("ssh")).write_text(SSH.replace("MARKER", MARKER))
    ssh.chmod(0o755)
    world.operator(passEnv={"GIT_SSH_COMMAND": str(ssh)})
    look = 'resource "terraform_data" "look" {\n provisioner "local-exec" { command = "test ! -e $HOME/.ssh" }\n}\n'
    world.commit({"main.tf": RANDOM + look}, repository="module.git")
    reference = {"name": "key", "namespace": world.name}
    it = world.configure("ssh", remote="git@git-server:module.git", gitCredentialsSecretReference=reference)

    it.reaches("InvalidGitCredentialsSecretReference", "key does not exist")
    world.create("secrets/key", stringData={"ssh-privatekey": "wrong"})
    it.reaches("InvalidGitCredentialsSecretReference", "no key known_hosts")
    world.patch("secrets/key", stringData={"known_hosts": "git-server ssh-ed25519 AAAA"})
    it.reaches("TerraformInitError", "denied")
    world.patch("secrets/key", stringData={"ssh-privatekey": f"\ufeffBEGIN\r\n{MARKER}\r\nEND"})
    it.reaches("Available")


@by_both
def test_a_spec_is_applied_as_its_service_account(world):
    world.operator()
    random = {"provider": "registry.opentofu.org/hashicorp/random/3.9.0", "resourceType": "random_id"}
    made: Json = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made", "namespace": world.name}}
    made["data"] = {"id": "$kusion_path.hashicorp:random:random_id:a.hex"}
    resources = [
        {
            "id": "hashicorp:random:random_id:a",
            "type": "Terraform",
            "attributes": {"byte_length": 4},
            "extensions": random,
        },
        {"id": f"v1:ConfigMap:{world.name}:made", "type": "Kubernetes", "attributes": made},
    ]
    it = world.configure("spec", resources=resources, serviceAccountName="deployer", retry=QUICKLY)

    it.reaches("Authorizing", "ServiceAccount", "deployer does not exist")
    world.create("serviceaccounts/deployer")
    it.reaches("ApplyFailed", "forbidden", f"system:serviceaccount:{world.name}:deployer")
    world.create("roles/deployer", rules=[{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}])
    subjects = [{"kind": "ServiceAccount", "name": "deployer"}]
    world.create("rolebindings/deployer", roleRef={"kind": "Role", "name": "deployer"}, subjects=subjects)
    it.reaches("Available")
    assert len(world.get("configmaps/made")["data"]["id"]) == 8

    it.delete().gone()
    assert world.get("configmaps/made") is None


@in_process
def test_a_spec_that_names_a_cluster_is_not_applied_to_the_operators_own(world):
    world.operator()
    deployer(world)
    resources = [settings(world, "meant for elsewhere")]
    elsewhere = {
        "content": {"resources": resources, "context": {"KUBECONFIG_CONTENT": "current-context: elsewhere"}},
        "path": json.dumps({"resources": resources, "context": {"kubeconfig_path": "/etc/elsewhere"}}),
        "extension": [resources[0] | {"extensions": {"kubeConfig": "/etc/elsewhere"}}],
    }
    for name, spec in elsewhere.items():
        it = world.configure(name, resources=spec, serviceAccountName="deployer")
        it.reaches("ConfigurationSpecNotValid", "names a cluster of its own")
    assert world.get("configmaps/settings") is None

    it.change(resources=resources).reaches("Available")
    it.change(resources=elsewhere["content"]).reaches("ConfigurationSpecNotValid")
    it.delete().gone()
    assert world.get("configmaps/settings") is None


@by_job
def test_terraform_takes_over_from_terrane_and_hands_back(world):
    operator = world.operator()
    world.create("configmaps/rc", data={".terraformrc": Path(os.environ["TF_CLI_CONFIG_FILE"]).read_text()})
    provider = world.provider("cloud", "custom", f"TOKEN: {MARKER}")
    word = 'variable "word" {}\noutput "word" { value = var.word }\n'
    world.commit({"in $(HOME) here/main.tf": RANDOM + word + world.marked("file")}, "tags/v1")
    world.commit({"in $(HOME) here/main.tf": "broken {"})
    source = {"remote": str(world.file("repository")), "path": "in $(HOME) here", "gitRef": {"tag": "v1"}}
    rc = {"terraformRCConfigMapReference": {"name": "rc", "namespace": world.name}}
    it = world.configure("way-out", None, None, variable={"word": "a"}, providerRef=provider, **source, **rc)
    outputs = it.outputs()

    it.change(engine="terraform", variable={"word": "b"}).reaches(
        "ConfigurationSpecNotValid", "administrator has not allowed"
    )
    operator.stop()
    operator.upgrade(allowTerraformEngine=True)
    operator.start()
    it.shows(id=outputs["id"], word="b")
    assert stored_state(world, "way-out")["terraform_version"] == "1.15.5"
    pod = world.get("jobs/way-out-apply")["spec"]["template"]["spec"]
    first = ["prepare-input-terraform-configurations", "git-configuration", "terraform-init"]
    assert [container["name"] for container in pod["initContainers"] + pod["containers"]] == [
        *first,
        "terraform-executor",
    ]
    volumes = ["way-out", "tf-input-configuration", "tf-backend", "terraform-rc-configuration"]
    assert [volume["name"] for volume in pod["volumes"]] == volumes

    it.change(interval="1h").reaches("ConfigurationSpecNotValid", "does not support spec.interval")
    says(it.change(interval=None, gitRef=None).reaches("TerraformInitError")["apply"]["message"], "Error:", "broken")
    assert it.change(engine="terrane", gitRef={"tag": "v1"}).outputs() == outputs | {"word": "b"}
    it.change(engine="terraform").reaches("Available")
    assert attributes(stored_state(world, "way-out"))
    it.delete().gone()
    assert not world.file("file").exists() and not world.get("secrets/tfstate-default-way-out")
