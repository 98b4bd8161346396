"""A proxy on loopback, behind which stand-ins answer under a cloud's own host names.

It has a certificate authority of its own, connects only to loopback, and refuses every other name.
"""

from __future__ import annotations

import json
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from tests.support.relays import splice
from tests.support.stand_ins.signatures import Key
from tests.support.web import Server

# The host of requests that come to the gateway's own address, as those for a metadata service do.
DIRECT = "127.0.0.1"


@dataclass
class Call:
    method: str
    host: str
    # As it was sent, in percent-encoding.
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes

    @property
    def bearer(self) -> str:
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def fields(self) -> dict[str, Any]:
        """The body, whether it is JSON or a form."""
        is_json = "json" in self.headers.get("Content-Type", "")
        return dict(json.loads(self.body) if is_json else parse_qsl(self.body.decode()))


class Reply(NamedTuple):
    status: int
    # Anything but bytes is sent as JSON.
    body: Any = b""
    headers: Mapping[str, str] = {}


class Refusal(Exception):
    """Ends a call with this reply."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


Service = Callable[[Call], Reply]


class Gateway:
    def __init__(self, directory: Path, services: Mapping[str, Service]) -> None:
        self.services = services
        self.address = ""
        # The loopback ports to which the clients of a host are led if they ask for HTTP/2, as those of gRPC do.
        self.http2_ports: dict[str, int] = {}
        self.calls: list[Call] = []
        # It sees each call first, and may answer in the service's place.
        self.intercept: Callable[[Call], Reply | None] = lambda call: None
        self.mutex = threading.Lock()
        authority, own = Key.named("authority"), Key.named("gateway")
        self.authority = directory / "gateway-authority.pem"
        self.authority.write_bytes(authority.certificate_pem())
        self.key_and_certificate = own.pem(), own.certificate_pem(authority, [*services.keys() - {DIRECT}])
        (identity := directory / "gateway.pem").write_bytes(b"".join(self.key_and_certificate))
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(identity)

    @property
    def env(self) -> dict[str, str]:
        proxies = {"HTTP_PROXY": f"http://{self.address}", "HTTPS_PROXY": f"http://{self.address}", "NO_PROXY": ""}
        return proxies | {name.lower(): url for name, url in proxies.items()} | {"SSL_CERT_FILE": str(self.authority)}

    def answer(self, call: Call) -> Reply:
        with self.mutex:
            self.calls.append(call)
            try:
                return self.intercept(call) or self.services[call.host](call)
            except Refusal as refusal:
                return refusal.reply
            except Exception as fault:
                return Reply(400, {"error": f"the stand-in failed: {fault!r}"})


@contextmanager
def gateway(directory: Path, services: Mapping[str, Service]) -> Iterator[Gateway]:
    """Serves `services` by their host names. Its certificates go into `directory`."""
    this = Gateway(directory, services)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_CONNECT(self) -> None:
            host = self.path.removesuffix(":443")
            self.send_response(200 if host in services else 403)
            self.end_headers()
            self.close_connection = True
            if host in this.http2_ports and b"\x02h2" in self.connection.recv(4096, socket.MSG_PEEK):
                with socket.create_connection((DIRECT, this.http2_ports[host])) as service:
                    splice(self.connection, service)
            elif host in services:
                with this.tls.wrap_socket(self.connection, server_side=True) as inner:
                    Handler(inner, self.client_address, self.server)

        def read_body(self) -> bytes:
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return body

        def respond(self) -> None:
            url, host = urlsplit(self.path), self.headers["Host"].split(":")[0]
            query = dict(parse_qsl(url.query, keep_blank_values=True))
            reply = this.answer(Call(self.command, host, url.path, query, self.headers, self.read_body()))
            is_json = not isinstance(reply.body, bytes)
            data = json.dumps(reply.body).encode() if is_json else reply.body
            self.send_response(reply.status)
            headers = {
                "Content-Type": "application/json" if is_json else "text/plain",
                "Content-Length": str(len(data)),
            }
            for name, value in {**headers, **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with Server((DIRECT, 0), Handler) as server:
        this.address = f"{DIRECT}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield this
        finally:
            server.shutdown()
