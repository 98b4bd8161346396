"""A loopback OpenStack: real Keystone and Neutron on SQLite, without agents, and stand-ins for the rest.

Both regions lead to the same Neutron and the same key pairs. Only the second has load balancers and share networks.
Neutron has its default policy, except that a member may choose the subnet of a router's gateway.
"""

from __future__ import annotations

import base64
import json
import os
import secrets
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .stand_ins import KeyPairs, LoadBalancers, ShareNetworks
from .web import Answer, Json, Request, call, send, serve

REGION, FULL_REGION, DOMAIN = "RegionOne", "RegionTwo", "shoots"
POOLS = {
    "public": {"public-a": "192.0.2.0/24", "public-b": "198.51.100.0/24"},
    "dual": {"dual-6": "2001:db8::/64", "dual-4": "203.0.113.0/24"},
}
COLLECTIONS = ("routers", "networks", "subnets", "ports", "security-groups", "security-group-rules")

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


def start(stack: ExitStack, command: list[str], log: Path, **options: Json) -> subprocess.Popen[Any]:
    """Starts a process whose group is killed when `stack` closes."""

    def end() -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    with log.open("ab") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
        )
    stack.callback(end)
    return process


class Testbed:
    """Starts empty, in `run`, and ends when `stack` closes. TERRANE_LAB says where the servers are installed."""

    def __init__(self, stack: ExitStack, run: Path) -> None:
        self.run = run
        run.mkdir()
        # The kernel picks the ports and the servers inherit the sockets, so copies never collide.
        sockets = [socket.create_server(("127.0.0.1", 0), backlog=256) for _ in range(2)]
        identity, self.network_url = (f"http://127.0.0.1:{it.getsockname()[1]}" for it in sockets)
        self.auth_url, password = f"{identity}/v3", secrets.token_hex(12)
        venv = Path(os.environ["TERRANE_LAB"]) / "openstack"
        self.configure(venv, password)
        # wsgiref copies the environment into every request, so it gets almost none.
        environment = {"PATH": os.environ["PATH"], "HOME": str(run), "TMPDIR": str(run), "LANG": "C.UTF-8"}
        self.servers = {}
        for name, listener in zip(("keystone", "neutron"), sockets, strict=True):
            with listener:
                script, descriptor = Path(__file__).with_name("servers.py"), listener.fileno()
                command = [str(it) for it in (venv / "bin/python", "-I", script, name, run, descriptor)]
                self.servers[name] = start(stack, command, run / f"{name}.log", env=environment, pass_fds=[descriptor])

        self.key_pairs = KeyPairs(self.auth_url)
        self.load_balancers, self.share_networks = LoadBalancers(self.auth_url), ShareNetworks(self.auth_url)
        self.private_ca, tls = self.make_certificates()
        self.private_auth_url = stack.enter_context(serve(lambda it: forward(identity, it), tls)) + "/v3"
        self.wait_for(self.auth_url)
        self.admin = self.login("admin", password, "admin", "Default")
        self.create("region", id=FULL_REGION)
        self.register("network", self.network_url, REGION, FULL_REGION)
        self.register("compute", stack.enter_context(serve(self.key_pairs)) + "/v2.1", REGION, FULL_REGION)
        self.register("load-balancer", stack.enter_context(serve(self.load_balancers)), FULL_REGION)
        self.register("sharev2", stack.enter_context(serve(self.share_networks)) + "/v2", FULL_REGION)
        self.domain_id = self.create("domain", name=DOMAIN)
        self.member = call("GET", f"{self.auth_url}/roles?name=member", self.admin)["roles"][0]["id"]
        self.wait_for(self.network_url)
        # Neutron's migrations would have made these, which every new security group then gets.
        for family in ("IPv4", "IPv6"):
            rule = {
                "direction": "egress",
                "ethertype": family,
                "used_in_default_sg": True,
                "used_in_non_default_sg": True,
            }
            self.neutron("POST", "default-security-group-rules", {"default_security_group_rule": rule})
        self.pools = {name: self.make_pool(name, subnets) for name, subnets in POOLS.items()}

    def configure(self, venv: Path, password: str) -> None:
        for keys in (self.run / "fernet", self.run / "credential"):
            keys.mkdir(mode=0o700)
            for index in "01":
                (keys / index).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
        for name, text in (("keystone.conf", KEYSTONE_CONF), ("neutron.conf", NEUTRON_CONF)):
            (self.run / name).write_text(
                text.format(run=self.run, venv=venv, auth_url=self.auth_url, password=password)
            )
        (self.run / "policy.yaml").write_text(json.dumps(POLICY))
        given = {"password": password, "region-id": REGION, "public-url": self.auth_url, "internal-url": self.auth_url}
        (self.run / "bootstrap.json").write_text(json.dumps([f"--bootstrap-{k}={v}" for k, v in given.items()]))

    def make_certificates(self) -> tuple[str, ssl.SSLContext]:
        """A private CA, and what a server on loopback needs to be trusted by it."""
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        leaf = "-CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        for name, more in (("ca", ""), ("server", leaf)):
            command = f"{request} -subj /CN={name} -keyout {name}.key -out {name}.crt {more}"
            subprocess.run(command.split(), cwd=self.run, check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.run / "server.crt", self.run / "server.key")
        return (self.run / "ca.crt").read_text(), tls

    def wait_for(self, url: str) -> None:
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            for name, server in self.servers.items():
                if server.poll() is not None:
                    raise RuntimeError(f"{name} exited:\n{(self.run / f'{name}.log').read_text()[-3000:]}")
            try:
                send("GET", url)
                return
            except OSError:
                time.sleep(0.2)
        raise RuntimeError(f"no answer from {url}")

    def login(self, user: str, password: str, project: str, domain: str) -> str:
        who = {"user": {"name": user, "password": password, "domain": {"name": domain}}}
        scope = {"project": {"name": project, "domain": {"name": domain}}}
        auth = {"identity": {"methods": ["password"], "password": who}, "scope": scope}
        return send("POST", f"{self.auth_url}/auth/tokens", {"auth": auth}).headers["X-Subject-Token"]

    def create(self, kind: str, **fields: Json) -> str:
        return str(call("POST", f"{self.auth_url}/{kind}s", self.admin, {kind: fields})[kind]["id"])

    def register(self, kind: str, url: str, *regions: str) -> None:
        service = self.create("service", type=kind, name=kind)
        for region in regions:
            self.create("endpoint", service_id=service, interface="public", region_id=region, url=url)

    def neutron(self, method: str, path: str, body: Json = None, token: str = "") -> Json:
        return call(method, f"{self.network_url}/v2.0/{path}", token or self.admin, body)

    def make_pool(self, name: str, subnets: dict[str, str]) -> str:
        pool = self.neutron("POST", "networks", {"network": {"name": name, "router:external": True}})["network"]["id"]
        for subnet, cidr in subnets.items():
            fields = {"name": subnet, "network_id": pool, "cidr": cidr, "ip_version": 6 if ":" in cidr else 4}
            self.neutron("POST", "subnets", {"subnet": fields | {"enable_dhcp": False}})
        return str(pool)


def forward(origin: str, request: Request) -> Answer:
    answer = send(request.method, origin + request.target, request.body, {"X-Auth-Token": request.token})
    return answer._replace(headers={k: v for k, v in answer.headers.items() if k == "X-Subject-Token"})


class Project:
    """A new project with one member, so that a scenario has the quotas, the key pairs and the listings to itself."""

    def __init__(self, testbed: Testbed, name: str) -> None:
        self.testbed, self.name, self.password = testbed, name, secrets.token_hex(12)
        self.id = testbed.create("project", name=name, domain_id=testbed.domain_id)
        self.user = testbed.create("user", name=name, domain_id=testbed.domain_id, password=self.password)
        call("PUT", f"{testbed.auth_url}/projects/{self.id}/users/{self.user}/roles/{testbed.member}", testbed.admin)
        self.token = testbed.login(name, self.password, name, DOMAIN)
        self.secrets = [self.password]

    def credentials(self, form: str) -> dict[str, str]:
        """The data of a Secret: with a `password`, or with an application credential by `id` or by `name`."""
        data = {"domainName": DOMAIN, "tenantName": self.name}
        if form == "password":
            return data | {"username": self.name, "password": self.password}
        url = f"{self.testbed.auth_url}/users/{self.user}/application_credentials"
        made = call("POST", url, self.token, {"application_credential": {"name": form}})["application_credential"]
        self.secrets.append(made["secret"])
        data["applicationCredentialSecret"] = made["secret"]
        if form == "id":
            return data | {"applicationCredentialID": made["id"]}
        return data | {"username": self.name, "applicationCredentialName": made["name"]}

    def neutron(self, method: str, path: str, body: Json = None) -> Json:
        return self.testbed.neutron(method, path, body, self.token)

    def make(self, kind: str, **fields: Json) -> str:
        return str(self.neutron("POST", kind.replace("_", "-") + "s", {kind: fields})[kind]["id"])

    def listed(self, collection: str) -> list[Json]:
        found = self.neutron("GET", f"{collection}?project_id={self.id}")[collection.replace("-", "_")]
        return sorted(found, key=lambda it: it["id"])

    def contents(self) -> dict[str, list[Json]]:
        """All that the servers hold for it, with revision numbers, but for the group that Neutron gives a project."""
        found = {collection: self.listed(collection) for collection in COLLECTIONS}
        default = [it["id"] for it in found["security-groups"] if it["name"] == "default"]
        for collection, field in (("security-groups", "id"), ("security-group-rules", "security_group_id")):
            found[collection] = [it for it in found[collection] if it[field] not in default]
        found["key-pairs"] = list(self.testbed.key_pairs.objects[self.user].values())
        found["share-networks"] = list(self.testbed.share_networks.objects[self.id].values())
        return {collection: objects for collection, objects in found.items() if objects}

    def counts(self) -> dict[str, int]:
        return {collection: len(objects) for collection, objects in self.contents().items()}
