"""Rows of styled text, and how to measure, cut and wrap them.

Spans hold source text. It is never read as markup, and is made printable only when measured or
drawn, so a selection copies tabs as tabs and no view can forget to make its text safe.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate
from operator import attrgetter

from rich.cells import cell_len, split_graphemes
from rich.style import Style

from tui_agent.printable import printable_line

Span = tuple[str, Style]
PLAIN = Style.null()


@dataclass(slots=True, eq=False)
class Row:
    """One line of the screen. Only `body` is searched and selected; it is clipped to fit."""

    body: Sequence[Span] = ()
    gutter: Sequence[Span] = ()
    right: Sequence[Span] = ()  # against the right edge
    fill: Style = PLAIN  # under everything after the gutter
    continues: bool = False  # no line break separates it from the row above
    source: str | None = None  # copied in place of a body that is padded or drawn
    beside: "Row | None" = None  # takes the right half of the width

    @property
    def text(self) -> str:
        return text_of(self.body)

    def same_as(self, other: "Row") -> bool:
        """Rows hash and compare by identity, which is what makes their strips cheap to look up."""
        return _row_fields(self) == _row_fields(other)


GAP = Row()
_row_fields = attrgetter(*(field.name for field in fields(Row)))


def text_of(spans: Iterable[Span]) -> str:
    return "".join([text for text, _ in spans])


def shown(text: str) -> str:
    """What is drawn for `text`."""
    return text if text.isprintable() else printable_line(text.replace("\t", "    "))


class _CharacterCells(dict[str, int]):
    def __missing__(self, character: str) -> int:
        self[character] = cell_len(shown(character))
        return self[character]


_character_cells = _CharacterCells().__getitem__


def _is_narrow(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _cell_widths(text: str) -> Iterable[int]:
    if "\u200d" not in text and "\ufe0f" not in text:
        return map(_character_cells, text)
    # A joined emoji's whole width goes to its first character, so no cut falls inside it.
    widths = [0] * len(text)
    for start, end, _ in split_graphemes(text)[0]:
        widths[start] = cell_len(shown(text[start:end]))
    return widths


def cells(text: str) -> int:
    return len(text) if _is_narrow(text) else sum(_cell_widths(text))


def width_of(spans: Iterable[Span]) -> int:
    return cells(text_of(spans))


def _cell_ends(text: str) -> Sequence[int]:
    """The column at which each character ends."""
    return range(1, len(text) + 1) if _is_narrow(text) else list(accumulate(_cell_widths(text)))


def characters_in(text: str, width: int) -> int:
    """How many leading characters fit in `width` cells."""
    return bisect_right(_cell_ends(text), width)


def divide(spans: Iterable[Span], cuts: Iterable[int]) -> list[list[Span]]:
    """Split at ascending character offsets, into one more piece than there are cuts."""
    pieces: list[list[Span]] = []
    waiting = list(spans)[::-1]
    position = 0
    for cut in cuts:
        piece = []
        while waiting and position < cut:
            text, style = waiting.pop()
            if len(text) > cut - position:
                waiting.append((text[cut - position :], style))
                text = text[: cut - position]
            piece.append((text, style))
            position += len(text)
        pieces.append(piece)
    return [*pieces, waiting[::-1]]


def restyle(spans: Iterable[Span], ranges: Iterable[tuple[int, int]], style: Style) -> list[Span]:
    """Add `style` to ascending ranges of characters."""
    pieces = divide(spans, [offset for pair in ranges for offset in pair])
    return [
        (text, own + style if index % 2 else own)
        for index, piece in enumerate(pieces)
        for text, own in piece
    ]


def clip(spans: Sequence[Span], width: int) -> Sequence[Span]:
    """At most `width` cells, ending in an ellipsis if more than spaces was lost."""
    text = text_of(spans)[: 8 * width + 1]  # a bound on the work, with room for combining marks
    if cells(text) <= width:
        return spans
    if cells(text.rstrip(" ")) <= width or width <= 0:
        return divide(spans, [characters_in(text, width)])[0]
    kept = divide(spans, [characters_in(text, width - 1)])[0]
    return [*kept, ("…", (kept or spans)[-1][1])]


def without_middle(text: str, width: int) -> str:
    """For a title or a path, which ends with what tells it apart."""
    if cells(text) <= width:
        return text
    head = characters_in(text, width // 5)
    tail = characters_in(text[::-1], width - width // 5 - 1)
    return f"{text[:head]}…{text[len(text) - tail :]}"


def _word_break(text: str, start: int, cut: int) -> int:
    if text[cut] == " ":
        return cut + 1  # the space hangs past the edge, unseen but still copied
    # A word longer than half a row is cut, rather than leave the row half empty.
    for index in range(cut, (start + cut) // 2, -1):
        if text[index - 1] == " " or _character_cells(text[index - 1]) > 1:
            return index
    return cut


def wrap(spans: Sequence[Span], width: int) -> list[list[Span]]:
    """Break one line into pieces of `width` cells that add up to exactly its text."""
    text = text_of(spans)
    ends = _cell_ends(text)
    cuts = []
    start = 0
    while start < len(text):
        cut = max(start + 1, bisect_right(ends, (ends[start - 1] if start else 0) + width))
        if cut < len(text):
            cut = _word_break(text, start, cut)
        if cut < len(text):
            cuts.append(cut)
        start = cut
    return divide(spans, cuts)


def wrapped_rows(
    spans: Sequence[Span],
    width: int,
    gutter: Sequence[Span] = (),
    hanging: Sequence[Span] | None = None,
    *,
    fill: Style = PLAIN,
) -> list[Row]:
    """One line as rows: the first after `gutter`, the rest after `hanging` or as much space."""
    indent = width_of(gutter)
    if hanging is None:
        hanging = [(" " * indent, PLAIN)]
    # However narrow the view, a long line must not turn into a row per character.
    pieces = wrap(spans, max(width - indent, 4))
    return [
        Row(piece, hanging if index else gutter, fill=fill, continues=index > 0)
        for index, piece in enumerate(pieces)
    ]
