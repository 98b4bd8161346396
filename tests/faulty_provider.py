#!/usr/bin/env python3
"""A stand-in for a broken provider. It passes every call on to a real one, and spoils one kind of answer.

    faulty_provider.py REAL_PROVIDER

The answer to an apply whose request holds the word `victim` is spoilt as the file `fault` says, in the working
directory. The file `made` appears once the real provider has done its part.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc


def field(content: bytes) -> bytes:
    """A protobuf message whose first field is `content`, which must be short."""
    return b"\x0a" + bytes([len(content)]) + content


def with_object(msgpack: bytes) -> bytes:
    return field(field(msgpack))


ANSWERS = {
    "not-protobuf": b"\xff\xff\xff",
    "not-msgpack": with_object(b"\xc1"),
    "another-type": with_object(b"\x93\x01\x02\x03"),
    "another-object": with_object(b"\x81\xa5other\x01"),
    "null": with_object(b"\xc0"),
    "nothing": b"",
}


def main() -> None:
    real = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
    assert real.stdout
    handshake = real.stdout.readline().strip().split("|")
    channel = grpc.insecure_channel(f"unix:{handshake[3]}", options=[("grpc.default_authority", "localhost")])

    def end(status: int) -> None:
        real.kill()
        os._exit(status)

    def relay(method: str, request: bytes, context: Any) -> bytes:
        if method.endswith("/Shutdown"):
            end(0)
        if method.startswith("/plugin."):
            return b""
        answer: bytes = channel.unary_unary(method)(request)
        if not (method.endswith("/ApplyResourceChange") and b"victim" in request and Path("fault").exists()):
            return answer
        Path("made").touch()
        fault = Path("fault").read_text()
        if fault == "crash":
            print("panic: the victim", file=sys.stderr, flush=True)
            end(2)
        if fault == "hang":
            real.kill()
            os.kill(os.getpid(), signal.SIGSTOP)
        if fault == "status":
            context.abort(grpc.StatusCode.INTERNAL, "the victim")
        return ANSWERS[fault]

    class Relay(grpc.GenericRpcHandler):  # type: ignore[misc]
        def service(self, call: Any) -> Any:
            return grpc.unary_unary_rpc_method_handler(lambda request, context: relay(call.method, request, context))

    server = grpc.server(ThreadPoolExecutor(8), handlers=[Relay()])
    handshake[3] += "-relay"
    server.add_insecure_port(f"unix:{handshake[3]}")
    server.start()
    print("|".join(handshake), flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
