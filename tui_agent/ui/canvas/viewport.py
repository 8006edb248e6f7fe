"""Which rows are on screen, found from an anchor so that no total height is ever needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol

from tui_agent.printable import printable
from tui_agent.ui.canvas.rows import GAP, Row, characters_in, width_of

CACHED_PARTS = 300


class Position(NamedTuple):
    item: int
    part: int = 0
    row: int = 0


Placed = tuple[Position, Row]


class Items(Protocol):
    def item_count(self) -> int: ...
    def part_count(self, item: int) -> int: ...
    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]: ...


class Viewport:
    def __init__(self, items: Items, *, follows: bool) -> None:
        self._items = items
        self._follows = follows
        self._laid_out: dict[tuple[int, int], list[Placed]] = {}
        self._outdated: dict[tuple[int, int], list[Placed]] = {}
        self._spare: dict[str, Row] = {}
        self.width = 0
        self.height = 0
        self.top = Position(0)
        self.following = follows

    def forget(self, item: int | None = None, from_part: int = 0) -> None:
        if item is None:
            self._laid_out.clear()
            return
        for key in [key for key in self._laid_out if key[0] == item and key[1] >= from_part]:
            self._outdated[key] = self._laid_out.pop(key)

    def reuse(self, on_screen: Sequence[Placed]) -> None:
        """Rows that are laid out the same again, wherever they move to, need no painting."""
        self._spare = {row.text: row for _, row in on_screen}

    def _or_spare(self, row: Row) -> Row:
        spare = self._spare.pop(row.text, None) if self._spare else None
        return spare if spare and GAP not in (row, spare) and spare.same_as(row) else row

    def rows(self, item: int, part: int) -> list[Placed]:
        placed = self._laid_out.get((item, part))
        if placed is None:
            rows = [*map(self._or_spare, self._items.lay_out(item, part, self.width))]
            placed = [(Position(item, part, index), row) for index, row in enumerate(rows)]
            # A row that came out the same keeps its identity, and so is not painted again.
            for index, old in enumerate(self._outdated.pop((item, part), [])[: len(placed)]):
                if old[1].same_as(rows[index]):
                    placed[index] = old
            if len(self._laid_out) >= max(CACHED_PARTS, 2 * self.height):
                del self._laid_out[next(iter(self._laid_out))]
            self._laid_out[item, part] = placed
        return placed

    def rows_from(self, start: Position) -> Iterator[Placed]:
        """Rows at and after `start`, which need not exist any more."""
        first_part, first_row = start.part, start.row
        for item in range(start.item, self._items.item_count()):
            for part in range(first_part, self._items.part_count(item)):
                yield from self.rows(item, part)[first_row:]
                first_row = 0
            first_part = first_row = 0

    def rows_before(self, end: Position) -> Iterator[Placed]:
        """Rows before `end`, nearest first."""
        for item in range(min(end.item, self._items.item_count() - 1), -1, -1):
            parts = self._items.part_count(item)
            if item == end.item and end.part < parts:
                parts = end.part
                if end.row:
                    yield from reversed(self.rows(item, end.part)[: end.row])
            for part in range(parts - 1, -1, -1):
                yield from reversed(self.rows(item, part))

    def visible(self) -> list[Placed]:
        """The rows on screen, after moving the anchor so that none is wasted below the end."""
        placed = [] if self.following else list(islice(self.rows_from(self.top), self.height))
        if self.following or len(placed) < self.height:
            end = Position(self._items.item_count())
            placed = list(islice(self.rows_before(end), self.height))[::-1]
        if placed:
            self.top = placed[0][0]
        self._outdated.clear()
        return placed

    @property
    def at_start(self) -> bool:
        return next(self.rows_before(self.top), None) is None

    @property
    def at_end(self) -> bool:
        return next(islice(self.rows_from(self.top), self.height, None), None) is None

    def scroll(self, rows: int) -> None:
        self.visible()
        if rows < 0:
            self.place(self.top, -rows)
        else:
            for position, _ in islice(self.rows_from(self.top), rows + 1):
                self.top = position
            self.following = self._follows and self.at_end

    def place(self, position: Position, y: int) -> None:
        """Scroll so that `position` is `y` rows from the top."""
        self.top = position
        for above, _ in islice(self.rows_before(position), y):
            self.top = above
        self.following = self._follows and self.at_end

    def bring_into_view(self, first: Position, last: Position) -> None:
        """Scroll as little as shows both, or else `first`."""
        placed = self.visible()
        if placed and last > placed[-1][0]:
            self.place(last, self.height - 1)
        if first < self.top:
            self.place(first, 0)

    def thumb(self, placed: Sequence[Placed]) -> range:
        """The rows of the position indicator: an estimate, by items rather than by rows."""
        if self.following or not placed:
            return range(0)
        at_start, at_end = self.at_start, self.at_end
        if at_start and at_end:
            return range(0)
        above, through = self._fraction(placed[0][0]), self._fraction(placed[-1][0])
        size = max(1, min(self.height - 2, round((through - above) * self.height)))
        room = self.height - size
        start = 0 if at_start else room if at_end else min(room - 1, 1 + int(above * self.height))
        return range(start, start + size)

    def _fraction(self, position: Position) -> float:
        parts = position.part + position.row / len(self.rows(position.item, position.part))
        return (position.item + parts / self._items.part_count(position.item)) / (
            self._items.item_count()
        )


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
