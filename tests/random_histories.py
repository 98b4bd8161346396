#!/usr/bin/env python3
"""Plays seeded random histories through an engine and through OpenTofu, and compares plans, states and outputs.

A history is a configuration and three rounds of edits: to values, `count`, `for_each`, modules, dependencies and names,
with moves and failing provisioners. After each comes a plan and its apply, which may destroy, refresh, or have
-target, -exclude or -replace. Any difference fails, but for those in histories/verdict.py, each of which must be a row
of docs/compatibility.md. After one of those the engine goes on from OpenTofu's state.

OpenTofu's side is recorded once, under TERRANE_ORACLE_CACHE.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

from cli import ORACLE, Workdir, finish, program_path
from differential import CACHE, oracle_version
from histories.generator import Step, history
from histories.observation import Observation, observe
from histories.verdict import Comparison

MANUAL = Path(__file__).parents[1] / "docs/compatibility.md"
# Part of each recording's name: raise it when what is recorded changes.
RECORDING_FORMAT = 1


def recorded(steps: list[Step], version: str) -> list[Observation]:
    key = hashlib.sha256(json.dumps([RECORDING_FORMAT, version, list(map(asdict, steps))]).encode()).hexdigest()
    path = CACHE / "histories" / f"{key[:16]}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            observed = [asdict(observe(Workdir(ORACLE, Path(scratch)), step)) for step in steps]
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as partial:
            json.dump(observed, partial)
        Path(partial.name).rename(path)
    return [Observation(**fields) for fields in json.loads(path.read_text())]


def play(seed: int, program: str, version: str, keep: bool) -> tuple[bool, list[str]]:
    """Gives whether the history passed, and how each of its steps came out."""
    steps, before = history(seed), Observation()
    outcomes: list[str] = []
    work = Workdir(program, Path(tempfile.mkdtemp(prefix=f"history-{seed}-")))
    for number, (step, theirs) in enumerate(zip(steps, recorded(steps, version), strict=True), 1):
        listed, unexplained = Comparison(step, before, theirs, observe(work, step)).judge()
        if unexplained:
            lines = [f"FAIL seed {seed}, step {number}, {step}:", *unexplained[:6]]
            if keep:
                (work.path / "before.tfstate").write_text(before.state)
                lines.append(f"see {work.path}")
            else:
                shutil.rmtree(work.path)
            print("\n  ".join(lines), flush=True)
            return False, outcomes
        if listed:
            (work.path / "terraform.tfstate").write_text(theirs.state)
        outcomes += sorted(listed) or ["equal"]
        before = theirs
    shutil.rmtree(work.path)
    return True, outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("--count", type=int, default=25, help="how many histories")
    parser.add_argument("--seed", type=int, default=1, help="that of the first history")
    parser.add_argument("--jobs", type=int, default=2, help="how many histories run at once")
    parser.add_argument("--keep", action="store_true", help="keep the engine's directory when a history fails")
    args = parser.parse_args()
    version, seeds = oracle_version(), range(args.seed, args.seed + args.count)

    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda seed: play(seed, args.engine, version, args.keep), seeds))
    outcomes = Counter(outcome for _, steps in results for outcome in steps)
    for outcome, steps in outcomes.most_common():
        print(f"{steps:6} steps: {outcome}")
    if unlisted := [row for row in outcomes if row != "equal" and f"| {row} | Differs |" not in MANUAL.read_text()]:
        raise SystemExit(f"{MANUAL.name} does not list: {'; '.join(unlisted)}")
    passed = sum(passed for passed, _ in results)
    finish(passed, len(results) - passed)


if __name__ == "__main__":
    main()
