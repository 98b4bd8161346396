"""Starts the stand-ins for AWS and for GKE, on loopback."""

from __future__ import annotations

import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from tests.support import ROOT
from tests.support.services import free_port
from tests.support.web import DIRECT

GKE_API = ROOT / "tests/support/stand_ins/gke_api.py"


@contextmanager
def moto() -> Iterator[str]:
    """Gives the URL of an empty AWS."""
    port = free_port()
    command = ["moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def create_bucket(aws: str, name: str) -> None:
    DIRECT.open(urllib.request.Request(f"{aws}/{name}", method="PUT")).close()


@contextmanager
def gke(*options: str) -> Iterator[str]:
    """Gives the URL of an empty GKE."""
    with subprocess.Popen([sys.executable, GKE_API, *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def through_proxy(url: str) -> dict[str, str]:
    """Whatever its endpoints, the google provider asks Google whose token it has. As a proxy, `gke` refuses that."""
    return {"HTTPS_PROXY": url, "NO_PROXY": "", "no_proxy": ""}
