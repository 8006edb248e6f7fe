"""The Chat Completions protocol."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tui_agent.model.presets import reasons_only_if_asked
from tui_agent.model.types import (
    AssistantMessage,
    Image,
    Json,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from tui_agent.model.wires.wire import (
    CACHED,
    Assembler,
    DraftCall,
    StreamError,
    Wire,
    data_url,
    openai_usage,
    sendable_arguments,
)

if TYPE_CHECKING:
    from openai.types.chat import (
        ChatCompletionAssistantMessageParam,
        ChatCompletionContentPartParam,
        ChatCompletionFunctionToolParam,
        ChatCompletionMessageFunctionToolCallParam,
        ChatCompletionMessageParam,
    )
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

_BRIDGE: ChatCompletionAssistantMessageParam = {"role": "assistant", "content": "Noted."}
_CUT_OFF = {"length", "model_length", "max_tokens"}
_FAILED = {"error", "content_filter", "insufficient_system_resource", "abort"}
_GROWING_DETAILS = ("text", "summary")


class Chat(Wire):
    path = "/chat/completions"

    def assembler(self, prefix: str) -> Assembler:
        return _ChatAssembler(self, prefix)

    def _body(self, request: Request, tools: list[Any], items: list[Any]) -> Json:
        dialect = self.preset.dialect
        body: CompletionCreateParamsStreaming = {
            "model": self.model,
            "stream": True,
            "messages": [],
        }
        if not self.preset.refuses_stream_options and self._tries("stream_options"):
            body["stream_options"] = {"include_usage": True}
        if limit := self._output_limit(self.preset.max_output_tokens):
            body["max_completion_tokens" if dialect == "openai" else "max_tokens"] = limit
        if dialect != "openrouter":
            if effort := self._effort("medium" if reasons_only_if_asked(self.model) else None):
                body["reasoning_effort"] = effort
            if dialect == "openai" and request.cache_key and self._tries("cache"):
                body["prompt_cache_key"] = request.cache_key[-64:]
        if tools:
            body["tools"] = tools
            if self._forbids_calls(request):
                body["tool_choice"] = "none"
        additions = self._for_openrouter(request) if dialect == "openrouter" else {}
        messages = list(self._arranged(items))
        if request.system:
            messages.insert(0, {"role": "system", "content": request.system})
        fields: Json = {**body, **additions}
        del fields["messages"]  # last, so that each request starts with the one before
        return fields | {"messages": messages}

    def _for_openrouter(self, request: Request) -> Json:
        fields: Json = {}
        if effort := self._effort(None):
            fields["reasoning"] = {"effort": effort}
        elif self._tries("effort"):
            fields["reasoning"] = {"enabled": True}  # a model that cannot reason ignores it
        if request.cache_key and self._tries("cache"):
            fields["session_id"] = request.cache_key[-64:]  # keeps to the host that has the cache
        if self.claude and self._tries("cache"):
            fields["cache_control"] = CACHED
        return fields

    def _arranged(self, items: list[Any]) -> Iterator[ChatCompletionMessageParam]:
        """Nothing may come between a reply's results, so their images wait for the last one."""
        waiting: list[ChatCompletionMessageParam] = []
        role = ""
        for item in [*items, None]:
            if item and item["role"] == "user":
                waiting.append(item)
                continue
            if item is None or item["role"] != "tool":
                if waiting and role == "tool" and self.preset.refuses_user_after_tool:
                    yield _BRIDGE
                yield from waiting
                waiting.clear()
            if item:
                role = item["role"]
                yield item

    def _tool(self, tool: ToolSpec) -> ChatCompletionFunctionToolParam:
        return {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            },
        }

    def _user(self, message: UserMessage) -> Iterator[ChatCompletionMessageParam]:
        yield {"role": "user", "content": _content(message.text, message.images)}

    def _result(self, message: ToolMessage) -> Iterator[ChatCompletionMessageParam]:
        call_id = self._call_id(message.call_id)
        yield {"role": "tool", "tool_call_id": call_id, "content": message.text}
        if message.images:  # a tool message holds text only
            yield from self._user(UserMessage(f"Returned by call {call_id}:", message.images))

    def _assistant(self, message: AssistantMessage, replay: Json) -> Iterator[Json]:
        standard: ChatCompletionAssistantMessageParam = {
            "role": "assistant",
            "content": message.text or None,
        }
        sent: Json = {**standard}
        if message.calls:
            sent["tool_calls"] = list(self._calls(message.calls, replay.get("call_extras", {})))
        if "extra_content" in replay:
            sent["extra_content"] = replay["extra_content"]

        # Reasoning goes back in the field it came in, which the server is sure to know.
        field = replay.get("reasoning_field")
        if "reasoning_details" in replay:
            sent["reasoning_details"] = replay["reasoning_details"]
        elif self.preset.needs_reasoning_content:
            sent["reasoning_content"] = message.reasoning if field else " "  # "" counts as missing
        elif field == "content":
            thinking = {"type": "thinking", "thinking": [_text_part(message.reasoning)]}
            sent["content"] = [thinking, _text_part(message.text)] if message.text else [thinking]
        elif field and message.calls:
            sent[field] = message.reasoning
        yield sent

    def _calls(self, calls: Sequence[ToolCall], extras: Json) -> Iterator[Json]:
        if not extras and self.preset.unsigned_call_extra:
            extras = {calls[0].id: self.preset.unsigned_call_extra}
        for call in calls:
            standard: ChatCompletionMessageFunctionToolCallParam = {
                "id": self._call_id(call.id),
                "type": "function",
                "function": {"name": call.name, "arguments": sendable_arguments(call)},
            }
            yield {**standard, **({"extra_content": extras[call.id]} if call.id in extras else {})}


def _content(text: str, images: Sequence[Image]) -> str | list[ChatCompletionContentPartParam]:
    if not images:
        return text
    parts: list[ChatCompletionContentPartParam] = [{"type": "text", "text": text}] if text else []
    for image in images:
        parts.append({"type": "image_url", "image_url": {"url": data_url(image)}})
    return parts


def _text_part(text: str) -> Json:
    return {"type": "text", "text": text}


class _ChatAssembler(Assembler):
    def __init__(self, wire: Wire, prefix: str) -> None:
        super().__init__(wire, prefix)
        self._open_calls: dict[int | None, DraftCall] = {}
        self._reasoning_field = ""
        self._details: list[Json] = []
        self._extra_content: Json | None = None

    def _absorb(self, event: Json) -> None:
        if (usage := event.get("usage")) and usage.get("prompt_tokens") is not None:
            self._usage = openai_usage(usage, "prompt_tokens", "completion_tokens")
        for choice in event.get("choices") or ():
            if delta := choice.get("delta"):
                content = delta.get("content")
                if type(content) is str:
                    self._text.add(content)
                    if len(delta) > 1:
                        self._absorb_rest(delta)
                else:
                    self._absorb_parts(content or ())
                    self._absorb_rest(delta)
            if reason := choice.get("finish_reason"):
                if reason in _FAILED:
                    raise StreamError(choice.get("error") or f"the reply was stopped: {reason}")
                self.is_complete = True
                self._cut_off |= reason in _CUT_OFF
                self._meant_to_call |= reason == "tool_calls" or "malformed" in reason.lower()

    def _absorb_parts(self, parts: Sequence[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                self._reasoning_field = "content"
                for thought in part["thinking"]:
                    self._reasoning.add(thought.get("text", ""))
            else:
                self._text.add(part.get("text", ""))

    def _absorb_rest(self, delta: Json) -> None:
        self._text.add(delta.get("refusal") or "")
        # A server that fills several of these fields puts the same words in each.
        field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if reasoning := delta.get(field):
            self._reasoning_field = field
            self._reasoning.add(reasoning)
        for detail in delta.get("reasoning_details") or ():
            self._absorb_detail(detail)
            if not self._reasoning_field:
                self._reasoning.add(detail.get("text") or detail.get("summary") or "")
        for piece in delta.get("tool_calls") or ():
            self._absorb_call(piece)
        self._extra_content = delta.get("extra_content") or self._extra_content

    def _absorb_detail(self, piece: Json) -> None:
        """A signature covers a whole block, so the block's pieces must go back as one."""
        block = self._details[-1] if self._details else None
        if (
            block is None
            or "data" in piece  # encrypted blocks come whole
            or any(block.get(key) != piece.get(key) for key in ("type", "index"))
        ):
            self._details.append(piece)
            return
        for key, value in piece.items():
            if value:
                block[key] = (block.get(key) or "") + value if key in _GROWING_DETAILS else value

    def _absorb_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        index = piece.get("index")
        call_id, name = str(piece.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments")
        draft = self._open_calls.get(index)
        if draft is None or (name and _starts_another(draft, call_id, name, bool(arguments))):
            draft = self._open_calls[index] = self._start_call()
        self._open_calls[None] = draft  # a piece without an index continues the latest call
        draft.id = draft.id or call_id
        draft.name = draft.name or name
        draft.extra_content = piece.get("extra_content") or draft.extra_content
        draft.add_arguments(arguments)

    def _replay(self, calls: Sequence[ToolCall]) -> Json:
        pairs = zip(calls, self._calls, strict=True)
        return {
            "reasoning_field": self._reasoning_field,
            "reasoning_details": self._details,
            "extra_content": self._extra_content,
            "call_extras": {call.id: d.extra_content for call, d in pairs if d.extra_content},
        }


def _starts_another(draft: DraftCall, call_id: str, name: str, has_arguments: bool) -> bool:
    """Some servers give every call the same index, and some repeat a call's name in each piece."""
    if not draft.name:
        return False
    if name != draft.name or (call_id and draft.id and call_id != draft.id):
        return True
    return draft.is_whole and (has_arguments or not call_id)
