"""Each of `cases.json` passes with each version of Crossplane that it applies to, in plain text and over mutual TLS."""

from __future__ import annotations

import json
from pathlib import Path

import grpc
import pytest

from tests.support.function.crossplane import VERSIONS, check, connect
from tests.support.function.server import LOOPBACK, authority, serving

CASES = json.loads(Path(__file__).with_name("cases.json").read_text("utf-8"))


@pytest.fixture(scope="module", params=["plain_text", "mutual_tls"])
def channel(request, terrane, tmp_path_factory):
    """Also checks, after the last case, that the server has logged none of them."""
    certificates, client, flags = tmp_path_factory.mktemp("tls"), None, ["--insecure"]
    if request.param == "mutual_tls":
        (certificates, client), flags = authority(certificates / "ca"), []
    with (
        serving(terrane, "function", *LOOPBACK, *flags, TLS_SERVER_CERTS_DIR=str(certificates)) as server,
        connect(server.address, client) as channel,
    ):
        grpc.channel_ready_future(channel).result(timeout=10)
        yield channel
    assert [json.loads(line)["message"] for line in server.log.splitlines()] == ["stopping"]


@pytest.mark.parametrize(
    ("case", "version"),
    [
        pytest.param(case, VERSIONS[version], id=f"{case['origin']}-{case['name']}-{version}")
        for case in CASES
        for version in case.get("crossplane", VERSIONS)
    ],
)
def test_case(channel, case, version):
    check(channel, case, version)
