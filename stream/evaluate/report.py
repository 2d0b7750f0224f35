"""Grades as tables for the terminal, and as one HTML file with plots."""

from html import escape
from textwrap import fill
from typing import NamedTuple

import numpy as np

from detectors.compiled import Doubles
from stream.evaluate.grades import Curve

KEY = (
    "Flagged: incidents with a flagged edge. Alerted: incidents that an alert quotes. Delay: the "
    "median time to an incident's first flag. False alerts: incidents opened that quote none."
)

_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#555",
    "#888",
    "#bbb",
)
_POINTS = 400
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3em .8em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
svg { width: 48%; min-width: 20em; font-size: 12px } p { color: #444 }
polyline { fill: none; stroke-width: 1.6 }
"""


class Table(NamedTuple):
    """Rows of cells, with the headings first, between any title and key."""

    title: str
    rows: list[tuple[str, ...]]
    key: str


def as_text(tables: list[Table], note: str) -> str:
    """Tables of aligned columns."""
    parts = [fill(note, 100)]
    for title, rows, key in tables:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        parts += title, "\n".join(lines), fill(key, 100)
    return "\n\n".join(filter(None, parts))


def as_html(tables: list[Table], curves: list[Curve], title: str, note: str) -> str:
    """A page that needs no other file. The curves are those of the first table's rows."""
    plots = _plot("Recall", "Precision", [(c.recall, c.precision) for c in curves]) + _plot(
        "False positive rate",
        "Recall",
        [(np.append(0, c.false_rate), np.append(0, c.recall)) for c in curves],
    )
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1><p>{escape(note)}</p>"
        f"{_table(tables[0], coloured=True)}{plots}{''.join(map(_table, tables[1:]))}</html>\n"
    )


def _table(table: Table, *, coloured: bool = False) -> str:
    headings, *rows = table.rows
    body = "".join(
        "<tr><td>"
        + f'<span style="color:{_colour(number)}">■</span> ' * coloured
        + "<td>".join(map(escape, row))
        for number, row in enumerate(rows)
    )
    title = f"<h2>{escape(table.title)}</h2>" if table.title else ""
    head = "<th>".join(map(escape, headings))
    return f"{title}<table><tr><th>{head}{body}</table><p>{escape(table.key)}</p>"


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _plot(across: str, up: str, lines: list[tuple[Doubles, Doubles]]) -> str:
    parts = [
        f'<path d="M{300 * at} 0V300M0 {300 * at}H300" stroke="#ddd"/>'
        f'<text x="{300 * at}" y="316" text-anchor="middle">{at:g}</text>'
        f'<text x="-6" y="{304 - 300 * at}" text-anchor="end">{at:g}</text>'
        for at in (0, 0.25, 0.5, 0.75, 1)
    ]
    for number, (x, y) in enumerate(lines):
        # Take points evenly along the line, so that its steep parts keep their shape.
        walked = np.cumsum(np.abs(np.diff(x, prepend=x[0])) + np.abs(np.diff(y, prepend=y[0])))
        kept = np.unique(walked.searchsorted(np.linspace(0, walked[-1], _POINTS)))
        points = " ".join(
            f"{300 * a:.1f},{300 - 300 * b:.1f}" for a, b in zip(x[kept], y[kept], strict=True)
        )
        parts.append(f'<polyline points="{points}" stroke="{_colour(number)}"/>')
    return (
        f'<svg viewBox="-55 -10 370 355" role="img" aria-label="{up} against {across}">'
        f"{''.join(parts)}"
        f'<text x="150" y="338" text-anchor="middle">{across}</text>'
        f'<text transform="translate(-42 150) rotate(-90)" text-anchor="middle">{up}</text></svg>'
    )
