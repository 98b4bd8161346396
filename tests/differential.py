#!/usr/bin/env python3
"""Runs multi-step cases through an engine and through OpenTofu, and reports where they differ.

A case is a txtar archive. Each numbered folder is laid over the working directory, then planned
and applied. A step with a file `FAILS` must be refused, with that word, and leave the state alone.
After each step, each program must also take over the other's directory and plan what its owner does.
A case may record the order of its operations in `order.log`, which is compared too.

OpenTofu's own side of a case is recorded once, under TERRANE_ORACLE_CACHE (default: .cache/oracle). The same runs
give formats.py the JSON that it compares.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cli import ORACLE, Mismatch, Workdir, brief, expect_same, finish, outline, plan_as, program_path, resource_changes

Step = dict[str, bytes]

CACHE = Path(os.environ.get("TERRANE_ORACLE_CACHE") or Path(__file__).parents[1] / ".cache/oracle")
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
    before = work.state()
    done = work.attempt("init", "-input=false")
    if done.returncode == 0:
        done = work.attempt("plan", "-input=false")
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


def oracle_version() -> str:
    return str(Workdir(ORACLE, Path.cwd()).json("version")["terraform_version"])


def recording(case: Path, version: str) -> Path:
    key = hashlib.sha256(f"{RECORDING_FORMAT} {version} ".encode() + case.read_bytes()).hexdigest()
    path = CACHE / f"{case.stem}-{key[:16]}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=CACHE))
        try:
            record(read_steps(case), partial)
            partial.rename(path)
        except OSError:
            if not path.exists():  # Otherwise another runner finished the same recording first.
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return path


def check_case(case: Path, recorded: Path, engine: Workdir, hand_back: bool) -> None:
    observed = json.loads((recorded / "observed.json").read_text())
    for number, step in enumerate(read_steps(case), 1):
        try:
            lay(step, engine)
            if "FAILS" in step:
                expect_refusal(engine, step["FAILS"].decode().strip())
                continue
            expected, oracle = observed[str(number)], Workdir(ORACLE, recorded / str(number))
            expect_same("plan", expected["plan"], outline(engine.plan()))
            expect_same("apply", expected["applied"], apply(engine))
            expect_same("taking over from tofu", expected["following"], plan_as(engine.program, oracle))
            if hand_back:
                expect_same("tofu taking over", expected["following"], plan_as(ORACLE, engine))
        except Mismatch as error:
            raise Mismatch(f"step {number}: {error}") from error
    if "destroyed" in observed:
        engine.run(*DESTROY)
        expect_same("destroy", observed["destroyed"], effects(engine))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("--jobs", type=int, default=2, help="how many cases run at once")
    parser.add_argument("--quick", action="store_true", help="skip tofu's take-over of the engine's directory")
    parser.add_argument("--record", action="store_true", help="only record tofu's side")
    parser.add_argument("--keep", action="store_true", help="keep the engine's directory when a case fails")
    args = parser.parse_args()
    version = oracle_version()

    def passes(case: Path) -> bool:
        engine = Workdir(args.engine, Path(tempfile.mkdtemp(prefix=f"{case.stem}-")))
        try:
            recorded = recording(case, version)
            if not args.record:
                check_case(case, recorded, engine, hand_back=not args.quick)
        except (Mismatch, subprocess.TimeoutExpired) as error:
            print(f"FAIL {case.stem}: {error}" + (f" (see {engine.path})" if args.keep else ""), flush=True)
            if not args.keep:
                shutil.rmtree(engine.path)
            return False
        shutil.rmtree(engine.path)
        return True

    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(passes, args.cases))
    finish(results.count(True), results.count(False))


if __name__ == "__main__":
    main()
