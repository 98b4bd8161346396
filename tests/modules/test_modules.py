"""A module is planned, applied and destroyed by terrane and by OpenTofu, each against a moto of its own.

Every planned value must be equal, and each program must be able to take over the other's state. Each file of `roots/`
calls `./module`. That is `network/`, or a checkout of the public module that the file is written for.
"""

from __future__ import annotations

import json
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.cli import expect_same, outline, plan_as
from tests.support.clouds import moto

HERE = Path(__file__).parent
PUBLIC = sorted(root.stem for root in HERE.glob("roots/*.tf") if root.stem != "network")


@pytest.fixture(params=["network", *(pytest.param(name, marks=pytest.mark.checkout) for name in PUBLIC)])
def root(request, oracle, engine):
    """Fills both directories, and gives the text of the root module."""
    module = HERE / "network" if request.param == "network" else request.getfixturevalue("checkout")
    text = (HERE / f"roots/{request.param}.tf").read_text()
    with ExitStack() as stack:
        for work in (oracle, engine):
            (work.path / "main.tf").write_text(text)
            shutil.copytree(module, work.path / "module", ignore=shutil.ignore_patterns(".git"))
            if 'variable "endpoint"' in text:
                (work.path / "terraform.tfvars.json").write_text(json.dumps({"endpoint": stack.enter_context(moto())}))
        yield text


def test_module(root, oracle, engine):
    plans = oracle.plan(), engine.plan()
    expect_same("plan", *map(outline, plans))
    expect_same("planned values", *({address: c["change"]["after"] for address, c in plan.items()} for plan in plans))
    if "Plan only:" in root:
        return
    for work in (oracle, engine):
        work.run("apply", "-input=false", "saved.plan")
    if not plans[0]:  # With resources, outputs hold generated ids.
        expect_same("outputs", oracle.json("output"), engine.json("output"))
    following = plan_as(oracle.program, oracle)
    expect_same("tofu taking over", following, plan_as(oracle.program, engine))
    expect_same("taking over from tofu", following, plan_as(engine.program, oracle))
    engine.run("destroy", "-auto-approve", "-input=false")
    expect_same("resources after destroy", [], [r for r in engine.state()["resources"] if r["mode"] == "managed"])
