"""Starts the servers of `scripts/services.sh`, on loopback."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT

SCRIPT = ROOT / "scripts/services.sh"


@dataclass
class Service:
    """A server that is up."""

    home: Path
    # The variables that a program needs to use it.
    env: dict[str, str]
    # A file for a module, with its `backend` or `encryption` block, a module call or locals.
    settings: str


def program(name: str) -> str:
    """The path of a program that comes with the servers, such as `psql`."""
    return str(Path(os.environ["TERRANE_LAB"], "services/bin", name))


def free_port() -> int:
    """A loopback port that no other test is given."""
    return int(subprocess.check_output([ROOT / "scripts/free-port"]))


@contextmanager
def service(name: str, directory: Path) -> Iterator[Service]:
    """Gives an empty server. It stops every server of `directory` afterwards."""
    # One that does not start cleans up after itself, and the others stay.
    subprocess.run([SCRIPT, "up", name, directory], check=True, stdout=subprocess.DEVNULL)
    try:
        home = directory / name
        exports = [word for word in shlex.split((home / "env").read_text()) if word != "export"]
        yield Service(home, dict(export.split("=", 1) for export in exports), (home / "lab.tf").read_text())
    finally:
        subprocess.run([SCRIPT, "down", directory], check=True)
