"""What the agent reports. The screen, `run --json` and the library read the same stream."""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from tui_agent.history import FileEffect


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Event(Struct, frozen=True, tag=_snake_case, tag_field="event"):
    pass


Listener = Callable[[Event], None]


class TurnStarted(Event, frozen=True):
    turn: int


class MessageDelivered(Event, frozen=True):
    turn: int
    text: str
    mid_turn: bool = False


class RequestSent(Event, frozen=True):
    turn: int


class TextStreamed(Event, frozen=True):
    turn: int
    text: str


class ReasoningStreamed(Event, frozen=True):
    turn: int
    text: str


class ReplyFinished(Event, frozen=True):
    turn: int
    text: str


class Retrying(Event, frozen=True):
    """Whatever has streamed since the last `RequestSent` is void."""

    turn: int
    reason: str
    attempt: int
    attempts: int
    seconds: float


class UsageCounted(Event, frozen=True):
    """Of one request."""

    turn: int
    input_tokens: int
    cached_tokens: int  # among the input
    output_tokens: int
    cost: float | None  # in dollars


class CallStreamed(Event, frozen=True):
    """The model is still writing a call."""

    turn: int
    tool: str
    path: str
    lines: int


class CallStarted(Event, frozen=True):
    turn: int
    call: int
    tool: str
    summary: str
    by_user: bool = False  # a `!command` or an `@file`
    arguments: dict[str, Any] = {}
    parent: int | None = None  # the call that it is part of


class CallOutput(Event, frozen=True):
    turn: int
    call: int
    text: str


class CallFinished(Event, frozen=True):
    turn: int
    call: int
    ok: bool
    text: str
    file_effects: tuple[FileEffect, ...] = ()
    not_covered: tuple[str, ...] = ()
    refused: bool = False


class ContextMeasured(Event, frozen=True):
    tokens: int
    window: int | None


class CompactionStarted(Event, frozen=True):
    turn: int


class Compacted(Event, frozen=True):
    turn: int
    summary: str


class ConversationMoved(Event, frozen=True):
    """An undo from outside, such as the command line, moved the head since the last turn."""


class CoverageChanged(Event, frozen=True):
    """Whether commands can be undone."""

    progress: float | None  # of the baseline; None once it has ended
    problem: str | None
    files_left_out: int


class Notice(Event, frozen=True):
    text: str
    level: Literal["info", "warning", "error"] = "info"


class TurnEnded(Event, frozen=True):
    turn: int
    outcome: Literal["done", "interrupted", "failed"]
    error: str = ""


class Listeners:
    """A listener's exception never unwinds through the work, where it could leave a message or a
    call half recorded. It is kept for `raise_failure`, and `on_failure` stops the work."""

    def __init__(self, on_failure: Callable[[], None]) -> None:
        self._on_failure = on_failure
        self._listeners: dict[object, Listener] = {}
        self._failure: Exception | None = None

    def add(self, listener: Listener) -> Callable[[], None]:
        def remove() -> None:
            self._listeners.pop(remove, None)

        self._listeners[remove] = listener
        return remove

    def emit(self, event: Event) -> None:
        for listener in list(self._listeners.values()):
            try:
                listener(event)
            except Exception as error:
                self._failure = self._failure or error
                self._on_failure()

    def raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure
