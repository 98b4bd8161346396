"""Starts a function's server, and makes single calls to it."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from crossplane.function.proto.v1 import run_function_pb2 as v1

from tests.support.cli import Mismatch, expect_same

from .crossplane import VERSIONS, Json, deliver, first_request

METHOD = "/apiextensions.fn.proto.v1.FunctionRunnerService/RunFunction"
LOOPBACK = ("--address", "127.0.0.1:0")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "TLS_SERVER_CERTS_DIR"}


@dataclass
class Server:
    address: str
    pid: int
    log: str = ""  # What followed `listening`; set when the server has stopped.


@contextmanager
def serving(*command: str | Path, **env: str) -> Iterator[Server]:
    """Runs a server that logs its address first. It must end well on SIGTERM."""
    with subprocess.Popen(command, env=ENVIRONMENT | env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            if '"listening"' not in (first := process.stderr.readline()):
                raise Mismatch(f"the server did not start: {first}{process.stderr.read()}")
            server = Server(json.loads(first)["address"], process.pid)
            yield server
            process.terminate()
            server.log = process.communicate(timeout=30)[1]
            expect_same("the exit status after SIGTERM", 0, process.returncode)
        finally:
            process.kill()


def request(objects: list[Json], **selector: Any) -> bytes:
    """The second call of Crossplane 2.2 for one Selector, into `found`."""
    entry = {"into": "found", "apiVersion": "v1", "kind": "ConfigMap", "type": "Selector", "selector": selector}
    message = first_request({"name": "call", "spec": {"extraResources": [entry]}}, VERSIONS["2.2"])
    labels = {matcher["key"]: matcher["value"] for matcher in selector.get("matchLabels", [])}
    asked = v1.ResourceSelector(api_version="v1", kind="ConfigMap", match_labels=v1.MatchLabels(labels=labels))
    digest = hashlib.sha256(asked.SerializeToString(deterministic=True)).hexdigest()[:16]
    deliver(message.required_resources, f"found-{digest}", objects)
    return bytes(message.SerializeToString())


def call(channel: grpc.Channel, message: bytes, method: str = METHOD) -> Any:
    return v1.RunFunctionResponse.FromString(channel.unary_unary(method)(message, timeout=30))


def authority(directory: Path) -> tuple[Path, Path]:
    """Makes a CA, and returns directories with a server's and a client's files, named as Crossplane names them."""

    def issue(name: str, out: Path, *options: str | Path) -> None:
        out.mkdir(parents=True)
        key = ["-newkey", "rsa:2048", "-nodes", "-keyout", out / "tls.key"]
        command = ["openssl", "req", "-x509", "-subj", f"/CN={name}", "-out", out / "tls.crt", *key, *options]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        (out / "ca.crt").write_bytes((directory / "tls.crt").read_bytes())

    issue("authority", directory)
    for role in ("server", "client"):
        extensions = ["basicConstraints=CA:FALSE", f"extendedKeyUsage={role}Auth", "subjectAltName=IP:127.0.0.1"]
        signer = ["-CA", directory / "tls.crt", "-CAkey", directory / "tls.key"]
        issue(role, directory / role, *map(str, signer), *(word for it in extensions for word in ("-addext", it)))
    return directory / "server", directory / "client"
