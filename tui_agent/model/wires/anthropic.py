"""Anthropic's Messages protocol."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from tui_agent.model.presets import ANTHROPIC_CALL_ID
from tui_agent.model.types import (
    AssistantMessage,
    Image,
    Json,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from tui_agent.model.wires.wire import (
    CACHED,
    Assembler,
    DraftCall,
    StreamError,
    TextPart,
    Wire,
    base64_of,
    in_order,
    sendable_arguments,
)

_GO_ON = {"role": "user", "content": [{"type": "text", "text": "Continue."}]}
_CUT_OFF = {"max_tokens", "model_context_window_exceeded", "pause_turn"}
_ADAPTIVE_FROM = (4, 6)
# For models that take a number of tokens in place of an effort.
_BUDGETS = {"minimal": 1024, "low": 4000, "medium": 10_000, "high": 24_000}
_LARGEST_BUDGET = 48_000
_SMALLEST_BUDGET = 1024
_SAFE_OUTPUT_LIMIT = 8192  # the field is required, so a refused default cannot be left out


class Anthropic(Wire):
    path = "/messages"

    @property
    def headers(self) -> Mapping[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if self.claude and (4, 0) <= self.claude < _ADAPTIVE_FROM:  # else they think once a turn
            headers["anthropic-beta"] = "interleaved-thinking-2025-05-14"
        return headers

    def assembler(self, prefix: str) -> Assembler:
        return _AnthropicAssembler(self, prefix)

    def _body(self, request: Request, tools: list[Any], items: list[Any]) -> Json:
        usual = 64_000 if self.claude and self.claude >= (4, 5) else 32_000
        limit = self._output_limit(usual) or _SAFE_OUTPUT_LIMIT
        body = {"model": self.model, "stream": True, "max_tokens": limit, **self._thinking(limit)}
        system: list[Json] = (
            [{"type": "text", "text": request.system}] if request.system.strip() else []
        )
        messages = _arranged(items)
        if self._tries("cache"):
            # The start, which other conversations share, and the end. A marker looks back only 20
            # blocks, so the previous request's end gets one too.
            system = _marked(system)
            replies = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
            for end in (*replies[-1:], len(messages)):
                messages[end - 1] = {
                    "role": "user",
                    "content": _marked(messages[end - 1]["content"]),
                }
        if system:
            body["system"] = system
        if tools:
            body["tools"] = tools
            if self._forbids_calls(request):
                body["tool_choice"] = {"type": "none"}
        return body | {"messages": messages}

    def _thinking(self, output_limit: int) -> Json:
        effort = self._effort("medium")
        if effort is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if self.claude and self.claude >= _ADAPTIVE_FROM:
            shown = {"display": "summarized"} if self._tries("summary") else {}
            fields: Json = {"thinking": {"type": "adaptive", **shown}}
            if self._endpoint.effort:  # else the model's own default
                fields["output_config"] = {"effort": "low" if effort == "minimal" else effort}
            return fields
        budget = min(_BUDGETS.get(effort, _LARGEST_BUDGET), output_limit * 3 // 4)
        if budget < _SMALLEST_BUDGET:
            return {}
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}

    def _tool(self, tool: ToolSpec) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}

    def _user(self, message: UserMessage) -> Iterator[Json]:
        if blocks := _blocks(message.text, message.images):
            yield {"role": "user", "content": blocks}

    def _result(self, message: ToolMessage) -> Iterator[Json]:
        result = {
            "type": "tool_result",
            "tool_use_id": self._call_id(message.call_id, ANTHROPIC_CALL_ID),
            "content": _blocks(message.text, message.images) if message.images else message.text,
        }
        yield {"role": "user", "content": [result]}

    def _assistant(self, message: AssistantMessage, replay: Json) -> Iterator[Json]:
        yield {"role": "assistant", "content": list(map(self._block, in_order(message, replay)))}

    def _block(self, part: TextPart | ToolCall | Json) -> Json:
        if isinstance(part, TextPart):
            return {"type": "text", "text": part.text}
        if isinstance(part, ToolCall):
            return {
                "type": "tool_use",
                "id": self._call_id(part.id, ANTHROPIC_CALL_ID),
                "name": part.name,
                "input": msgspec.Raw(sendable_arguments(part)),
            }
        return part


def _blocks(text: str, images: Sequence[Image]) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}
        blocks.append({"type": "image", "source": source})
    return blocks


def _arranged(items: list[Json]) -> list[Json]:
    """A reply's results share a message, and the user speaks first, last and between replies.
    The user's own messages stay apart, since llama.cpp joins blocks of text with no space."""
    messages: list[Json] = []
    role = "assistant"
    follows_result = False
    for item in items:
        is_result = item["content"][0]["type"] == "tool_result"
        if is_result and follows_result:
            messages[-1] = {**item, "content": messages[-1]["content"] + item["content"]}
        else:
            messages += [_GO_ON, item] if role == item["role"] == "assistant" else [item]
        role, follows_result = item["role"], is_result
    return [*messages, _GO_ON] if role == "assistant" else messages


def _marked(blocks: list[Json]) -> list[Json]:
    return [*blocks[:-1], {**blocks[-1], "cache_control": CACHED}] if blocks else []


class _AnthropicAssembler(Assembler):
    def __init__(self, wire: Wire, prefix: str) -> None:
        super().__init__(wire, prefix)
        self._open_calls: dict[int, DraftCall] = {}
        self._thoughts: dict[int, Json] = {}
        self._counts: dict[str, int] = {}

    def _absorb(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._absorb_delta(event["index"], event["delta"])
        elif kind == "content_block_start":
            self._absorb_start(event["index"], event["content_block"])
        elif kind == "message_start":
            self._count(event["message"].get("usage"))
        elif kind == "message_delta":
            self._count(event.get("usage"))
            self._absorb_stop(event["delta"])
        elif kind == "message_stop":
            self.is_over = True

    def _absorb_start(self, index: int, block: Json) -> None:
        kind = block.get("type")
        self._open_text = None
        if kind == "text":
            self._add_to_part(block.get("text") or "")
        elif kind == "tool_use":
            self._open_calls[index] = self._start_call(block.get("id"), block.get("name"))
            self._open_calls[index].add_arguments(block.get("input"))
        elif kind == "thinking":
            self._thoughts[index] = {"thinking": "", "signature": "", **block}
            self._layout.append(self._thoughts[index])
            self._starts_thought = True
            self._add_to_thought(block.get("thinking") or "")
        elif kind == "redacted_thinking":
            self._layout.append(block)

    def _absorb_delta(self, index: int, delta: Json) -> None:
        kind = delta.get("type")
        if kind == "text_delta":
            self._add_to_part(delta["text"])
        elif kind == "thinking_delta":
            self._thoughts[index]["thinking"] += delta["thinking"]
            self._add_to_thought(delta["thinking"])
        elif kind == "signature_delta":
            self._thoughts[index]["signature"] += delta["signature"]
        elif kind == "input_json_delta" and index in self._open_calls:
            self._open_calls[index].add_arguments(delta["partial_json"])

    def _absorb_stop(self, delta: Json) -> None:
        if not (reason := delta.get("stop_reason")):
            return
        if reason == "refusal":
            why = (delta.get("stop_details") or {}).get("explanation") or ""
            raise StreamError(f"the reply was stopped: refusal. {why}".rstrip(". "))
        self.is_complete = True
        self._cut_off = reason in _CUT_OFF
        self._meant_to_call = reason in ("tool_use", "schema_enforcement_failed")
        if self._wire.claude:  # which refuses thinking that was cut off before its signature
            self._layout = [part for part in self._layout if part.get("signature") != ""]

    def _count(self, usage: Json | None) -> None:
        """Later counts replace earlier ones. The input count leaves out the cache's share."""
        self._counts |= {name: n for name, n in (usage or {}).items() if type(n) is int}
        if "input_tokens" in self._counts:
            read = self._counts.get("cache_read_input_tokens", 0)
            written = self._counts.get("cache_creation_input_tokens", 0)
            whole = self._counts["input_tokens"] + read + written
            self._usage = Usage(whole, self._counts.get("output_tokens", 0), read, written)
