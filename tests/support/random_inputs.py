"""Writes seeded inputs for the functions that read or write a format."""

from __future__ import annotations

import base64
import json
import random
import string
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from tests.support import ROOT

INPUTS = ROOT / "tests/expressions/inputs.json"
WINDOW = 32 << 10

YAML_SCALARS = [
    *("a", "b", "key", "two words", "é", "s3:", "a:b", "a#b", "http://x/?q", "-", "-x", "?x", ":x", "<<", "=", ""),
    *("yes", "No", "~", "null", "1", "1.10", "0123", "0x1F", "-0x1", "0o7", "0b1", "1_0", ".5", "1e3", ".nan"),
    *("2020-01-02", "2020-1-2 3:4:5", "2020-01-02T03:04:05+01:00", "aGk=", "'it''s'", "''", "'1'", '"<<"', '"n"'),
    *('"a\\tb\\u00e9"', '"a\\\n  b"', '"a \n\n b"', "'a\n b'", '"\\\'"', '"\\/"', "a\n     b", "*x", "*y"),
]
YAML_PROPERTIES = ["&x ", "&y ", "&x !!str ", "!!str ", "!!int ", "!!float ", "!!null ", "!!bool ", "!!map ", "!!seq "]
YAML_NOISE = [
    *" \t\n\n\n-?:,[]{}#&*!|>'\"%@\\",
    *("  ", ": ", "- ", "? ", " #c", "\r\n", "\r", "\u2028", "\x85", "\n\t", "\n ", "\n---", "\n...", "&x ", "!!str "),
]


class Amount(NamedTuple):
    # Multiplies the number of random inputs.
    scale: int
    # Adds each character and each pair of bytes, in each encoding of several bytes.
    every_character: bool


def yaml_flow(rng: random.Random, depth: int) -> str:
    properties = rng.choice(YAML_PROPERTIES) if rng.random() < 0.12 else ""
    if depth == 0 or rng.random() < 0.65:
        return properties + rng.choice(YAML_SCALARS)
    brackets = rng.choice(["[]", "{}"])
    entries = [yaml_flow(rng, depth - 1) for _ in range(rng.randrange(4))]
    if brackets == "{}" or rng.random() < 0.2:
        entries = [yaml_flow(rng, 0) + rng.choice([": ", ": ", ":", " : "]) + entry for entry in entries]
    return properties + brackets[0] + rng.choice([", ", ",", ",\n", ",\n\t", " ,\n    "]).join(entries) + brackets[1]


def yaml_block(rng: random.Random, depth: int, indent: int) -> str:
    """What follows a colon or a dash at the column `indent`."""
    kind = rng.choice(["flow", "flow", "text", *(["map", "map", "list"] if depth else [])])
    if kind == "flow":
        return " " + yaml_flow(rng, 2) + rng.choice(["\n", "\n", "\n", " # note\n", "\n\n"])
    margin = " " * (indent + rng.choice([1, 2, 2, 4]))
    if kind == "text":
        lines = [rng.choice(["", "", " "]) + rng.choice(YAML_SCALARS) for _ in range(rng.randrange(4))]
        header = rng.choice("|>") + rng.choice(["", "", "-", "-", "+", "2", "1-"])
        return f" {header}\n" + "".join(f"{margin}{line}\n" for line in lines)
    if kind == "list" and rng.random() < 0.4:
        margin = " " * indent
    text = ""
    for _ in range(rng.randint(1, 3)):
        key = rng.choice("abcd") if rng.random() < 0.7 else yaml_flow(rng, 0)
        start = "-" if kind == "list" else rng.choice([f"{key}:"] * 9 + [f"? {key}\n{margin}:"])
        text += margin + start + yaml_block(rng, depth - 1, len(margin))
    return rng.choice(["\n", "\n", "\n", " &x\n"]) + text


def yaml_texts(rng: random.Random, amount: Amount) -> Iterator[str]:
    """Documents that are mostly valid, some with a few typing mistakes."""
    yield from json.loads(INPUTS.read_text(encoding="utf-8"))["yaml"]
    yield from ("k" * length + ": 1" for length in (1024, 1025))
    for _ in range(3000 * amount.scale):
        text = rng.choice(["k:", "k:", "-", "x: &x {p: 1}\ny: &y 2\nk:", "---", ""]) + yaml_block(rng, 3, 0)
        if rng.random() < 0.3:
            text = text.replace("-\n ", "-").rstrip("\n")
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", rng.choice(YAML_NOISE)]) + text[at + rng.randrange(2) :]
        yield text


def is_settled(point: int) -> bool:
    """Whether every version of Unicode normalizes this character alike, as both programs do to each string."""
    return point >= 0xF0000 or unicodedata.ucd_3_2_0.category(chr(point)) not in ("Cn", "Cs")


def gzip_piece(rng: random.Random, before: str, length: int) -> str:
    match rng.randrange(7):
        case 0:  # Even enough in its bytes to be stored, if it is short.
            limits = [0x80, 0x80, 0x800, 0x10000, 0x110000]
            points = (rng.randrange(rng.choice(limits)) for _ in range(length))
            return "".join(chr(point) for point in points if is_settled(point))
        case 1:  # Long chains of candidates.
            return "".join(rng.choices("abcd"[: rng.randint(1, 4)], k=length))
        case 2:  # So uneven that the codes reach their greatest length.
            return "".join(rng.choices(string.printable[:24], [1.7**n for n in range(24)], k=length))
        case 3:
            words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(1, 9))) for _ in range(300)]
            return " ".join(rng.choices(words, k=length // 6))
        case 4:  # Repeats from the distances at which the choices change.
            distance = rng.choice([4096, WINDOW - 262, WINDOW, WINDOW]) + rng.randint(-2, 2)
            return before[-distance:][:length]
        case 5:
            starts = (rng.randrange(len(before) + 1) for _ in range(length // 50))
            return "".join(before[start : start + rng.choice([3, 4, 5, 15, 16, 127, 128, 259])] for start in starts)
        case _:
            return "".join(rng.choices(string.printable, k=length))


def gzip_texts(rng: random.Random, amount: Amount) -> Iterator[str]:
    yield from ("a" * length for length in [*range(9), 258, 259, 260, 2 * WINDOW, 2 * WINDOW + 1, 5_000_000])
    yield from ("".join(map(chr, range(start, start + count))) for start in (0, 0x4E00) for count in (30, 64, 128))
    yield from (
        "".join(chr(rng.randrange(0xA000, 0xA480)) + chr(rng.randrange(0xF0000, 0x110000)) for _ in range(count))
        for count in range(1, 20)
    )
    for _ in range(amount.scale):
        lengths = [rng.randrange(limit) for limit in [40] * 40 + [600] * 60 + [9000] * 20 + [300_000] * 12]
        lengths += [edge + rng.randint(-3, 3) for edge in (WINDOW // 2, 2 * WINDOW - 262, 2 * WINDOW, 3 * WINDOW)]
        for length in lengths:
            text = ""
            while len(text) < length:
                text += gzip_piece(rng, text, rng.randint(1, min(length, 40_000)))
            yield text.encode()[:length].decode(errors="ignore")


def encodings() -> dict[str, list[str]]:
    found: dict[str, list[str]] = json.loads(INPUTS.read_text(encoding="utf-8"))["encodings"]
    return found


def texts_to_encode(rng: random.Random, amount: Amount) -> Iterator[list[str]]:
    known = encodings()
    yield from (["a", name] for name in known["other names"])
    alphabets = ["a~\n\\é€¥", "éßğŁ¤░^[¬", "привет", "αשع", "a日本語ｱ~", "中文€\u3000", "한글", "纊丂者\ue000ḿ😀"]
    for name in known["one byte"] + known["several bytes"]:
        for alphabet in alphabets * amount.scale:
            yield ["".join(rng.choices(alphabet, k=rng.randint(1, 4))), name]
    for name in known["several bytes"]:
        yield from ([chr(rng.randrange(0x4E00, 0xA000)), name] for _ in range(50 * amount.scale))
        if amount.every_character and not name.startswith("UTF"):
            astral = range(0x20000, 0x30000 if name == "Big5" else 0x20100)
            yield from ([chr(point), name] for point in [*range(0xD800), *range(0xE000, 0x10000), *astral])


def bytes_to_decode(rng: random.Random, amount: Amount) -> Iterator[list[str]]:
    known = encodings()
    found = [(bytes([byte]), name) for name in known["one byte"] for byte in range(256)]
    shifts = [b"\x1b$B", b"\x1b(B", b"\x1b(J", b"\x1b(I", b"\x1b$(D", b"~{", b"~}", b"~~", b"~\n", b"\n", b"\x8f"]
    for name in known["several bytes"]:
        for _ in range(150 * amount.scale):
            low, high = rng.choice([(0x21, 0x7F), (0xA1, 0xFF), (0x80, 0x100), (0, 0x100)])
            pairs = [bytes(rng.choices(range(low, high), k=2)) for _ in range(3)]
            four = bytes(rng.choice(part) for part in [(0x81, 0x83, 0x90), range(0x30, 0x3C), b"\x81\xf4", b"079"])
            parts = rng.choices([*pairs, *pairs, four, rng.choice(shifts), rng.choice(shifts)], k=rng.randint(1, 3))
            found.append((b"".join(parts), name))
        if amount.every_character and not name.startswith("UTF"):
            shift = {"ISO-2022-JP": b"\x1b$B", "HZ-GB-2312": b"~{"}.get(name, b"")
            leads = range(0x80) if shift else range(0x80, 0x100)
            found += [(shift + bytes([lead, trail]), name) for lead in leads for trail in range(256)]
    yield from ([base64.b64encode(data).decode(), name] for data, name in found)
