"""What the protocols share: a `Wire` writes requests, and its `Assembler` reads a reply."""

import base64
import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec

from tui_agent.model.encoding import (
    DONE,
    EventDecoder,
    StreamedText,
    encode_json,
    mend,
    mend_json,
)
from tui_agent.model.presets import Preset, cannot_reason, claude_version
from tui_agent.model.types import (
    MAX_ARGUMENT_CHARS,
    AssistantMessage,
    CallDelta,
    Delta,
    Effort,
    Endpoint,
    Finished,
    Image,
    Json,
    Message,
    ModelError,
    ReasoningDelta,
    Request,
    TextDelta,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from tui_agent.model.wires.schema import normalised

CACHED = {"type": "ephemeral"}  # Claude's cache marker
_TEXT_ONLY = UserMessage("Answer in text alone. Do not call any tool.")
_PART_BREAK = "\n\n"
# Nine letters or digits is the one form of id that every provider takes.
_ID_LENGTH = 9
_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_WRITTEN_CALL = re.compile(
    r"<tool_call>\s*(?:\{|<function|[\w.-]+\s*<arg_key>)|^ *<tool_call>|<function=[\w.-]+>"
    r"|<invoke name=|\[TOOL_CALLS\]\s*[\[\w]+[{\[]|<[|｜]tool[_▁]calls?[_▁](?:section_)?begin",
    re.MULTILINE,
)
_decode_object = msgspec.json.Decoder(dict).decode


class _Written(NamedTuple):
    """The start of a request, or one of its messages, in the protocol's form."""

    source: object
    items: list[Any]
    prefix: str  # a digest of the request up to and including this


class Wire(ABC):
    """One protocol, as spoken to one endpoint."""

    path: ClassVar[str]

    def __init__(self, endpoint: Endpoint, preset: Preset) -> None:
        self.model = endpoint.model
        self.preset = preset
        self.claude = claude_version(endpoint.model)
        # Signed reasoning is valid only where it was made. Hashed, as a URL may hold a password.
        self.origin = _digest(ascii((endpoint.base_url.rstrip("/"), self.path, endpoint.model)))
        self._endpoint = endpoint
        self._tried: set[str] = set()
        self._refused: set[str] = set()
        self._refused_signatures = 0
        self._words_suffice = True
        self._last: list[_Written] = []

    @property
    def headers(self) -> Mapping[str, str]:
        # Anthropic's model list wants it, whichever protocol the requests use.
        return {"anthropic-version": "2023-06-01"} if self.preset.protocol == "anthropic" else {}

    def write(self, request: Request) -> tuple[bytes, "Assembler"]:
        """The request's body, and what will read the reply to it."""
        start, *messages = written = self._written(request)
        items = [item for message in messages for item in message.items]
        if request.tools and not request.may_call and not self._forbids_calls(request):
            items += self._user(_TEXT_ONLY)
        body = _merged(self._body(request, start.items, items), self._endpoint.extra_body)
        return encode_json(body), self.assembler(written[-1].prefix)

    def do_without(self, parts: Sequence[str], request: Request) -> bool:
        """Leave one of these refused parts out from now on. False if the request had none."""
        if "signatures" in parts and self._has_replay(request):
            self._refused_signatures += 1
            return True
        part = next((each for each in parts if each in self._tried - self._refused), None)
        self._refused.update([part] if part else [])
        return part is not None

    def insist_on_text(self) -> bool:
        """For a model that called a tool when asked not to. False if no more can be done."""
        could, self._words_suffice = self._words_suffice, False
        return could and self.claude is not None

    @abstractmethod
    def assembler(self, prefix: str) -> "Assembler": ...

    @abstractmethod
    def _body(self, request: Request, tools: list[Any], items: list[Any]) -> Json:
        """`tools` and `items` are kept for the next request, so they must not be changed."""

    @abstractmethod
    def _tool(self, tool: ToolSpec) -> object: ...

    @abstractmethod
    def _user(self, message: UserMessage) -> Iterable[object]: ...

    @abstractmethod
    def _result(self, message: ToolMessage) -> Iterable[object]: ...

    @abstractmethod
    def _assistant(self, message: AssistantMessage, replay: Json) -> Iterable[object]: ...

    def _written(self, request: Request) -> list[_Written]:
        """Only what differs from the last request is converted."""
        last = self._last  # other threads may replace the list, but never change it
        start = (request.system, tuple(request.tools), self._refused_signatures)
        shared = 0
        for source, before in zip((start, *request.messages), last, strict=False):
            if source is not before.source and source != before.source:
                break
            shared += 1
        written = last[:shared]
        if not written:
            specs = (ToolSpec(t.name, t.description, normalised(t.parameters)) for t in start[1])
            tools = [self._tool(spec) for spec in specs]
            written.append(_Written(start, tools, _digest([request.system, tools, start[2]])))
        for message in request.messages[len(written) - 1 :]:
            prefix = written[-1].prefix
            items = list(self._items(message, prefix))
            written.append(_Written(message, items, _digest([prefix, items]) if items else prefix))
        self._last = written
        return written

    def _items(self, message: Message, prefix: str) -> Iterable[object]:
        if isinstance(message, UserMessage):
            return self._user(message)
        if isinstance(message, ToolMessage):
            return self._result(message)
        if not (message.calls or message.text.strip()):
            return ()  # which an early interrupt leaves, and servers refuse
        return self._assistant(message, self._valid_replay(message, prefix))

    def _valid_replay(self, message: AssistantMessage, prefix: str) -> Json:
        """From Claude 5.1, a signature covers all that came before it. Reasoning whose prefix has
        changed is left out, and so stays out: what is signed later covers the request without it.
        A refusal changes every prefix, as the count of refusals is in the digest."""
        replay = message.replay or {}
        is_bound = self._refused_signatures or (self.claude or (0, 0)) >= (5, 1)
        is_valid = replay.get("origin") == self.origin and (
            not is_bound or replay.get("prefix") == prefix
        )
        return replay if is_valid else {}

    def _has_replay(self, request: Request) -> bool:
        prefixes = (each.prefix for each in self._written(request))
        return any(
            isinstance(message, AssistantMessage) and self._valid_replay(message, prefix)
            for message, prefix in zip(request.messages, prefixes, strict=False)
        )

    def _tries(self, part: str) -> bool:
        """Whether to send a part that the conversation can do without."""
        self._tried.add(part)
        return part not in self._refused

    def _effort(self, default: Effort | None) -> Effort | None:
        """Our default gives way to a refusal. The user's choice never does so unseen."""
        if cannot_reason(self.model):
            return None
        return self._endpoint.effort or (default if default and self._tries("effort") else None)

    def _output_limit(self, default: int | None) -> int | None:
        chosen = self._endpoint.max_output_tokens
        return chosen or (default if default and self._tries("output_limit") else None)

    def _forbids_calls(self, request: Request) -> bool:
        """A changed `tool_choice` costs Claude its cached messages, so words are tried first."""
        return not request.may_call and not (self.claude and self._words_suffice)

    def _call_id(self, call_id: str, pattern: str | None = None) -> str:
        pattern = self.preset.call_id_pattern or pattern
        if pattern is None or re.fullmatch(pattern, call_id):
            return call_id
        return _digest(call_id)[:_ID_LENGTH]


def _digest(value: object) -> str:
    data = mend(value).encode() if isinstance(value, str) else encode_json(value)
    return hashlib.sha256(data).hexdigest()[:12]


def _merged(ours: Json, theirs: Mapping[str, Any]) -> Json:
    merged = dict(ours)
    for name, value in theirs.items():
        both_are_tables = isinstance(value, dict) and isinstance(ours.get(name), dict)
        merged[name] = _merged(ours[name], value) if both_are_tables else value
    return merged


def base64_of(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def sendable_arguments(call: ToolCall) -> str:
    # Servers parse the history's arguments, so broken ones would fail every later request.
    # Ones over the limit would too, by their size.
    unusable = len(call.arguments) > MAX_ARGUMENT_CHARS or _fault(call.arguments)
    return "{}" if unusable else call.arguments


def _fault(arguments: str) -> str | None:
    try:
        _decode_object(arguments)
    except (ValueError, RecursionError) as error:
        return str(error)
    return None


class TextPart(NamedTuple):
    text: str
    phase: Any = None  # OpenAI's label: commentary, or the final answer


def in_order(message: AssistantMessage, replay: Json) -> list[TextPart | ToolCall | Json]:
    """A reply's texts, calls and sealed reasoning, as the model laid them out."""
    layout: list[Json] = replay.get("layout", [])
    lengths = [part["length"] + len(_PART_BREAK) for part in layout if part["type"] == "text"]
    is_intact = sum(lengths) - len(_PART_BREAK) == len(message.text)  # a key may have been cut out
    text, calls = message.text, list(message.calls)
    parts: list[TextPart | ToolCall | Json] = []
    for part in layout:
        if part["type"] == "text":
            end = part["length"] if is_intact else len(text)
            if text[:end].strip():
                parts.append(TextPart(text[:end], part.get("phase")))
            text = text[end + len(_PART_BREAK) :]
        elif part["type"] != "call":
            parts.append(part)
        elif calls:
            parts.append(calls.pop(0))
    if text.strip():
        parts.append(TextPart(text))
    parts += calls
    while parts and isinstance(parts[-1], dict):
        parts.pop()  # servers refuse reasoning that leads to nothing, as in a cut-off reply
    return parts


class StreamError(Exception):
    """The server reported a failure inside a 200 response."""

    def __init__(self, report: object) -> None:
        self.report = report


class MalformedStream(Exception):
    """An event was not JSON, or not of the protocol's shape."""


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Json | None = None
    unshown: StreamedText = field(default_factory=StreamedText)

    def add_arguments(self, piece: object) -> None:
        if piece:
            self.pieces.append(piece if isinstance(piece, str) else encode_json(piece).decode())
            self.unshown.add(self.pieces[-1])

    @property
    def arguments(self) -> str:
        return mend("".join(self.pieces))

    @property
    def is_whole(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and _fault(self.arguments) is None

    @property
    def stops_short(self) -> bool:
        """The arguments are the start of some JSON, as opposed to wrong in another way."""
        return bool(self.pieces) and "truncated" in (_fault(self.arguments) or "")


class _ThinkTags:
    """Tells reasoning from text, where a server leaves `<think>…</think>` at a reply's start."""

    _OPEN, _CLOSE = "<think>", "</think>"

    def __init__(self) -> None:
        self._state = "before"
        self._held = ""  # what may turn out to be part of a tag

    def split(self, text: str, *, last: bool) -> tuple[str, str]:
        text, self._held, reasoning = self._held + text, "", ""
        if self._state == "before":
            start = text.lstrip()
            if start.startswith(self._OPEN):
                self._state, text = "inside", start.removeprefix(self._OPEN)
            elif self._OPEN.startswith(start) and not last:
                self._held, text = text, ""
            else:
                self._state = "text"
        if self._state == "inside":
            reasoning, closed, text = text.partition(self._CLOSE)
            at = reasoning.rfind("<")
            if closed:
                self._state = "after"
            elif at >= 0 and self._CLOSE.startswith(reasoning[at:]) and not last:
                reasoning, self._held = reasoning[:at], reasoning[at:]
        if self._state == "after" and (text := text.lstrip()):
            self._state = "text"
        return reasoning, text


class Assembler(ABC):
    """Bytes in, deltas out. How the bytes are split never changes the message."""

    def __init__(self, wire: Wire, prefix: str) -> None:
        self.is_complete = False  # the server said why the reply ended
        self.is_over = False  # and has nothing to add, not even usage
        self._wire = wire
        self._prefix = prefix
        self._events = EventDecoder()
        self._text = StreamedText()
        self._reasoning = StreamedText()
        self._think_tags = _ThinkTags()
        self._whole_text: list[str] = []
        self._whole_reasoning: list[str] = []
        self._calls: list[DraftCall] = []
        self._layout: list[Json] = []  # for `in_order`, in the protocols whose replies have parts
        self._open_text: Json | None = None
        self._has_reasoned = self._starts_thought = False
        self._usage: Usage | None = None
        self._cut_off = False
        self._meant_to_call = False

    @abstractmethod
    def _absorb(self, event: Json) -> None: ...

    def _replay(self, calls: Sequence[ToolCall]) -> Json:
        """What must go back with this reply. Empty values are left out."""
        kinds = [part.get("phase") or part["type"] for part in self._layout]
        is_plain = set(kinds[:1]) <= {"text", "call"} and set(kinds[1:]) <= {"call"}
        return {} if is_plain else {"layout": self._layout}

    @property
    def stray_bytes(self) -> bytes:
        return bytes(self._events.stray).strip()

    def feed(self, batch: bytes) -> Iterator[Delta]:
        """Yield at most one delta each for the batch's reasoning, its text and its calls."""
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

    def finish(self, request: Request) -> Iterator[Delta]:
        yield from self._take(last=True)
        if self._calls and not request.may_call:
            if self._wire.insist_on_text():
                raise ModelError(
                    "The model called a tool when asked for text.", retryable=True, retry_after=0
                )
            self._calls.clear()
            self._meant_to_call = True
        if self._calls and self._wire.preset.hides_cut_off and self._calls[-1].stops_short:
            self._cut_off = True
        if self._cut_off:
            # Even when it parses: some servers close the JSON of a call they cut.
            del self._calls[-1:]
        calls = self._finished_calls(request.messages)
        kept = mend_json({name: value for name, value in self._replay(calls).items() if value})
        replay = {"origin": self._wire.origin, "prefix": self._prefix, **kept} if kept else None
        text = "".join(self._whole_text)
        message = AssistantMessage(text, "".join(self._whole_reasoning), calls, replay)
        malformed = "" if calls or self._cut_off else self._why_malformed(text, request)
        yield Finished(message, self._usage, self._cut_off, malformed)

    def _start_call(self, call_id: object = None, name: object = None) -> DraftCall:
        self._calls.append(DraftCall(str(call_id or ""), str(name or "")))
        self._layout.append({"type": "call"})
        return self._calls[-1]

    def _add_to_part(self, text: str) -> None:
        """Add text to the open part, or start one. Set `_open_text` to None to end it."""
        if not text:
            return
        if self._open_text is None:
            if any(part["type"] == "text" for part in self._layout):
                self._text.add(_PART_BREAK)
            self._open_text = {"type": "text", "length": 0}
            self._layout.append(self._open_text)
        self._open_text["length"] += len(text)
        self._text.add(text)

    def _add_to_thought(self, text: str) -> None:
        """Add to the reasoning, after a blank line if `_starts_thought` has been set."""
        if text:
            if self._starts_thought and self._has_reasoned:
                self._reasoning.add(_PART_BREAK)
            self._starts_thought, self._has_reasoned = False, True
            self._reasoning.add(text)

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
        tagged, text = self._think_tags.split(self._text.take(last=last), last=last)
        if reasoning := self._reasoning.take(last=last) + tagged:
            self._whole_reasoning.append(reasoning)
            deltas.append(ReasoningDelta(reasoning))
        if text:
            self._whole_text.append(text)
            deltas.append(TextDelta(text))
        for index, draft in enumerate(self._calls):
            if arguments := draft.unshown.take(last=last):
                deltas.append(CallDelta(index, mend(draft.name), arguments))
        return deltas

    def _finished_calls(self, history: Sequence[Message]) -> tuple[ToolCall, ...]:
        """Give each call an id that is unique in the conversation."""
        if not self._calls:
            return ()
        replies = (message for message in history if isinstance(message, AssistantMessage))
        taken = {call.id for reply in replies for call in reply.calls}
        calls = []
        for draft in self._calls:
            call_id = mend(draft.id)
            while not call_id or call_id in taken:
                call_id = os.urandom(_ID_LENGTH).hex()[:_ID_LENGTH]
            taken.add(call_id)
            calls.append(ToolCall(call_id, mend(draft.name) or "unnamed", draft.arguments or "{}"))
        return tuple(calls)

    def _why_malformed(self, text: str, request: Request) -> str:
        if not request.may_call:
            return "it called a tool when asked for text" if self._meant_to_call else ""
        if request.tools and _WRITTEN_CALL.search(_CODE.sub("", text)):
            return "it wrote a tool call as text, so nothing ran"
        return "the server could not read its tool call" if self._meant_to_call else ""


def openai_usage(usage: Json, input_name: str, output_name: str) -> Usage:
    """OpenAI's two protocols differ only in the names."""
    details = usage.get(f"{input_name}_details") or {}
    cached = (
        details.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")  # DeepSeek
        or usage.get("cached_tokens")  # Kimi
    )
    cost = usage.get("cost")  # OpenRouter
    if not isinstance(cost, int | float):
        cost = None
    elif usage.get("is_byok"):  # then `cost` is only the router's fee
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return Usage(
        int(usage[input_name]),
        int(usage.get(output_name) or 0),
        int(cached or 0),
        int(details.get("cache_write_tokens") or 0),
        cost,
    )
