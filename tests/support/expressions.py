"""Evaluates many expressions in few runs, and says of each what its value is or why it is refused."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.cli import Workdir, brief


@dataclass
class Value:
    json: str
    type: Any


@dataclass
class Refusal:
    """The title of the first error."""

    title: str


@dataclass
class Crash:
    """The program failed without a diagnostic."""

    report: str


Outcome = Value | Refusal | Crash


def evaluate(program: str, lines: dict[int, str]) -> dict[int, Outcome]:
    """Each line has a file of its own, so that a diagnostic names its line and an open bracket spoils no other."""
    if not lines:
        return {}
    with tempfile.TemporaryDirectory() as scratch:
        work = Workdir(program, Path(scratch))
        for n, text in lines.items():
            (work.path / f"{n}.tf").write_text(
                f'output "text{n}" {{\n  value = jsonencode({text})\n  sensitive = true\n}}\n'
                f'output "typed{n}" {{\n  value = [{text}]\n  sensitive = true\n}}\n',
                encoding="utf-8",
            )
        done = work.attempt("apply", "-json", "-auto-approve", "-input=false")
        if done.returncode == 0:
            outputs = work.json("output")
            return {n: Value(outputs[f"text{n}"]["value"], outputs[f"typed{n}"]["type"][1][0]) for n in lines}

    # Only a newline ends a message: a string in one may hold other line separators.
    messages = map(json.loads, done.stdout.split("\n")[:-1] if done.returncode == 1 else [])
    errors = [it["diagnostic"] for it in messages if it["type"] == "diagnostic" and it["@level"] == "error"]
    refused: dict[int, Outcome] = {}
    for n in lines:
        own = [error for error in errors if error.get("range", {}).get("filename") == f"{n}.tf"]
        if own:
            refused[n] = Refusal(min(own, key=lambda error: error["range"]["start"]["byte"])["summary"])
    if refused:
        return refused | evaluate(program, {n: text for n, text in lines.items() if n not in refused})
    if len(lines) == 1:
        crash = Crash(f"exit status {done.returncode}: {brief(done.stderr)}")
        return dict.fromkeys(lines, Refusal(errors[0]["summary"]) if errors else crash)
    # Nothing says which line is at fault, so halve them.
    items, half = list(lines.items()), len(lines) // 2
    return evaluate(program, dict(items[:half])) | evaluate(program, dict(items[half:]))
