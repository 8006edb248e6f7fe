"""The rule that names a view."""

from functools import lru_cache

from tui_agent.ui.views.painter import EDGES, Look
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import Row, cells, characters_in


@lru_cache(maxsize=16)
def title_line(
    title: str, note: str, width: int, focused: bool, palette: Palette
) -> tuple[Row, Look]:
    """A heavy rule when focused and a light one when not, so focus shows without colour."""
    line, style = ("━", palette.accent) if focused else ("─", palette.rule)
    note = f" {note} " if note and cells(note) < width // 2 else ""
    room = width - EDGES - cells(note)
    label = f" {_without_middle(title, room - 2)} " if title else ""
    row = Row(
        [
            (label, palette.heading if focused else palette.text),
            (line * (room - cells(label)), style),
            (note, palette.muted),
        ]
    )
    return row, Look(left=(line, style), right=(line, style))


def _without_middle(text: str, width: int) -> str:
    """A title ends with what tells it apart, such as a file's name and hashes."""
    if cells(text) <= width:
        return text
    head = characters_in(text, width // 5)
    tail = characters_in(text[::-1], width - width // 5 - 1)
    return f"{text[:head]}…{text[len(text) - tail :]}"
