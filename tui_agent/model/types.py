"""What crosses the model layer's edge, in no provider's terms."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec import Struct

from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupt

Json = dict[str, Any]
WireProtocol = Literal["chat", "responses"]


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    model: str
    api_key: str = field(default="", repr=False)
    protocol: WireProtocol | None = None  # None: Responses for OpenAI, else Chat Completions
    provider: str | None = None  # a preset's name; None: found from the URL


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: Json


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


class UserMessage(Struct, frozen=True):
    text: str


class AssistantMessage(Struct, frozen=True, omit_defaults=True):
    """Stored in history as it is: add fields only with defaults."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    replay: Json | None = None  # what the provider wants sent back; opaque to other layers


class ToolMessage(Struct, frozen=True):
    call_id: str
    text: str


Message = UserMessage | AssistantMessage | ToolMessage


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()


class Usage(Struct, frozen=True):
    input_tokens: int
    output_tokens: int


class TextDelta(Struct, frozen=True):
    text: str


class ReasoningDelta(Struct, frozen=True):
    text: str


class Finished(Struct, frozen=True):
    """The last delta of a reply."""

    message: AssistantMessage
    usage: Usage | None = None
    cut_off: bool = False  # by the output limit; a call that this cut short is not in `message`


Delta = TextDelta | ReasoningDelta | Finished


class ModelError(TuiAgentError):
    """A request failed. The message never holds the key."""

    def __init__(
        self, message: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The request was longer than the model's context."""

    def __init__(self, message: str, *, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def stream(self, request: Request, interrupt: Interrupt) -> Generator[Delta, None, None]:
        """Make one attempt. Ends with `Finished`, or raises `ModelError` or `Interrupted`."""

    def context_window(self) -> int | None:
        """How many tokens fit, if the server says."""
