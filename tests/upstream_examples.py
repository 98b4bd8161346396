#!/usr/bin/env python3
"""Applies the examples of terraform-controller that need no real cloud, unmodified, with each executor.

Run by hand, with a checkout of kubevela/terraform-controller. Its CRDs are used with `--its-crds`. Remote addresses
are led to local repositories by Git's `insteadOf`, and AWS is moto.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import traceback
import urllib.request
from pathlib import Path

from cli import finish, moto, program_path
from expectations import same
from vela.cluster import ROOT, Namespace, cluster
from vela.world import Configuration, World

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
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(f"{url}/tf-controller-test", method="PUT"))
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


def check(world: World, file: Path, state: str, expected: str) -> None:
    name = world.cluster.must("kubectl", "apply", "--filename", file, "--output=jsonpath={.metadata.name}")
    default = Namespace(world.cluster, "default")
    it, before = Configuration(default, name), set(default.names("secrets"))
    if state != "Available":
        it.reaches(state, expected)
    else:
        outputs, connection = it.outputs(), it.object["spec"]["writeConnectionSecretToRef"]["name"]
        assert outputs and set(expected.split()) <= set(outputs), outputs
        same(set(default.texts(connection)), set(outputs))
    it.delete().gone()
    assert set(default.names("secrets")) <= before - {f"variable-{name}"}
    same(
        [
            name
            for each in ("a", "vela-system")
            for name in Namespace(world.cluster, each).names("secrets")
            if "tfstate" in name
        ],
        [],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--its-crds", action="store_true")
    args = parser.parse_args()
    crds = args.checkout / "chart/crds" if args.its_crds else ROOT / "charts/terrane/crds"
    results = []
    for executor in ("in-process", "job"):
        with cluster(args.engine, crds=crds) as shared, (world := World(shared, "examples", executor)).stack:
            prepare(world, args.checkout / "examples")
            for file, state, expected in EXAMPLES:
                try:
                    check(world, args.checkout / "examples" / file, state, expected)
                    results.append(True)
                except AssertionError:
                    traceback.print_exc()
                    results.append(False)
                print("ok" if results[-1] else "FAIL", file, f"[{executor}]", flush=True)
    finish(results.count(True), results.count(False))


if __name__ == "__main__":
    main()
