#!/usr/bin/env python3
"""Starts a server for a backend on loopback, and runs a check with `--backend FILE` for it.

    with_backend.py kubernetes python3 tests/crash.py terrane --kills 20

`kubernetes` is a real control plane, and `s3` is moto. The file has @RUN@ where a state's name goes.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cli import moto

CLUSTER = Path(__file__).resolve().parent.parent / "scripts" / "cluster.sh"


@contextmanager
def kubernetes() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory:
        try:
            subprocess.run([str(CLUSTER), "up", directory], check=True, stdout=subprocess.DEVNULL)
            yield f'secret_suffix = "@RUN@"\nconfig_path = "{directory}/kubeconfig"'
        finally:
            subprocess.run([str(CLUSTER), "down", directory], check=True)


@contextmanager
def s3() -> Iterator[str]:
    with moto() as url:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{url}/states", method="PUT")).close()
        yield f"""
            bucket = "states"
            key = "@RUN@.tfstate"
            region = "us-east-1"
            access_key = "testing"
            secret_key = "testing"
            use_lockfile = true
            use_path_style = true
            skip_metadata_api_check = true
            endpoints = {{ s3 = "{url}", sts = "{url}", iam = "{url}" }}"""


def main() -> None:
    servers = {"kubernetes": kubernetes, "s3": s3}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=servers)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    with servers[args.kind]() as settings, tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "backend.tf")
        file.write_text(f'terraform {{\nbackend "{args.kind}" {{\n{settings}\n}}\n}}\n')
        raise SystemExit(subprocess.run([*args.command, "--backend", str(file)]).returncode)


if __name__ == "__main__":
    main()
