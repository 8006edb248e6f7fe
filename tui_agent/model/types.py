"""What crosses the model layer's edge, in no provider's terms."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec import Struct

from tui_agent.errors import TuiAgentError
from tui_agent.images import Image as Image
from tui_agent.interrupt import Interrupt

Json = dict[str, Any]
WireProtocol = Literal["chat", "responses", "anthropic"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
MAX_ARGUMENT_CHARS = 20_000_000


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    model: str
    api_key: str = field(default="", repr=False)
    protocol: WireProtocol | None = None  # None: the preset's
    provider: str | None = None  # a preset's name; None: found from the URL
    effort: Effort | None = None  # None: reasoning is on where the model has it
    max_output_tokens: int | None = None
    extra_body: Mapping[str, Any] = field(
        default_factory=dict, hash=False
    )  # laid over each request


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: Json


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


class UserMessage(Struct, frozen=True, omit_defaults=True):
    text: str
    images: tuple[Image, ...] = ()


class AssistantMessage(Struct, frozen=True, omit_defaults=True):
    """Stored in history as it is: add fields only with defaults."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    replay: Json | None = None  # what the provider wants sent back; opaque to other layers


class ToolMessage(Struct, frozen=True, omit_defaults=True):
    call_id: str
    text: str
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | ToolMessage


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    cache_key: str = ""  # the same for every request of a conversation
    may_call: bool = True  # False asks for text only, and leaves the tools in the cached prefix


class Usage(Struct, frozen=True):
    input_tokens: int  # the whole prompt, with what was read from the cache or written to it
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None  # in dollars: the provider's own figure, else the price table's


class TextDelta(Struct, frozen=True):
    text: str


class ReasoningDelta(Struct, frozen=True):
    text: str


class CallDelta(Struct, frozen=True):
    """The next piece of a call's arguments. Only for show: `Finished` has the calls to run."""

    index: int  # which of the reply's calls, from 0
    name: str
    arguments: str


class Finished(Struct, frozen=True):
    """The last delta of a reply."""

    message: AssistantMessage
    usage: Usage | None = None
    cut_off: bool = False  # by the output limit; a call that this cut short is not in `message`
    malformed: str = ""  # why the reply is of no use, in words for the model and the user


Delta = TextDelta | ReasoningDelta | CallDelta | Finished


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


class ImagesRefused(ModelError):
    """The model takes no images, or not these. The request may succeed without them."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    def stream(self, request: Request, interrupt: Interrupt) -> Generator[Delta, None, None]:
        """Make one attempt. Ends with `Finished`, or raises `ModelError` or `Interrupted`."""

    def context_window(self) -> int | None:
        """How many tokens fit, if that is known."""
