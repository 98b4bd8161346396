"""The client of the OpenStack that `openstack.py` starts, and a scenario's project in it."""

from __future__ import annotations

import json
import secrets
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tests.support.stand_ins.openstack import StandIns
from tests.support.web import Json, call, send, serve

REGION, FULL_REGION, DOMAIN = "RegionOne", "RegionTwo", "shoots"
COLLECTIONS = ("routers", "networks", "subnets", "ports", "security-groups", "security-group-rules")


@dataclass
class Testbed:
    """Where the servers are, and what their administrator has made."""

    # pytest would take it for a class of tests, by its name.
    __test__ = False

    run: Path
    auth_url: str
    network_url: str
    # The same Keystone, behind a certificate of a private CA.
    private_auth_url: str = ""
    private_ca: str = ""
    # The administrator's token.
    admin: str = ""
    # The ids of DOMAIN, of the role `member`, and of each floating pool.
    domain_id: str = ""
    member: str = ""
    pools: dict[str, str] = field(default_factory=dict)

    def save(self) -> None:
        (self.run / "testbed.json").write_text(json.dumps(asdict(self), default=str))

    @staticmethod
    def load(run: Path) -> Testbed:
        """For a process other than the one that has started it."""
        return Testbed(**json.loads((run / "testbed.json").read_text()) | {"run": run})

    def stand_ins_of(self, project_id: str) -> Path:
        """The file with the URL of that project's stand-ins."""
        return self.run / "projects" / project_id

    def login(self, user: str, password: str, project: str, domain: str) -> str:
        who = {"user": {"name": user, "password": password, "domain": {"name": domain}}}
        scope = {"project": {"name": project, "domain": {"name": domain}}}
        auth = {"identity": {"methods": ["password"], "password": who}, "scope": scope}
        return send("POST", f"{self.auth_url}/auth/tokens", {"auth": auth}).headers["X-Subject-Token"]

    def create(self, kind: str, **fields: Json) -> str:
        return str(call("POST", f"{self.auth_url}/{kind}s", self.admin, {kind: fields})[kind]["id"])

    def neutron(self, method: str, path: str, body: Json = None, token: str = "") -> Json:
        return call(method, f"{self.network_url}/v2.0/{path}", token or self.admin, body)


class Project:
    """A new project with one member, so that a scenario has the quotas, the key pairs and the listings to itself."""

    def __init__(self, stack: ExitStack, testbed: Testbed, name: str) -> None:
        """Its stand-ins serve until `stack` closes."""
        self.testbed, self.name, self.password = testbed, name, secrets.token_hex(12)
        self.id = testbed.create("project", name=name, domain_id=testbed.domain_id)
        self.user = testbed.create("user", name=name, domain_id=testbed.domain_id, password=self.password)
        call("PUT", f"{testbed.auth_url}/projects/{self.id}/users/{self.user}/roles/{testbed.member}", testbed.admin)
        self.token = testbed.login(name, self.password, name, DOMAIN)
        self.secrets = [self.password]
        self.stand_ins = StandIns()
        testbed.stand_ins_of(self.id).write_text(stack.enter_context(serve(self.stand_ins.answer)))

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
        for collection, key in (("security-groups", "id"), ("security-group-rules", "security_group_id")):
            found[collection] = [it for it in found[collection] if it[key] not in default]
        found["key-pairs"] = list(self.stand_ins.key_pairs.values())
        found["share-networks"] = list(self.stand_ins.share_networks.values())
        return {collection: objects for collection, objects in found.items() if objects}

    def counts(self) -> dict[str, int]:
        return {collection: len(objects) for collection, objects in self.contents().items()}
