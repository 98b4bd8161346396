"""Plans, outputs, state and order equal OpenTofu's after each step of a case.

Each program must also take over the other's directory, and plan there what its owner does.
"""

from __future__ import annotations

import json

from tests.support.cases import DESTROY, apply, effects, expect_refusal, lay, read_steps
from tests.support.cli import ORACLE, Workdir, expect_same, outline, plan_as


def test_steps(case, recorded, engine, pytestconfig):
    observed = json.loads((recorded / "observed.json").read_text())
    for number, step in enumerate(read_steps(case), 1):
        print(f"step {number}, in {engine.path}")
        lay(step, engine)
        if "FAILS" in step:
            expect_refusal(engine, step["FAILS"].decode().strip())
            continue
        expected, oracle = observed[str(number)], Workdir(ORACLE, recorded / str(number))
        expect_same("plan", expected["plan"], outline(engine.plan()))
        expect_same("apply", expected["applied"], apply(engine))
        expect_same("taking over from tofu", expected["following"], plan_as(engine.program, oracle))
        if not pytestconfig.option.quick:
            expect_same("tofu taking over", expected["following"], plan_as(ORACLE, engine))
    if "destroyed" in observed:
        engine.run(*DESTROY)
        expect_same("destroy", observed["destroyed"], effects(engine))
