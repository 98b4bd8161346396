"""Draws how many times faster than its peer an engine is, as an SVG that reads on light and on dark pages."""

from __future__ import annotations

from typing import NamedTuple
from xml.sax.saxutils import escape

from benchmarks import figures

WIDTH, LABELS, BARS, ROW, TOP = 780, 300, 420, 38, 36
SERIES = (("wall time", "#1f6feb"), ("CPU time", "#8ab8f5"))


class Row(NamedTuple):
    label: str
    ratios: tuple[float, ...]  # Of wall time, and perhaps of CPU time. A heading has none.


def after_slow_cloud(rows: list[Row]) -> list[Row]:
    """Puts first what benchmarks/latency_speed.py has written into the page, if anything."""
    slow = [
        Row(label.replace("`", ""), (float(ratio.removesuffix("x")),))
        for label, _, _, ratio, _ in figures.published("latency")
    ]
    return [Row("With 150 ms for each request", ()), *slow, Row("With no delay", ()), *rows] if slow else rows


def svg(rows: list[Row]) -> str:
    rows = after_slow_cloud(rows)
    scale, height = BARS / max(ratio for row in rows for ratio in row.ratios), TOP + ROW * len(rows) + 8

    def box(x: float, y: float, width: float, tall: float, colour: str) -> str:
        return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{tall}" fill="{colour}"/>'

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [box(0, 0, WIDTH, height, "#ffffff"), text(LABELS - 10, 22, "Times faster than the faster peer", "end")]
    for place, (name, colour) in enumerate(SERIES):
        left = LABELS + place * 110
        parts += [box(left, 11, 13, 13, colour), text(left + 18, 22, name)]
    for number, row in enumerate(rows):
        top = TOP + number * ROW
        label = text(LABELS - 10, top + 19, row.label, "end")
        parts.append(label if row.ratios else f'<g font-weight="bold">{label}</g>')
        top += 8 if len(row.ratios) == 1 else 0
        for place, (ratio, (_, colour)) in enumerate(zip(row.ratios, SERIES, strict=False)):
            parts.append(box(LABELS, top + place * 15, ratio * scale, 14, colour))
            parts.append(text(LABELS + ratio * scale + 6, top + place * 15 + 12, f"{ratio:.1f}x"))
    style = 'font-family="sans-serif" font-size="13" fill="#24292f"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
