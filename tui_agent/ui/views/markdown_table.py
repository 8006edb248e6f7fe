"""A Markdown table, fitted to a width."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest

from rich.style import Style

from tui_agent.ui.views.markdown_inline import inline_lines
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import PLAIN, Row, Span, clip, width_of, wrap, wrapped_rows

NARROWEST_COLUMN = 6
DIVIDER = " │ "

Cells = tuple[str, ...]


def table_rows(table: Sequence[Cells], aligns: Cells, width: int, palette: Palette) -> list[Row]:
    """The first of `table` is its header."""
    styles = [palette.strong] + [PLAIN] * (len(table) - 1)
    natural = [_cell_widths(cells, palette) for cells in table]
    wanted = [max(1, *column) for column in zip(*natural, strict=True)]
    widths = _share(wanted, width - len(DIVIDER) * (len(wanted) - 1))
    if any(got < min(want, NARROWEST_COLUMN) for got, want in zip(widths, wanted, strict=True)):
        return _records(table, width, palette)
    rows = [
        _record_rows(cells, widths, aligns, style, palette)
        for cells, style in zip(table, styles, strict=True)
    ]
    rule = [("─┼─".join("─" * column for column in widths), palette.rule)]
    # Once cells wrap, only a rule tells where one record ends.
    ruled = len(rows) - 1 if any(len(record) > 1 for record in rows[1:]) else 1
    for index in range(ruled):
        rows[index] = (*rows[index], Row(rule, continues=True, source=""))
    return [row for record in rows for row in record]


@lru_cache(maxsize=128)
def _cell_widths(cells: Cells, palette: Palette) -> list[int]:
    return [width_of(inline_lines(cell, PLAIN, palette)[0]) for cell in cells]


def _share(wanted: Sequence[int], room: int) -> tuple[int, ...]:
    """Narrow columns get all they want, and wide ones split the rest."""
    widths = list(wanted)
    for served, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[index] = min(wanted[index], room // (len(wanted) - served))
        room -= widths[index]
    return tuple(widths)


@lru_cache(maxsize=128)
def _record_rows(
    cells: Cells, widths: tuple[int, ...], aligns: Cells, style: Style, palette: Palette
) -> tuple[Row, ...]:
    columns = [
        wrap(inline_lines(cell, style, palette)[0], width)
        for cell, width in zip(cells, widths, strict=True)
    ]
    rows: list[Row] = []
    for pieces in zip_longest(*columns):
        body: list[Span] = []
        for piece, width, align in zip(pieces, widths, aligns, strict=True):
            body += [(DIVIDER, palette.rule), *_aligned(clip(piece or [], width), width, align)]
        source = "" if rows else f"| {' | '.join(cells)} |"
        rows.append(Row(body[1:], continues=bool(rows), source=source))
    return tuple(rows)


def _aligned(spans: Sequence[Span], width: int, align: str) -> list[Span]:
    spare = width - width_of(spans)
    left = spare if align.endswith("right") else spare // 2 if align.endswith("center") else 0
    return [(" " * left, PLAIN), *spans, (" " * (spare - left), PLAIN)]


def _records(table: Sequence[Cells], width: int, palette: Palette) -> list[Row]:
    """With too many columns for the width, each cell gets a line after its heading."""
    rows: list[Row] = []
    for cells in table[1:] or [("",) * len(table[0])]:
        if rows:
            rows.append(Row())
        for heading, cell in zip(table[0], cells, strict=True):
            label = inline_lines(f"{heading}: ", palette.strong, palette)[0]
            rows += wrapped_rows([*label, *inline_lines(cell, PLAIN, palette)[0]], width)
    return rows
