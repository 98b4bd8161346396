"""Reads the examples in the manual."""

from __future__ import annotations

import re

from tests.support import ROOT


def examples(page: str, language: str) -> list[str]:
    """The fenced blocks of a page that are in `language`. There is at least one."""
    found = re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no example in {language}"
    return found
