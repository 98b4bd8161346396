"""Servers on loopback that pass connections on, and can be cut off."""

from __future__ import annotations

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field


def splice(one: socket.socket, other: socket.socket) -> None:
    """Copies in both directions, until either side closes."""

    def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    for end in (one, other):
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    back = threading.Thread(target=copy, args=(other, one), daemon=True)
    back.start()
    copy(one, other)
    back.join()


@contextmanager
def listen(handle: Callable[[socket.socket], None]) -> Iterator[int]:
    """Gives the port on which `handle` is called for each connection."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@dataclass
class Line:
    """The way to some servers, which a test can cut or slow down."""

    is_cut: bool = False
    # Seconds before each connection is passed on.
    delay: float = 0
    # How many connections have been dropped.
    dropped: int = 0
    clients: set[socket.socket] = field(default_factory=set)

    def to(self, port: int) -> Callable[[socket.socket], None]:
        def handle(client: socket.socket) -> None:
            self.clients.add(client)
            if self.is_cut:
                self.dropped += 1
                return
            time.sleep(self.delay)
            with socket.create_connection(("127.0.0.1", port)) as server:
                splice(client, server)

        return handle

    def cut(self) -> None:
        self.is_cut = True
        for client in list(self.clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
