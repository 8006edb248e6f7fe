"""The Responses protocol, with nothing stored on the server."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from tui_agent.model.presets import cannot_reason, reasons_only_if_asked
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
    Assembler,
    DraftCall,
    StreamError,
    TextPart,
    Wire,
    data_url,
    in_order,
    openai_usage,
    sendable_arguments,
)

if TYPE_CHECKING:
    from openai.types.responses import (
        FunctionToolParam,
        ResponseInputContentParam,
        ResponseInputItemParam,
    )
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
    from openai.types.shared_params import Reasoning

_TEXT_EVENTS = {"response.output_text.delta", "response.refusal.delta"}
_REASONING_EVENTS = {"response.reasoning_summary_text.delta", "response.reasoning_text.delta"}
# Without the id: it refers to a stored item, and the server looks for that in vain.
_REPLAYED_KEYS = ("type", "summary", "content", "encrypted_content")


class Responses(Wire):
    path = "/responses"

    def assembler(self, prefix: str) -> Assembler:
        return _ResponsesAssembler(self, prefix)

    def _body(self, request: Request, tools: list[Any], items: list[Any]) -> Json:
        body: ResponseCreateParamsStreaming = {"model": self.model, "stream": True, "store": False}
        if not cannot_reason(self.model):
            if self._tries("include"):
                body["include"] = ["reasoning.encrypted_content"]
            if reasoning := self._reasoning():
                body["reasoning"] = reasoning
        if limit := self._output_limit(self.preset.max_output_tokens):
            body["max_output_tokens"] = limit
        if request.cache_key and self._tries("cache"):
            body["prompt_cache_key"] = request.cache_key[-64:]
        if request.system:
            body["instructions"] = request.system
        if tools:
            body["tools"] = tools
            if self._forbids_calls(request):
                body["tool_choice"] = "none"
        body["input"] = items
        return {**body}

    def _reasoning(self) -> Reasoning:
        reasoning: Reasoning = {}
        # An Azure deployment can have any name.
        is_renamed = self.preset.dialect == "openai" and not self.model.startswith("gpt-")
        wants_default = is_renamed or reasons_only_if_asked(self.model)
        if effort := self._effort("medium" if wants_default else None):
            reasoning["effort"] = effort
        if effort != "none" and self._tries("summary"):
            reasoning["summary"] = "auto"
        return reasoning

    def _tool(self, tool: ToolSpec) -> FunctionToolParam:
        return {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters,
            "strict": False,  # the default here would make every optional argument required
        }

    def _user(self, message: UserMessage) -> Iterator[ResponseInputItemParam]:
        yield {"role": "user", "content": _content(message.text, message.images)}

    def _result(self, message: ToolMessage) -> Iterator[ResponseInputItemParam]:
        yield {
            "type": "function_call_output",
            "call_id": self._call_id(message.call_id),
            # The package has twin types for the parts of a result.
            "output": cast("str | list[Any]", _content(message.text, message.images)),
        }

    def _assistant(
        self, message: AssistantMessage, replay: Json
    ) -> Iterator[ResponseInputItemParam]:
        for part in in_order(message, replay):
            if isinstance(part, ToolCall):
                yield {
                    "type": "function_call",
                    "call_id": self._call_id(part.id),
                    "name": part.name,
                    "arguments": sendable_arguments(part),
                }
            elif not isinstance(part, TextPart):
                yield cast("ResponseInputItemParam", part)
            elif part.phase:
                yield {
                    "type": "message",
                    "role": "assistant",
                    "content": part.text,
                    "phase": part.phase,
                }
            else:
                yield {"type": "message", "role": "assistant", "content": part.text}


def _content(text: str, images: Sequence[Image]) -> str | list[ResponseInputContentParam]:
    if not images:
        return text
    parts: list[ResponseInputContentParam] = [{"type": "input_text", "text": text}] if text else []
    for image in images:
        parts.append({"type": "input_image", "image_url": data_url(image), "detail": "auto"})
    return parts


class _ResponsesAssembler(Assembler):
    def __init__(self, wire: Wire, prefix: str) -> None:
        super().__init__(wire, prefix)
        self._has_items = False
        self._open_calls: dict[object, DraftCall] = {}  # by each name that events know them by

    def _absorb(self, event: Json) -> None:
        kind = event.get("type")
        if kind in _TEXT_EVENTS:
            self._add_to_part(event["delta"])
        elif kind in _REASONING_EVENTS:
            self._add_to_thought(event["delta"])
        elif kind == "response.function_call_arguments.delta":
            if draft := self._open_calls.get(event.get("item_id")):
                draft.add_arguments(event["delta"])
        elif kind == "response.reasoning_summary_part.added":
            self._starts_thought = True
        elif kind == "response.output_item.added":
            if event["item"].get("type") == "function_call":
                self._draft_of(event["item"])
        elif kind == "response.output_item.done":
            self._absorb_item(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._absorb_end(event["response"], incomplete=kind == "response.incomplete")
        elif kind == "response.failed":
            raise StreamError(event["response"].get("error") or "the reply failed")
        elif kind == "error":
            raise StreamError(event)

    def _draft_of(self, item: Json) -> DraftCall:
        names = [name for name in (item.get("id"), item.get("call_id")) if name] or [None]
        draft = next(filter(None, map(self._open_calls.get, names)), None)
        draft = draft or self._start_call(item.get("call_id"), item.get("name"))
        self._open_calls.update(dict.fromkeys(names, draft))
        return draft

    def _absorb_item(self, item: Json) -> None:
        self._has_items = True
        kind = item.get("type")
        if kind == "function_call":
            draft, arguments = self._draft_of(item), item.get("arguments")
            self._open_calls = {
                k: each for k, each in self._open_calls.items() if each is not draft
            }
            draft.name = str(item.get("name") or draft.name)
            if not draft.pieces:
                draft.add_arguments(arguments)
            elif arguments and isinstance(arguments, str):
                draft.pieces = [arguments]  # the finished item has the last word
            self._cut_off |= item.get("status") == "incomplete"
        elif kind == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            kept = {key: item[key] for key in _REPLAYED_KEYS if item.get(key)}
            # Some servers finish all their items at the end, after the text has begun.
            at = next((n for n, part in enumerate(self._layout) if self._is_open(part)), None)
            self._layout.insert(len(self._layout) if at is None else at, {"summary": [], **kept})
        elif kind == "message":
            if self._open_text is None:
                for part in item.get("content") or ():
                    self._add_to_part(part.get("text") or part.get("refusal") or "")
            if self._open_text and item.get("phase"):
                self._open_text["phase"] = item["phase"]
            self._open_text = None

    def _is_open(self, part: Json) -> bool:
        return part is self._open_text or (part["type"] == "call" and bool(self._open_calls))

    def _absorb_end(self, response: Json, *, incomplete: bool) -> None:
        if not self._has_items:
            for item in response.get("output") or ():
                self._absorb_item(item)
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise StreamError("the reply was stopped: content_filter")
        if (usage := response.get("usage")) and usage.get("input_tokens") is not None:
            self._usage = openai_usage(usage, "input_tokens", "output_tokens")
        self._cut_off |= incomplete or response.get("status") == "incomplete"
        self.is_complete = self.is_over = True
