"""Reaching a user who is looking elsewhere: the window's title, the bell and a notification."""

import os
import time
from collections.abc import Callable

from tui_agent.printable import printable_line

AWAY_SECONDS = 10.0  # without a key, as not every terminal says when it loses the focus
_LONGEST_NAME = 60
_KEEP_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class Window:
    def __init__(self, write: Callable[[str], None], *, may_ring: bool) -> None:
        self._write, self._may_ring = write, may_ring
        self.has_focus = True
        self._last_input = time.monotonic()
        self._name = self._state = self._title = ""
        self._is_done = False

    def set_name(self, name: str) -> None:
        self._name = printable_line(name[:_LONGEST_NAME])
        self._show_title()

    def set_state(self, state: str) -> None:
        self._state, self._is_done = state, False
        self._show_title()

    def user_is_here(self) -> None:
        self._last_input = time.monotonic()
        if self._is_done:
            self.set_state("")

    def asks(self) -> None:
        self.set_state("waiting for you")
        self._call(notify=self._is_away)

    def work_ended(self, outcome: str) -> None:
        """The title says how, until the user is back."""
        self.set_state(outcome if self._is_away else "")
        if self._is_away:
            self._is_done = True
            self._call(notify=True)

    def release(self) -> None:
        """Give the terminal its own title back."""
        if self._title:
            self._title = ""
            self._write(f"\x1b]2;\a{_RESTORE_TITLE}")  # empty, where it kept none

    def reclaim(self) -> None:
        self._show_title()

    @property
    def _is_away(self) -> bool:
        return not self.has_focus or time.monotonic() - self._last_input > AWAY_SECONDS

    def _show_title(self) -> None:
        title = " · ".join(filter(None, (self._state, self._name, "tui-agent")))
        if title != self._title:
            self._write(f"{'' if self._title else _KEEP_TITLE}\x1b]2;{title}\a")
            self._title = title

    def _call(self, *, notify: bool) -> None:
        if self._may_ring:
            self._write((_notification(f"{self._name}: {self._state}") if notify else "") + "\a")


def _notification(text: str) -> str:
    text = text.replace(";", ",")
    if "VTE_VERSION" in os.environ or os.environ.get("TERM", "").startswith(("foot", "rxvt")):
        sequence = f"\x1b]777;notify;tui-agent;{text}\a"
    else:
        sequence = f"\x1b]9;tui-agent, {text}\a"  # a number at its start would be a command
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if os.environ.get("TMUX") else sequence
