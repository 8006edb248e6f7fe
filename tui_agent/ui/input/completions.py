"""Suggestions for the `/command` or `@file` being typed."""

import asyncio
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tui_agent.ui.canvas.painter import SPACE, Look
from tui_agent.ui.canvas.row_canvas import RowCanvas
from tui_agent.ui.canvas.rows import GAP, PLAIN, Row

MOST_SHOWN = 8
_WORD = re.compile(r"\A/[\w.:-]*\Z|(?<!\S)@\S*\Z")


class Suggestion(NamedTuple):
    text: str
    detail: str = ""


class Completions(RowCanvas):
    """`source` gets the word with its / or @, and is called off the event loop."""

    def __init__(self) -> None:
        super().__init__()
        self.source: Callable[[str], Sequence[Suggestion]] = lambda word: ()
        self._word = ""
        self._found: Sequence[Suggestion] = ()
        self._chosen = 0
        self._stepped = False
        self._is_looking = False

    @property
    def is_open(self) -> bool:
        return bool(self._word and self._found)

    @property
    def takes_enter(self) -> bool:
        """After an arrow key, or for half a command. Never for a list that is out of date."""
        if self._is_looking or not self.is_open:
            return False
        if self._stepped:
            return self._found[self._chosen].text != self._word
        return self._word[0] == "/" and all(e.text != self._word.lower() for e in self._found)

    def suggest(self, before_cursor: str) -> None:
        word = match[0] if (match := _WORD.search(before_cursor[-300:])) else ""
        if word == self._word:
            return
        self._word = word
        if not self._is_looking:
            self._is_looking = True
            self.run_worker(self._look())

    async def _look(self) -> None:
        """One search at a time; keys typed meanwhile cost one more."""
        while True:
            word = self._word
            if word:
                found = await asyncio.to_thread(self.source, word)
            else:
                found = ()
                await asyncio.sleep(0.03)  # what Enter started goes before the screen's layout
            if word == self._word:
                break
        self._is_looking = False
        self._found, self._chosen, self._stepped = found, 0, False
        self.display = bool(self._found)
        self.styles.height = min(len(self._found), MOST_SHOWN)
        self.redraw()
        self.refresh_bindings()

    def step(self, direction: int) -> None:
        self._chosen = (self._chosen + direction) % len(self._found)
        self._stepped = True
        self.redraw()

    def accept(self, before_cursor: str) -> tuple[int, str] | None:
        """How many typed characters to replace, and with what."""
        match = _WORD.search(before_cursor[-300:])
        return (len(match[0]), self._found[self._chosen].text + " ") if match else None

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        palette = self.palette
        column = max((len(each.text) for each in self._found if each.detail), default=0) + 2
        chosen = Look(("▌", palette.accent), SPACE, palette.cursor)
        lines: list[tuple[Row, Look | None]] = [
            (
                Row(
                    [(each.text.ljust(column), PLAIN), (each.detail, palette.muted)],
                    [("  ", PLAIN)],
                ),
                chosen if index == self._chosen else None,
            )
            for index, each in enumerate(self._found)
        ]
        top = max(0, self._chosen + 1 - height)
        return (lines[top:] + [(GAP, None)] * height)[:height]
