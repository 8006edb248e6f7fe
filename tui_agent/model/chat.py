"""The Chat Completions protocol."""

from collections.abc import Sequence

from tui_agent.model.calls import DraftCall, sendable_arguments, sendable_id
from tui_agent.model.types import (
    AssistantMessage,
    Json,
    Request,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from tui_agent.model.wire import Assembler, StreamError, Wire, has_substance

_BRIDGE = {"role": "assistant", "content": "Noted."}
_CUT_OFF = {"length", "model_length", "max_tokens"}
_FAILED = {"error", "content_filter", "insufficient_system_resource", "abort"}
_GROWING_DETAILS = ("text", "summary")


class Chat(Wire):
    path = "/chat/completions"

    def assembler(self) -> Assembler:
        return _ChatAssembler(self)

    def body(self, request: Request) -> Json:
        body = {"model": self.model, "stream": True, **self.optional_fields}
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        return body | {"messages": self._messages(request)}

    def _optional_fields(self) -> Json:
        if self.preset.refuses_stream_options:
            return {}
        return {"stream_options": {"include_usage": True}}

    def _messages(self, request: Request) -> list[Json]:
        sent: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in request.messages:
            if isinstance(message, UserMessage):
                if self.preset.refuses_user_after_tool and sent and sent[-1]["role"] == "tool":
                    sent.append(_BRIDGE)
                sent.append({"role": "user", "content": message.text})
            elif isinstance(message, ToolMessage):
                call_id = sendable_id(message.call_id, self.preset)
                sent.append({"role": "tool", "tool_call_id": call_id, "content": message.text})
            elif has_substance(message):
                sent.append(self._assistant(message))
        return sent

    def _assistant(self, message: AssistantMessage) -> Json:
        replay = self._own_replay(message)
        sent: Json = {"role": "assistant", "content": message.text or None}
        if message.calls:
            sent["tool_calls"] = self._tool_calls(message.calls, replay.get("call_extras", {}))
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
        return sent

    def _tool_calls(self, calls: Sequence[ToolCall], extras: Json) -> list[Json]:
        if not extras and self.preset.unsigned_call_extra:
            extras = {calls[0].id: self.preset.unsigned_call_extra}
        sent = []
        for call in calls:
            entry = {
                "id": sendable_id(call.id, self.preset),
                "type": "function",
                "function": {"name": call.name, "arguments": sendable_arguments(call)},
            }
            if call.id in extras:
                entry["extra_content"] = extras[call.id]
            sent.append(entry)
        return sent


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _text_part(text: str) -> Json:
    return {"type": "text", "text": text}


class _ChatAssembler(Assembler):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._open_calls: dict[int | None, DraftCall] = {}
        self._reasoning_field = ""
        self._details: list[Json] = []
        self._extra_content: Json | None = None

    def _absorb(self, event: Json) -> None:
        if (usage := event.get("usage")) and usage.get("prompt_tokens") is not None:
            self._usage = Usage(
                int(usage["prompt_tokens"]), int(usage.get("completion_tokens") or 0)
            )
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

    def _absorb_parts(self, parts: Sequence[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                self._reasoning_field = "content"
                for thought in part["thinking"]:
                    self._reasoning.add(thought.get("text", ""))
            else:
                self._text.add(part.get("text", ""))

    def _absorb_rest(self, delta: Json) -> None:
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
            draft = self._open_calls[index] = DraftCall()
            self._calls.append(draft)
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
