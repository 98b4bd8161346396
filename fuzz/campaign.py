#!/usr/bin/env python3
"""Runs the fuzz targets side by side, from seeds that are taken from terrane's own tests, and reports their work.

Needs a nightly toolchain, cargo-fuzz and a C++ compiler. The corpus in fuzz/corpus grows from run to run, and an input
that fails is left in fuzz/artifacts.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FUZZ = Path(__file__).resolve().parent
TESTS = FUZZ.parent / "tests"

# The crates have no unsafe code, so a sanitizer would only slow them down.
BUILD = ["cargo", "+nightly", "fuzz", "build", "--sanitizer", "none", "--codegen-units", "16"]


def case_files(suffix: str) -> Iterator[str]:
    for case in sorted(TESTS.glob("cases/*.txtar")):
        parts = re.split(r"^-- (.+) --\n", case.read_text(encoding="utf-8"), flags=re.MULTILINE)
        yield from (text for name, text in zip(parts[1::2], parts[2::2], strict=True) if name.endswith(suffix))


def expressions() -> Iterator[str]:
    for file in sorted(TESTS.glob("expressions/**/*.txt")):
        yield from (line for line in file.read_text(encoding="utf-8").split("\n") if line and line[0] != "#")


def native() -> Iterator[str]:
    yield from case_files(".tf")
    yield (TESTS / "fmt/corners.tf").read_text(encoding="utf-8")
    yield from (f"locals {{\n  a = {text}\n}}\n" for text in expressions())


def templates() -> Iterator[str]:
    yield "%{ for k, v in map ~}\n${k}=${v}%{ if anything }${later}%{ else }${secret}%{ endif }${list[0]}\n%{ endfor }"
    yield from (f"${{{text}}}" for text in expressions())


SEEDS: dict[str, Callable[[], Iterable[str | bytes]]] = {
    "hcl": native,
    "hcl_json": lambda: case_files(".json"),
    "template": templates,
    "field_path": lambda: ["a[0].b", "[a][1][0]", "m['7']", "m[x.y]", "m['']", "a[4294967296]"],
    "msgpack": lambda: [
        b'["list","number"]\n\x93\xcc\xc8\xcb\x3f\xe0\0\0\0\0\0\0\xa30.1',
        b'["map","dynamic"]\n\x82\xa1a\xd4\0\0\xa1b\x92\xc4\x06"bool"\xc0',
        b'["set","string"]\n\x92\xa1a\xc7\x05\x0c\x81\x02\xa2a-',
        b'["object",{"a":["tuple",["bool","number"]]}]\n\x81\xa1a\x92\xc3\xc7\x05\x0c\x81\x03\x92\x01\xc3',
    ],
    "journal": lambda: [file.read_bytes() for file in FUZZ.glob("seeds/*.journal")],
}


def run(target: str, seconds: int) -> bool:
    """Prints one line of figures, and says whether the target ran to the end without a finding."""
    corpus, artifacts = FUZZ / "corpus" / target, FUZZ / "artifacts" / target
    for directory in (corpus, artifacts):
        directory.mkdir(parents=True, exist_ok=True)
    for seed in SEEDS[target]():
        data = seed.encode() if isinstance(seed, str) else seed
        (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)

    # The build has the sanitizer's flags, so cargo puts it in a directory named after the platform.
    program = next(FUZZ.glob(f"target/*/release/{target}"))
    limits = [f"-max_total_time={seconds}", "-max_len=4096", "-timeout=120", "-rss_limit_mb=4096"]
    command = [str(program), *limits, "-print_final_stats=1", f"-artifact_prefix={artifacts}/", str(corpus)]
    log, started = artifacts / "log", time.monotonic()
    with log.open("wb") as output:
        fuzzer = subprocess.Popen(command, stdout=output, stderr=output)
    _, status, usage = os.wait4(fuzzer.pid, 0)
    executions = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace")) or ["0"]
    print(
        f"{target}: {time.monotonic() - started:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU,",
        f"{int(executions[-1]):,} executions,",
        f"FAILED, see {log}" if status else "no finding",
        flush=True,
    )
    return status == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(SEEDS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="how long each target runs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many run at once")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(SEEDS):
        parser.error(f"there is no target {min(unknown)}")
    subprocess.run([*BUILD, "--target-dir", str(FUZZ / "target")], cwd=FUZZ.parent, check=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda target: run(target, options.seconds), options.targets or SEEDS))
    raise SystemExit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
