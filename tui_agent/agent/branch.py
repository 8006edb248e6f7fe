"""The conversation from its root to its head, and what the model is sent of it.

Entries are stored, and so part of the history's format: add fields only with defaults, and never
rename one.
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tui_agent.history.log.conversation import Conversation
from tui_agent.history.store.database import StoreError
from tui_agent.model.types import AssistantMessage, Message, ToolMessage, UserMessage
from tui_agent.tools.memory import Sighting


class _Entry(Struct, frozen=True, tag=str.lower, omit_defaults=True):
    pass


class Prompt(_Entry, frozen=True):
    text: str
    mid_turn: bool = False


class Note(_Entry, frozen=True):
    """Ours, for the model: what changed under it."""

    text: str


class Reply(_Entry, frozen=True):
    message: AssistantMessage
    tokens: int = 0  # of the context up to its end, as the server counted
    cut_off: bool = False


class Result(_Entry, frozen=True):
    """Of a call by the model or, with no `call_id`, of a `!command` by the user."""

    call_id: str | None
    record: int
    tool: str
    summary: str
    ok: bool
    text: str
    sightings: tuple[Sighting, ...] = ()  # kept here, so that they leave when it is undone


class Summary(_Entry, frozen=True):
    """Stands, for the model, in place of all before it but the last `kept` entries."""

    text: str
    kept: int


Entry = Prompt | Note | Reply | Result | Summary

encode = msgspec.json.Encoder().encode
_decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def decode(body: bytes) -> Entry:
    try:
        return _decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StoreError(f"A stored message is damaged: {error}") from error


_NO_RESULT = "This call was interrupted. It may have run in part, or not at all."


class Branch:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.entries: list[Entry] = []
        self.turns: list[int] = []  # of each entry
        self._ids: list[int] = []

    def follow_head(self) -> bool:
        """Catch up with an undo, which another process may have made. True if it had moved."""
        head = self.conversation.head
        if head == (self._ids[-1] if self._ids else None):
            return False
        known = dict(zip(self._ids, self.entries, strict=True))
        stored = self.conversation.branch()
        self.entries = [known.get(id) or decode(body) for id, _, body in stored]
        self.turns = [turn for _, turn, _ in stored]
        self._ids = [id for id, _, _ in stored]
        return True

    def append(self, turn: int, entry: Entry) -> None:
        self._ids.append(self.conversation.append(turn, encode(entry)))
        self.entries.append(entry)
        self.turns.append(turn)

    def in_context(self) -> tuple[Summary | None, list[Entry], int]:
        """The latest summary, the entries that go with it, and how many of those predate it."""
        for at in range(len(self.entries) - 1, -1, -1):
            if isinstance(summary := self.entries[at], Summary):
                earlier = [each for each in self.entries[:at] if not isinstance(each, Summary)]
                kept = earlier[max(0, len(earlier) - summary.kept) :]
                return summary, kept + self.entries[at + 1 :], len(kept)
        return None, self.entries, 0

    def sightings(self) -> Iterator[Sighting]:
        """Oldest first. A file whose text went into a summary is still locked, but must be read
        again before it is overwritten."""
        _, entries, older = self.in_context()
        said = [each for each in self.entries if not isinstance(each, Summary)]
        summed_up = len(said) - len(entries)
        for at, entry in enumerate(said):
            if isinstance(entry, Result):
                # An edit only passes on the standing of the read before it.
                inherits = at < summed_up + older and entry.tool in ("edit", "multi_edit")
                gone = at < summed_up or inherits
                for seen in entry.sightings:
                    yield replace(seen, whole=False, lines_seen=0) if gone else seen

    def messages(self) -> list[Message]:
        summary, rest, _ = self.in_context()
        return as_messages([summary, *rest] if summary else rest)


def as_messages(history: Iterable[Entry]) -> list[Message]:
    """Every call gets a result, however the turn that made it ended."""
    messages: list[Message] = []
    unanswered: Sequence[str] = ()
    for entry in history:
        if isinstance(entry, Result) and entry.call_id is not None:
            if entry.call_id in unanswered:
                unanswered = [each for each in unanswered if each != entry.call_id]
                messages.append(ToolMessage(entry.call_id, entry.text))
            continue
        messages += [ToolMessage(call_id, _NO_RESULT) for call_id in unanswered]
        unanswered = ()
        if not isinstance(entry, Reply):
            messages.append(UserMessage(_as_user_text(entry)))
        elif entry.message.text or entry.message.calls:
            messages.append(entry.message)
            unanswered = [call.id for call in entry.message.calls]
    return messages + [ToolMessage(call_id, _NO_RESULT) for call_id in unanswered]


def _as_user_text(entry: Prompt | Note | Result | Summary) -> str:
    match entry:
        case Prompt():
            return entry.text
        case Note():
            return f"[tui-agent] {entry.text}"
        case Result():
            return f"[tui-agent] The user ran: {entry.summary}\n{entry.text}"
        case Summary():
            return f"[tui-agent] A summary of the conversation so far:\n{entry.text}"
