"""Random expressions come out as in OpenTofu's plan.

That is their value and type, whether they are sensitive, whether they are known yet, or that they fail.
"""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from tests.support.cli import ORACLE, Mismatch, Workdir, brief
from tests.support.random_expressions import distinct_expressions

BATCH = 500


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    texts = distinct_expressions(1 if options.seed is None else options.seed, options.count or BATCH)
    starts = range(0, len(texts), BATCH)
    metafunc.parametrize("batch", [texts[n : n + BATCH] for n in starts], ids=[f"from_{n}" for n in starts])


def plan(program: str, texts: list[str]) -> list[Any]:
    """What comes of each text. A batch that fails as a whole is halved until the text at fault is found."""
    with tempfile.TemporaryDirectory() as scratch:
        work = Workdir(program, Path(scratch))
        described = "[for v in [{}] : {{ json = jsonencode(v), value = [v], sensitive = issensitive(v) }}][0]"
        outputs = (
            f'output "o{n}" {{\n  value = try({described.format(text)}, "fails")\n  sensitive = true\n}}\n'
            for n, text in enumerate(texts)
        )
        (work.path / "main.tf").write_text("".join(outputs), encoding="utf-8")
        try:
            work.run("plan", "-input=false", "-out=saved")
            planned = work.json("show", "saved")["planned_values"]["outputs"]
            return [(planned[f"o{n}"].get("value", "unknown"), planned[f"o{n}"].get("type")) for n in range(len(texts))]
        except Mismatch as error:
            if len(texts) == 1:
                return [(str(error), None)]
    return plan(program, texts[: len(texts) // 2]) + plan(program, texts[len(texts) // 2 :])


def test_random_expressions(terrane, batch, tally):
    wrong = []
    for text, expected, actual in zip(batch, plan(ORACLE, batch), plan(terrane, batch), strict=True):
        outcome = "has a value" if isinstance(expected[0], dict) else expected[0]
        # A text that neither can parse is a mistake of the generator's.
        if expected != actual or outcome not in ("has a value", "fails", "unknown"):
            wrong.append(f"{text}\n  expected {brief(str(expected))}\n  got      {brief(str(actual))}")
        tally(f"random expressions, in OpenTofu: {outcome}")
    assert not wrong, "\n".join(wrong)
