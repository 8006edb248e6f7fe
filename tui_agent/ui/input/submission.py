"""Where each line that the user sends goes: to a slash command, or to the queue."""

import os
import re
from collections import deque
from collections.abc import Awaitable, Callable

_COMMAND = re.compile(r"/([A-Za-z][\w-]*)(?:\s|\Z)")
# Commands whose names are also top-level folders on some systems.
_NEVER_PATHS = {"export", "model", "setup", "demo", "new", "jobs", "help"}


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
        self._waiting: deque[tuple[str, bool]] = deque()

    @property
    def unsent(self) -> list[str]:
        return [text for text, _ in self._waiting if not is_slash_command(text)]

    def submit(self, text: str, held: bool) -> None:
        if self._waiting:
            self._waiting.append((text, held))
        elif is_slash_command(text):
            self._waiting.append((text, held))
            self._start(self._drain())
        else:
            self._send(text, held)

    async def _drain(self) -> None:
        while self._waiting:
            text, held = self._waiting[0]
            if is_slash_command(text):
                await self._run_command(text.strip())
            else:
                self._send(text, held)
            self._waiting.popleft()
