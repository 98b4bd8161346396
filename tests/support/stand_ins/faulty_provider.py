"""A stand-in for a broken provider. It passes every call on to a real one, and spoils one kind of answer.

    python3 -m tests.support.stand_ins.faulty_provider REAL_PROVIDER

The answer to an apply whose request holds the word `victim` is spoilt as the file `fault` says, in the working
directory. The file `made` appears once the real provider has done its part.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import grpc

from tests.support.stand_ins import relay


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
    real = relay.Provider(sys.argv[1:])

    def spoil(method: str, request: bytes, answer: bytes, context: Any) -> bytes:
        if not (method.endswith("/ApplyResourceChange") and b"victim" in request and Path("fault").exists()):
            return answer
        Path("made").touch()
        fault = Path("fault").read_text()
        if fault == "crash":
            print("panic: the victim", file=sys.stderr, flush=True)
            real.end_with_relay(2)
        if fault == "hang":
            real.process.kill()
            os.kill(os.getpid(), signal.SIGSTOP)
            # Another thread may take the signal, and this one would answer before the process has stopped.
            threading.Event().wait()
        if fault == "status":
            context.abort(grpc.StatusCode.INTERNAL, "the victim")
        return ANSWERS[fault]

    relay.serve(real, spoil)


if __name__ == "__main__":
    main()
