"""Times an engine on two Specs, each beside what it stands in for.

- Terraform resources: beside a replay of the commands that Kusion runs to create them, with Terraform, ten at a time.
  Kusion itself is not run, so this is not a measurement of Kusion.
- Kubernetes objects: beside `kubectl apply --server-side`, on a real API server.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import workloads
from benchmarks.figures import Table
from benchmarks.usage import timed
from tests.support.cli import Workdir, program_path
from tests.support.kubernetes import control_plane

APPLY = ("apply", "-auto-approve", "-spec", "spec.json")


def replay(resources: list[dict[str, Any]], stack: Path) -> None:
    one_at_a_time = threading.Lock()
    (stack / "plugins").mkdir()

    def create(resource: dict[str, Any]) -> None:
        source, version = resource["extensions"]["provider"].rsplit("/", 1)
        provider, name = source.rsplit("/", 1)[1], resource["id"].rsplit(":", 1)[1]
        directory = stack / ("." + resource["id"].replace(":", "_"))
        directory.mkdir()
        module = {
            "terraform": {"required_providers": {provider: {"source": source, "version": version}}},
            "provider": {provider: {}},
            "resource": {resource["extensions"]["resourceType"]: {name: resource["attributes"]}},
        }
        (directory / "main.tf.json").write_text(json.dumps(module))
        logged = os.environ | {
            "TF_LOG": "DEBUG",
            "TF_LOG_PATH": str(directory / "log"),
            "TF_PLUGIN_CACHE_DIR": str(stack / "plugins"),
            "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE": "true",
        }

        def terraform(*args: str) -> None:
            environment = None if args[0] == "show" else logged
            subprocess.run(
                ["terraform", f"-chdir={directory}", *args], env=environment, check=True, capture_output=True
            )

        with one_at_a_time:
            terraform("init")
        terraform("apply", "-auto-approve", "-json")
        terraform("apply", "-auto-approve", "-json", "--refresh-only")
        terraform("show", "-json", "terraform.tfstate")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(create, resources))


def terraform_row(table: Table, engine: str, scratch: Path) -> None:
    work = Workdir(engine, scratch / "terraform")
    workloads.write("spec", 100, work.path)
    work.run("plan", "-spec", "spec.json")  # Warms the caches on disk.
    ours = timed(lambda: work.run(*APPLY)).wall
    theirs = timed(lambda: replay(json.loads((work.path / "spec.json").read_text())["resources"], work.path)).wall
    cells = f"Kusion's commands, {theirs:.1f} s", f"{ours:.2f} s", f"{theirs / ours:.0f}x"
    table.check("Create 100 Terraform resources", "1", *cells, goal="100x", met=theirs >= 100 * ours)


def config_maps(namespace: str) -> list[dict[str, Any]]:
    metadata = [{"name": f"map-{number}", "namespace": namespace} for number in range(500)]
    return [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": it, "data": {"key": "value"}} for it in metadata]


def kubernetes_row(table: Table, engine: str, scratch: Path) -> None:
    def kubectl(*args: str) -> None:
        subprocess.run(["kubectl", f"--cache-dir={scratch}/kubectl", *args], check=True, capture_output=True)

    def one_run(number: int) -> tuple[float, float]:
        work = Workdir(engine, scratch / f"kubernetes-{number}")
        work.path.mkdir()
        theirs, ours = f"theirs-{number}", f"ours-{number}"
        for namespace in (theirs, ours):
            kubectl("create", "namespace", namespace)
        (work.path / "list.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": config_maps(theirs)})
        )
        resources = [
            {"id": f"v1:ConfigMap:{ours}:{it['metadata']['name']}", "type": "Kubernetes", "attributes": it}
            for it in config_maps(ours)
        ]
        (work.path / "spec.json").write_text(json.dumps(resources))
        peer = timed(lambda: kubectl("apply", "--server-side", "-f", str(work.path / "list.json")))
        return peer.wall, timed(lambda: work.run(*APPLY)).wall

    with control_plane(scratch / "cluster") as kubeconfig:
        os.environ["KUBECONFIG"] = str(kubeconfig)
        theirs, ours = (sorted(times)[1] for times in zip(*map(one_run, range(3)), strict=True))
    cells = f"`kubectl apply --server-side`, {theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}x"
    table.check("Create 500 ConfigMaps", "3", *cells, goal="1x", met=theirs >= ours)


def main() -> None:
    rows = {"terraform": terraform_row, "kubernetes": kubernetes_row}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("--only", choices=rows)
    args = parser.parse_args()
    table = Table("specs", "Workload", "Runs", "Peer", "terrane", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        for name in [args.only] if args.only else rows:
            rows[name](table, args.engine, Path(scratch))
    table.finish()


if __name__ == "__main__":
    main()
