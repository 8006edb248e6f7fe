"""The rule that names a view."""

from functools import lru_cache

from tui_agent.ui.views.painter import EDGES, Look
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import Row, cells, without_middle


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
