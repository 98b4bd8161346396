"""How tests wait, and how they look for phrases in wrapped text."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

# In seconds.
PATIENCE = 240
T = TypeVar("T")


def until(
    awaited: str | Callable[[], str], probe: Callable[[], T | None], pause: float = 0.1, patience: float = PATIENCE
) -> T:
    deadline = time.monotonic() + float(os.environ.get("TERRANE_TEST_PATIENCE", patience))
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still waiting for {awaited if isinstance(awaited, str) else awaited()}"
        time.sleep(pause)
    return found


def says(text: str, *phrases: str) -> None:
    """Any run of spaces and line breaks matches any other."""
    for phrase in phrases:
        assert re.sub(r"\s+", " ", phrase) in " ".join(text.split()), f"{phrase!r} is not in:\n{text}"
