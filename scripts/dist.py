#!/usr/bin/env python3
"""Packs a built terrane with its completions, man page and licences, laid out as a prefix such as ~/.local is.

Prints the archive's path.
"""

from __future__ import annotations

import argparse
import json
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMPLETIONS = {
    "bash": "share/bash-completion/completions/terrane",
    "fish": "share/fish/vendor_completions.d/terrane.fish",
    "zsh": "share/zsh/site-functions/_terrane",
}
NOTICE = re.compile(r"licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def third_party_notices() -> str:
    """The licence files of the crates that are linked in. Crates that have the same text share it."""
    tree = output("cargo", "tree", "--locked", "--package=terrane", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    host = output("rustc", "--print=host-tuple").strip()
    metadata = output("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={host}")
    users = defaultdict(list)
    for package in json.loads(metadata)["packages"]:
        if package["source"] and (name := f"{package['name']} v{package['version']}") in linked:
            files = sorted(Path(package["manifest_path"]).parent.iterdir())
            texts = [it.read_text("utf-8", "replace") for it in files if it.is_file() and NOTICE.match(it.name)]
            for text in texts or [f"Its package has no licence file, and declares {package['license']}."]:
                users[text.strip()].append(name)
    return "".join(f"{'=' * 79}\n{', '.join(names)}\n\n{text}\n\n" for text, names in users.items())


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    entry.mode = 0o755 if entry.mode & 0o100 else 0o644
    return entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    program = args.program.resolve()
    version = output("cargo", "pkgid", "--package=terrane").strip().rpartition("#")[2]
    name = f"terrane-{version}-{platform.system().lower()}-{platform.machine()}"

    texts = {path: output(program, "completions", shell) for shell, path in COMPLETIONS.items()}
    texts["share/man/man1/terrane.1"] = (ROOT / "docs/reference/terrane.1").read_text("utf-8")
    texts["share/doc/terrane/LICENSE"] = (ROOT / "LICENSE").read_text("utf-8")
    texts["share/doc/terrane/THIRD-PARTY-NOTICES"] = third_party_notices()

    args.directory.mkdir(parents=True, exist_ok=True)
    archive = args.directory / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as staging, tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        for path, text in texts.items():
            Path(staging, path).parent.mkdir(parents=True, exist_ok=True)
            Path(staging, path).write_text(text, "utf-8")
        Path(staging, "bin").mkdir()
        shutil.copy(program, Path(staging, "bin/terrane"))
        tar.add(staging, name, filter=anonymous)
    print(archive)


if __name__ == "__main__":
    main()
