#!/usr/bin/env python3
"""Formats files with an engine and with OpenTofu, and compares the bytes.

Every `.tf` and `.tfvars` file below the given folders is used, also those inside `.txtar` cases: as it is, and twice
more with its spacing disturbed at random. Files that OpenTofu cannot parse must be left alone by both.
"""

from __future__ import annotations

import argparse
import difflib
import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cli import ORACLE, Workdir, finish, program_path
from differential import read_steps

SUFFIXES = (".tf", ".tfvars")


def sources(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.suffix in SUFFIXES and path.is_file():
            yield str(path), path.read_bytes()
        elif path.suffix == ".txtar":
            for number, step in enumerate(read_steps(path), 1):
                yield from ((f"{path}:{number}/{name}", text) for name, text in step.items() if name.endswith(SUFFIXES))


def disturb(text: bytes, rng: random.Random) -> bytes:
    def blanks(least: int) -> bytes:
        return bytes(rng.choices(b"   \t", k=rng.randint(least, 3)))

    text = re.sub(rb" +", lambda _: blanks(1), text)
    return re.sub(rb"[ \t]*([][(),])[ \t]*", lambda found: blanks(0) + found[1] + blanks(0), text)


def formatted(program: str, texts: list[bytes]) -> list[bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.tf") for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text)
        Workdir(program, Path(scratch)).attempt("fmt")
        return [file.read_bytes() for file in files]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=program_path)
    parser.add_argument("folders", nargs="+", type=Path)
    args = parser.parse_args()
    rng = random.Random(1)
    originals = [found for folder in args.folders for found in sources(folder)]
    inputs = [(name, text) for name, plain in originals for text in (plain, disturb(plain, rng), disturb(plain, rng))]
    texts = [text for _, text in inputs]
    expected, actual = formatted(ORACLE, texts), formatted(args.engine, texts)
    if expected == texts:
        raise SystemExit("OpenTofu changed no file, so there is nothing to compare")
    wrong = [(name, a, b) for (name, _), a, b in zip(inputs, expected, actual, strict=True) if a != b]
    for name, a, b in wrong[:10]:
        lines = difflib.diff_bytes(difflib.unified_diff, a.splitlines(True), b.splitlines(True), n=0)
        print(f"FAIL {name}", *list(lines)[2:8], sep="\n  ")
    finish(len(inputs) - len(wrong), len(wrong))


if __name__ == "__main__":
    main()
