"""Follows the manual: runs its first steps with an empty cache, and checks its other commands, its Rust and its links.

Its Configurations are scenarios of `tests/vela`, and its Composition step is a test of `tests/function`.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.expectations import says
from tests.support.manual import examples

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "tests/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def as_a_new_user(terrane, tmp_path, monkeypatch):
    """terrane is on PATH, under that name, and its cache is empty."""
    (programs := tmp_path / ".bin").mkdir()
    (programs / "terrane").symlink_to(terrane)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.setenv("TERRANE_CACHE_DIR", str(tmp_path / ".cache"))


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
            yield list(takewhile(lambda word: word not in ("|", "||", "&&"), words[1:]))


def test_a_module_is_planned_applied_and_destroyed(tmp_path):
    shutil.copy(ROOT / "examples/quickstart/main.tf", tmp_path)
    says(
        shell(examples("docs/terraform.md", "sh")[0], tmp_path), "9 added", "out/ca.pem", '+ "dev.test"', "9 destroyed"
    )


def test_a_spec_is_planned_applied_and_destroyed(tmp_path):
    says(follow("docs/specs.md", "yaml", tmp_path / "spec.yaml"), "2 to add", "2 added", "2 destroyed")


def follow(page: str, language: str, file: Path) -> str:
    """Saves a page's first example as `file`, and runs its first commands beside that."""
    file.write_text(examples(page, language)[0])
    return shell(examples(page, "sh")[0], file.parent)


def test_a_provider_is_installed_and_locked(tmp_path):
    printed = follow("docs/installation.md", "hcl", tmp_path / "main.tf")
    says(printed, "1 to add", "hashicorp/random] ~> 3.9", "successfully initialized")
    says((tmp_path / ".terraform.lock.hcl").read_text(), 'version     = "3.9.0"')


def test_one_apply_goes_through_two_rounds(tmp_path):
    printed = follow("docs/rounds.md", "hcl", tmp_path / "main.tf")
    says(printed, *examples("docs/rounds.md", "text"), '"shard-1.txt"', "3 destroyed")


def test_a_state_is_encrypted(tmp_path):
    says(follow("docs/encryption.md", "hcl", tmp_path / "main.tf"), "\nencrypted_data\n", "for our eyes only")


def test_a_killed_apply_is_recovered(tmp_path):
    printed = follow("docs/state.md", "hcl", tmp_path / "main.tf")
    says(printed, "killed\nterraform_data.network\nterraform_data.server\n", "server is tainted", "1 to add")


def test_states_are_kept_in_a_cluster(tmp_path, kubeconfig, monkeypatch):
    for name in ("KUBECONFIG", "KUBE_CONFIG_PATH"):
        monkeypatch.setenv(name, str(kubeconfig))
    says(follow("docs/backends.md", "hcl", tmp_path / "main.tf"), "tfstate-default-shop", "tfstate-staging-shop")


def test_kubernetes_objects_are_applied_set_back_and_destroyed(tmp_path, kubeconfig, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    printed = follow("docs/kubernetes.md", "yaml", tmp_path / "spec.yaml")
    says(printed, "2 added", '"edited" -> "hello"', "2 destroyed")


def test_every_command_has_the_options_that_it_is_given(tmp_path):
    calls = list(commands("terrane"))
    assert calls
    for words in calls:
        says(shell(shlex.join(["terrane", *words, "-help"]), tmp_path), "Usage: terrane")


def test_every_installation_of_the_chart_renders():
    calls = [words[1:] for words in commands("helm") if words[0] == "install"]
    assert calls
    for words in calls:
        says(shell(shlex.join(["helm", "template", *words]), ROOT), "REGISTRY/terrane:")


def test_every_rust_example_is_compiled():
    sources = [ROOT / "examples/gke/tests/it/manual.rs", ROOT / "crates/terrane-hcl/src/functions/strings.rs"]
    compiled = "".join("".join(source.read_text("utf-8") for source in sources).split())
    found = [text for page in PAGES for kind, text in FENCED.findall(page.read_text("utf-8")) if kind == "rust"]
    assert found
    assert [text for text in found if "".join(text.split()) not in compiled] == []


def test_every_link_and_path_leads_somewhere():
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
        paths = re.findall(r"`((?:benchmarks|charts|crates|examples|scripts|tests)/[\w./-]+)`", text)
        broken += [f"{page.name}: {path}" for path in paths if not (ROOT / path).exists()]
    assert broken == []
