"""The Responses protocol, with nothing stored on the server."""

import re
from collections.abc import Iterator, Sequence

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

_DOES_NOT_REASON = re.compile(r"^(chat)?gpt-[34]")
_TEXT_EVENTS = {"response.output_text.delta", "response.refusal.delta"}
_REASONING_EVENTS = {"response.reasoning_summary_text.delta", "response.reasoning_text.delta"}
# Without the id: it refers to a stored item, and the server looks for that in vain.
_REPLAYED_KEYS = ("type", "summary", "content", "encrypted_content")


class Responses(Wire):
    path = "/responses"

    def assembler(self) -> Assembler:
        return _ResponsesAssembler(self)

    def body(self, request: Request) -> Json:
        body = {"model": self.model, "stream": True, "store": False, **self.optional_fields}
        if request.system:
            body["instructions"] = request.system
        if request.tools:
            body["tools"] = [_tool(tool) for tool in request.tools]
        return body | {"input": list(self._items(request))}

    def _optional_fields(self) -> Json:
        if _DOES_NOT_REASON.match(self.model):
            return {}
        return {"include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"}}

    def _items(self, request: Request) -> Iterator[Json]:
        for message in request.messages:
            if isinstance(message, UserMessage):
                yield {"role": "user", "content": message.text}
            elif isinstance(message, ToolMessage):
                call_id = sendable_id(message.call_id, self.preset)
                yield {"type": "function_call_output", "call_id": call_id, "output": message.text}
            elif has_substance(message):
                yield from self._assistant_items(message)

    def _assistant_items(self, message: AssistantMessage) -> Iterator[Json]:
        replay = self._own_replay(message)
        yield from replay.get("reasoning", ())
        if message.text:
            content = [{"type": "output_text", "text": message.text}]
            phase = {"phase": replay["phase"]} if "phase" in replay else {}
            yield {"type": "message", "role": "assistant", "content": content, **phase}
        for call in message.calls:
            yield {
                "type": "function_call",
                "call_id": sendable_id(call.id, self.preset),
                "name": call.name,
                "arguments": sendable_arguments(call),
            }


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # the default here would make every optional argument required
    }


class _ResponsesAssembler(Assembler):
    def __init__(self, wire: Wire) -> None:
        super().__init__(wire)
        self._has_items = False
        self._reasoning_items: list[Json] = []
        self._phase: str | None = None

    def _absorb(self, event: Json) -> None:
        kind = event.get("type")
        if kind in _TEXT_EVENTS:
            self._text.add(event["delta"])
        elif kind in _REASONING_EVENTS:
            self._reasoning.add(event["delta"])
        elif kind == "response.reasoning_summary_part.added" and self._reasoning:
            self._reasoning.add("\n\n")
        elif kind == "response.output_item.done":
            self._absorb_item(event["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._absorb_end(event["response"], incomplete=kind == "response.incomplete")
        elif kind == "response.failed":
            raise StreamError(event["response"].get("error") or "the reply failed")
        elif kind == "error":
            raise StreamError(event)

    def _absorb_item(self, item: Json) -> None:
        self._has_items = True
        kind = item.get("type")
        if kind == "function_call":
            draft = DraftCall(str(item.get("call_id") or ""), str(item.get("name") or ""))
            draft.add_arguments(item.get("arguments"))
            self._calls.append(draft)
            self._cut_off |= item.get("status") == "incomplete"
        elif kind == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            kept = {key: item[key] for key in _REPLAYED_KEYS if item.get(key)}
            self._reasoning_items.append({"summary": [], **kept})
        elif kind == "message":
            self._phase = item.get("phase")
            if not self._text:
                for part in item.get("content") or ():
                    self._text.add(part.get("text") or part.get("refusal") or "")

    def _absorb_end(self, response: Json, *, incomplete: bool) -> None:
        if not self._has_items:
            for item in response.get("output") or ():
                self._absorb_item(item)
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise StreamError("the reply was stopped: content_filter")
        if (usage := response.get("usage")) and usage.get("input_tokens") is not None:
            self._usage = Usage(int(usage["input_tokens"]), int(usage.get("output_tokens") or 0))
        self._cut_off |= incomplete or response.get("status") == "incomplete"
        self.is_complete = self.is_over = True

    def _replay(self, calls: Sequence[ToolCall]) -> Json:
        return {"reasoning": self._reasoning_items, "phase": self._phase}
