"""Times how long after a ConfigMap is labelled a Configuration that selects it shows the new resource's output.

The operator runs the module in-process, on a real API server. The time includes the request that sets the label.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.figures import Table
from tests.support.cli import program_path
from tests.support.expectations import until
from tests.support.vela.cluster import cluster
from tests.support.vela.extra_resources import EACH, PICKED, allow, pick, picked
from tests.support.vela.world import World

ROUNDS, GOAL = 10, 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    with (
        tempfile.TemporaryDirectory() as top,
        cluster(parser.parse_args().engine, Path(top)) as shared,
        (world := World(shared, "speed", "in-process")).stack,
    ):
        world.operator()
        allow(world, "configmaps")
        world.create("configmaps/first", PICKED, data={"value": "x"})
        it = world.configure("teams", hcl=EACH, extraResources=[picked(world)])
        it.shows(values="x")

        def seconds(number: int) -> float:
            world.create(f"configmaps/m{number}", data={"value": "x"})
            began, expected = time.perf_counter(), {"values": {"value": "x" + ",x" * number}}
            pick(world, f"configmaps/m{number}")
            until("the new resource", lambda: it.status["apply"].get("outputs") == expected, pause=0.02)
            return time.perf_counter() - began

        times = [seconds(number) for number in range(1, ROUNDS + 1)]
    table = Table("extra", "Measure", "Median", "Longest")
    cells = f"From a new label to the new output, {ROUNDS} times", f"{median(times):.2f} s", f"{max(times):.2f} s"
    table.check(*cells, goal=f"{GOAL:.0f} s", met=max(times) <= GOAL)
    table.finish()


if __name__ == "__main__":
    main()
