"""Measures `terrane function`: calls a second beside `function_peer.py`, memory when idle, and growth with size.

One client on the same machine keeps four calls under way over one connection, in plain text. It sends bytes that were
encoded once, and decodes only the first response, which it checks.
"""

from __future__ import annotations

import argparse
import math
import random
import sys
import time
from collections import deque
from statistics import median

import grpc
from google.protobuf import json_format

from benchmarks.figures import Table
from benchmarks.usage import memory_mib
from tests.support.cli import expect_same, program_path
from tests.support.function.crossplane import DEFAULT_KEY, Json, connect
from tests.support.function.server import LOOPBACK, METHOD, call, request, serving

PEER = (sys.executable, "-m", "benchmarks.function_peer")
IN_FLIGHT = 4
LABELS = [{"type": "Value", "key": "env", "value": "prod"}]


def config_map(number: int) -> Json:
    metadata = {
        "name": f"map-{number:05}",
        "namespace": "default",
        "uid": f"00000000-0000-0000-0000-{number:012}",
        "resourceVersion": str(number),
        "creationTimestamp": "2026-01-01T00:00:00Z",
        "labels": {"env": "prod", "team": f"team-{number % 7}"},
    }
    data = {f"key-{key}": f"value-{number}-{key}" for key in range(5)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def checked_request(channel: grpc.Channel, size: int) -> bytes:
    objects = [config_map(number) for number in range(size)]
    message = request(random.Random(7).sample(objects, size), matchLabels=LABELS)
    grpc.channel_ready_future(channel).result(timeout=60)
    context = json_format.MessageToDict(call(channel, message).context)
    expect_same("the selection", {DEFAULT_KEY: {"found": objects}}, context)
    return message


def calls_a_second(address: str, size: int, seconds: float, in_flight: int = IN_FLIGHT) -> float:
    """The median of three rounds."""
    with connect(address) as channel:
        message, method = checked_request(channel, size), channel.unary_unary(METHOD)

        def one_round() -> float:
            began, calls = time.perf_counter(), in_flight
            pending = deque(method.future(message) for _ in range(in_flight))
            while pending:
                pending.popleft().result()
                if time.perf_counter() - began < seconds:
                    pending.append(method.future(message))
                    calls += 1
            return calls / (time.perf_counter() - began)

        return median(one_round() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("--seconds", type=float, default=2, help="the length of a round")
    args = parser.parse_args()

    with serving(args.engine, "function", *LOOPBACK, "--insecure", "--max-recv-message-size=16") as server:
        fresh = memory_mib(server.pid, "VmRSS")
        ours = calls_a_second(server.address, 100, args.seconds)
        idle = memory_mib(server.pid, "VmRSS")
        small, large = (1000 / calls_a_second(server.address, size, args.seconds, 1) for size in (1000, 10000))
    with serving(*PEER) as server:
        theirs = calls_a_second(server.address, 100, args.seconds)
    with serving(*PEER, "--in-place") as server:
        tuned = calls_a_second(server.address, 100, args.seconds)

    # Half as much again, as the larger request does not fit the processor's caches.
    allowed = 1.5 * 10 * math.log(10000) / math.log(1000)
    table = Table("function", "Measure", "Result")
    rates = f"{ours:,.0f}; a Python-SDK function {theirs:,.0f}; {ours / theirs:.1f}x"
    table.check("Calls a second on 100 objects", rates, goal="10x", met=ours >= 10 * theirs)
    table.note("The same beside Python without the SDK's dicts", f"{tuned:,.0f}; {ours / tuned:.1f}x")
    memory = "Idle memory, at the start and after those calls", f"{fresh:.1f} MiB, {idle:.1f} MiB"
    table.check(*memory, goal="under 20 MiB", met=idle < 20)
    growth = "One call on 1,000 and on 10,000 objects", f"{small:.1f} ms, {large:.1f} ms"
    table.check(*growth, goal=f"within {allowed:.0f}x", met=large <= allowed * small)
    table.finish()


if __name__ == "__main__":
    main()
