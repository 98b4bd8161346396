"""Stand-ins for the parts of Nova, Octavia and Manila that the controller uses. They prove nothing about those.

They keep their objects in memory, and the real Keystone checks their tokens.
"""

from __future__ import annotations

import base64
import hashlib
import uuid
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import urlencode

from tests.support.web import Answer, Json, Request, send

MISSING = Answer(404, {"itemNotFound": {"code": 404, "message": "The resource could not be found."}})
UNAUTHENTICATED = Answer(401, {"error": {"code": 401, "message": "The request requires authentication."}})


@cache
def bearer(auth_url: str, token: str) -> Json:
    answer = send("GET", f"{auth_url}/auth/tokens?nocatalog", None, {"X-Auth-Token": token, "X-Subject-Token": token})
    return answer.body["token"] if answer.status == 200 else None


@dataclass
class StandIns:
    """The objects of one project, which has one user."""

    key_pairs: dict[str, Json] = field(default_factory=dict)
    load_balancers: dict[str, Json] = field(default_factory=dict)
    share_networks: dict[str, Json] = field(default_factory=dict)

    def answer(self, request: Request) -> Answer:
        """The first part of the path names the service."""
        service = request.parts[0]
        request = request._replace(target=request.target.removeprefix(f"/{service}"))
        match service:
            case "nova":
                return nova(request, self.key_pairs)
            case "octavia":
                return octavia(request, self.load_balancers)
            case "manila":
                return manila(request, self.share_networks)
        return MISSING


def nova(request: Request, own: dict[str, Json]) -> Answer:
    """As in Nova, a second key pair of the same name is refused."""
    match request.method, request.parts:
        case "POST", ["v2.1", "os-keypairs"]:
            name, key = (request.body["keypair"][field] for field in ("name", "public_key"))
            if name in own:
                return Answer(409, {"conflictingRequest": {"message": f"Key pair '{name}' already exists."}})
            fingerprint = hashlib.md5(base64.b64decode(key.split()[1])).digest().hex(":")
            own[name] = {"name": name, "public_key": key, "fingerprint": fingerprint, "uuid": str(uuid.uuid4())}
            return Answer(200, {"keypair": own[name]})
        case "GET", ["v2.1", "os-keypairs", name] if name in own:
            return Answer(200, {"keypair": own[name]})
        case "DELETE", ["v2.1", "os-keypairs", name] if own.pop(name, None):
            return Answer(202)
    return MISSING


def octavia(request: Request, own: dict[str, Json]) -> Answer:
    """Lists one at a time, to show paging. A pending one changes with each listing that has it, as if time passed."""
    match request.method, request.parts:
        case "GET", ["v2.0" | "v2", "lbaas", "loadbalancers"]:
            return page_of_load_balancers(request.query, own)
        case "DELETE", ["v2.0" | "v2", "lbaas", "loadbalancers", id] if id in own:
            if own[id]["provisioning_status"] not in ("ACTIVE", "ERROR"):
                return Answer(409, {"faultstring": f"Invalid state of loadbalancer resource {id}"})
            if request.query.get("cascade") != "true":
                return Answer(400, {"faultstring": f"Cannot delete Load Balancer {id} with children"})
            own[id]["provisioning_status"] = "PENDING_DELETE"
            return Answer(204)
    return MISSING


def page_of_load_balancers(query: dict[str, str], own: dict[str, Json]) -> Answer:
    subnet = query.get("vip_subnet_id")
    rest = [it for id, it in sorted(own.items()) if id > query.get("marker", "")]
    rest = [it for it in rest if subnet in (None, it["vip_subnet_id"])]
    page = [dict(it) for it in rest[:1]]
    for shown in page:
        if shown["provisioning_status"] == "PENDING_DELETE":
            own.pop(shown["id"]).get("on_delete", lambda: None)()
        elif shown["provisioning_status"] == "PENDING_UPDATE":
            own[shown["id"]]["provisioning_status"] = "ACTIVE"
        shown.pop("on_delete", None)
    following = [urlencode(query | {"marker": it["id"]}) for it in page if rest[1:]]
    links = [{"rel": "next", "href": f"http://127.0.0.1:9/v2/lbaas/loadbalancers?{it}"} for it in following]
    return Answer(200, {"loadbalancers": page, "loadbalancers_links": links})


def manila(request: Request, own: dict[str, Json]) -> Answer:
    match request.method, request.parts:
        case "POST", ["v2", "share-networks"]:
            made = request.body["share_network"] | {"id": str(uuid.uuid4())}
            own[made["id"]] = made
            return Answer(200, {"share_network": made})
        case "GET", ["v2", "share-networks", "detail"]:
            matching = [it for it in own.values() if request.query.items() <= it.items()]
            return Answer(200, {"share_networks": matching})
        case "GET", ["v2", "share-networks", id] if id in own:
            return Answer(200, {"share_network": own[id]})
        case "DELETE", ["v2", "share-networks", id] if own.pop(id, None):
            return Answer(202)
        case "GET", ["v2", "security-services", "detail"]:
            return Answer(200, {"security_services": []})
    return MISSING
