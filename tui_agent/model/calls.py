"""Tool calls: from what a server streamed to what may run, and back into the history."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from tui_agent.model.presets import Preset
from tui_agent.model.text import encode_json, mend
from tui_agent.model.types import AssistantMessage, Json, Message, ToolCall

MAX_ARGUMENT_CHARS = 20_000_000
# Nine letters or digits is the one form of id that every provider takes.
_ID_LENGTH = 9
_decode_object = msgspec.json.Decoder(dict).decode


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Json | None = None

    def add_arguments(self, piece: object) -> None:
        if piece:
            self.pieces.append(piece if isinstance(piece, str) else encode_json(piece).decode())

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


def _fault(arguments: str) -> str | None:
    try:
        _decode_object(arguments)
    except (ValueError, RecursionError) as error:
        return str(error)
    return None


def finish_calls(drafts: Sequence[DraftCall], history: Sequence[Message]) -> tuple[ToolCall, ...]:
    """Give each call an id that is unique in the conversation."""
    if not drafts:
        return ()
    replies = (message for message in history if isinstance(message, AssistantMessage))
    taken = {call.id for reply in replies for call in reply.calls}
    calls = []
    for draft in drafts:
        call_id = mend(draft.id)
        while not call_id or call_id in taken:
            call_id = os.urandom(_ID_LENGTH).hex()[:_ID_LENGTH]
        taken.add(call_id)
        calls.append(ToolCall(call_id, mend(draft.name) or "unnamed", draft.arguments or "{}"))
    return tuple(calls)


def sendable_arguments(call: ToolCall) -> str:
    # Servers parse the history's arguments, so broken ones would fail every later request.
    # Ones over the limit would too, by their size.
    unusable = len(call.arguments) > MAX_ARGUMENT_CHARS or _fault(call.arguments)
    return "{}" if unusable else call.arguments


def sendable_id(call_id: str, preset: Preset) -> str:
    if preset.call_id_pattern is None or re.fullmatch(preset.call_id_pattern, call_id):
        return call_id
    return hashlib.sha256(mend(call_id).encode()).hexdigest()[:_ID_LENGTH]
