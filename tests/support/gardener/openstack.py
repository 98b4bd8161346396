"""Starts an OpenStack on loopback: real Keystone and Neutron on SQLite, without agents, and stand-ins for the rest.

Both regions lead to the same Neutron and the same key pairs. Only the second has load balancers and share networks.
Neutron has its default policy, except that a member may choose the subnet of a router's gateway.
"""

from __future__ import annotations

import base64
import json
import os
import secrets
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from tests.support.processes import start
from tests.support.stand_ins.openstack import UNAUTHENTICATED, bearer
from tests.support.web import Answer, Request, call, send, serve

from .testbed import DOMAIN, FULL_REGION, REGION, Testbed

POOLS = {
    "public": {"public-a": "192.0.2.0/24", "public-b": "198.51.100.0/24"},
    "dual": {"dual-6": "2001:db8::/64", "dual-4": "203.0.113.0/24"},
}
KEYSTONE_CONF = """\
[DEFAULT]
use_stderr = true
[cache]
enabled = true
backend = oslo_cache.dict
[database]
connection = sqlite:///{run}/keystone.db
sqlite_synchronous = false
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {run}/fernet
[fernet_receipts]
key_repository = {run}/fernet
[credential]
key_repository = {run}/credential
"""
NEUTRON_CONF = """\
[DEFAULT]
use_stderr = true
host = testbed
state_path = {run}
api_paste_config = {venv}/etc/neutron/api-paste.ini
core_plugin = ml2
service_plugins = router
transport_url = fake:/
rpc_workers = 0
dhcp_agent_notification = false
network_auto_schedule = false
router_auto_schedule = false
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
[database]
connection = sqlite:///{run}/neutron.db
sqlite_synchronous = false
[oslo_concurrency]
lock_path = {run}
[oslo_policy]
policy_file = {run}/policy.yaml
[keystone_authtoken]
www_authenticate_uri = {auth_url}
auth_url = {auth_url}
auth_type = password
username = admin
password = {password}
project_name = admin
user_domain_id = default
project_domain_id = default
[ml2]
type_drivers = local
project_network_types = local
extension_drivers = port_security
"""
POLICY = {"create_router:external_gateway_info:external_fixed_ips": "role:member"}


def start_openstack(stack: ExitStack, run: Path) -> Testbed:
    """It starts empty, in `run`, and ends when `stack` closes. TERRANE_LAB says where the servers are installed."""
    (run / "projects").mkdir(parents=True)
    # The kernel picks the ports and the servers inherit the sockets, so copies never collide.
    sockets = [socket.create_server(("127.0.0.1", 0), backlog=256) for _ in range(2)]
    identity, network_url = (f"http://127.0.0.1:{it.getsockname()[1]}" for it in sockets)
    testbed, password = Testbed(run, f"{identity}/v3", network_url), secrets.token_hex(12)
    venv = Path(os.environ["TERRANE_LAB"]) / "openstack"
    configure(run, venv, testbed.auth_url, password)
    # wsgiref copies the environment into every request, so it gets almost none.
    environment = {"PATH": os.environ["PATH"], "HOME": str(run), "TMPDIR": str(run), "LANG": "C.UTF-8"}
    servers = {}
    for name, listener in zip(("keystone", "neutron"), sockets, strict=True):
        with listener:
            script, descriptor = Path(__file__).with_name("servers.py"), listener.fileno()
            command = [str(it) for it in (venv / "bin/python", "-I", script, name, run, descriptor)]
            log = run / f"{name}.log"
            servers[log] = start(stack, command, log, env=environment, pass_fds=[descriptor])

    testbed.private_ca, tls = make_certificates(run)
    testbed.private_auth_url = stack.enter_context(serve(partial(forward, identity), tls)) + "/v3"
    wait_for(testbed.auth_url, servers)
    testbed.admin = testbed.login("admin", password, "admin", "Default")
    fill_keystone(stack, testbed)
    wait_for(network_url, servers)
    fill_neutron(testbed)
    testbed.save()
    return testbed


def configure(run: Path, venv: Path, auth_url: str, password: str) -> None:
    for keys in (run / "fernet", run / "credential"):
        keys.mkdir(mode=0o700)
        for index in "01":
            (keys / index).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
    for name, text in (("keystone.conf", KEYSTONE_CONF), ("neutron.conf", NEUTRON_CONF)):
        (run / name).write_text(text.format(run=run, venv=venv, auth_url=auth_url, password=password))
    (run / "policy.yaml").write_text(json.dumps(POLICY))
    given = {"password": password, "region-id": REGION, "public-url": auth_url, "internal-url": auth_url}
    (run / "bootstrap.json").write_text(json.dumps([f"--bootstrap-{k}={v}" for k, v in given.items()]))


def make_certificates(run: Path) -> tuple[str, ssl.SSLContext]:
    """A private CA, and what a server on loopback needs to be trusted by it."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    leaf = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for name, more in (("ca", ""), ("server", leaf)):
        command = f"{request} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
        subprocess.run(command.split(), cwd=run, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(run / "server.crt", run / "server.key")
    return (run / "ca.crt").read_text(), tls


def wait_for(url: str, servers_by_log: dict[Path, subprocess.Popen[Any]]) -> None:
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        for log, server in servers_by_log.items():
            if server.poll() is not None:
                raise RuntimeError(f"{log.stem} exited:\n{log.read_text()[-3000:]}")
        try:
            send("GET", url)
            return
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"no answer from {url}")


def fill_keystone(stack: ExitStack, testbed: Testbed) -> None:
    def register(kind: str, url: str, *regions: str) -> None:
        service = testbed.create("service", type=kind, name=kind)
        for region in regions:
            testbed.create("endpoint", service_id=service, interface="public", region_id=region, url=url)

    testbed.create("region", id=FULL_REGION)
    register("network", testbed.network_url, REGION, FULL_REGION)
    stand_ins = stack.enter_context(serve(partial(forward_to_project, testbed)))
    register("compute", f"{stand_ins}/nova/v2.1", REGION, FULL_REGION)
    register("load-balancer", f"{stand_ins}/octavia", FULL_REGION)
    register("sharev2", f"{stand_ins}/manila/v2", FULL_REGION)
    testbed.domain_id = testbed.create("domain", name=DOMAIN)
    testbed.member = call("GET", f"{testbed.auth_url}/roles?name=member", testbed.admin)["roles"][0]["id"]


def fill_neutron(testbed: Testbed) -> None:
    # Neutron's migrations would have made these, which every new security group then gets.
    for family in ("IPv4", "IPv6"):
        rule = {"direction": "egress", "ethertype": family, "used_in_default_sg": True, "used_in_non_default_sg": True}
        testbed.neutron("POST", "default-security-group-rules", {"default_security_group_rule": rule})
    for name, subnets in POOLS.items():
        pool = testbed.neutron("POST", "networks", {"network": {"name": name, "router:external": True}})["network"][
            "id"
        ]
        for subnet, cidr in subnets.items():
            fields = {"name": subnet, "network_id": pool, "cidr": cidr, "ip_version": 6 if ":" in cidr else 4}
            testbed.neutron("POST", "subnets", {"subnet": fields | {"enable_dhcp": False}})
        testbed.pools[name] = pool


def forward(origin: str, request: Request) -> Answer:
    answer = send(request.method, origin + request.target, request.body, {"X-Auth-Token": request.token})
    return answer._replace(headers={k: v for k, v in answer.headers.items() if k == "X-Subject-Token"})


def forward_to_project(testbed: Testbed, request: Request) -> Answer:
    """A project's stand-ins run in the process of its scenario, which reads and changes their objects."""
    if not (who := bearer(testbed.auth_url, request.token)):
        return UNAUTHENTICATED
    return forward(testbed.stand_ins_of(who["project"]["id"]).read_text(), request)
