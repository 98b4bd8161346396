"""Stands between a host and a real provider, as a provider itself."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn

import grpc

# From a call's method, request, real answer and gRPC context to the answer that the host gets.
Intercept = Callable[[str, bytes, bytes, Any], bytes]


class Provider:
    """A running provider, and a connection to it."""

    def __init__(self, command: list[str], **how: Any) -> None:
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **how)
        assert self.process.stdout
        self.handshake = self.process.stdout.readline().strip().split("|")
        options = [("grpc.default_authority", "localhost"), ("grpc.http2.bdp_probe", 0)]
        self.channel = grpc.insecure_channel(f"unix:{self.handshake[3]}", options=options)

    def end_with_relay(self, status: int) -> NoReturn:
        self.process.kill()
        os._exit(status)


def serve(real: Provider, intercept: Intercept) -> None:
    """Passes every call on to `real`, until the host ends this process."""

    def relay(method: str, request: bytes, context: Any) -> bytes:
        if method.endswith("/Shutdown"):
            real.end_with_relay(0)
        if method.startswith("/plugin."):
            return b""
        return intercept(method, request, real.channel.unary_unary(method)(request), context)

    class Relay(grpc.GenericRpcHandler):  # type: ignore[misc]
        def service(self, call: Any) -> Any:
            return grpc.unary_unary_rpc_method_handler(lambda request, context: relay(call.method, request, context))

    server = grpc.server(ThreadPoolExecutor(8), handlers=[Relay()])
    handshake = real.handshake.copy()
    handshake[3] += "-relay"
    server.add_insecure_port(f"unix:{handshake[3]}")
    server.start()
    print("|".join(handshake), flush=True)
    server.wait_for_termination()
