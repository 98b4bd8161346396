"""Takes a step of a history with one program, and notes what came of it."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tests.support.cli import ORACLE, RECORDINGS, Workdir

from .generator import Step

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Part of each recording's name: raise it when what is recorded changes.
RECORDING_FORMAT = 1


@dataclass
class Observation:
    """Objects are known by their addresses. Ids, and the keys of deposed objects, are left out: they are random."""

    # The titles of the errors.
    plan_errors: list[str] = field(default_factory=list)
    apply_errors: list[str] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)
    output_changes: dict[str, Any] = field(default_factory=dict)
    # What the apply began, as `ACTION ADDRESS`.
    begun: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The state file afterwards, as it is.
    state: str = ""

    def objects(self) -> dict[str, Any]:
        found = []
        for resource in without_ids(self.state or "{}").get("resources", []):
            for it in resource["instances"]:
                key = f"[{json.dumps(it['index_key'])}]" if "index_key" in it else ""
                address = f"{resource.get('module', '')}.{resource['type']}.{resource['name']}{key}".lstrip(".")
                facts = {name: it.get(name) for name in ("attributes", "status", "create_before_destroy")}
                found.append((address, "deposed" in it, facts | {"dependencies": sorted(it.get("dependencies", []))}))
        return by_address(found)

    def outputs(self) -> dict[str, Any]:
        return {name: it["value"] for name, it in json.loads(self.state or "{}").get("outputs", {}).items()}


def without_ids(text: str) -> Any:
    return json.loads(UUID.sub("<id>", text))


def by_address(entries: list[tuple[str, bool, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for address, is_deposed, entry in sorted(entries, key=lambda it: json.dumps(it, sort_keys=True)):
        name = address + " (deposed)" * is_deposed
        while name in found:
            name += " (deposed)"
        found[name] = entry
    return found


def run(work: Workdir, seen: Observation, *args: str) -> list[str]:
    """Runs a command with -json, and gives the titles of its errors."""
    done = work.attempt(args[0], "-json", *args[1:])
    errors: list[str] = []
    for message in map(json.loads, done.stdout.splitlines()):
        if message["type"] == "diagnostic":
            (errors if message["@level"] == "error" else seen.warnings).append(message["diagnostic"]["summary"])
        elif message["type"] == "apply_start":
            seen.begun.append(f"{message['hook']['action']} {message['hook']['resource']['addr']}")
    if done.returncode != 0 and not errors:
        errors.append(f"exit status {done.returncode}: {done.stderr[:300]}")
    return sorted(set(errors))


def observe(work: Workdir, step: Step) -> Observation:
    for name, text in step.files.items():
        (work.path / name).parent.mkdir(parents=True, exist_ok=True)
        (work.path / name).write_text(text)
    seen = Observation()
    if step.is_refresh:
        seen.plan_errors = run(work, seen, "refresh", *step.options)
    else:
        seen.plan_errors = run(work, seen, "plan", "-out=saved.plan", *step.options)
    if not step.is_refresh and not seen.plan_errors:
        plan = without_ids(work.run("show", "-json", "saved.plan"))
        seen.output_changes = plan.get("output_changes", {})
        seen.changes = by_address(
            [
                (
                    it["address"],
                    "deposed" in it,
                    it["change"] | {k: it.get(k) for k in ("action_reason", "previous_address")},
                )
                for it in plan.get("resource_changes", [])
            ]
        )
        seen.apply_errors = run(work, seen, "apply", "saved.plan")
    state = work.path / "terraform.tfstate"
    seen.state = state.read_text() if state.exists() else ""
    return seen


def recorded(steps: list[Step], version: str) -> list[Observation]:
    """OpenTofu's side of a history, which is recorded once."""
    key = hashlib.sha256(json.dumps([RECORDING_FORMAT, version, list(map(asdict, steps))]).encode()).hexdigest()
    path = RECORDINGS / "histories" / f"{key[:16]}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            observed = [asdict(observe(Workdir(ORACLE, Path(scratch)), step)) for step in steps]
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
            json.dump(observed, partial)
        Path(partial.name).rename(path)
    return [Observation(**fields) for fields in json.loads(path.read_text())]
