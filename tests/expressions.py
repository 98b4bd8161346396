#!/usr/bin/env python3
"""Evaluates HCL expressions with an engine and with OpenTofu, and compares values and types.

Usage: expressions.py ENGINE FILE...   (one expression a line; `#` starts a comment line)
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

from cli import ORACLE, Mismatch, Workdir, brief, finish, program_path


def evaluate(program: str, lines: dict[int, str]) -> dict[int, Any]:
    """Each line's result. A batch that fails is halved until the line at fault is found."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Workdir(program, Path(scratch))
        (work.path / "main.tf").write_text(
            "".join(
                f'output "text{n}" {{\n  value = jsonencode({text})\n  sensitive = true\n}}\n'
                f'output "typed{n}" {{\n  value = [{text}]\n  sensitive = true\n}}\n'
                for n, text in lines.items()
            )
        )
        try:
            work.run("apply", "-auto-approve", "-input=false")
            outputs = work.json("output")
            return {n: (outputs[f"text{n}"]["value"], outputs[f"typed{n}"]["type"][1][0]) for n in lines}
        except (Mismatch, KeyError) as error:
            if len(lines) == 1:
                return dict.fromkeys(lines, error)
    items = list(lines.items())
    half = len(items) // 2
    return evaluate(program, dict(items[:half])) | evaluate(program, dict(items[half:]))


def main() -> None:
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    program = program_path(sys.argv[1])
    total = failed = 0
    for file in map(Path, sys.argv[2:]):
        numbered = enumerate(file.read_text(encoding="utf-8").split("\n"), 1)
        lines = {n: text for n, text in numbered if text.strip() and not text.startswith("#")}
        expected, actual = evaluate(ORACLE, lines), evaluate(program, lines)
        total += len(lines)
        for n, text in lines.items():
            if expected[n] != actual[n]:
                failed += 1
                print(f"FAIL {file.name}:{n}: {text}")
                print(f"  expected {brief(str(expected[n]))}\n  got      {brief(str(actual[n]))}", flush=True)
    finish(total - failed, failed)


if __name__ == "__main__":
    main()
