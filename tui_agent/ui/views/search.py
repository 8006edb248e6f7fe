"""The one-line prompt at the foot of a view, and the walk to the next match."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from textual.events import Key

from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import Row, Span

LONGEST_QUERY = 200


@dataclass
class Search:
    query: str = ""
    typing: bool = True
    found: bool = True

    @property
    def pattern(self) -> re.Pattern[str] | None:
        """Literal text, in any case unless the query has a capital."""
        flags = re.IGNORECASE if self.query == self.query.lower() else 0
        return re.compile(re.escape(self.query), flags) if self.query else None

    def insert(self, text: str) -> None:
        self.query = (self.query + text.partition("\n")[0].rstrip("\r"))[:LONGEST_QUERY]

    def edit(self, key: Key) -> bool:
        """Whether the key belongs to the prompt."""
        if key.key == "enter":
            self.typing = False
        elif key.key == "backspace":
            self.query = self.query[:-1]
        elif key.key == "ctrl+u":
            self.query = ""
        elif key.is_printable and key.character:
            self.insert(key.character)
        else:
            return False
        return True

    def row(self, palette: Palette) -> Row:
        caret: list[Span] = [("▏", palette.accent)] if self.typing else []
        return Row(
            [(self.query, palette.text), *caret],
            gutter=[("/ ", palette.heading)],
            right=[] if self.found else [("no match ", palette.warning)],
            fill=palette.code_background,
        )


def next_match(
    matching_parts: Callable[[int], Iterable[int]], count: int, after: tuple[int, int], step: int
) -> tuple[int, int] | None:
    """The nearest matching item and part beyond `after`, going round at either end."""
    for distance in range(count + 1 if count else 0):
        item = (after[0] + distance * step) % count
        for part in list(matching_parts(item))[::step]:
            if distance or (part - after[1]) * step > 0:
                return item, part
    return None
