"""What an apply makes of the durations that earlier ones have left in the plugin cache."""

from __future__ import annotations

import json
from contextlib import closing

import pytest

from tests.support.cli import Workdir
from tests.support.terminal import Terminal

CREATE = "terraform.io/builtin/terraform terraform_data Create"
GATED = """resource "terraform_data" "gated" {
  provisioner "local-exec" { command = "until [ -e open ]; do sleep 0.1; done" }
}"""


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "plugins/_terrane/durations-v1.json"


@pytest.fixture
def work(terrane, tmp_path, kept):
    kept.parent.mkdir(parents=True)
    (tmp_path / "main.tf").write_text(GATED)
    return Workdir(terrane, tmp_path, {"TF_PLUGIN_CACHE_DIR": str(tmp_path / "plugins")})


def test_a_terminal_shows_the_time_left_and_the_next_run_knows_better(work, kept):
    kept.write_text(json.dumps({CREATE: 600_000, "another type": 5}))

    with closing(Terminal([work.program, "apply", "-auto-approve"], work.path, work.env)) as terminal:
        terminal.expect("About 10m0s left")
        (work.path / "open").touch()
        terminal.expect("Apply complete!")
        assert terminal.process.wait(60) == 0

    now = json.loads(kept.read_text())
    assert (300_000 < now[CREATE] < 600_000, now["another type"]) == (True, 5)


@pytest.mark.parametrize("text", ["", "[1", json.dumps({CREATE: 2**64 - 1})])
def test_a_damaged_file_does_no_harm(work, kept, text):
    kept.write_text(text)
    (work.path / "open").touch()

    assert "1 added" in work.run("apply", "-auto-approve")

    assert json.loads(kept.read_text())[CREATE] < 24 * 3600 * 1000


def test_the_mocks_of_a_test_teach_nothing(work, kept):
    (work.path / "main.tf").write_text('resource "terraform_data" "x" {}')
    (work.path / "main.tftest.hcl").write_text('override_resource { target = terraform_data.x }\nrun "makes" {}')

    assert "1 passed" in work.run("test")

    assert not kept.exists()
