"""In seeded random histories, plans, states and outputs equal OpenTofu's.

A history is a configuration and three rounds of edits: to values, `count`, `for_each`, modules, dependencies and names,
with moves and failing provisioners. After each comes a plan and its apply, which may destroy, refresh, or have
-target, -exclude or -replace. Any difference fails, but for those in `tests/support/histories/verdict.py`, each of
which must be a row of docs/compatibility.md. After one of those terrane goes on from OpenTofu's state.
"""

from __future__ import annotations

import pytest

from tests.support import ROOT
from tests.support.histories.generator import history
from tests.support.histories.observation import Observation, observe, recorded
from tests.support.histories.verdict import Comparison

MANUAL = (ROOT / "docs/compatibility.md").read_text("utf-8")


@pytest.mark.seeds(first=1, count=25)
def test_history(seed, engine, oracle_version, tally):
    steps, before = history(seed), Observation()
    for number, (step, theirs) in enumerate(zip(steps, recorded(steps, oracle_version), strict=True), 1):
        print(f"step {number}, in {engine.path}: {step}")
        (engine.path / "before.tfstate").write_text(before.state)

        listed, unexplained = Comparison(step, before, theirs, observe(engine, step)).judge()

        assert not unexplained, "\n".join(unexplained[:6])
        assert [row for row in listed if f"| {row} | Differs |" not in MANUAL] == [], "the manual does not list these"
        if listed:
            (engine.path / "terraform.tfstate").write_text(theirs.state)
        for outcome in listed or ["equal"]:
            tally(f"steps: {outcome}")
        before = theirs
