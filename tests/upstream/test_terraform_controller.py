"""Applies the examples of terraform-controller that need no real cloud, unmodified, with each executor.

It needs a checkout of kubevela/terraform-controller, whose CRDs are used with `--upstream-crds`. Remote addresses
are led to local repositories by Git's `insteadOf`, and AWS is moto.
"""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.clouds import create_bucket, moto
from tests.support.vela.cluster import Namespace, cluster
from tests.support.vela.world import Configuration, World

pytestmark = pytest.mark.checkout

# The file, the state that it must reach, and the outputs that it then has or a phrase of its message.
EXAMPLES = [
    ("random/configuration_random.yaml", "Available", "random_id"),
    ("random/configuration_random_custom_backend_kubernetes.yaml", "Available", "random_id"),
    ("random/configuration_force_delete.yaml", "TerraformInitError", "main.tf line"),
    ("random/configuration_delete_provisioning_resources.yaml", "ApplyFailed", "panic"),
    ("random/configuration_git_ssh.yaml", "Available", ""),
    ("aws/configuration_hcl_s3.yaml", "Available", "BUCKET_NAME"),
    ("backends/s3/configuration_s3_bucket_custom_s3_backend.yaml", "Available", "BUCKET_NAME"),
    ("gcp/configuration_hcl_bucket.yaml", "ApplyFailed", "location"),
    ("alibaba/bad/configuration_hcl_oss_with_syntax_error.yaml", "TerraformInitError", "Unsupported block type"),
]


def prepare(world: World, examples: Path) -> None:
    url, default, top = (
        world.stack.enter_context(moto()),
        Namespace(world.cluster, "default"),
        Namespace(world.cluster, ""),
    )
    create_bucket(url, "tf-controller-test")
    for name in ("a", "vela-system"):
        top.create(f"namespaces/{name}")
    keys = {"credentials": "awsAccessKeyID: testing\nawsSecretAccessKey: testing"}
    Namespace(world.cluster, "vela-system").create("secrets/aws-account-creds", stringData=keys)
    world.cluster.must("kubectl", "apply", "--filename", examples / "aws/provider.yaml")
    default.create("secrets/git-ssh-auth", stringData={"ssh-privatekey": "unused", "known_hosts": "unused"})
    default.create("providers/default", spec=default.get("providers/aws")["spec"])

    pushing = ["--filename", str(examples / "git-credentials/git-push-job.yaml")]
    module = json.loads(
        world.cluster.must("kubectl", "create", "--dry-run=client", *pushing, "--output=jsonpath={.data}")
    )
    world.commit(module, repository="simple-terraform-module.git")
    world.commit(
        {"aws/s3/main.tf": (examples / "tf-native/aws/s3/main.tf").read_text()}, repository="terraform-modules.git"
    )
    for prefix in ("git@git-server:", "https://github.com/kubevela-contrib/"):
        setting = [f"--file={world.file('gitconfig')}", "--add", f"url.{world.directory}/.insteadOf", prefix]
        subprocess.run(["git", "config", *setting], check=True)
    passed = {"AWS_ENDPOINT_URL": url, "HTTP_PROXY": url, "GIT_CONFIG_GLOBAL": str(world.file("gitconfig"))}
    allowed = {"allowedProviders": ["aws", "google"]} if world.executor == "in-process" else {"maxConcurrentRuns": 1}
    world.operator(selector="", backend={"namespace": "vela-system"}, passEnv=passed, inProcess=allowed)


@pytest.fixture(scope="module", params=["in-process", "job"])
def world(request, terrane, checkout, server_directory):
    crds = checkout / "chart/crds" if request.config.option.upstream_crds else ROOT / "charts/terrane/crds"
    with (
        server_directory("vela") as directory,
        cluster(terrane, directory, crds) as own,
        (world := World(own, "examples", request.param)).stack,
    ):
        prepare(world, checkout / "examples")
        yield world


@pytest.mark.parametrize(("path", "state", "expected"), EXAMPLES, ids=[path for path, _, _ in EXAMPLES])
def test_example(world, checkout, path, state, expected):
    file = checkout / "examples" / path
    name = world.cluster.must("kubectl", "apply", "--filename", file, "--output=jsonpath={.metadata.name}")
    default = Namespace(world.cluster, "default")
    it, before = Configuration(default, name), set(default.names("secrets"))
    if state != "Available":
        it.reaches(state, expected)
    else:
        outputs, connection = it.outputs(), it.object["spec"]["writeConnectionSecretToRef"]["name"]
        assert outputs and set(expected.split()) <= set(outputs), outputs
        assert set(default.texts(connection)) == set(outputs)
    it.delete().gone()
    assert set(default.names("secrets")) <= before - {f"variable-{name}"}
    assert [
        name
        for each in ("a", "vela-system")
        for name in Namespace(world.cluster, each).names("secrets")
        if "tfstate" in name
    ] == []
