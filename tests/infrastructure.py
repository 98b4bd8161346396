#!/usr/bin/env python3
"""Checks `terrane operator --controllers infrastructure` against real Keystone, Neutron and API servers.

The scenarios are in gardener/. They run side by side, each in an OpenStack project of its own, and mostly wait for the
provider. TERRANE_LAB and TF_CLI_CONFIG_FILE must be set as the Makefile sets them.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from cli import finish, program_path
from gardener import kills
from gardener.seed import Operator, Seed
from gardener.testbed import Project, Testbed
from gardener.world import SCENARIOS, World

SIDE_BY_SIDE = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("words", nargs="*", help="run only the scenarios that have one of these in their names")
    parser.add_argument("--kills", type=int, default=10, help="how many creates are killed and then finished")
    parser.add_argument("--seed", type=int, default=0, help="of the first kill")
    parser.add_argument("--keep", action="store_true", help="keep the directory with the logs")
    args = parser.parse_intermixed_args()
    for subject in ("operations", "adoption", "reports", "bad_input"):
        import_module(f"gardener.{subject}")
    seeds = range(args.seed, args.seed + args.kills)
    scenarios = SCENARIOS | {f"kill_{seed}_then_create": kills.then_create(seed) for seed in seeds}
    scenarios |= {f"kill_{seed}_then_delete": kills.then_delete(seed) for seed in seeds[::5]}
    chosen = [name for name in scenarios if not args.words or any(word in name for word in args.words)]

    top = Path(tempfile.mkdtemp(prefix="infra-"))
    with ExitStack() as stack:
        stack.callback(print, f"The logs are in {top}") if args.keep else stack.callback(shutil.rmtree, top)
        with ThreadPoolExecutor() as pool:
            starting = pool.submit(Testbed, stack.enter_context(ExitStack()), top / "openstack")
            seed, other = (Seed(stack, top / name, args.engine) for name in ("seed", "other-seed"))
        testbed = starting.result()
        for each in (seed, other):
            Operator(stack, each, "shoot")
        secrets: list[list[str]] = []

        def passes(number: int, name: str) -> bool:
            began, project, directory = time.monotonic(), Project(testbed, f"p{number}"), top / f"p{number}"
            directory.mkdir()
            secrets.append(project.secrets)
            try:
                with ExitStack() as own:
                    scenarios[name](World(seed, other, testbed, project, directory, own))
            except Exception:
                print(f"FAIL {name} (project {project.name})\n{traceback.format_exc()}", flush=True)
                return False
            print(f"ok {name} ({time.monotonic() - began:.0f} s)", flush=True)
            return True

        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            results = list(pool.map(passes, range(len(chosen)), chosen))
        logs = "".join(log.read_text() for log in top.glob("*/operator-*.log"))
        results.append(bool(logs) and not any(secret in logs for own in secrets for secret in own))
        print("ok" if results[-1] else "FAIL", "no secret is in a log")
    finish(results.count(True), results.count(False))


if __name__ == "__main__":
    main()
