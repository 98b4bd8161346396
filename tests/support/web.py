"""JSON over HTTP on loopback, as a client and as a server."""

from __future__ import annotations

import json
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

Json = Any
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Request(NamedTuple):
    method: str
    target: str
    token: str
    body: Json

    @property
    def parts(self) -> list[str]:
        return urlsplit(self.target).path.strip("/").split("/")

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))


class Answer(NamedTuple):
    status: int
    body: Json = None
    headers: Mapping[str, str] = {}


def send(method: str, url: str, body: Json = None, headers: Mapping[str, str] | None = None) -> Answer:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})}, method=method)
    try:
        reply = DIRECT.open(request, timeout=300)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return Answer(reply.status, json.loads(reply.read() or "null"), dict(reply.headers))


def call(method: str, url: str, token: str, body: Json = None) -> Json:
    answer = send(method, url, body, {"X-Auth-Token": token})
    if answer.status >= 400:
        raise RuntimeError(f"{method} {url}: {answer.status} {answer.body}")
    return answer.body


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed, and refuse certificates, on purpose. A fault in a handler is answered with a 500."""


@contextmanager
def serve(answer: Callable[[Request], Answer], tls: ssl.SSLContext | None = None) -> Iterator[str]:
    """Serves on a port that the kernel picks, and gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            try:
                reply = answer(Request(self.command, self.path, self.headers.get("X-Auth-Token", ""), body))
            except Exception as fault:
                reply = Answer(500, {"message": f"the stand-in failed: {fault!r}"})
            data = b"" if reply.body is None else json.dumps(reply.body).encode()
            self.send_response(reply.status)
            for name, value in {**reply.headers, "Content-Type": "application/json"}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
