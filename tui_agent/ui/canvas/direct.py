"""Painting rows straight to the terminal, which moves those that have only scrolled.

Textual composes and writes every row of a view that has moved by one, with all its colours spelt
out. This is a short cut for what it would have drawn, taken only where nothing lies on top.
"""

import asyncio
import operator
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol, cast, runtime_checkable

from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS
from rich.style import Style
from textual.errors import NoWidget
from textual.geometry import Region
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

# One update, on terminals that know of such; the others ignore these.
_BEGIN, _END = "\x1b[?2026h", "\x1b[?2026l"
_ATTRIBUTES = {"bold": 1, "dim": 2, "italic": 3, "underline": 4, "reverse": 7, "strike": 9}
_WORTH_ERASING = 12  # spaces
_WORTH_SCROLLING = 3  # rows


@runtime_checkable
class Canvas(Protocol):
    def whole_strips(self) -> Sequence[Strip] | None:
        """For every cell of its region, or None if only Textual can draw those."""


class _Pen(NamedTuple):
    attributes: str
    ink: str
    paper: str
    marks_spaces: bool


_UNKNOWN_PEN = _Pen("?", "", "", False)


class DirectPainter:
    def __init__(self, screen: Screen[None], write: Callable[[str], None]) -> None:
        self._screen, self._write = screen, write
        self._colours = COLOR_SYSTEMS.get(
            screen.app.console.color_system or "", ColorSystem.TRUECOLOR
        )
        self._erases_in_colour = "STY" not in os.environ  # GNU screen does not
        self._waiting: list[Callable[[], None]] = []
        self._output: list[str] = []
        self._pen = _UNKNOWN_PEN
        # All these hold from one layout to the next.
        self._has_toast = False
        self._regions: dict[Widget, Region | None] = {}
        self._beside: dict[Widget, list[Widget] | None] = {}
        self._on_terminal: dict[Widget, list[Strip | None]] = {}

    def start(self) -> None:
        """Once the screen is mounted."""
        screen = self._screen
        screen.screen_layout_refresh_signal.subscribe(screen, self._laid_out, immediate=True)

    def _laid_out(self, screen: Screen[None]) -> None:
        self._has_toast = bool(screen.query("Toast"))
        for known in (self._regions, self._beside, self._on_terminal):
            known.clear()

    def soon(self, draw: Callable[[], None]) -> None:
        """`draw` may call `paint`. All that are asked for together make one write."""
        self._waiting.append(draw)
        if len(self._waiting) == 1:
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        waiting, self._waiting, self._pen = self._waiting, [], _UNKNOWN_PEN
        for draw in waiting:
            draw()
        if self._output:
            x, y = self._screen.outer_size.clamp_offset(self._screen.app.cursor_position)
            self._write(f"{_BEGIN}{''.join(self._output)}\x1b[m\x1b[{y + 1};{x + 1}H{_END}")
            self._output.clear()

    def forget(self, canvas: Widget) -> None:
        """It has changed, and is left to Textual."""
        self._on_terminal.pop(canvas, None)

    def paint(self, canvas: Widget) -> bool:
        """False if it must be left to Textual."""
        screen = self._screen
        if self._has_toast or not (screen.app.is_running and screen.is_active):
            return False
        if not (region := self._region_of(canvas)):
            return False
        strips = _strips_of(canvas)
        rows = _scrolled_by(self._rows_on_terminal(canvas, region), strips)
        if rows and (beside := self._canvases_beside(canvas, region)) is not None:
            self._scroll(region, rows, [canvas, *beside])
            for other in beside:
                self._write_changes(other, _strips_of(other))
        self._write_changes(canvas, strips)
        return True

    def _region_of(self, canvas: Widget) -> Region | None:
        """None unless all of it shows."""
        if canvas not in self._regions:
            region = canvas.region
            corners = (region.offset, (region.right - 1, region.bottom - 1))
            shows = region and all(self._widget_at(*corner) is canvas for corner in corners)
            is_ours = shows and isinstance(canvas, Canvas) and canvas.whole_strips() is not None
            self._regions[canvas] = region if is_ours else None
        return self._regions[canvas]

    def _widget_at(self, x: int, y: int) -> Widget | None:
        try:
            return self._screen.get_widget_at(x, y)[0]
        except NoWidget:
            return None

    def _canvases_beside(self, canvas: Widget, region: Region) -> list[Widget] | None:
        """A terminal scrolls its whole width, so all in those rows must be ours to put back."""
        if canvas not in self._beside:
            self._beside[canvas], found, x = None, [], 0
            while x < self._screen.outer_size.width:
                other = self._widget_at(x, region.y)
                if not (other and (at := self._region_of(other)) and at.bottom >= region.bottom):
                    return None
                found.append(other)
                x = at.right
            self._beside[canvas] = [each for each in found if each is not canvas]
        return self._beside[canvas]

    def _rows_on_terminal(self, canvas: Widget, region: Region) -> list[Strip | None]:
        if canvas not in self._on_terminal:
            self._on_terminal[canvas] = [None] * region.height
        return self._on_terminal[canvas]

    def _scroll(self, region: Region, rows: int, canvases: Sequence[Widget]) -> None:
        top, bottom = region.y + 1, region.bottom
        # Deleting and inserting lines is known to more terminals than scrolling is.
        move = f"{rows}M" if rows > 0 else f"{-rows}L"
        self._output.append(f"\x1b[{top};{bottom}r\x1b[{top}H\x1b[{move}\x1b[r")
        fresh: list[Strip | None] = [None] * abs(rows)
        for canvas in canvases:
            at = self._regions[canvas] or region
            shown, band = self._rows_on_terminal(canvas, at), slice(top - 1 - at.y, bottom - at.y)
            shown[band] = shown[band][rows:] + fresh if rows > 0 else fresh + shown[band][:rows]

    def _write_changes(self, canvas: Widget, strips: Sequence[Strip]) -> None:
        region = self._regions[canvas]
        assert region is not None
        shown = self._rows_on_terminal(canvas, region)
        for y, strip in enumerate(strips):
            if strip is not shown[y]:
                shown[y] = strip
                self._output.append(f"\x1b[{region.y + y + 1};{region.x + 1}H")
                self._write_strip(strip)

    def _write_strip(self, strip: Strip) -> None:
        """Only what changes of the colours, and no long run of spaces."""
        add, pen, spaces = self._output.append, self._pen, 0
        for text, style, _ in strip:
            wanted = _pen_of(style, self._colours)
            is_blank = not (wanted.marks_spaces or text.strip(" "))
            if is_blank and wanted.paper == pen.paper and not pen.marks_spaces:
                spaces += len(text)
                continue
            if spaces:
                add(self._spaces(spaces, moving_on=True))
            if wanted is not pen:
                add(_change_of(pen, wanted))
            pen, spaces = wanted, len(text) * is_blank
            if not is_blank:
                add(text)
        add(self._spaces(spaces, moving_on=False))
        self._pen = pen

    def _spaces(self, count: int, *, moving_on: bool) -> str:
        if count < _WORTH_ERASING or not self._erases_in_colour:
            return " " * count
        return f"\x1b[{count}X\x1b[{count}C" if moving_on else f"\x1b[{count}X"


def _strips_of(canvas: Widget) -> Sequence[Strip]:
    return cast(Canvas, canvas).whole_strips() or ()


def _scrolled_by(before: Sequence[Strip | None], after: Sequence[Strip]) -> int:
    """How far up most rows have moved, or 0 if that would save too little."""
    was_at = {id(strip): y for y, strip in enumerate(before)}
    moves = Counter([was_at[id(strip)] - y for y, strip in enumerate(after) if id(strip) in was_at])
    rows = max(moves, key=moves.__getitem__, default=0)
    in_place = sum(map(operator.is_, before, after))
    moved = sum(map(operator.is_, before[max(rows, 0) :], after[max(-rows, 0) :]))
    return rows if moved >= in_place + _WORTH_SCROLLING else 0


@lru_cache(maxsize=1024)
def _pen_of(style: Style | None, colours: ColorSystem) -> _Pen:
    style = style or Style.null()
    attributes = "".join(f";{code}" for name, code in _ATTRIBUTES.items() if getattr(style, name))
    ink, paper = (
        ";".join(colour.downgrade(colours).get_ansi_codes(is_ink)) if colour else default
        for colour, is_ink, default in ((style.color, True, "39"), (style.bgcolor, False, "49"))
    )
    return _Pen(attributes, ink, paper, bool(style.underline or style.reverse or style.strike))


@lru_cache(maxsize=1024)
def _change_of(pen: _Pen, wanted: _Pen) -> str:
    if pen.attributes != wanted.attributes:
        return f"\x1b[0{wanted.attributes};{wanted.ink};{wanted.paper}m"
    codes = [new for old, new in ((pen.ink, wanted.ink), (pen.paper, wanted.paper)) if new != old]
    return f"\x1b[{';'.join(codes)}m" if codes else ""
