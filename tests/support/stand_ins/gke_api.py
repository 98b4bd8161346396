#!/usr/bin/env python3
"""An in-memory stand-in for the GKE REST API that the real google provider accepts.

    gke_api.py [--port 0] [--log requests.jsonl] [--op-seconds 0] [--endpoint HOST:PORT --ca-certificate BASE64]

It listens on 127.0.0.1 and prints its base URL as the first line of stdout; gke.tf
shows the provider settings. Any non-empty bearer token passes. Names and ids depend
only on the requests, never on time or chance, so the logs of two runs can be diffed.

Also set HTTPS_PROXY to that URL. The provider always asks openidconnect.googleapis.com
who it is, has no setting to stop that, and retries for minutes when offline. This server
refuses every CONNECT (it never forwards anything), which the provider takes as final.

A node pool whose machine type is "stockout" ends in ERROR, as does its operation.
A route or update field that is not modelled answers 501 instead of pretending.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
import hashlib
import json
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TextIO
from urllib.parse import parse_qsl

Json = dict[str, Any]

# Links are data: the provider parses them and sends its requests to the custom endpoints.
CONTAINER = "https://container.googleapis.com/v1/"
COMPUTE = "https://www.googleapis.com/compute/v1/"
VERSIONS = ["1.34.1-gke.100", "1.33.5-gke.200", "1.32.9-gke.300"]  # newest first
DEFAULT_VERSION = VERSIONS[1]
TIMESTAMP = "2026-01-01T00:00:00Z"
NAME = re.compile(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?")
HTTP_CODES = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "UNIMPLEMENTED": 501,
}
# ClusterUpdate field -> the Cluster field it replaces.
CLUSTER_UPDATES = {
    "desiredBinaryAuthorization": "binaryAuthorization",
    "desiredControlPlaneEndpointsConfig": "controlPlaneEndpointsConfig",
    "desiredLoggingService": "loggingService",
    "desiredMonitoringService": "monitoringService",
    "desiredReleaseChannel": "releaseChannel",
    "desiredShieldedNodes": "shieldedNodes",
    "desiredVerticalPodAutoscaling": "verticalPodAutoscaling",
    "desiredWorkloadIdentityConfig": "workloadIdentityConfig",
}
# clusters.{verb} -> (operation type, request field, Cluster field).
CLUSTER_SETTERS = {
    "setResourceLabels": ("SET_LABELS", "resourceLabels", "resourceLabels"),
    "setMaintenancePolicy": ("SET_MAINTENANCE_POLICY", "maintenancePolicy", "maintenancePolicy"),
    "setNetworkPolicy": ("SET_NETWORK_POLICY", "networkPolicy", "networkPolicy"),
}


class ApiError(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.code = HTTP_CODES[status]
        self.body: Json = {"error": {"code": self.code, "message": message, "status": status}}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def merged(defaults: Json, given: Json) -> Json:
    """`given` over `defaults`, recursively. Null and "" mean unset, as in proto3 JSON."""
    out = copy.deepcopy(defaults)
    for key, value in given.items():
        if isinstance(value, dict):
            out[key] = merged(out.get(key, {}), value)
        elif value is not None and value != "":
            out[key] = copy.deepcopy(value)
    return out


def checked_name(spec: Json) -> str:
    name = str(spec.get("name", ""))
    if not NAME.fullmatch(name):
        raise ApiError("INVALID_ARGUMENT", f'Name "{name}" must match {NAME.pattern}.')
    return name


def resolve_version(wanted: str | None, default: str) -> str:
    if not wanted or wanted == "-":
        return default
    for version in VERSIONS:
        if wanted in ("latest", version) or version.startswith((wanted + ".", wanted + "-")):
            return version
    raise ApiError("INVALID_ARGUMENT", f'Version "{wanted}" is unsupported.')


@dataclass
class Operation:
    body: Json
    target: str
    due: float
    finish: Callable[[], str | None]  # applies the change; returns a message if it failed


class Cloud:
    """All state, keyed by relative resource name. The caller serializes access."""

    def __init__(self, op_seconds: float, endpoint: str, ca_certificate: str) -> None:
        self.op_seconds = op_seconds
        self.endpoint = endpoint
        self.ca_certificate = ca_certificate
        self.clusters: dict[str, Json] = {}
        self.pools: dict[str, Json] = {}
        self.sizes: dict[str, int] = {}  # pool -> nodes per zone
        self.operations: dict[str, Operation] = {}

    def handle(self, method: str, path: str, body: Json) -> Json:
        self.settle()
        location = r"(projects/[^/]+/locations/[^/]+)"
        cluster = r"(projects/[^/]+/locations/[^/]+/clusters/[^/:]+)"
        pool = cluster[:-1] + r"/nodePools/[^/:]+)"
        routes: list[tuple[str, str, Callable[..., Json]]] = [
            ("GET", location + "/serverConfig", lambda _: self.server_config()),
            ("GET", location + "/operations", self.list_operations),
            ("GET", location + "/operations/([^/:]+)", self.get_operation),
            ("GET", location + "/clusters", self.list_clusters),
            ("POST", location + "/clusters", lambda p: self.create_cluster(p, body)),
            ("GET", cluster, self.get_cluster),
            ("PUT", cluster, lambda c: self.update_cluster(c, body)),
            ("POST", cluster + r":(\w+)", lambda c, verb: self.set_cluster(c, verb, body)),
            ("DELETE", cluster, lambda c: self.delete(c, self.clusters, "DELETE_CLUSTER")),
            ("GET", cluster + "/nodePools", lambda c: {"nodePools": self.get_cluster(c)["nodePools"]}),
            ("POST", cluster + "/nodePools", lambda c: self.create_pool(c, body)),
            ("GET", pool, lambda p: self.find(self.pools, p)),
            ("PUT", pool, lambda p: self.update_pool(p, body)),
            ("POST", pool + r":(\w+)", lambda p, verb: self.set_pool(p, verb, body)),
            ("DELETE", pool, lambda p: self.delete(p, self.pools, "DELETE_NODE_POOL")),
            ("GET", r"(projects/[^/]+/zones/[^/]+/instanceGroupManagers)", self.list_groups),
            ("GET", r"(projects/[^/]+/zones/[^/]+/instanceGroupManagers)/([^/]+)", self.get_group),
            ("GET", r"(projects/[^/]+/global/networks/default)", self.default_network),
        ]
        for verb, pattern, handler in routes:
            # The prefix is the client's choice: /v1/, /container/v1/v1/, /compute/v1/.
            if verb == method and (match := re.fullmatch(r"(?:/\w+)*?/" + pattern, path)):
                return handler(*match.groups())
        raise ApiError("UNIMPLEMENTED", f"{method} {path} is not modelled.")

    @staticmethod
    def find(table: dict[str, Json], name: str) -> Json:
        if name not in table:
            raise ApiError("NOT_FOUND", f"Not found: {name}.")
        return table[name]

    # Operations

    def start(self, kind: str, target: str, finish: Callable[[], str | None]) -> Json:
        """Sibling pools may change at once; a cluster and its own pool may not."""
        for other in self.operations.values():
            a, b = other.target + "/", target + "/"
            if other.body["status"] != "DONE" and (a.startswith(b) or b.startswith(a)):
                raise ApiError(
                    "FAILED_PRECONDITION", f"Cluster is running incompatible operation {other.body['name']}."
                )
        serial = sum(op.target == target for op in self.operations.values()) + 1
        name = f"operation-{digest(target)}-{serial}"
        parts = target.split("/")
        key = "/".join([*parts[:4], "operations", name])
        body = {
            "name": name,
            "operationType": kind,
            "status": "RUNNING",
            "location": parts[3],
            "selfLink": CONTAINER + key,
            "targetLink": CONTAINER + target,
            "startTime": TIMESTAMP,
        }
        self.operations[key] = Operation(body, target, time.monotonic() + self.op_seconds, finish)
        return body

    def settle(self) -> None:
        for op in self.operations.values():
            if op.body["status"] != "DONE" and op.due <= time.monotonic():
                op.body.update(status="DONE", endTime=TIMESTAMP)
                if failure := op.finish():
                    op.body.update(statusMessage=failure, error={"code": 8, "message": failure})

    def get_operation(self, parent: str, name: str) -> Json:
        if op := self.operations.get(f"{parent}/operations/{name}"):
            return op.body
        raise ApiError("NOT_FOUND", f"Not found: {name}.")

    def list_operations(self, parent: str) -> Json:
        return {"operations": [op.body for key, op in self.operations.items() if inside(parent, key)]}

    def delete(self, name: str, table: dict[str, Json], kind: str) -> Json:
        def finish() -> None:
            for store in (self.clusters, self.pools, self.sizes):
                for key in [k for k in store if k == name or k.startswith(name + "/")]:
                    del store[key]

        item = self.find(table, name)
        operation = self.start(kind, name, finish)
        item["status"] = "STOPPING"
        return operation

    # Clusters

    @staticmethod
    def server_config() -> Json:
        channels = [
            {
                "channel": channel,
                "defaultVersion": VERSIONS[i],
                "upgradeTargetVersion": VERSIONS[i],
                "validVersions": VERSIONS[i:],
            }
            for i, channel in enumerate(("RAPID", "REGULAR", "STABLE"))
        ]
        return {
            "defaultClusterVersion": DEFAULT_VERSION,
            "channels": channels,
            "validMasterVersions": VERSIONS,
            "validNodeVersions": VERSIONS,
            "defaultImageType": "COS_CONTAINERD",
            "validImageTypes": ["COS_CONTAINERD", "UBUNTU_CONTAINERD"],
        }

    def create_cluster(self, parent: str, body: Json) -> Json:
        spec = dict(body.get("cluster", {}))
        name = f"{parent}/clusters/{checked_name(spec)}"
        if name in self.clusters:
            raise ApiError("ALREADY_EXISTS", f"Already exists: {name}.")
        if spec.get("autopilot", {}).get("enabled"):
            raise ApiError("UNIMPLEMENTED", "Autopilot is not modelled.")
        pool_specs, node_config = spec.pop("nodePools", None), spec.pop("nodeConfig", {})
        if not pool_specs and spec.get("initialNodeCount", 0) < 1:
            raise ApiError("INVALID_ARGUMENT", "Cluster.initial_node_count must be greater than zero.")
        pool_specs = pool_specs or [
            {"name": "default-pool", "config": node_config, "initialNodeCount": spec["initialNodeCount"]}
        ]
        _, project, _, location = parent.split("/")
        zonal = location.count("-") == 2
        region = location.rsplit("-", 1)[0] if zonal else location
        network = (spec.pop("network", "") or "default").split("/")[-1]
        subnetwork = (spec.pop("subnetwork", "") or network).split("/")[-1]
        version = resolve_version(spec.pop("initialClusterVersion", None), DEFAULT_VERSION)
        ranges = spec.get("ipAllocationPolicy", {})
        pods = spec.get("clusterIpv4Cidr") or ranges.get("clusterIpv4CidrBlock") or "10.4.0.0/14"
        services = ranges.get("servicesIpv4CidrBlock") or "10.8.0.0/20"
        cluster = merged(
            {
                "id": digest(name),
                "selfLink": CONTAINER + name,
                "createTime": TIMESTAMP,
                "status": "PROVISIONING",
                "location": location,
                "locations": [location] if zonal else [f"{region}-{z}" for z in "abc"],
                "initialClusterVersion": version,
                "currentMasterVersion": version,
                "endpoint": self.endpoint,
                "masterAuth": {"clusterCaCertificate": self.ca_certificate, "clientCertificateConfig": {}},
                "network": network,
                "subnetwork": subnetwork,
                "networkConfig": {
                    "network": f"projects/{project}/global/networks/{network}",
                    "subnetwork": f"projects/{project}/regions/{region}/subnetworks/{subnetwork}",
                },
                "clusterIpv4Cidr": pods,
                "servicesIpv4Cidr": services,
                "ipAllocationPolicy": {
                    "useIpAliases": True,
                    "stackType": "IPV4",
                    "clusterIpv4CidrBlock": pods,
                    "servicesIpv4CidrBlock": services,
                },
                "defaultMaxPodsConstraint": {"maxPodsPerNode": "110"},
                "loggingService": "logging.googleapis.com/kubernetes",
                "monitoringService": "monitoring.googleapis.com/kubernetes",
                "addonsConfig": {"networkPolicyConfig": {"disabled": True}},
                "legacyAbac": {},
                "shieldedNodes": {"enabled": True},
                "releaseChannel": {"channel": "REGULAR"},
            },
            spec,
        )
        pools = dict(self.new_pool(name, cluster, pool_spec) for pool_spec in pool_specs)

        def finish() -> str | None:
            failure = next(filter(None, [self.provision(pool) for pool in pools.values()]), None)
            cluster["status"] = "ERROR" if failure else "RUNNING"
            return failure

        operation = self.start("CREATE_CLUSTER", name, finish)
        self.clusters[name] = cluster
        self.pools.update(pools)
        self.sizes.update({key: pool["initialNodeCount"] for key, pool in pools.items()})
        return operation

    def get_cluster(self, name: str) -> Json:
        cluster = self.find(self.clusters, name)
        pools = [pool for key, pool in self.pools.items() if inside(name, key)]
        view = {
            **cluster,
            "nodePools": pools,
            "labelFingerprint": digest(cluster.get("resourceLabels", {})),
            "currentNodeVersion": pools[0]["version"] if pools else cluster["currentMasterVersion"],
        }
        return {**view, "nodeConfig": pools[0]["config"]} if pools else view

    def list_clusters(self, parent: str) -> Json:
        return {"clusters": [self.get_cluster(key) for key in self.clusters if inside(parent, key)]}

    def update_cluster(self, name: str, body: Json) -> Json:
        cluster, update = self.find(self.clusters, name), body.get("update", {})
        pool = f"{name}/nodePools/{update.get('desiredNodePoolId')}"
        if "desiredNodeVersion" in update:
            return self.update_pool(pool, {"nodeVersion": update["desiredNodeVersion"]})
        if "desiredNodePoolAutoscaling" in update:
            return self.set_pool(pool, "setAutoscaling", {"autoscaling": update["desiredNodePoolAutoscaling"]})
        changes: Json = {}
        for field, value in update.items():
            if field in CLUSTER_UPDATES:
                changes[CLUSTER_UPDATES[field]] = value
            elif field == "desiredAddonsConfig":
                changes["addonsConfig"] = {**cluster["addonsConfig"], **value}
            elif field == "desiredMasterVersion":
                changes["currentMasterVersion"] = resolve_version(value, DEFAULT_VERSION)
            else:
                raise ApiError("UNIMPLEMENTED", f"ClusterUpdate.{field} is not modelled.")
        kind = "UPGRADE_MASTER" if "desiredMasterVersion" in update else "UPDATE_CLUSTER"
        return self.start(kind, name, lambda: cluster.update(changes))

    def set_cluster(self, name: str, verb: str, body: Json) -> Json:
        cluster = self.find(self.clusters, name)
        if verb == "setLegacyAbac":
            abac = {"enabled": body.get("enabled", False)}
            return self.start("UPDATE_CLUSTER", name, lambda: cluster.update(legacyAbac=abac))
        if verb not in CLUSTER_SETTERS:
            raise ApiError("UNIMPLEMENTED", f"clusters.{verb} is not modelled.")
        if verb == "setResourceLabels" and body.get("labelFingerprint") != self.get_cluster(name)["labelFingerprint"]:
            raise ApiError("FAILED_PRECONDITION", "Labels could not be set due to fingerprint mismatch.")
        kind, source, field = CLUSTER_SETTERS[verb]
        return self.start(kind, name, lambda: cluster.update({field: body.get(source, {})}))

    # Node pools

    @staticmethod
    def new_pool(cluster_name: str, cluster: Json, spec: Json) -> tuple[str, Json]:
        name = f"{cluster_name}/nodePools/{checked_name(spec)}"
        pool = merged(
            {
                "selfLink": CONTAINER + name,
                "status": "PROVISIONING",
                "initialNodeCount": 0,
                "locations": cluster["locations"],
                "maxPodsConstraint": cluster["defaultMaxPodsConstraint"],
                "management": {"autoRepair": True, "autoUpgrade": True},
                "upgradeSettings": {"maxSurge": 1, "strategy": "SURGE"},
                "networkConfig": {"podIpv4CidrBlock": cluster["clusterIpv4Cidr"]},
                "config": {
                    "machineType": "e2-medium",
                    "diskSizeGb": 100,
                    "diskType": "pd-balanced",
                    "imageType": "COS_CONTAINERD",
                    "serviceAccount": "default",
                    "metadata": {"disable-legacy-endpoints": "true"},
                    "shieldedInstanceConfig": {"enableIntegrityMonitoring": True},
                },
            },
            spec,
        )
        if "management" in spec:  # given as a whole: an absent flag is false
            pool["management"] = spec["management"]
        pool["version"] = resolve_version(spec.get("version"), cluster["currentMasterVersion"])
        project = name.split("/")[1]
        pool["instanceGroupUrls"] = [
            f"{COMPUTE}projects/{project}/zones/{zone}/instanceGroupManagers/gke-{pool['name']}-{digest(name)}-grp"
            for zone in pool["locations"]
        ]
        return name, pool

    @staticmethod
    def provision(pool: Json) -> str | None:
        failed = pool["config"]["machineType"] == "stockout"
        pool["status"] = "ERROR" if failed else "RUNNING"
        return "GCE_STOCKOUT: the zone has no machines of this type." if failed else None

    def create_pool(self, cluster_name: str, body: Json) -> Json:
        name, pool = self.new_pool(cluster_name, self.find(self.clusters, cluster_name), body.get("nodePool", {}))
        if name in self.pools:
            raise ApiError("ALREADY_EXISTS", f"Already exists: {name}.")
        operation = self.start("CREATE_NODE_POOL", name, lambda: self.provision(pool))
        self.pools[name], self.sizes[name] = pool, pool["initialNodeCount"]
        return operation

    def update_pool(self, name: str, body: Json) -> Json:
        pool = copy.deepcopy(self.find(self.pools, name))
        config = pool["config"]
        for field, value in body.items():
            if field in ("name", "nodePoolId"):
                continue
            if field in ("labels", "resourceLabels"):
                config[field] = value.get("labels", {})
            elif field in ("tags", "taints"):
                config[field] = value.get(field, [])
            elif field in ("machineType", "diskType", "imageType", "workloadMetadataConfig"):
                config[field] = value
            elif field == "diskSizeGb":  # int64 (a JSON string) here, int32 in NodeConfig
                config[field] = int(value)
            elif field == "nodeVersion":
                pool["version"] = resolve_version(value, DEFAULT_VERSION)
            elif field == "upgradeSettings":
                pool[field] = value
            else:
                raise ApiError("UNIMPLEMENTED", f"UpdateNodePoolRequest.{field} is not modelled.")
        return self.start("UPGRADE_NODES", name, lambda: self.pools.update({name: pool}))

    def set_pool(self, name: str, verb: str, body: Json) -> Json:
        pool = self.find(self.pools, name)
        if verb == "setSize":
            size = int(body.get("nodeCount", 0))
            return self.start("SET_NODE_POOL_SIZE", name, lambda: self.sizes.update({name: size}))
        if verb == "setManagement":
            return self.start(
                "SET_NODE_POOL_MANAGEMENT", name, lambda: pool.update(management=body.get("management", {}))
            )
        if verb == "setAutoscaling":
            return self.start("UPDATE_CLUSTER", name, lambda: pool.update(autoscaling=body.get("autoscaling", {})))
        raise ApiError("UNIMPLEMENTED", f"nodePools.{verb} is not modelled.")

    # Compute: a pool's live size exists only in its instance group managers.

    def list_groups(self, parent: str) -> Json:
        return {
            "kind": "compute#instanceGroupManagerList",
            "items": [
                {
                    "kind": "compute#instanceGroupManager",
                    "name": url.rsplit("/", 1)[1],
                    "selfLink": url,
                    "instanceGroup": url.replace("/instanceGroupManagers/", "/instanceGroups/"),
                    "targetSize": self.sizes[key],
                }
                for key, pool in self.pools.items()
                for url in pool["instanceGroupUrls"]
                if url.startswith(f"{COMPUTE}{parent}/")
            ],
        }

    def get_group(self, parent: str, name: str) -> Json:
        return self.find({group["name"]: group for group in self.list_groups(parent)["items"]}, name)

    @staticmethod
    def default_network(name: str) -> Json:
        return {
            "kind": "compute#network",
            "id": "1",
            "name": "default",
            "selfLink": COMPUTE + name,
            "autoCreateSubnetworks": True,
        }


def inside(parent: str, name: str) -> bool:
    """Whether `name` lies under `parent`, where location "-" means every location."""
    return name.startswith(parent[:-1] if parent.endswith("/-") else parent + "/")


def make_server(port: int, cloud: Cloud, log: TextIO | None) -> ThreadingHTTPServer:
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True  # or each reply on a kept-alive connection waits 40 ms

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):  # providers exit without closing
                super().handle()

        def respond(self) -> None:
            path, _, query_string = self.path.partition("?")
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body: Any = None
            with lock:
                try:
                    if self.command == "CONNECT":
                        raise ApiError("PERMISSION_DENIED", "Nothing is forwarded.")
                    if not self.headers.get("Authorization", "").startswith("Bearer "):
                        raise ApiError("UNAUTHENTICATED", "A bearer token is required.")
                    try:
                        body = json.loads(raw) if raw else None
                        code, reply = 200, cloud.handle(self.command, path, body or {})
                    except (ValueError, TypeError, AttributeError) as error:
                        raise ApiError("INVALID_ARGUMENT", f"Malformed request: {error}") from error
                except ApiError as error:
                    code, reply = error.code, error.body
                payload = json.dumps(reply).encode()
                if log:  # no headers and no clock: nothing secret, nothing that differs by run
                    query = {k: v for k, v in parse_qsl(query_string) if k not in ("alt", "prettyPrint")}
                    entry = {"method": self.command, "path": path, "query": query, "body": body, "status": code}
                    print(json.dumps(entry, sort_keys=True), file=log, flush=True)
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(payload)))
            self.end_headers()
            self.wfile.write(payload)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = respond

        def log_message(self, format: str, *args: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=0, help="0 picks a free port")
    parser.add_argument("--log", type=argparse.FileType("a"), help="append one JSON line per request")
    parser.add_argument("--op-seconds", type=float, default=0, help="how long each operation runs")
    # The default is reserved for documentation, and never routed.
    parser.add_argument("--endpoint", default="192.0.2.1", help="the API server that every cluster has")
    parser.add_argument("--ca-certificate", default="ZmFrZSBDQQ==", help="its authority, in base64")
    args = parser.parse_args()
    server = make_server(args.port, Cloud(args.op_seconds, args.endpoint, args.ca_certificate), args.log)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
