"""What a command printed, as a terminal would have left it, in bounded memory."""

import re
from collections import deque

FIRST_LINES = 200
LAST_LINES = 800
LONGEST_LINE = 1000

# Colours, cursor moves and hyperlinks, or the start of one whose end has not arrived.
_STYLING = re.compile(r"\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|$)|\(B|\]8;[^\x07\x1b]*(?:\x07|\x1b\\)|$)")


def _last_written(line: str) -> str:
    """A progress bar returns to the start of its line and writes over it."""
    line = line.rstrip("\r").rpartition("\r")[2]
    return line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "…"


def without_styling(line: str) -> str:
    return _STYLING.sub("", line)


class CommandOutput:
    def __init__(self) -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=LAST_LINES)
        self._ended_lines = 0
        self._unfinished = ""

    def append(self, text: str) -> None:
        text = self._unfinished + text
        self._ended_lines += text.count("\n")
        *first, text = text.split("\n", FIRST_LINES - len(self._first))
        self._first += map(_last_written, first)
        *last, unfinished = text.rsplit("\n", LAST_LINES + 1)
        self._last += map(_last_written, last[-LAST_LINES:])
        self._unfinished = _last_written(unfinished) + "\r" * unfinished.endswith("\r")

    @property
    def line_count(self) -> int:
        return self._ended_lines + bool(self._unfinished)

    def lines(self) -> list[str]:
        """They still hold styling, which is worth removing only from those that are shown."""
        dropped = self._ended_lines - len(self._first) - len(self._last)
        gap = [f"… {dropped:,} lines not kept"] if dropped else []
        unfinished = [self._unfinished.rstrip("\r")] if self._unfinished else []
        return [*self._first, *gap, *self._last, *unfinished]
