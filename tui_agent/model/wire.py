"""What the two protocols share: their shape, and building a reply from a stream of events."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tui_agent.model.calls import DraftCall, finish_calls
from tui_agent.model.presets import Preset
from tui_agent.model.sse import DONE, EventDecoder
from tui_agent.model.text import StreamedText, mend_json
from tui_agent.model.types import (
    AssistantMessage,
    Delta,
    Endpoint,
    Finished,
    Json,
    Message,
    ReasoningDelta,
    Request,
    TextDelta,
    ToolCall,
    Usage,
)


class StreamError(Exception):
    """The server reported a failure inside a 200 response."""

    def __init__(self, report: object) -> None:
        self.report = report


class MalformedStream(Exception):
    """An event was not JSON, or not of the protocol's shape."""


class Wire(ABC):
    """One protocol, as spoken to one endpoint."""

    path: ClassVar[str]

    def __init__(self, endpoint: Endpoint, preset: Preset) -> None:
        self.model = endpoint.model
        self.preset = preset
        # Signed reasoning is valid only where it was made. Hashed, as a URL may hold a password.
        source = (endpoint.base_url.rstrip("/"), self.path, endpoint.model)
        self.origin = hashlib.sha256(ascii(source).encode()).hexdigest()[:12]
        # Request fields that the conversation can do without, should the server refuse them.
        self.optional_fields = self._optional_fields()

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    @abstractmethod
    def assembler(self) -> "Assembler": ...

    @abstractmethod
    def _optional_fields(self) -> Json: ...

    def _own_replay(self, message: AssistantMessage) -> Json:
        replay = message.replay
        return replay if replay and replay.get("origin") == self.origin else {}


class Assembler(ABC):
    """Bytes in, deltas out. How the bytes are split never changes the message."""

    def __init__(self, wire: Wire) -> None:
        self.is_complete = False  # the server said why the reply ended
        self.is_over = False  # and has nothing to add, not even usage
        self._wire = wire
        self._events = EventDecoder()
        self._text = StreamedText()
        self._reasoning = StreamedText()
        self._calls: list[DraftCall] = []
        self._usage: Usage | None = None
        self._cut_off = False

    @abstractmethod
    def _absorb(self, event: Json) -> None: ...

    @abstractmethod
    def _replay(self, calls: Sequence[ToolCall]) -> Json:
        """What must go back with this reply. Empty values are left out."""

    @property
    def stray_bytes(self) -> bytes:
        return bytes(self._events.stray).strip()

    def feed(self, batch: bytes) -> Iterator[Delta]:
        """Yield the batch's reasoning and text, as at most one delta each."""
        failure: Exception | None = None
        try:
            try:
                self._absorb_all(batch)
            except StreamError as error:
                failure = error  # the text before it still counts
            deltas = self._take()
        except (ValueError, TypeError, AttributeError, LookupError, RecursionError) as error:
            raise MalformedStream from error
        yield from deltas
        if failure:
            raise failure

    def feed_end(self) -> Iterator[Delta]:
        """Accept a last event that lacks its blank line, unless it is itself cut short."""
        try:
            yield from self.feed(b"\n\n")
        except MalformedStream:
            return

    def finish(self, history: Sequence[Message]) -> Iterator[Delta]:
        yield from self._take(last=True)
        if self._calls and self._wire.preset.hides_cut_off and self._calls[-1].stops_short:
            self._cut_off = True
        if self._cut_off:
            # Even when it parses: some servers close the JSON of a call they cut.
            del self._calls[-1:]
        calls = finish_calls(self._calls, history)
        kept = {name: value for name, value in self._replay(calls).items() if value}
        replay = {"origin": self._wire.origin, **mend_json(kept)} if kept else None
        message = AssistantMessage(self._text.taken(), self._reasoning.taken(), calls, replay)
        yield Finished(message, self._usage, self._cut_off)

    def _absorb_all(self, batch: bytes) -> None:
        for event in self._events.feed(batch):
            if self.is_over or event is DONE:
                self.is_over = True
                return
            if type(event) is list or event.get("error"):
                raise StreamError(event)
            self._absorb(event)

    def _take(self, *, last: bool = False) -> list[Delta]:
        deltas: list[Delta] = []
        if reasoning := self._reasoning.take(last=last):
            deltas.append(ReasoningDelta(reasoning))
        if text := self._text.take(last=last):
            deltas.append(TextDelta(text))
        return deltas


def has_substance(message: AssistantMessage) -> bool:
    """Servers refuse an assistant message with nothing in it, which an early interrupt leaves."""
    return bool(message.calls or message.text.strip())
