"""`fmt` gives OpenTofu's bytes.

Every `.tf` and `.tfvars` file of FOLDERS is used, also those inside `.txtar` cases: as it is, and twice more with its
spacing disturbed at random. Files that OpenTofu cannot parse must be left alone by both.
"""

from __future__ import annotations

import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support import ROOT
from tests.support.cases import read_steps
from tests.support.cli import ORACLE, Workdir

FOLDERS = ("cases", "fmt", "modules")
SUFFIXES = (".tf", ".tfvars")


def sources(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.suffix in SUFFIXES and path.is_file():
            yield str(path.relative_to(folder)), path.read_bytes()
        elif path.suffix == ".txtar":
            for number, step in enumerate(read_steps(path), 1):
                yield from (
                    (f"{path.stem}/{number}/{name}", text) for name, text in step.items() if name.endswith(SUFFIXES)
                )


def disturb(text: bytes, rng: random.Random) -> bytes:
    def blanks(least: int) -> bytes:
        return bytes(rng.choices(b"   \t", k=rng.randint(least, 3)))

    text = re.sub(rb" +", lambda _: blanks(1), text)
    return re.sub(rb"[ \t]*([][(),])[ \t]*", lambda found: blanks(0) + found[1] + blanks(0), text)


def formatted(program: str, texts: list[bytes]) -> list[bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{number}.tf") for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text)
        Workdir(program, Path(scratch)).attempt("fmt")
        return [file.read_bytes() for file in files]


ORIGINALS = dict(found for folder in FOLDERS for found in sources(ROOT / "tests" / folder))
VARIANTS = ("plain", "disturbed", "disturbed again")


@pytest.fixture(scope="module")
def results(terrane):
    """What OpenTofu and terrane make of each variant of each file. Each program is started once."""
    rng, texts = random.Random(1), {}
    for name, plain in ORIGINALS.items():
        for variant in VARIANTS:
            texts[name, variant] = plain if variant == "plain" else disturb(plain, rng)
    given = list(texts.values())
    expected, actual = formatted(ORACLE, given), formatted(terrane, given)
    assert expected != given, "OpenTofu changed no file, so there is nothing to compare"
    return dict(zip(texts, zip(expected, actual, strict=True), strict=True))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ORIGINALS)
def test_fmt(results, name, variant):
    expected, actual = results[name, variant]
    assert actual.splitlines(keepends=True) == expected.splitlines(keepends=True)
