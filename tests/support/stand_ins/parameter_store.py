"""A stand-in for AWS's parameter store, which can be slow, refuse requests and hold its answers back.

The aws provider reads an `aws_ssm_parameter` with three requests, one after the other, and creates one with four.
"""

from __future__ import annotations

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

from tests.support.web import Answer, Json, Server

READ, WRITE = "GetParameter", "PutParameter"
ARN = "arn:aws:ssm:us-east-1:123456789012:parameter"


@dataclass
class Call:
    action: str
    name: str
    in_flight: int  # When it arrived, with itself.
    refused: bool
    denied: bool


@dataclass
class Hold:
    """Keeps every answer back until a condition is met once, or until `patience` seconds after the first request."""

    until: Callable[[], bool]
    patience: float = 20
    was_met: bool = False
    is_over: threading.Event = field(default_factory=threading.Event)

    def wait(self) -> None:
        if not self.is_over.is_set() and self.until():
            self.was_met = True
        else:
            self.is_over.wait(self.patience)
        self.is_over.set()


@dataclass
class ParameterStore:
    url: str = ""
    values: dict[str, str] = field(default_factory=dict)
    # Seconds for each answer, a refusal too.
    delay: float = 0
    # Requests are refused above so many a second, after a burst of as many, and above so many in flight.
    rate: float = math.inf
    capacity: float = math.inf
    refusal_status: int = 400
    # Parameters to which access is denied.
    denied: set[str] = field(default_factory=set)
    # Access to all others is denied until this parameter has been read.
    key: str | None = None
    hold: Hold | None = None
    # In the order of their arrival.
    calls: list[Call] = field(default_factory=list)
    in_flight: int = 0
    _busy_until: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def names(self, action: str) -> list[str]:
        """The parameters for which an action has been asked and not refused, in order."""
        return [call.name for call in self.calls if call.action == action and not call.refused]

    def most_in_flight(self) -> int:
        return max(call.in_flight for call in self.calls)

    def refused(self) -> int:
        return sum(call.refused for call in self.calls)

    def answer(self, action: str, request: Json) -> Answer:
        name = request.get("Name") or request.get("ResourceId") or request["ParameterFilters"][0]["Values"][0]
        name = name.removeprefix(ARN)
        with self._lock:
            self.in_flight += 1
            denied = name in self.denied or self.key not in (None, name)
            call = Call(action, name, self.in_flight, not self._admits(), denied)
            self.calls.append(call)
        if self.hold:
            self.hold.wait()
        time.sleep(self.delay)
        with self._lock:
            self.in_flight -= 1
            return self._carry_out(call, request)

    def _admits(self) -> bool:
        now = time.monotonic()
        if self.in_flight > self.capacity or self._busy_until - now > 1:
            return False
        self._busy_until = max(self._busy_until, now) + 1 / self.rate
        return True

    def _carry_out(self, call: Call, request: Json) -> Answer:
        if call.refused:
            return Answer(self.refusal_status, {"__type": "ThrottlingException", "message": "Rate exceeded"})
        if call.denied:
            return Answer(400, {"__type": "AccessDeniedException", "message": "Access is denied"})
        if call.action == WRITE:
            self.values[call.name] = request["Value"]
            return Answer(200, {"Version": 1, "Tier": "Standard"})
        if call.name not in self.values:
            return Answer(400, {"__type": "ParameterNotFound"})
        if call.name == self.key:
            self.key = None
        found = {"Name": call.name, "Type": "String", "Version": 1, "DataType": "text", "ARN": ARN + call.name}
        answers = {
            READ: {"Parameter": found | {"Value": self.values[call.name]}},
            "DescribeParameters": {"Parameters": [found | {"Tier": "Standard"}]},
            "ListTagsForResource": {"TagList": []},
        }
        if call.action not in answers:
            return Answer(400, {"__type": "InvalidAction", "message": f"The stand-in has no {call.action}"})
        return Answer(200, answers[call.action])


@contextmanager
def parameter_store() -> Iterator[ParameterStore]:
    """Serves an empty store. Connections stay open between requests, as those to AWS do."""
    store = ParameterStore()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        # An answer is sent in one piece. On a busy machine the AWS SDK for Go may close its connection between the
        # headers and the body (aws/aws-sdk-go-v2#2737), and some tests have it never retry.
        wbufsize = -1

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = store.answer(self.headers["X-Amz-Target"].split(".")[1], request)
            body = json.dumps(answer.body).encode()
            self.send_response(answer.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class RoomyServer(Server):
        request_queue_size = 1024

    with RoomyServer(("127.0.0.1", 0), Handler) as server:
        store.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield store
        finally:
            server.shutdown()
