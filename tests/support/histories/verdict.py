"""Compares what two programs made of one step, and knows the differences that the manual lists."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tests.support.cli import differences, marked

from .configuration import DIRECTORIES
from .generator import Step
from .observation import Observation

MOVED_OUT = "Moved resource instances excluded by targeting"
STAYS_UNKNOWN = "Configuration contains unknown value"


@dataclass
class Facts:
    """What is compared."""

    changes: dict[str, Any]
    output_changes: dict[str, Any]
    failed: bool
    objects: dict[str, Any]
    outputs: dict[str, Any]

    @staticmethod
    def of(seen: Observation) -> Facts:
        changes, output_changes = copy.deepcopy((seen.changes, seen.output_changes))
        return Facts(changes, output_changes, bool(seen.apply_errors), seen.objects(), seen.outputs())


class Comparison:
    """Each of its rules takes one listed difference out of `ours`, and only as far as the manual describes it."""

    def __init__(self, step: Step, before: Observation, theirs: Observation, ours: Observation) -> None:
        self.step, self.tofu, self.engine = step, theirs, ours
        self.before, self.theirs, self.ours = Facts.of(before), Facts.of(theirs), Facts.of(ours)
        self.destroys = "-destroy" in step.options
        self.is_partial = any(option.startswith(("-target", "-exclude")) for option in step.options)

    def judge(self) -> tuple[set[str], list[str]]:
        """Gives the rows of the manual that were needed, and the differences that none of them explains."""
        listed, unexplained = self.explain()
        if unexplained and "Unresolved resource instance address changes" in self.tofu.warnings:
            return {"Moving a resource or module onto one that has other instances"}, []
        return listed, unexplained

    def explain(self) -> tuple[set[str], list[str]]:
        if bool(self.tofu.plan_errors) != bool(self.engine.plan_errors):
            row = self.row_for_refusal()
            complaint = f"OpenTofu's plan has the errors {self.tofu.plan_errors}, and ours {self.engine.plan_errors}"
            return ({row}, []) if row else (set(), [complaint])
        rules: dict[str, Callable[[], None]] = {
            "Destroy plans": self.destroy_evaluates_less,
            "The spread of `create_before_destroy`": self.spread_follows_configuration,
            "Recorded dependencies after a move": self.dependencies_follow_moves,
            "A missing instance in a partial run": self.unknown_outputs_stay,
            "Orphans in a module": self.orphans_are_not_dependencies,
            "A module instance that is gone, in a partial run": self.only_what_is_selected_goes,
            "The apply of a partial plan": self.plan_is_applied_as_shown,
            "What goes on after a failure": self.blocks_wait_whole,
        }
        listed = set()
        for row, rule in rules.items():
            unchanged = copy.deepcopy(self.ours)
            rule()
            if self.ours != unchanged:
                listed.add(row)
        unexplained = list(differences(vars(self.theirs), vars(self.ours)))
        return listed, unexplained and [*unexplained, f"errors: {self.tofu.apply_errors} {self.engine.apply_errors}"]

    def row_for_refusal(self) -> str | None:
        if self.tofu.plan_errors == [MOVED_OUT]:
            return "A move in a partial run"
        if self.tofu.plan_errors and all(title.startswith("Cycle: ") for title in self.tofu.plan_errors):
            return "Cycles among recorded dependencies"
        if self.tofu.plan_errors and all(title.startswith("no change found") for title in self.tofu.plan_errors):
            return "`replace_triggered_by` on a resource without instances"
        keeps_one = re.search(r"from = (\S*module\.\w+)\[.*\n *to = \1(\[0\])?\n", "".join(self.step.files.values()))
        if self.tofu.plan_errors == ["Ambiguous move statements"] and keeps_one:
            return "Keeping another instance of a module than the first"
        if self.destroys and self.tofu.plan_errors == ["Moved object still exists"]:
            return "Destroy plans"
        if self.engine.plan_errors == [STAYS_UNKNOWN] and STAYS_UNKNOWN in self.tofu.apply_errors:
            return "A missing instance in a partial run"
        return None

    def common_objects(self) -> list[tuple[str, Any, Any]]:
        theirs = self.theirs.objects
        return [(address, theirs[address], ours) for address, ours in self.ours.objects.items() if address in theirs]

    def destroy_evaluates_less(self) -> None:
        if not self.destroys:
            return
        for change in self.ours.changes.values():
            change["previous_address"] = None
        if not self.is_partial:
            # OpenTofu evaluates the outputs before it deletes them.
            stored = {name: change["before"] for name, change in self.ours.output_changes.items()}
            if stored == self.before.outputs:
                self.ours.output_changes = dict(self.theirs.output_changes)
        if self.ours.outputs == self.before.outputs and (self.is_partial or self.ours.failed):
            self.ours.outputs = dict(self.theirs.outputs)
        for _, theirs, ours in self.common_objects():
            ours.update({name: theirs[name] for name in ("dependencies", "create_before_destroy")})

    def spread_follows_configuration(self) -> None:
        if not any("create_before_destroy" in text for text in self.step.files.values()):
            return
        for _, theirs, ours in self.common_objects():
            if ours["create_before_destroy"]:
                ours["create_before_destroy"] = theirs["create_before_destroy"]
        if self.is_partial:
            for address in self.ours.changes:
                self.excuse_order(address)

    def excuse_order(self, address: str) -> None:
        ours, theirs = self.ours.changes[address], self.theirs.changes.get(address, {})
        if ours["actions"] == ["create", "delete"] and theirs.get("actions") == ["delete", "create"]:
            ours["actions"] = theirs["actions"]
            # Only what is deleted first runs its destroy-time provisioner.
            if self.theirs.failed and f"create {address}" not in self.tofu.begun:
                self.ours.failed = True
                self.take_results_of(Counter([f"create {address}"]))

    def dependencies_follow_moves(self) -> None:
        destinations = set(re.findall(r"to = (?:\S*\.)?\w+\.(b\d+)", "".join(self.step.files.values())))
        for address, ours in self.ours.changes.items():
            if ours["previous_address"]:
                self.excuse_order(address)
        for _, theirs, ours in self.common_objects():
            ours["dependencies"] = [
                block
                for block in ours["dependencies"]
                if block in theirs["dependencies"] or not destinations.intersection(block.split("."))
            ]

    def unknown_outputs_stay(self) -> None:
        leaves_out = self.is_partial or "-refresh-only" in self.step.options
        for name, value in self.theirs.outputs.items():
            has_null = value is None or (isinstance(value, list) and None in value)
            stored = self.before.outputs.get(name)
            if leaves_out and has_null and self.ours.outputs.get(name) in (stored, up_to_null(value, stored)):
                self.ours.outputs[name] = value

    def orphans_are_not_dependencies(self) -> None:
        """To OpenTofu, a reference to a whole module also needs its deposed objects, and those without a block."""
        orphans = [address for address in self.before.objects if self.is_orphan_in_module(address)]
        for _, theirs, ours in self.common_objects():
            if [
                b for b in theirs["dependencies"] if b in ours["dependencies"] or not self.is_orphan_in_module(b)
            ] == ours["dependencies"]:
                ours["dependencies"] = theirs["dependencies"]
        if not self.is_partial or not orphans:
            return
        for name in self.ours.output_changes.keys() ^ self.theirs.output_changes.keys():
            take(self.theirs.output_changes, self.ours.output_changes, name)
            self.take_output(name)
        for address in self.theirs.changes.keys() - self.ours.changes.keys():
            if self.is_orphan_in_module(address):
                self.ours.changes[address] = self.theirs.changes[address]
                self.take_object(address)

    def only_what_is_selected_goes(self) -> None:
        for address in self.theirs.changes.keys() - self.ours.changes.keys():
            if self.is_partial and self.theirs.changes[address]["action_reason"] == "delete_because_no_module":
                self.ours.changes[address] = self.theirs.changes[address]
                self.take_object(address)

    def is_orphan_in_module(self, address: str) -> bool:
        *modules, _ = names = re.findall(r"\bb\d+", address)
        texts = [self.step.files[f"{directory}/main.tf"] for directory in DIRECTORIES]
        is_declared = all(f'"{name}" {{' in text for name, text in zip(names, texts, strict=False))
        return bool(modules) and ("(deposed)" in address or not is_declared)

    def plan_is_applied_as_shown(self) -> None:
        """OpenTofu applies -target and -exclude to its apply once more, by other rules than for the plan."""
        if not self.is_partial or self.theirs.failed or self.ours.failed or self.step.is_refresh:
            return
        planned = operations(self.engine)
        skipped = planned - Counter(self.tofu.begun)
        if skipped and all(kind == "update" for kind, *_ in map(str.split, planned - Counter(self.engine.begun))):
            skipped = Counter(self.engine.begun) - Counter(self.tofu.begun)
            self.take_results_of(skipped)
        for name in self.theirs.outputs.keys() | self.ours.outputs.keys():
            is_stale = self.theirs.outputs.get(name) == self.before.outputs.get(name)
            if self.follows_plan(name, self.ours) and (skipped or is_stale or not self.follows_plan(name, self.theirs)):
                self.take_output(name)

    def follows_plan(self, output: str, facts: Facts) -> bool:
        change = self.engine.output_changes.get(output)
        if change is None:
            return bool(facts.outputs.get(output) == self.before.outputs.get(output))
        return bool(marked(change["after_unknown"]) or facts.outputs.get(output) == change.get("after"))

    def blocks_wait_whole(self) -> None:
        """After a failure OpenTofu goes on with what needs only other instances of the failed block."""
        if not (self.theirs.failed and self.ours.failed):
            return
        self.take_results_of(Counter(self.tofu.begun) - Counter(self.engine.begun))
        for name in self.theirs.outputs.keys() | self.ours.outputs.keys():
            if self.ours.outputs.get(name) == self.before.outputs.get(name) or self.follows_plan(name, self.ours):
                self.take_output(name)

    def take_results_of(self, begun: Counter[str]) -> None:
        instances = {operation.split(" ", 1)[1] for operation in begun}
        for address in self.theirs.objects.keys() | self.ours.objects.keys():
            if address.split(" (")[0] in instances:
                self.take_object(address)

    def take_object(self, address: str) -> None:
        take(self.theirs.objects, self.ours.objects, address)

    def take_output(self, name: str) -> None:
        take(self.theirs.outputs, self.ours.outputs, name)


def up_to_null(value: Any, stored: Any) -> Any:
    """The elements of a list before its first null, unless those are fewer than the stored ones."""
    if not isinstance(value, list):
        return stored
    leading = value[: value.index(None)]
    return leading if leading and len(leading) >= len(stored or []) else stored


def take(theirs: dict[str, Any], ours: dict[str, Any], key: str) -> None:
    ours.pop(key, None)
    if key in theirs:
        ours[key] = theirs[key]


def operations(seen: Observation) -> Counter[str]:
    """What a plan asks for, in the form of `Observation.begun`."""
    return Counter(
        f"{action} {address.split(' (')[0]}"
        for address, change in seen.changes.items()
        for action in change["actions"]
        if action != "no-op"
    )
