"""A real control plane without nodes, and a client for it."""

from __future__ import annotations

import base64
import json
import ssl
import subprocess
import sys
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any

from tests.support import ROOT

Json = dict[str, Any]

# The stand-in for the kubelet. Start it in ROOT.
POD_RUNNER = [sys.executable, "-m", "tests.support.stand_ins.pod_runner"]


@contextmanager
def control_plane(directory: Path) -> Iterator[Path]:
    """Runs an empty one, with its data and logs in `directory`. Gives the administrator's kubeconfig."""
    script = ROOT / "scripts/cluster.sh"
    try:
        subprocess.run([script, "up", directory], check=True, stdout=subprocess.DEVNULL)
        yield directory / "kubeconfig"
    finally:
        subprocess.run([script, "down", directory], check=True)


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Api:
    """The API server of a kubeconfig that holds a token."""

    def __init__(self, kubeconfig: Path) -> None:
        view = ["kubectl", "config", "view", "--flatten", "--minify", "--output=json", f"--kubeconfig={kubeconfig}"]
        config = json.loads(subprocess.check_output(view))
        self.cluster: Json = config["clusters"][0]["cluster"]
        self.token: str = config["users"][0]["user"]["token"]
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=base64.b64decode(self.cluster["certificate-authority-data"]).decode())
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )

    def lines(self, method: str, path: str, body: Json | None = None) -> Iterator[bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.cluster["server"] + path, data, headers, method=method)
        try:
            with self.opener.open(request) as response:
                yield from response
        except urllib.error.HTTPError as error:
            raise ApiError(error.code, error.read().decode()) from error
        except (OSError, HTTPException) as error:
            raise ApiError(0, str(error)) from error

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        answer: Json = json.loads(b"".join(self.lines(method, path, body)))
        return answer

    def watch(self, path: str, version: str) -> Iterator[Json]:
        for line in self.lines("GET", f"{path}?watch=true&resourceVersion={version}"):
            if line.endswith(b"\n"):
                yield json.loads(line)
