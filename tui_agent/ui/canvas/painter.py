"""Rows into strips. A strip lives while its row is on screen, and keeps its ANSI text."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.strip import Strip

from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import (
    PLAIN,
    Row,
    Span,
    cells,
    clip,
    restyle,
    shown,
    width_of,
    without_middle,
)

EDGES = 2  # a column on the left for the cursor, and one on the right for the position
SPACE: Span = (" ", PLAIN)


class Look(NamedTuple):
    """Everything but a row itself that decides its strip."""

    left: Span = SPACE
    right: Span = SPACE
    tint: Style = PLAIN
    pattern: re.Pattern[str] | None = None
    selected: tuple[Row, int, int] | None = None


class Surface(NamedTuple):
    width: int
    palette: Palette
    background: Color
    filters: Sequence[LineFilter]


class Painter:
    def __init__(self, surface: Surface) -> None:
        self.surface = surface
        self._base = surface.palette.base + Style(bgcolor=surface.background.rich_color)
        self._strips: dict[tuple[Row, Look | None], Strip] = {}

    def paint(self, lines: Iterable[tuple[Row, Look | None]]) -> list[Strip]:
        previous, current = self._strips, {}
        strips = []
        for line in lines:
            strip = previous.get(line)
            if strip is None:
                strip = previous[line] = self._strip(line[0], line[1] or Look())
            current[line] = strip
            strips.append(strip)
        self._strips = current
        return strips

    def _strip(self, row: Row, look: Look) -> Strip:
        total, _, background, filters = self.surface
        width = total - EDGES
        under = self._base + look.tint
        segments = [Segment(look.left[0], under + look.left[1])]
        if row.beside:
            segments += self._segments(row, width // 2, under, look)
            segments += self._segments(row.beside, width - width // 2, under, look)
        else:
            segments += self._segments(row, width, under, look)
        segments.append(Segment(look.right[0], self._base + look.right[1]))
        for line_filter in filters:
            segments = line_filter.apply(segments, background)
        return Strip(segments, total) if width >= 0 else Strip(segments).crop(0, total)

    def _segments(self, row: Row, width: int, under: Style, look: Look) -> list[Segment]:
        palette = self.surface.palette
        gutter, width = _take(row.gutter, max(width, 0))
        right, width = _take(row.right and [SPACE, *row.right], width)
        body = row.body
        if look.pattern:
            matches = [match.span() for match in look.pattern.finditer(row.text)]
            body = restyle(body, matches, palette.match)
        if look.selected and look.selected[0] is row:
            body = restyle(body, [look.selected[1:]], palette.selection)
        body, width = _take(body, width)
        filled = under + row.fill
        segments = [Segment(shown(text), under + style) for text, style in gutter if text]
        for text, style in (*body, (" " * width, PLAIN), *right):
            if text:
                segments.append(Segment(shown(text), filled if style is PLAIN else filled + style))
        return segments


def _take(spans: Sequence[Span], width: int) -> tuple[Sequence[Span], int]:
    """What fits of `spans`, and the width that is left."""
    if not spans:
        return spans, width
    if (used := width_of(spans)) > width:
        spans = clip(spans, width)
        used = width_of(spans)
    return spans, width - used


@lru_cache(maxsize=16)
def title_line(
    title: str, note: str, width: int, focused: bool, palette: Palette
) -> tuple[Row, Look]:
    """A heavy rule when focused and a light one when not, so focus shows without colour."""
    line, style = ("━", palette.accent) if focused else ("─", palette.rule)
    note = f" {note} " if note and cells(note) < width // 2 else ""
    room = width - EDGES - cells(note)
    label = f" {without_middle(title, room - 2)} " if title else ""
    row = Row(
        [
            (label, palette.heading if focused else palette.text),
            (line * (room - cells(label)), style),
            (note, palette.muted),
        ]
    )
    return row, Look(left=(line, style), right=(line, style))
