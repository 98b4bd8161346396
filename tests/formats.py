#!/usr/bin/env python3
"""Compares an engine's JSON with OpenTofu's, field by field: plans, states, outputs, validation and event streams.

It uses the cases and the recordings of differential.py. For each step the engine starts from the directory that
OpenTofu left after the step before, so both see the same ids. Destroy and refresh-only plans are compared wherever there
is a state and OpenTofu can make one. What is left out of the comparison is named in `comparable` and `comparable_plan`.
"""

from __future__ import annotations

import argparse
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

from cli import ORACLE, Mismatch, Workdir, differences, finish, program_path
from differential import Step, all_json, lay, oracle_version, read_steps, recording


def observe(program: str, before: Path | None, steps: list[Step]) -> dict[str, str]:
    """What `program` prints for the last of `steps`, given the directory from before it."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Workdir(program, Path(scratch, "work"))
        if before:
            Workdir(ORACLE, before).copy_to(work.path)
        for step in steps:
            lay(step, work)
        return all_json(work)


def parse(text: str) -> Any:
    """Fractions are kept as text, so that no digit is lost."""
    return json.loads(text, parse_float=lambda digits: f"<number {Decimal(digits)}>")


def diagnostic(found: dict[str, Any]) -> dict[str, Any]:
    """terrane words its own details, and chooses its own span within the line."""
    place = found.get("range", {"filename": None, "start": {"line": None}})
    return {
        "summary": found["summary"],
        "severity": found["severity"],
        "at": [place["filename"], place["start"]["line"]],
    }


def stream(text: str) -> dict[str, Any]:
    """The messages by type and resource, as independent objects may come in any order."""
    messages: dict[str, list[Any]] = {}
    for message in map(parse, text.splitlines()):
        del message["@timestamp"]
        about = message.get("hook") or message.get("change") or {}
        if message["type"] == "version":
            del message["@message"]
            message.pop("terrane", None)
        elif message["type"] == "diagnostic":
            message["diagnostic"] = diagnostic(message["diagnostic"])
        elif message["type"] == "apply_complete":  # It holds a duration, and a new object's id.
            message["@message"] = re.sub(r"after \w+|(?<=id=).*", "", message["@message"])
            about.update(elapsed_seconds=type(about["elapsed_seconds"]).__name__, id_value="id_value" in about)
        elif message["type"] == "planned_change" and about["action"] == "open":
            continue
        messages.setdefault(f"{message['type']} {about.get('resource', {}).get('addr', '')}", []).append(message)
    for kind, group in messages.items():
        if not kind.startswith("provision_progress"):  # An instance's deposed objects are independent too.
            group.sort(key=lambda message: json.dumps(message, sort_keys=True))
    return messages


def without_ephemeral(module: dict[str, Any]) -> dict[str, Any]:
    parts = {
        "resources": [resource for resource in module.get("resources", []) if resource["mode"] != "ephemeral"],
        # OpenTofu sorts only the first level.
        "child_modules": sorted(map(without_ephemeral, module.get("child_modules", [])), key=lambda m: m["address"]),
    }
    return {name: part for name, part in (module | parts).items() if part}


def modules(module: dict[str, Any]) -> list[dict[str, Any]]:
    return [module, *(below for child in module.get("child_modules", []) for below in modules(child))]


def comparable_plan(plan: dict[str, Any]) -> dict[str, Any]:
    # terrane does not work out which drift bears on the plan.
    plan.pop("relevant_attributes", None)
    # Nothing ephemeral is in terrane's saved plans.
    plan["planned_values"]["root_module"] = without_ephemeral(plan["planned_values"]["root_module"])
    plan["resource_changes"] = [change for change in plan.get("resource_changes", []) if change["mode"] != "ephemeral"]
    declared = plan["configuration"]["root_module"].get("variables", {})
    plan["variables"] = {k: v for k, v in plan.get("variables", {}).items() if not declared[k].get("ephemeral")}
    # In the planned values of a replacement, OpenTofu forgets what the schema calls sensitive. The same marks are
    # compared in the change.
    replaced = {change["address"] for change in plan["resource_changes"] if len(change["change"]["actions"]) == 2}
    for module in modules(plan["planned_values"]["root_module"]):
        for resource in module.get("resources", []):
            if resource["address"] in replaced:
                del resource["sensitive_values"]
    for change in plan["resource_changes"]:  # OpenTofu's order is that of a hash set.
        change["change"].get("replace_paths", []).sort(key=str)
    return plan


def comparable(printed: dict[str, str]) -> dict[str, Any]:
    """Leaves out times, and the differences that are known."""
    times = [parse(text)["timestamp"] for name, text in printed.items() if re.fullmatch(r"plan( -\S+)?", name)]
    found: dict[str, Any] = {}
    for name, text in printed.items():
        text = re.sub("|".join(times), "<plan time>", text)
        if name == "apply stream":
            # terrane has one notice for a provisioner's hidden output, and does not repeat the plan's warnings.
            text = text.replace("due to ephemeral value", "due to sensitive value")
            text = re.sub(r".*Warning: (Value for undeclared variable|Redundant empty provider block).*\n", "", text)
        if name.endswith("stream"):
            found[name] = stream(text)
        else:
            found[name] = comparable_plan(parse(text)) if name.startswith("plan") else parse(text)
    found["validate"]["diagnostics"] = list(map(diagnostic, found["validate"]["diagnostics"]))
    return found


def check_case(case: Path, recorded: Path, program: str) -> list[str]:
    found: list[str] = []
    before, pending = None, []
    for number, step in enumerate(read_steps(case), 1):
        pending.append(step)
        if "FAILS" in step:
            continue
        theirs = comparable(json.loads((recorded / f"{number}.json").read_text()))
        ours = comparable(observe(program, before, pending))
        for name, part in theirs.items():
            # OpenTofu cannot show a state that Terraform wrote until it has applied.
            if part is not None:
                found += (f"step {number}: {difference}" for difference in differences(part, ours.get(name), name))
        before, pending = recorded / str(number), []
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=2, help="how many cases run at once")
    args = parser.parse_args()
    version = oracle_version()

    def passes(case: Path) -> bool:
        try:
            found = check_case(case, recording(case, version), args.engine)
        except Mismatch as error:
            found = [str(error)]
        print("".join(f"FAIL {case.stem}: {difference}\n" for difference in found), end="", flush=True)
        return not found

    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(passes, args.cases))
    finish(results.count(True), results.count(False))


if __name__ == "__main__":
    main()
