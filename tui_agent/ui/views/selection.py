"""A mouse selection, held in source characters so that it copies what was written."""

from dataclasses import dataclass
from typing import NamedTuple

from tui_agent.printable import printable
from tui_agent.ui.views.rows import Row, characters_in, width_of
from tui_agent.ui.views.viewport import Placed, Position, Viewport


class Point(NamedTuple):
    position: Position
    offset: int


@dataclass
class Selection:
    anchor: Point
    head: Point
    in_right_half: bool  # side by side, a selection keeps to the half where it began

    @classmethod
    def begin(cls, placed: Placed, x: int, width: int) -> "Selection":
        in_right_half = x >= width // 2
        point = _point(placed, x, width, in_right_half)
        return cls(point, point, in_right_half)

    def extend(self, placed: Placed, x: int, width: int) -> None:
        self.head = _point(placed, x, width, self.in_right_half)

    def characters(self, position: Position, row: Row) -> tuple[Row, int, int] | None:
        """The selected half of `row` and the range of its body, both end characters included."""
        first, last = sorted((self.anchor, self.head))
        if not first.position <= position <= last.position:
            return None
        half = row.beside if row.beside and self.in_right_half else row
        start = first.offset if position == first.position else 0
        return half, start, last.offset + 1 if position == last.position else len(half.text)

    def text(self, viewport: Viewport) -> str:
        pieces: list[str] = []
        for position, row in viewport.rows_from(min(self.anchor, self.head).position):
            if (selected := self.characters(position, row)) is None:
                break
            half, start, end = selected
            if any(pieces) and not half.continues:
                pieces.append("\n")
            pieces.append(half.text[start:end] if half.source is None else half.source)
        return printable("".join(pieces))


def _point(placed: Placed, x: int, width: int, in_right_half: bool) -> Point:
    position, row = placed
    if row.beside and in_right_half:
        row, x = row.beside, x - width // 2
    return Point(position, characters_in(row.text, x - width_of(row.gutter)))
