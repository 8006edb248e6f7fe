"""Messages that wait for the next gap in the agent's work."""

import itertools
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tui_agent.errors import TuiAgentError
from tui_agent.images import Image

MAX_MESSAGE_CHARS = 2_000_000
_FENCE = "\x1e"


@dataclass(frozen=True, slots=True)
class QueuedMessage:
    id: int
    text: str
    held: bool = False  # until the turn ends
    is_command: bool = False  # a shell command of the user's, not a prompt
    images: tuple[Image, ...] = ()
    expansion: str = ""  # the prompt that `text`, a slash command, stands for

    @property
    def as_typed(self) -> str:
        if self.is_command:
            return f"!{self.text}"
        return self.text if self.expansion else as_text(self.text)


def has_sign(typed: str) -> bool:
    """Only a `!` or `/` in the very first column makes a command."""
    return typed.startswith(("!", "/"))


def as_text(message: str) -> str:
    return f" {message}" if has_sign(message) else message


def packed(unsent: Iterable[str]) -> str:
    """As one text, with each command fenced off. Such texts can be joined by a blank line."""
    texts = (each.replace(_FENCE, "␞") for each in unsent if each.strip())
    return "\n\n".join(_FENCE + each + _FENCE if has_sign(each) else each for each in texts)


def unpacked(text: str) -> list[str]:
    pieces = re.split(f"(?:\n\n)?{_FENCE}([^{_FENCE}]*){_FENCE}(?:\n\n)?", text)
    return [each if at % 2 else as_text(each) for at, each in enumerate(pieces) if each]


class MessageQueue:
    """Safe from any thread. Each message leaves exactly once, in order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._waiting: dict[int, QueuedMessage] = {}
        self._listeners: list[Callable[[], object]] = []

    def subscribe(self, on_change: Callable[[], object]) -> None:
        """It is called on whichever thread made the change."""
        self._listeners.append(on_change)

    def _changed(self) -> None:
        for listener in self._listeners:
            listener()

    @property
    def waiting(self) -> tuple[QueuedMessage, ...]:
        with self._lock:
            return tuple(message for _, message in sorted(self._waiting.items()))

    def __len__(self) -> int:
        return len(self._waiting)

    def put(
        self,
        text: str,
        *,
        held: bool = False,
        is_command: bool = False,
        images: Sequence[Image] = (),
        expansion: str = "",
    ) -> QueuedMessage:
        _check(text)
        with self._lock:
            message = QueuedMessage(
                next(self._ids), text, held, is_command, tuple(images), expansion
            )
            self._waiting[message.id] = message
        self._changed()
        return message

    def edit(self, id: int, text: str | None = None, *, held: bool | None = None) -> bool:
        """False if it has already been delivered or dropped."""
        if text is not None:
            _check(text)
        with self._lock:
            if (old := self._waiting.get(id)) is None:
                return False
            held = old.held if held is None else held
            self._waiting[id] = replace(
                old, text=text or old.text, held=held, expansion="" if text else old.expansion
            )
        self._changed()
        return True

    def drop(self, id: int) -> QueuedMessage | None:
        with self._lock:
            message = self._waiting.pop(id, None)
        self._changed()
        return message

    def clear(self) -> list[QueuedMessage]:
        with self._lock:
            waiting, self._waiting = self._waiting, {}
        self._changed()
        return [message for _, message in sorted(waiting.items())]

    def deliver_next(
        self, store: Callable[[QueuedMessage], object], *, held_too: bool
    ) -> QueuedMessage | None:
        """Hand the oldest message to `store`. If that raises, the message keeps its place."""
        with self._lock:
            ready = [id for id, each in self._waiting.items() if held_too or not each.held]
            if not ready:
                return None
            message = self._waiting.pop(min(ready))
        try:
            store(message)
        except BaseException:
            with self._lock:
                self._waiting[message.id] = message
            raise
        self._changed()
        return message


def _check(text: str) -> None:
    if not text.strip():
        raise TuiAgentError("The message is empty.")
    if len(text) > MAX_MESSAGE_CHARS:
        raise TuiAgentError(
            f"The message has {len(text):,} characters, and the limit is {MAX_MESSAGE_CHARS:,}. "
            "Save it as a file and name that."
        )
