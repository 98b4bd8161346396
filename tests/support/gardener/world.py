"""What one scenario has to itself, and what it shares with the others."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .seed import Seed, Shoot
from .testbed import Project, Testbed

# What a shoot with a router and a network of its own has. The one port is the router's interface.
WHOLE = {"routers": 1, "networks": 1, "subnets": 1, "ports": 1, "security-groups": 1, "security-group-rules": 4}
WHOLE["key-pairs"] = 1
CONFIGURATION, DEPENDENCIES = "ERR_CONFIGURATION_PROBLEM", "ERR_INFRA_DEPENDENCIES"
UNAUTHENTICATED = "ERR_INFRA_UNAUTHENTICATED"
# How a shoot logs in: with a password, or with an application credential by its id or by its name.
FORMS = ("password", "id", "name")


@dataclass
class World:
    """Each seed has an operator for the default class. All but the seeds and the testbed is one scenario's own."""

    seed: Seed
    other_seed: Seed
    testbed: Testbed
    project: Project
    directory: Path
    stack: ExitStack

    def shoot(self, form: str = "password", suffix: str = "") -> Shoot:
        return Shoot(self.seed, self.project, form, suffix)
