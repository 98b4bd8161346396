"""The server's flags, limits, logs and stop."""

from __future__ import annotations

import socket
import subprocess

import grpc
import pytest
import yaml
from crossplane.function.proto.v1 import run_function_pb2 as v1
from google.protobuf.json_format import MessageToDict

from tests.support.cli import Mismatch
from tests.support.function.crossplane import (
    DEFAULT_KEY,
    VERSIONS,
    Json,
    connect,
    deliver,
    fatal_messages,
    first_request,
)
from tests.support.function.server import ENVIRONMENT, LOOPBACK, METHOD, authority, call, request, serving
from tests.support.manual import examples

SECRET = "hunter2"


def refusal(channel: grpc.Channel, message: bytes, method: str = METHOD) -> tuple[str, str]:
    try:
        call(channel, message, method)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise Mismatch("the call was answered")


def expect_serving(channel: grpc.Channel, data: str = "") -> None:
    objects: list[Json] = [{"metadata": {"name": "b"}, "data": data}, {"metadata": {"name": "a"}}]
    found = call(channel, request(objects)).context[DEFAULT_KEY]["found"]
    assert [item["metadata"]["name"] for item in found] == ["a", "b"]


def test_only_clients_of_the_authority_are_served(terrane, tmp_path):
    (ours, client), (_, stranger) = authority(tmp_path / "ca"), authority(tmp_path / "other")
    (stranger / "ca.crt").write_bytes((client / "ca.crt").read_bytes())
    anonymous = grpc.ssl_channel_credentials((client / "ca.crt").read_bytes())
    for flag in ("--tls-certs-dir", "--tls-server-certs-dir"):
        with serving(terrane, "function", *LOOPBACK, flag, ours, "--insecure=false") as server:
            without = grpc.secure_channel(server.address, anonymous, [("grpc.enable_http_proxy", 0)])
            for channel in (connect(server.address), without, connect(server.address, stranger)):
                with channel:
                    assert refusal(channel, request([]))[0] == "UNAVAILABLE"
            with connect(server.address, client) as channel:
                expect_serving(channel)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("", "--insecure"),
        ("--tls-certs-dir {directory}/gone", "gone/tls.crt"),
        ("--tls-certs-dir {directory}", "tls.crt, tls.key and ca.crt"),
        ("--insecure --address 127.0.0.1:{taken}", "in use"),
        ("--insecure --address 9443", '"9443"'),
        ("--insecure --network udp", "tcp4"),
        ("--insecure --max-recv-message-size 0", "max-recv-message-size"),
    ],
)
def test_a_bad_setting_stops_the_start(terrane, tmp_path, options, said):
    for name in ("tls.crt", "tls.key", "ca.crt"):
        (tmp_path / name).write_text("not PEM")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = [word.format(directory=tmp_path, taken=taken.getsockname()[1]) for word in options.split()]
        command = [terrane, "function", *LOOPBACK, *words]
        done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1
    assert said in " ".join(done.stderr.split())


def test_a_large_request_is_refused_until_the_limit_is_raised(terrane):
    large = "x" * (5 << 20)
    with serving(terrane, "function", *LOOPBACK, "--insecure") as server, connect(server.address) as channel:
        code, details = refusal(channel, request([{"data": large}]))
        assert code == "RESOURCE_EXHAUSTED"
        assert "4194304 bytes; raise --max-recv-message-size" in details
        expect_serving(channel, large[: 3 << 20])
    raised = ("--insecure", "--max-recv-message-size=6")
    with serving(terrane, "function", *LOOPBACK, *raised) as server, connect(server.address) as channel:
        expect_serving(channel, large)


def test_other_calls_are_refused_and_future_fields_pass(terrane):
    with serving(terrane, "function", *LOOPBACK, "--insecure") as server, connect(server.address) as channel:
        assert refusal(channel, b"", METHOD + "Twice")[0] == "UNIMPLEMENTED"
        assert refusal(channel, request([])[:-1])[0] == "INTERNAL"
        unknown_field = b"\xf8\x07\x01"
        message = v1.RunFunctionRequest(desired=v1.State.FromString(unknown_field))
        passed = call(channel, message.SerializeToString()).desired.SerializeToString()
        assert passed.hex() == unknown_field.hex()


def test_no_content_reaches_a_message_or_the_debug_log(terrane):
    objects: list[Json] = [{"metadata": {"name": SECRET}, "data": it} for it in (SECRET, {SECRET: SECRET}, 1)]
    with serving(terrane, "function", *LOOPBACK, "--insecure", "-d") as server, connect(server.address) as channel:
        expect_serving(channel, SECRET)
        selectors: list[Json] = [{"sortByFieldPath": "data"}, {"sortByFieldPath": "data[0]"}, {"minMatch": 4}]
        messages = [text for it in selectors for text in fatal_messages(call(channel, request(objects, **it)))]
    assert [len(messages), server.log.count("answered a call")] == [3, 4]
    assert [text for text in [*messages, server.log] if SECRET in text] == []


def test_every_form_of_address_works(terrane, tmp_path):
    path = tmp_path / "socket"
    for network, address in (("unix", str(path)), ("tcp", ":0"), ("tcp4", ":0"), ("tcp", "localhost:0")):
        with serving(terrane, "function", "--insecure", "--network", network, "--address", address) as server:
            port = server.address.rpartition(":")[2]
            with connect(f"unix:{path}" if network == "unix" else f"127.0.0.1:{port}") as channel:
                expect_serving(channel)
    assert path.exists() is False


def test_a_silent_client_does_not_hold_up_the_stop(terrane):
    with socket.socket() as silent, serving(terrane, "function", *LOOPBACK, "--insecure") as server:
        silent.connect(("127.0.0.1", int(server.address.rpartition(":")[2])))
        silent.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        silent.recv(1)


def test_the_step_in_the_manual_selects_its_object(terrane):
    [step] = yaml.safe_load(examples("docs/crossplane.md", "yaml")[0])
    network = {"apiVersion": "example.org/v1", "kind": "Network", "metadata": {"name": "main"}}
    message = first_request({"name": "manual", "spec": {}}, VERSIONS["2.2"])
    message.input.update(step["input"])
    with serving(terrane, "function", *LOOPBACK, "--insecure") as server, connect(server.address) as channel:
        [name] = call(channel, message.SerializeToString()).requirements.resources
        deliver(message.required_resources, name, [network])
        response = call(channel, message.SerializeToString())
    assert MessageToDict(response.context) == {DEFAULT_KEY: {"network": [network]}}
