"""Each line of the `.txt` files here has OpenTofu's value and type, or is refused under OpenTofu's title.

A line that starts with `#` is a comment.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import pytest

from tests.support.cli import ORACLE
from tests.support.expressions import Crash, Refusal, evaluate

# Both programs refuse these, and terrane under this other title.
OTHER_TITLES = {
    "[for v in [1] : v if null]": "Invalid 'for' condition",
    'textdecodebase64("!", "UTF-8")': "Error in function call",
    'fileexists(".")': "Invalid function argument",
}


def expressions(file):
    numbered = enumerate(file.read_text(encoding="utf-8").split("\n"), 1)
    return {n: text for n, text in numbered if text.strip() and not text.startswith("#")}


@cache
def outcomes(program, file):
    """A file is evaluated once, as a whole."""
    return evaluate(program, expressions(file))


LINES = [
    pytest.param(file, line, id=f"{file.name}:{line}")
    for file in sorted(Path(__file__).parent.glob("*.txt"))
    for line in expressions(file)
]


@pytest.mark.parametrize(("file", "line"), LINES)
def test_expression(terrane, file, line, tally):
    print(text := expressions(file)[line])
    expected, actual = outcomes(ORACLE, file)[line], outcomes(terrane, file)[line]

    assert not isinstance(expected, Crash)
    assert actual == (Refusal(OTHER_TITLES[text]) if text in OTHER_TITLES else expected)
    if file.name == "wrong.txt":
        assert isinstance(expected, Refusal), "OpenTofu accepts this"
    tally("listed expressions are refused" if isinstance(expected, Refusal) else "listed expressions have a value")
