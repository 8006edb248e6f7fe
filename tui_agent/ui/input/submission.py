"""Where each line that the user sends goes: to a slash command, or to the queue."""

import os
import re
from collections import deque
from collections.abc import Awaitable, Callable

_COMMAND = re.compile(r"/(\w[\w.:-]*)(?:\s|\Z)")
# Commands whose names are also at the top of some file systems, as /init is under WSL.
_NEVER_PATHS = {"export", "model", "setup", "demo", "new", "jobs", "help", "init", "skills"}


def is_slash_command(text: str) -> bool:
    """Not a message that merely starts with a path."""
    match = _COMMAND.match(text)
    return bool(match and (match[1] in _NEVER_PATHS or not os.path.lexists(f"/{match[1]}")))


class Submissions:
    """Keeps them in the order typed: a prompt right behind `/undo` must not be what it undoes."""

    def __init__(
        self,
        send: Callable[[str, bool], None],
        run_command: Callable[[str], Awaitable[None]],
        start: Callable[[Awaitable[None]], object],
    ) -> None:
        self._send, self._run_command, self._start = send, run_command, start
        self._waiting: deque[tuple[str, bool, bool]] = deque()  # text, held, is a command
        self._refused = ""

    def offer_as_text(self, line: str) -> None:
        """It looked like a command and was none. Sent next and unchanged, it is a message."""
        self._refused = line

    @property
    def unsent(self) -> list[str]:
        return [text for text, _, is_command in self._waiting if not is_command]

    def submit(self, text: str, held: bool) -> None:
        is_command = is_slash_command(text) and text.strip() != self._refused
        self._refused = ""
        if not (is_command or self._waiting):
            self._send(text, held)
            return
        self._waiting.append((text, held, is_command))
        if len(self._waiting) == 1:
            self._start(self._drain())

    async def _drain(self) -> None:
        while self._waiting:
            text, held, is_command = self._waiting[0]
            if is_command:
                await self._run_command(text.strip())
            else:
                self._send(text, held)
            self._waiting.popleft()
