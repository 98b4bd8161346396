"""Each `.sh` file here is run in an empty directory, and must print the right answer.

That is the case's own `#> ` lines. A case without any is run with OpenTofu too, and that gives the answer. In a case,
$T is the program, and the functions of `tests/support/transcript.sh` are at hand.
"""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT


def parameter(case):
    # Cases with fixed ports take turns, on one worker.
    has_port = re.search(r"^ *serve |127\.0\.0\.1:\d|localhost", case.read_text("utf-8"), re.MULTILINE)
    return pytest.param(case, id=case.stem, marks=[pytest.mark.xdist_group("ports")] if has_port else [])


def transcript(case, work):
    log = work.path.with_suffix(".log")
    print(f"What {Path(work.program).name} printed is in {log}")
    done = subprocess.run(
        [ROOT / "tests/support/transcript.sh", case],
        cwd=work.path,
        env=os.environ | {"T": work.program, "LOG": str(log)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    return done.stdout.decode().replace(str(work.path), "DIR")


@pytest.mark.parametrize("case", [parameter(case) for case in sorted(Path(__file__).parent.glob("*.sh"))])
def test_transcript(case, engine, oracle):
    expected = "".join(re.findall(r"^#> (.*\n)", case.read_bytes().decode(), re.MULTILINE)) or transcript(case, oracle)

    assert expected
    assert transcript(case, engine) == expected
