"""Plays the part of five versions of Crossplane against a running function, with Crossplane's Python SDK.

A case is an object with these members:
  name        unique label
  origin      "upstream" (function-extra-resources does the same on Crossplane 2)
              or "ours" (a deliberate difference; see docs/crossplane.md)
  spec        the Input's spec
  objects     what the cluster holds; matches are delivered in this order
  composite   optional: the observed composite resource
  desired     optional: the desired composite left by earlier steps
  context     optional: the context left by earlier steps
  bootstrap   optional: {name: [object id]} present before the first call (2.x only)
  earlier     optional: the members that differed at the last good reconcile, whose
              selectors Crossplane's main branch answers in the first call
  crossplane  optional: the versions the case applies to
  expect      {"fatal": "text the message must contain"}, or
              {"selected": {into: [object id]}, "key": optional context key};
              "selected": null means the context must come back unchanged.
              Either may add "requirements": {into: selector in protobuf JSON}.
An object id is Kind/name or Kind/namespace/name.
"""

import difflib
import json
import pathlib
from typing import Any, NamedTuple

import grpc
from crossplane.function.proto.v1 import run_function_pb2 as v1
from crossplane.function.proto.v1beta1 import run_function_pb2 as v1beta1
from google.protobuf import empty_pb2, json_format, unknown_fields

from tests.support.cli import Mismatch

Json = dict[str, Any]

DEFAULT_KEY = "apiextensions.crossplane.io/extra-resources"
DEFAULT_COMPOSITE = {"apiVersion": "example.org/v1", "kind": "XApp", "metadata": {"name": "app"}}
MAX_CALLS = 6


class Version(NamedTuple):
    proto: Any
    v2: bool  # knows required_resources and namespaces
    capabilities: bool
    # Seeds the first call, and stops after it if that had the answers to its requirements.
    seeds: bool = False


VERSIONS = {
    "1.15": Version(v1beta1, v2=False, capabilities=False),
    "1.20": Version(v1, v2=False, capabilities=False),
    "2.0": Version(v1, v2=True, capabilities=False),
    "2.2": Version(v1, v2=True, capabilities=True),
    "main": Version(v1, v2=True, capabilities=True, seeds=True),
}


def object_id(obj: Json) -> str:
    meta = obj["metadata"]
    return "/".join(p for p in (obj["kind"], meta.get("namespace"), meta["name"]) if p)


def fetch(selector: Any, objects: list[Json], version: Version) -> list[Json]:
    """Answer one requirement. A kind is namespaced if its objects have a namespace."""
    namespace = selector.namespace if version.v2 else ""
    match = selector.WhichOneof("match")
    if match is None:
        raise Mismatch("a requirement has neither match_name nor match_labels")
    found = []
    for obj in objects:
        if (obj["apiVersion"], obj["kind"]) != (selector.api_version, selector.kind):
            continue
        meta = obj["metadata"]
        if meta.get("namespace"):
            if match == "match_name" and not namespace:
                raise Mismatch(f"a namespaced {selector.kind} was requested by name without a namespace")
            if namespace and meta["namespace"] != namespace:
                continue
        if match == "match_name":
            wanted = meta["name"] == selector.match_name
        else:
            labels = meta.get("labels", {})
            wanted = all(labels.get(k) == v for k, v in selector.match_labels.labels.items())
        if wanted:
            found.append(obj)
    return found


def deliver(answers: Any, name: str, objects: list[Json]) -> None:
    entry = answers[name]  # creates the key: "not found" is an entry without items
    entry.Clear()
    for obj in objects:
        entry.items.add().resource.update(obj)


def raw_fields(data: bytes, number: int) -> list[bytes]:
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
    return [f.data for f in fields if f.field_number == number]


def first_request(case: Json, version: Version) -> Any:
    req = version.proto.RunFunctionRequest()
    req.meta.tag = "tag-" + case["name"]
    if version.capabilities:
        req.meta.capabilities.extend(c for c in version.proto.Capability.values() if c)
    req.observed.composite.resource.update(case.get("composite", DEFAULT_COMPOSITE))
    req.desired.composite.resource.update(case.get("desired", {"status": {"earlierStep": True}}))
    req.desired.composite.connection_details["token"] = b"\x00\xff"
    req.desired.resources["bucket"].resource.update({"kind": "Bucket", "spec": {"n": 1.5, "x": None}})
    req.desired.resources["bucket"].ready = version.proto.READY_TRUE
    req.input.update({"apiVersion": "extra-resources.fn.crossplane.io/v1beta1", "kind": "Input", "spec": case["spec"]})
    if "context" in case:
        req.context.update(case["context"])
    return req


def fatal_messages(rsp: Any) -> list[str]:
    return [r.message for r in rsp.results if r.severity == v1.SEVERITY_FATAL]


def converse(
    channel: grpc.Channel, case: Json, version: Version, by_id: dict[str, Json], remembered: Json | None = None
) -> Any:
    """Call until the requirements repeat or a result is fatal; return the last response.

    `remembered` are the selectors of the last good reconcile, by their names.
    """
    service = version.proto.DESCRIPTOR.services_by_name["FunctionRunnerService"]
    call = channel.unary_unary(f"/{service.full_name}/RunFunction")
    req = first_request(case, version)
    previous: Any = None
    previous_raw = None
    for number in range(MAX_CALLS):
        req.ClearField("required_resources")
        req.ClearField("extra_resources")
        for name, selector in (remembered or {}).items():
            deliver(req.required_resources, name, fetch(selector, case["objects"], version))
        if version.v2:
            for name, ids in case.get("bootstrap", {}).items():
                deliver(req.required_resources, name, [by_id[i] for i in ids])
        if previous is not None:
            for name, selector in previous.extra_resources.items():
                deliver(req.extra_resources, name, fetch(selector, case["objects"], version))
            for name, selector in previous.resources.items() if version.v2 else ():
                deliver(req.required_resources, name, fetch(selector, case["objects"], version))

        raw = call(req.SerializeToString(), timeout=30)
        rsp = version.proto.RunFunctionResponse.FromString(raw)
        if rsp.meta.tag != req.meta.tag:
            raise Mismatch(f"meta.tag is {rsp.meta.tag!r}, not the request's")
        if rsp.meta.ttl.ToNanoseconds() != 60 * 10**9:
            raise Mismatch(f"meta.ttl is {rsp.meta.ttl.ToJsonString()}, not 60s")
        if rsp.desired != req.desired:
            raise Mismatch("the desired state of earlier steps was not passed through")
        if fatal_messages(rsp):
            return rsp

        current = rsp.requirements if rsp.HasField("requirements") else None
        current_raw = raw_fields(b"".join(raw_fields(raw, 5)), 2)
        if current == previous:
            # Crossplane 1 holds `resources` as unknown bytes and compares those too.
            if not version.v2 and current is not None and current_raw != previous_raw:
                raise Mismatch("equal requirements were encoded in a different order")
            return rsp
        if version.seeds and number == 0 and has_all_answers(req, rsp, case["objects"], version):
            return rsp
        previous, previous_raw = current, current_raw
        req.ClearField("context")
        if rsp.HasField("context"):
            req.context.CopyFrom(rsp.context)
    raise Mismatch(f"the requirements did not settle in {MAX_CALLS} calls")


def has_all_answers(req: Any, rsp: Any, objects: list[Json], version: Version) -> bool:
    """Whether a second call would be given just what `req` has."""
    following = version.proto.RunFunctionRequest()
    following.CopyFrom(req)
    for name, selector in rsp.requirements.resources.items():
        deliver(following.required_resources, name, fetch(selector, objects, version))
    return bool(following == req) and not rsp.requirements.extra_resources


def render(value: Any) -> str:
    """Canonical text. Every number is a double on the wire, but true is not 1."""
    return json.dumps(json.loads(json.dumps(value), parse_int=float), indent=1, sort_keys=True)


def compare(what: str, want: Any, got: Any) -> None:
    want, got = render(want), render(got)
    if want != got:
        diff = difflib.unified_diff(want.splitlines(), got.splitlines(), "expected", "got", lineterm="")
        raise Mismatch("\n      ".join([f"wrong {what}", *list(diff)[:30]]))


def check(channel: grpc.Channel, case: Json, version: Version) -> None:
    by_id = {object_id(o): o for o in case["objects"]}
    expect = case["expect"]
    remembered = {}
    if version.seeds:
        last = converse(channel, case | case.get("earlier", {}), version, by_id)
        if "earlier" in case and fatal_messages(last):
            raise Mismatch(f"the earlier reconcile was not a good one: {fatal_messages(last)}")
        remembered = {} if fatal_messages(last) else dict(last.requirements.resources)
    rsp = converse(channel, case, version, by_id, remembered)
    fatal = fatal_messages(rsp)
    context = dict(case.get("context", {}))
    if "fatal" in expect:
        if not any(expect["fatal"] in m for m in fatal):
            raise Mismatch(f"expected a fatal result containing {expect['fatal']!r}, got {fatal or 'none'}")
    elif fatal:
        raise Mismatch(f"unexpected fatal result: {fatal[0]}")
    elif expect["selected"] is not None:
        context[expect.get("key", DEFAULT_KEY)] = {
            into: [by_id[i] for i in ids] for into, ids in expect["selected"].items()
        }
    compare("context", context, json_format.MessageToDict(rsp.context))
    if "requirements" in expect:
        asked = dict(rsp.requirements.extra_resources)
        if asked and version.capabilities:
            raise Mismatch("the older field of the requirements is filled, so everything would be fetched twice")
        if version.v2:
            asked.update(rsp.requirements.resources)
        # A requirement is named by its entry's `into`, a dash and a digest.
        by_into = {name.rpartition("-")[0]: json_format.MessageToDict(selector) for name, selector in asked.items()}
        compare("requirements", expect["requirements"], by_into)


def connect(address: str, tls_dir: pathlib.Path | None = None) -> grpc.Channel:
    options: list[tuple[str, Any]] = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    if address.startswith("unix:"):
        # As Go's gRPC does. This one would send the percent-encoded path, which the server's HTTP/2 library refuses.
        options.append(("grpc.default_authority", "localhost"))
    if not tls_dir:
        return grpc.insecure_channel(address, options)
    ca, key, crt = ((tls_dir / n).read_bytes() for n in ("ca.crt", "tls.key", "tls.crt"))
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(ca, key, crt), options)
