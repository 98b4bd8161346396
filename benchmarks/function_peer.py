"""The least that a function written with Crossplane's Python SDK does to select by labels and sort by name.

It is what `function_speed.py` measures terrane beside. It checks nothing, and knows only `Value` matchers.
"""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from crossplane.function import request, resource, response, runtime

from tests.support.function.crossplane import DEFAULT_KEY
from tests.support.services import free_port


class Function:
    def __init__(self, in_place: bool) -> None:
        self.in_place = in_place

    async def RunFunction(self, req: Any, _: object) -> Any:
        rsp = response.to(req)
        selected = rsp.context.get_or_create_struct(DEFAULT_KEY)
        for entry in resource.struct_to_dict(req.input)["spec"]["extraResources"]:
            into, labels = entry["into"], {it["key"]: it["value"] for it in entry["selector"]["matchLabels"]}
            response.require_resources(rsp, into, entry["apiVersion"], entry["kind"], match_labels=labels)
            # The one answer is under the name that terrane would have asked by.
            [answered] = req.required_resources
            if self.in_place:
                objects = [item.resource for item in req.required_resources[answered].items]
                values = selected.get_or_create_list(into).values
                for found in sorted(objects, key=name):
                    values.add().struct_value.CopyFrom(found)
            else:
                selected[into] = sorted(request.get_required_resources(req, answered), key=name)
        return rsp


def name(found: Any) -> str:
    return str(found["metadata"]["name"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--in-place", action="store_true", help="work on the messages, not on the SDK's dicts")
    function = Function(parser.parse_args().in_place)
    address = f"127.0.0.1:{free_port()}"
    print(json.dumps({"message": "listening", "address": address}), file=sys.stderr, flush=True)
    runtime.serve(function, address, creds=None, insecure=True)


if __name__ == "__main__":
    main()
