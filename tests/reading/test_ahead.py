"""A plan reads objects ahead of the graph, and is the same plan, of the same objects, with the same errors."""

from __future__ import annotations

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.cli import RECORDINGS, expect_same, pending, resource_changes
from tests.support.parameters import ids, layers, parameter
from tests.support.stand_ins.parameter_store import READ, Hold


def test_the_last_layer_is_asked_for_before_the_first_is_answered(engine, store, create):
    create(layers(4, 2))
    store.hold = Hold(until=lambda: set(store.names(READ)) == store.values.keys())
    engine.run("plan", "-detailed-exitcode")
    assert store.hold.was_met, "some reads waited for the answers to others"
    assert sorted(store.names(READ)) == sorted(store.values)


def test_the_plan_is_that_of_one_read_at_a_time(engine, store, create):
    def plan(*options):
        engine.run("plan", "-out=saved.plan", *options)
        return engine.json("show", "saved.plan") | {"timestamp": None}

    create(layers(5, 3))
    expect_same("plan", plan("-parallelism=1"), plan())
    # The provider's first read turns null tags into empty ones, which counts as drift.
    engine.run("apply", "-refresh-only", "-auto-approve")

    store.values["/3/0"] = "changed by hand"
    del store.values["/2/1"]
    found = plan()
    expect_same("plan with drift", plan("-parallelism=1"), found)
    assert {it["address"]: it["change"]["actions"] for it in found["resource_drift"]} == {
        "aws_ssm_parameter.layer2[1]": ["delete"],
        "aws_ssm_parameter.layer3[0]": ["update"],
    }
    assert pending(resource_changes(found)) == {
        "aws_ssm_parameter.layer2[1]": ["create"],
        "aws_ssm_parameter.layer3[0]": ["update"],
        "aws_ssm_parameter.layer3[1]": ["update"],
    }


def test_a_lasting_error_is_reported_once_and_none_for_what_needs_the_object(engine, store, create):
    create(layers(3, 15))
    store.denied, store.delay = {"/1/7", "/2/7"}, 0.02
    printed = engine.refusal("plan")
    assert printed.count("Error: ") == 1, printed
    assert "reading SSM Parameter (/1/7)" in printed
    assert "Access is denied" in printed


KEPT = (
    parameter("base")
    + parameter("middle", ids("base"))
    + parameter("top", ids("middle"))
    + parameter("aside")
    + 'data "aws_ssm_parameter" "given" { name = "/given" }\n'
)
BEFORE = KEPT + layers(1, 3) + parameter("old") + parameter("forgotten") + parameter("dropped", ids("base"))
AFTER = (
    KEPT
    + layers(1, 2)
    + parameter("old").replace('"old"', '"new"')
    + """
moved {
  from = aws_ssm_parameter.old
  to   = aws_ssm_parameter.new
}

removed {
  from = aws_ssm_parameter.forgotten
  lifecycle { destroy = false }
}
"""
)
SELECTIONS = {
    "removed_and_moved": [],
    # Both ends of a move must be among the targets.
    "target": [f"-target=aws_ssm_parameter.{name}" for name in ("middle", "layer0[1]", "old", "new")],
    "exclude": ["-exclude=aws_ssm_parameter.middle", "-exclude=aws_ssm_parameter.dropped"],
    "destroy": ["-destroy"],
    "no_refresh": ["-refresh=false"],
}


@pytest.mark.parametrize("options", SELECTIONS.values(), ids=SELECTIONS)
def test_the_objects_read_are_those_that_opentofu_reads(engine, oracle, oracle_version, store, create, write, options):
    def read_by(work):
        store.calls.clear()
        work.run("plan", *options)
        return sorted(set(store.names(READ)))

    store.values["/given"] = "by another team"
    create(BEFORE)
    write(AFTER)
    key = hashlib.sha256(json.dumps([oracle_version, BEFORE, AFTER, options]).encode()).hexdigest()
    recording = RECORDINGS / "reading" / f"{key[:16]}.json"
    if not recording.exists():
        shutil.copytree(engine.path, oracle.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".terraform*"))
        oracle.run("init")
        observed = read_by(oracle)
        recording.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=recording.parent, delete=False) as partial:
            json.dump(observed, partial)
        Path(partial.name).rename(recording)
    expected = json.loads(recording.read_text())
    if "-destroy" in options:  # OpenTofu makes an ordinary plan first, and so reads a data source that nothing needs.
        expected.remove("/given")
    assert read_by(engine) == expected
