"""Reads the cases, and records OpenTofu's side of each.

A case is a txtar archive. Each numbered folder is a step, which is laid over the working directory, then planned and
applied. A step with a file `FAILS` must be refused, with that word, and leave the state alone. A case may record the
order of its operations in `order.log`, which is compared too.
"""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from tests.support import ROOT
from tests.support.cli import (
    ORACLE,
    RECORDINGS,
    Mismatch,
    Workdir,
    brief,
    expect_same,
    outline,
    plan_as,
    resource_changes,
)

Step = dict[str, bytes]

CASES = sorted(ROOT.glob("tests/cases/*.txtar"))
# Part of each recording's key: raise it when what is recorded changes.
RECORDING_FORMAT = 2
DESTROY = ("destroy", "-auto-approve", "-input=false")


def read_steps(case: Path) -> list[Step]:
    parts = re.split(rb"^-- (\d+)/(.+?) --\n", case.read_bytes(), flags=re.MULTILINE)[1:]
    steps: dict[int, Step] = {}
    for number, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        steps.setdefault(int(number), {})[name.decode()] = body
    if not steps:
        raise Mismatch("the case has no steps")
    return [steps[number] for number in sorted(steps)]


def lay(step: Step, work: Workdir) -> None:
    for name, body in step.items():
        if name != "FAILS":
            (work.path / name).parent.mkdir(parents=True, exist_ok=True)
            (work.path / name).write_bytes(body)


def expect_refusal(work: Workdir, word: str) -> None:
    """The plan is one to save, as terrane would otherwise show a first round where OpenTofu refuses."""
    before = work.state()
    done = work.attempt("init", "-input=false")
    if done.returncode == 0:
        done = work.attempt("plan", "-input=false", f"-out={work.path.parent / 'refused.plan'}")
    if done.returncode != 1:
        raise Mismatch(f"{work.program} exited {done.returncode} where it should refuse with 1")
    if word.lower() not in " ".join(done.stderr.lower().split()):
        raise Mismatch(f"{work.program}'s refusal does not say {word!r}: {brief(done.stderr)}")
    expect_same("state after a refusal", before, work.state())


def effects(work: Workdir) -> dict[str, Any]:
    """What the state says of each instance, less its generated values, and the order of operations so far."""
    log = work.path / "order.log"
    instances = {
        f"{r.get('module', '')} {r['type']}.{r['name']} {i.get('index_key')!r}": {
            "status": i.get("status"),
            "dependencies": sorted(i.get("dependencies", [])),
            "create_before_destroy": i.get("create_before_destroy", False),
        }
        for r in work.state().get("resources", [])
        for i in r["instances"]
        if r["mode"] == "managed"
    }
    return {"state": instances, "order.log": log.read_text().splitlines() if log.exists() else []}


def apply(work: Workdir) -> dict[str, Any]:
    work.run("apply", "-input=false", "saved.plan")
    return {"outputs": work.json("output"), **effects(work)}


def all_json(work: Workdir) -> dict[str, str]:
    """Plans and applies, and gives every kind of JSON that the program prints on the way."""
    work.run("init", "-input=false")
    log = work.path / "order.log"
    order = log.read_bytes() if log.exists() else None
    printed = {"validate": work.attempt("validate", "-json").stdout}
    if work.state():
        printed |= {"state": work.attempt("show", "-json").stdout or "null", "output": work.run("output", "-json")}
        for mode in ("-destroy", "-refresh-only"):
            if (planned := work.attempt("plan", "-json", "-out=saved.plan", mode)).returncode == 0:
                printed[f"plan {mode} stream"] = planned.stdout
                printed[f"plan {mode}"] = work.run("show", "-json", "saved.plan")
    # Those plans are no part of the case, and a data source may have logged them.
    if order is None:
        log.unlink(missing_ok=True)
    else:
        log.write_bytes(order)
    printed["plan stream"] = work.run("plan", "-json", "-out=saved.plan")
    printed["plan"] = work.run("show", "-json", "saved.plan")
    printed["apply stream"] = work.run("apply", "-json", "saved.plan")
    return printed


def record(steps: list[Step], into: Path) -> None:
    """Writes what the oracle does to `observed.json`, its JSON of step N to `N.json`, and its
    directory after that step to the folder N.
    """
    observed: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as scratch:
        oracle = Workdir(ORACLE, Path(scratch))
        for number, step in enumerate(steps, 1):
            lay(step, oracle)
            if "FAILS" in step:
                expect_refusal(oracle, step["FAILS"].decode().strip())
                continue
            printed = all_json(oracle)
            (into / f"{number}.json").write_text(json.dumps(printed))
            plan = outline(resource_changes(json.loads(printed["plan"])))
            applied = {"outputs": oracle.json("output"), **effects(oracle)}
            observed[str(number)] = {"plan": plan, "applied": applied, "following": plan_as(ORACLE, oracle)}
            oracle.copy_to(into / str(number))
        if oracle.attempt(*DESTROY).returncode == 0:
            observed["destroyed"] = effects(oracle)
    (into / "observed.json").write_text(json.dumps(observed))


def recording(case: Path, version: str) -> Path:
    key = hashlib.sha256(f"{RECORDING_FORMAT} {version} ".encode() + case.read_bytes()).hexdigest()
    path = RECORDINGS / f"{case.stem}-{key[:16]}"
    if not path.exists():
        RECORDINGS.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=RECORDINGS))
        try:
            record(read_steps(case), partial)
            partial.rename(path)
        except OSError:
            if not path.exists():  # Otherwise another worker finished the same recording first.
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return path
