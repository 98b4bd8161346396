"""Prints the README's picture: a real plan of tests/gke/gke.tf, with the google provider and the stand-in for GKE."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import tempfile
from html import escape
from pathlib import Path

from tests.support import ROOT
from tests.support.clouds import gke, through_proxy

PLAN = ["plan", "-var", "node_count=5", "-var", "machine_type=e2-standard-8"]
STYLES = {"1": 'font-weight="bold"', "4": 'text-decoration="underline"'} | {
    code: f'fill="{colour}"'
    for code, colour in {"31": "#ff7b72", "32": "#56d364", "33": "#e3b341", "36": "#56d4dd", "90": "#8b949e"}.items()
}
# In pixels.
COLUMN, ROW, MARGIN = 7.9, 18, 16


def plan(program: Path) -> str:
    with gke() as api, tempfile.TemporaryDirectory() as work:
        env = os.environ | through_proxy(api) | {"TF_VAR_api": api, "CLICOLOR_FORCE": "1"}
        # The lookups at the end of the file would fill a screen.
        resources = (ROOT / "tests/gke/gke.tf").read_text().partition('data "google_container_cluster"')[0]
        Path(work, "gke.tf").write_text(resources)
        subprocess.check_output([program, "apply", "-auto-approve"], cwd=work, env=env)
        return subprocess.check_output([program, *PLAN], cwd=work, env=env, text=True)


def svg(text: str) -> str:
    rows, columns = [], 0
    for number, line in enumerate(text.splitlines(), start=1):
        spans, styles = "", list[str]()
        parts = re.split(r"\x1b\[(\d+)m", line)
        for code, part in zip(["0", *parts[1::2]], parts[::2], strict=True):
            styles = [] if code == "0" else [*styles, STYLES[code]]
            spans += f"<tspan {' '.join(styles)}>{escape(part)}</tspan>" if styles and part else escape(part)
        columns = max(columns, len("".join(parts[::2])))
        rows.append(f'<text x="{MARGIN}" y="{MARGIN + number * ROW - 5}" xml:space="preserve">{spans}</text>')
    size = f'width="{round(columns * COLUMN) + 2 * MARGIN}" height="{len(rows) * ROW + 2 * MARGIN}"'
    font = 'font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13" fill="#e6edf3"'
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', f'<rect {size} rx="8" fill="#0d1117"/>']
    return "\n".join([*head, *rows, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    print(svg(f"\x1b[1m$ terrane {' '.join(PLAN)}\x1b[0m\n{plan(parser.parse_args().program.resolve())}"))


if __name__ == "__main__":
    main()
