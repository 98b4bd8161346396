"""terrane's JSON equals OpenTofu's, field by field: plans, states, outputs, validation and event streams.

For each step terrane starts from the directory that OpenTofu left after the step before, so both see the same ids.
Destroy and refresh-only plans are compared wherever there is a state and OpenTofu can make one. What is left out of the
comparison is named in `KNOWN`, and in `tests/support/formats.py`.
"""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path

from tests.support.cases import Step, all_json, lay, read_steps
from tests.support.cli import ORACLE, Workdir, differences
from tests.support.formats import comparable, expect_of_destroy

# For some cases, patterns for the places where the JSON differs and that does no harm.
KNOWN = {
    # OpenTofu keeps an object of nulls for a check's data source that cannot be read, and quotes the provider's error.
    "check-blocks|check-data-sources": r"plan[^/]*/(prior_state/values/root_module/resources|checks/.*/message)",
    # Before a destroy the two reach other conditions of variables and outputs, so either may call one unknown.
    "conditions|module-corners|variable-validation": r"plan -destroy/checks/\d/(status|instances)",
    # The hash has a random salt. OpenTofu records the dependencies of an imported object only when it applies.
    "import-then-change": r".*/(bcrypt_hash|depends_on)",
    # In a destroy plan OpenTofu forgets these dependencies.
    "json-syntax": r"plan -destroy/prior_state/.*/depends_on",
    # terrane shows the move that a refresh would store.
    "moved-across-types": r"plan -refresh-only( stream)?/resource_drift.*",
    # In a destroy, terrane forgets what a `removed` block says to forget. OpenTofu destroys it.
    "removed-blocks": (
        r"plan -destroy( stream/(change_summary|planned_change|diagnostic).*|/(resource_changes|planned_values)/.*)"
    ),
    # Only one of the two warns of something that both accept.
    "null-provider-reference|null-provider-with-a-key|override-corners": (
        r"validate/(diagnostics|warning_count)|.* stream/diagnostic "
    ),
}


def is_known(case: str, difference: str) -> bool:
    return any(re.fullmatch(cases, case) and re.match(f"({place}): ", difference) for cases, place in KNOWN.items())


def observe(program: str, before: Path | None, steps: list[Step]) -> dict[str, str]:
    """What `program` prints for the last of `steps`, given the directory from before it."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Workdir(program, Path(scratch, "work"))
        if before:
            Workdir(ORACLE, before).copy_to(work.path)
        for step in steps:
            lay(step, work)
        return all_json(work)


def test_formats(case, recorded, terrane):
    found = []
    before, pending = None, []
    for number, step in enumerate(read_steps(case), 1):
        pending.append(step)
        if "FAILS" in step:
            continue
        theirs = comparable(json.loads((recorded / f"{number}.json").read_text()))
        if "plan -destroy" in theirs:
            expect_of_destroy(theirs)
        ours = comparable(observe(terrane, before, pending))
        for name, part in theirs.items():
            # OpenTofu cannot show a state that Terraform wrote until it has applied.
            if part is not None:
                unknown = (it for it in differences(part, ours.get(name), name) if not is_known(case.stem, it))
                found += (f"step {number}: {difference}" for difference in unknown)
        before, pending = recorded / str(number), []
    assert not found, "\n".join(found)
