"""Serves the stand-in for HCP Terraform over TLS, on loopback.

A killed run leaves its lock, whose id for `force-unlock` is `lab/app`.
"""

from __future__ import annotations

import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, cast

from tests.support.stand_ins.cloud_api import CloudApi, Request, Response
from tests.support.web import Server


@dataclass
class CloudService:
    hostname: str
    api: CloudApi
    # The variables that a program needs to use it.
    env: dict[str, str]
    # Answers in the place of the API, which it may call. `None` drops the connection.
    intercept: Callable[[Request], Response | None] | None = None

    def block(self, kind: str, workspaces: str) -> str:
        """A `terraform` block for `remote` or `cloud`, with these arguments in `workspaces`."""
        header = "cloud" if kind == "cloud" else f'backend "{kind}"'
        place = f'hostname = "{self.hostname}"\norganization = "lab"'
        return f"terraform {{\n{header} {{\n{place}\nworkspaces {{\n{workspaces}\n}}\n}}\n}}\n"

    @property
    def settings(self) -> str:
        """The block for the workspace `app`."""
        return self.block("remote", 'name = "app"')

    def resume(self) -> None:
        self.intercept = None


def certify(home: Path) -> ssl.SSLContext:
    """Makes a certificate for loopback. Its authority's is then `ca.crt` in `home`."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
    names = "-addext subjectAltName=IP:127.0.0.1,DNS:localhost -addext basicConstraints=critical,CA:FALSE"
    for words in [
        "-subj /CN=lab-ca -keyout ca.key -out ca.crt",
        f"-subj /CN=lab -CA ca.crt -CAkey ca.key {names} -keyout tls.key -out tls.crt",
    ]:
        subprocess.run(f"{new} {words}".split(), cwd=home, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(home / "tls.crt", home / "tls.key")
    return tls


@contextmanager
def cloud_service(directory: Path) -> Iterator[CloudService]:
    """Gives an empty organization. Its certificates go into `directory`."""
    (home := directory / "cloud").mkdir()
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            length = int(self.headers.get("Content-Length", 0))
            request = Request(self.command, self.path, cast(Any, self.headers), self.rfile.read(length))
            with one_at_a_time:
                response = (cloud.intercept or cloud.api.answer)(request) if len(request.body) == length else None
            if response is None:
                self.close_connection = True
                return
            self.send_response(response.status)
            for name, value in {**response.headers, "Content-Length": str(len(response.body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.body)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = certify(home).wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        hostname = f"localhost:{server.server_port}"
        # A shell may drop this variable, whose name has a colon. The setting `token` does as well.
        env = {"SSL_CERT_FILE": str(home / "ca.crt"), f"TF_TOKEN_{hostname}": "lab-token"}
        cloud = CloudService(hostname, CloudApi(archive=f"https://127.0.0.1:{server.server_port}"), env)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield cloud
        finally:
            server.shutdown()
