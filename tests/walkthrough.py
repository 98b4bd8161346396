#!/usr/bin/env python3
"""Follows the manual: runs its first steps with an empty cache, and checks its other commands, its Rust and its links.

Its Configurations are scenarios of `vela/`, and its Composition step is a check of `function_server.py`.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from expectations import same, says
from manual import ROOT, examples

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "tests/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def shell(script: str, directory: Path) -> str:
    done = subprocess.run(
        ["sh", "-ec", script], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def commands(program: str) -> Iterator[list[str]]:
    """The arguments of each call of `program` in a shell example."""
    scripts = (text for page in PAGES for kind, text in FENCED.findall(page.read_text("utf-8")) if kind == "sh")
    for line in "".join(scripts).replace("\\\n", " ").splitlines():
        if (words := shlex.split(line, comments=True))[:1] == [program]:
            yield words[1:]


def a_module_is_planned_applied_and_destroyed(work: Path) -> None:
    shutil.copy(ROOT / "examples/quickstart/main.tf", work)
    says(shell(examples("docs/terraform.md", "sh")[0], work), "9 added", "out/ca.pem", '+ "dev.test"', "9 destroyed")


def a_spec_is_planned_applied_and_destroyed(work: Path) -> None:
    (work / "spec.yaml").write_text(examples("docs/specs.md", "yaml")[0])
    says(shell(examples("docs/specs.md", "sh")[0], work), "2 to add", "2 added", "2 destroyed")


def every_command_has_the_options_that_it_is_given(work: Path) -> None:
    calls = list(commands("terrane"))
    assert calls
    for words in calls:
        says(shell(shlex.join(["terrane", *words, "-help"]), work), "Usage: terrane")


def every_installation_of_the_chart_renders(_: Path) -> None:
    calls = [words[1:] for words in commands("helm") if words[0] == "install"]
    assert calls
    for words in calls:
        says(shell(shlex.join(["helm", "template", *words]), ROOT), "REGISTRY/terrane:")


def every_rust_example_is_compiled(_: Path) -> None:
    sources = [ROOT / "examples/gke/tests/it/manual.rs", ROOT / "crates/terrane-hcl/src/functions/strings.rs"]
    compiled = "".join("".join(source.read_text("utf-8") for source in sources).split())
    found = [text for page in PAGES for kind, text in FENCED.findall(page.read_text("utf-8")) if kind == "rust"]
    assert found
    same([text for text in found if "".join(text.split()) not in compiled], [])


def every_link_and_path_leads_somewhere(_: Path) -> None:
    def anchors(page: Path) -> list[str]:
        titles = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

    broken = []
    for page in PAGES:
        text = FENCED.sub("", page.read_text("utf-8"))
        for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
        paths = re.findall(r"`((?:charts|crates|examples|scripts|tests)/[\w./-]+)`", text)
        broken += [f"{page.name}: {path}" for path in paths if not (ROOT / path).exists()]
    same(broken, [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    os.environ["PATH"] = f"{parser.parse_args().program.resolve().parent}{os.pathsep}{os.environ['PATH']}"
    for check in (
        a_module_is_planned_applied_and_destroyed,
        a_spec_is_planned_applied_and_destroyed,
        every_command_has_the_options_that_it_is_given,
        every_installation_of_the_chart_renders,
        every_rust_example_is_compiled,
        every_link_and_path_leads_somewhere,
    ):
        with tempfile.TemporaryDirectory() as work:
            os.environ["TERRANE_CACHE_DIR"] = f"{work}/.cache"
            check(Path(work))
        print("ok:", check.__name__.replace("_", " "), flush=True)


if __name__ == "__main__":
    main()
