"""A stand-in for the API of HCP Terraform, as far as states, locks and logins need it. `tests.support.cloud` serves it.

It follows the API's documents and its client go-tfe, and has never been compared with the service. It has one
organization, `lab`. A token is the name of its user, followed by `-token`.
"""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

Json = Any
MEDIA_TYPE = "application/vnd.api+json"
IDS = itertools.count(1)


@dataclass
class Request:
    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def user(self) -> str:
        found = re.fullmatch(r"Bearer (\w+)-token", self.headers.get("Authorization", ""))
        return found[1] if found else ""

    @property
    def data(self) -> Json:
        return json.loads(self.body)["data"]


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status: int, detail: str = "") -> None:
        errors = [{"status": str(status), "title": "refused", "detail": detail}]
        self.response = document(status, errors=errors)


def document(status: int = 200, **members: Json) -> Response:
    return Response(status, json.dumps(members).encode(), {"Content-Type": MEDIA_TYPE})


def resource(kind: str, id: str, attributes: Json, **relationships: Json) -> Json:
    related = {name.replace("_", "-"): {"data": data} for name, data in relationships.items()}
    return {"type": kind, "id": id, "attributes": attributes, "relationships": related}


def page(request: Request, items: list[Json]) -> Response:
    size = min(int(request.query.get("page[size]", 20)), 100)
    number = int(request.query.get("page[number]", 1))
    pages = -(-len(items) // size)
    following = number + 1 if number < pages else None
    pagination = {"current-page": number, "next-page": following, "total-pages": pages, "total-count": len(items)}
    return document(data=items[(number - 1) * size : number * size], meta={"pagination": pagination})


@dataclass
class Version:
    attributes: Json
    state: bytes = b""
    status: str = "pending"
    id: str = field(default_factory=lambda: f"sv-{next(IDS)}")

    @property
    def outputs(self) -> Json:
        return json.loads(base64.b64decode(self.attributes.get("json-state-outputs", "")) or "null") or {}


@dataclass
class Workspace:
    name: str
    mode: str = "local"
    version: str = "latest"
    project: str = ""
    # A tag without a value has an empty one.
    tags: dict[str, str] = field(default_factory=dict)
    variables: list[str] = field(default_factory=list)
    versions: list[Version] = field(default_factory=list)
    locked_by: str = ""
    reason: str = ""
    id: str = field(default_factory=lambda: f"ws-{next(IDS)}")

    @property
    def current(self) -> Version | None:
        return next((version for version in reversed(self.versions) if version.status == "finalized"), None)

    def add_tags(self, tags: list[Json]) -> None:
        for tag in (tag["attributes"] for tag in tags):
            self.tags[tag.get("key") or tag["name"]] = tag.get("value", "")

    def described(self) -> Json:
        attributes = {
            "name": self.name,
            "execution-mode": self.mode,
            "terraform-version": self.version,
            "tag-names": list(self.tags),
            "locked": bool(self.locked_by),
            "locked-reason": self.reason,
            "permissions": {"can-force-delete": True},
        }
        holder = {"type": "users", "id": self.locked_by} if self.locked_by else None
        current = self.current and {"type": "state-versions", "id": self.current.id}
        return resource("workspaces", self.id, attributes, locked_by=holder, current_state_version=current)


Handler = Callable[..., Response]
ROUTES: list[tuple[str, str, Handler]] = []


def route(method: str, pattern: str) -> Callable[[Handler], Handler]:
    """A pattern that does not begin with a slash is below `/api/v2/`. `*` is a part that the handler is given."""

    def register(handler: Handler) -> Handler:
        path = pattern if pattern.startswith("/") else f"/api/v2/{pattern}"
        ROUTES.append((method, re.escape(path).replace(r"\*", "([^/]+)"), handler))
        return handler

    return register


@dataclass
class CloudApi:
    # Where uploads and downloads go: the same server under another name, which must never get a token.
    archive: str = ""
    workspaces: list[Workspace] = field(default_factory=list)
    projects: dict[str, str] = field(default_factory=dict)
    # Terraform Enterprise before 202306 takes a state only inside the request.
    has_upload_links: bool = True
    snapshot_interval: int = 0
    # The value of `login.v1` in the discovery document.
    login: Json = None
    # The authorization requests, by the code that each was given.
    grants: dict[str, dict[str, str]] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)

    def answer(self, request: Request) -> Response:
        self.requests.append(request)
        try:
            if request.path.startswith("/api/") and not request.user:
                raise Refusal(401)
            if request.path.startswith("/api/") and request.body and request.headers["Content-Type"] != MEDIA_TYPE:
                raise Refusal(415)
            if request.path.startswith("/archive/") and "Authorization" in request.headers:
                raise Refusal(400, "a token was sent to the archive")
            for method, pattern, handler in ROUTES:
                if method == request.method and (found := re.fullmatch(pattern, request.path)):
                    return handler(self, request, *map(unquote, found.groups()))
            raise Refusal(404)
        except Refusal as refusal:
            return refusal.response

    def add(self, name: str, **settings: Any) -> Workspace:
        self.workspaces.append(Workspace(name, **settings))
        return self.workspaces[-1]

    def __getitem__(self, name_or_id: str) -> Workspace:
        for workspace in self.workspaces:
            if name_or_id in (workspace.name, workspace.id):
                return workspace
        raise Refusal(404)

    def find_version(self, id: str) -> Version:
        for version in (version for workspace in self.workspaces for version in workspace.versions):
            if version.id == id:
                return version
        raise Refusal(404)

    @route("GET", "/.well-known/terraform.json")
    def discover(self, request: Request) -> Response:
        services = dict.fromkeys(["state.v2", "tfe.v2", "tfe.v2.1", "tfe.v2.2"], "/api/v2/")
        body = json.dumps(services | ({"login.v1": self.login} if self.login else {}))
        return Response(200, body.encode(), {"Content-Type": "application/json"})

    @route("GET", "ping")
    def ping(self, request: Request) -> Response:
        return Response(204, headers={"TFP-API-Version": "2.6"})

    @route("GET", "account/details")
    def account(self, request: Request) -> Response:
        return document(data=resource("users", request.user, {"username": request.user}))

    @route("GET", "organizations/lab/entitlement-set")
    def entitlements(self, request: Request) -> Response:
        return document(data=resource("entitlement-sets", "org-1", {"operations": True, "state-storage": True}))

    @route("GET", "organizations/lab/projects")
    def list_projects(self, request: Request) -> Response:
        named = [(id, name) for id, name in self.projects.items() if request.query.get("filter[names]", name) == name]
        return page(request, [resource("projects", id, {"name": name}) for id, name in named])

    @route("POST", "organizations/lab/projects")
    def create_project(self, request: Request) -> Response:
        self.projects[id := f"prj-{next(IDS)}"] = request.data["attributes"]["name"]
        return document(201, data=resource("projects", id, {"name": self.projects[id]}))

    @route("GET", "organizations/lab/workspaces")
    def list_workspaces(self, request: Request) -> Response:
        query = request.query
        keys = set(filter(None, query.get("search[tags]", "").split(",")))
        pairs = {(key, query.get(name[:-5] + "[value]", "")) for name, key in query.items() if name.endswith("[key]")}
        found = [
            workspace.described()
            for workspace in self.workspaces
            if query.get("search[name]", "") in workspace.name
            and query.get("filter[project][id]", workspace.project) == workspace.project
            and keys <= workspace.tags.keys()
            and pairs <= workspace.tags.items()
        ]
        return page(request, found)

    @route("POST", "organizations/lab/workspaces")
    def create_workspace(self, request: Request) -> Response:
        attributes = request.data["attributes"]
        related = {name: it["data"] for name, it in request.data.get("relationships", {}).items()}
        if not re.fullmatch(r"[\w-]{1,90}", attributes["name"], re.ASCII):
            raise Refusal(422, "Name is invalid")
        if any(workspace.name == attributes["name"] for workspace in self.workspaces):
            raise Refusal(422, "Name has already been taken")
        workspace = self.add(attributes["name"], mode=attributes.get("execution-mode", "remote"))
        workspace.version = attributes.get("terraform-version", workspace.version)
        workspace.project = (related.get("project") or {}).get("id", "")
        workspace.add_tags(related.get("tags", []) + related.get("tag-bindings", []))
        return document(201, data=workspace.described())

    @route("GET", "workspaces/*")
    @route("GET", "organizations/lab/workspaces/*")
    def show_workspace(self, request: Request, name: str) -> Response:
        return document(data=self[name].described())

    @route("PATCH", "workspaces/*")
    def update_workspace(self, request: Request, id: str) -> Response:
        self[id].version = request.data["attributes"]["terraform-version"]
        return document(data=self[id].described())

    @route("DELETE", "workspaces/*")
    @route("DELETE", "organizations/lab/workspaces/*")
    def delete_workspace(self, request: Request, name: str) -> Response:
        self.workspaces.remove(self[name])
        return Response(204)

    @route("POST", "workspaces/*/actions/safe-delete")
    @route("POST", "organizations/lab/workspaces/*/actions/safe-delete")
    def delete_safely(self, request: Request, name: str) -> Response:
        if self[name].locked_by:
            raise Refusal(409, "Workspace is currently locked")
        if (current := self[name].current) and json.loads(current.state).get("resources"):
            raise Refusal(409, "Workspace is still managing resources")
        return self.delete_workspace(request, name)

    @route("POST", "workspaces/*/relationships/tags")
    def add_tags(self, request: Request, id: str) -> Response:
        self[id].add_tags(request.data)
        return Response(204)

    @route("GET", "workspaces/*/tag-bindings")
    @route("PATCH", "workspaces/*/tag-bindings")
    def tag_bindings(self, request: Request, id: str) -> Response:
        self[id].add_tags(request.data if request.body else [])
        tags = self[id].tags.items()
        return page(request, [resource("tag-bindings", key, {"key": key, "value": value}) for key, value in tags])

    @route("GET", "workspaces/*/vars")
    def variables(self, request: Request, id: str) -> Response:
        return page(request, [resource("vars", it, {"key": it, "category": "terraform"}) for it in self[id].variables])

    @route("POST", "workspaces/*/actions/lock")
    def lock(self, request: Request, id: str) -> Response:
        if self[id].locked_by:
            raise Refusal(409, "Unable to lock workspace. The workspace is already locked.")
        self[id].locked_by, self[id].reason = request.user, request.data["attributes"]["reason"]
        return document(data=self[id].described())

    @route("POST", "workspaces/*/actions/unlock")
    def unlock(self, request: Request, id: str) -> Response:
        if self[id].locked_by not in ("", request.user):
            raise Refusal(409, f"Unable to unlock workspace. The workspace is locked by User {self[id].locked_by}.")
        if self[id].versions and self[id].versions[-1].status == "pending":
            raise Refusal(400, "Unable to unlock workspace. The latest state version is still pending.")
        return self.release(self[id])

    @route("POST", "workspaces/*/actions/force-unlock")
    def force_unlock(self, request: Request, id: str) -> Response:
        if request.user != "admin":
            raise Refusal(404)
        return self.release(self[id])

    def release(self, workspace: Workspace) -> Response:
        if not workspace.locked_by:
            raise Refusal(409, "Unable to unlock workspace. The workspace is not locked.")
        workspace.locked_by = workspace.reason = ""
        self.discard_pending(workspace)
        return document(data=workspace.described())

    def discard_pending(self, workspace: Workspace) -> None:
        for version in workspace.versions:
            if version.status == "pending":
                version.status = "discarded"

    def version_document(self, request: Request, version: Version, status: int = 200) -> Response:
        attributes = {
            "serial": version.attributes["serial"],
            "status": version.status,
            "hosted-state-download-url": f"https://{request.headers['Host']}/api/state-versions/{version.id}/hosted",
            "hosted-state-upload-url": f"{self.archive}/archive/{version.id}",
            "hosted-json-state-upload-url": f"{self.archive}/archive/{version.id}/json",
        }
        response = document(status, data=resource("state-versions", version.id, attributes))
        if self.snapshot_interval:
            response.headers["X-Terraform-Snapshot-Interval"] = str(self.snapshot_interval)
        return response

    @route("GET", "workspaces/*/current-state-version")
    def current_version(self, request: Request, id: str) -> Response:
        # The user `blind` may see workspaces, and not their states.
        if not (current := self[id].current) or request.user == "blind":
            raise Refusal(404)
        return self.version_document(request, current)

    @route("GET", "state-versions/*")
    def show_version(self, request: Request, id: str) -> Response:
        return self.version_document(request, self.find_version(id))

    @route("POST", "workspaces/*/state-versions")
    def create_version(self, request: Request, id: str) -> Response:
        workspace, new = self[id], request.data["attributes"]
        if "state" not in new and not self.has_upload_links:
            raise Refusal(400, "param is missing or the value is empty: state")
        if workspace.locked_by != request.user:
            raise Refusal(409, "This workspace is not locked by you, and only accepts state uploads when it is")
        if workspace.current and not new.get("force"):
            old = workspace.current.attributes
            if new["lineage"] != old["lineage"]:
                raise Refusal(409, "The lineage provided in the state file does not match")
            if new["serial"] < old["serial"]:
                raise Refusal(412, "The serial provided in the state file is not greater than the known one")
            if new["serial"] == old["serial"] and new["md5"] != old["md5"]:
                raise Refusal(409, "The MD5 hash of the state does not match what is known for the same serial")
        self.discard_pending(workspace)
        workspace.versions.append(version := Version(new))
        if "state" in new:
            self.finalize(version, base64.b64decode(new["state"]))
        return self.version_document(request, version, 201)

    def finalize(self, version: Version, state: bytes) -> None:
        promised, found = version.attributes, json.loads(state)
        if hashlib.md5(state).hexdigest() != promised["md5"] or version.status == "discarded":
            raise Refusal(422, "The state is not the one that was announced")
        if (found["serial"], found["lineage"]) != (promised["serial"], promised["lineage"]):
            raise Refusal(422, "The state has another serial or lineage")
        version.state, version.status = state, "finalized"

    @route("PUT", "/archive/*")
    def upload(self, request: Request, id: str) -> Response:
        self.finalize(self.find_version(id), request.body)
        return Response(200)

    @route("PUT", "/archive/*/json")
    def upload_json(self, request: Request, id: str) -> Response:
        return Response(200)

    @route("GET", "/api/state-versions/*/hosted")
    def lead_to_state(self, request: Request, id: str) -> Response:
        return Response(302, headers={"Location": f"{self.archive}/archive/{id}"})

    @route("GET", "/archive/*")
    def download(self, request: Request, id: str) -> Response:
        return Response(200, self.find_version(id).state, {"Content-Type": "application/octet-stream"})

    def output(self, version: Version, name: str, reveals: bool) -> Json:
        output = version.outputs[name]
        value = output["value"] if reveals or not output["sensitive"] else None
        attributes = {"name": name, "sensitive": output["sensitive"], "value": value, "detailed-type": output["type"]}
        return resource("state-version-outputs", f"{version.id}_{name}", attributes)

    @route("GET", "workspaces/*/current-state-version-outputs")
    def current_outputs(self, request: Request, id: str) -> Response:
        current = self[id].current
        return page(request, [self.output(current, name, False) for name in current.outputs] if current else [])

    @route("GET", "state-version-outputs/*")
    def show_output(self, request: Request, id: str) -> Response:
        version, name = id.split("_", 1)
        return document(data=self.output(self.find_version(version), name, True))

    @route("GET", "/oauth/authorize")
    def authorize(self, request: Request) -> Response:
        query = request.query
        if (query["client_id"], query["response_type"], query["code_challenge_method"]) != ("cli", "code", "S256"):
            raise Refusal(400)
        self.grants[code := f"code {next(IDS)}&"] = query
        answer = urlencode({"code": code, "state": query["state"]})
        return Response(302, headers={"Location": f"{query['redirect_uri']}?{answer}"})

    @route("POST", "/oauth/token")
    def issue_token(self, request: Request) -> Response:
        form = dict(parse_qsl(request.body.decode()))
        if form["grant_type"] == "password":
            is_granted = (form["username"], form["password"]) == ("lab", "lab &=password")
        else:
            grant = self.grants.pop(form["code"], {})
            digest = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
            proof = (digest.decode().rstrip("="), form["redirect_uri"])
            is_granted = proof == (grant.get("code_challenge"), grant.get("redirect_uri"))
        body = {"access_token": "lab-token", "token_type": "bearer"} if is_granted else {"error": "invalid_grant"}
        return Response(200 if is_granted else 400, json.dumps(body).encode(), {"Content-Type": "application/json"})
