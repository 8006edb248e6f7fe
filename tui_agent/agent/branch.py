"""The conversation from its root to its head, and what the model is sent of it.

Entries are stored, and so part of the history's format: add fields only with defaults, and never
rename one.
"""

from collections.abc import Callable, Iterable, Iterator

import msgspec
from msgspec import Struct

from tui_agent.history import Conversation, StoreError, blobs
from tui_agent.images import Image
from tui_agent.model.types import AssistantMessage, Message, ToolMessage, UserMessage
from tui_agent.text.versions import digest
from tui_agent.tools.memory import FileMemory, Sighting


class _Entry(Struct, frozen=True, tag=str.lower, omit_defaults=True):
    pass


class StoredImage(Struct, frozen=True):
    media_type: str
    hash: str


class Prompt(_Entry, frozen=True):
    text: str
    mid_turn: bool = False
    images: tuple[StoredImage, ...] = ()
    expansion: str = ""  # what the model is sent, if `text` names a skill or a command file


class Note(_Entry, frozen=True):
    """Ours, for the model: what changed under it."""

    text: str
    facts: dict[str, str] = {}  # by topic, so that each is told again only when it changes


class Reply(_Entry, frozen=True):
    message: AssistantMessage
    tokens: int = 0  # of the context up to its end, as the server counted
    cut_off: bool = False
    unusable: str = ""  # why, in words for the model


class Result(_Entry, frozen=True):
    """Of a call by the model or, with no `call_id`, of the user's `!command` or `@file`."""

    call_id: str | None
    record: int
    tool: str
    summary: str
    ok: bool
    text: str
    sightings: tuple[Sighting, ...] = ()  # kept here, so that they leave when it is undone
    images: tuple[StoredImage, ...] = ()


class Summary(_Entry, frozen=True):
    """Stands, for the model, in place of all before it but the last `kept` entries."""

    text: str
    kept: int
    prompts: tuple[str, ...] = ()  # the user's own words, which no model has retold
    files: tuple[str, ...] = ()  # changed so far, from the record


Entry = Prompt | Note | Reply | Result | Summary

encode = msgspec.json.Encoder().encode
_decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def decode(body: bytes) -> Entry:
    try:
        return _decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise StoreError(f"A stored message is damaged: {error}") from error


BYTES_PER_TOKEN = 3  # fewer than is usual
MESSAGE_TOKENS = 12
_IMAGE_TOKENS = 1600
_NO_IMAGE = "\n[An image was here, which you cannot be shown.]"
_NO_RESULT = "This call was interrupted. It may have run in part, or not at all."


class Branch:
    """What the model is sent is kept up to date entry by entry, so its cost never grows with the
    history. A subagent's branch is not `stored`: only its calls go on the record."""

    def __init__(
        self, conversation: Conversation, memory: FileMemory | None = None, *, stored: bool = True
    ) -> None:
        self.conversation = conversation
        self.entries: list[Entry] = []
        self.turns: list[int] = []  # of each entry
        self._ids: list[int] = []
        self._memory, self._is_stored = memory, stored
        self._images: dict[str, bytes] = {}
        self._start_over()

    def _start_over(self) -> None:
        self.summary: Summary | None = None
        self.summary_turn = 0
        self.context: list[Entry] = []  # all that the summary does not stand for
        self.older = 0  # how many of those predate it
        self.told: dict[str, str] = {}  # the facts of the notes among them
        self._summed_up: dict[bytes, Sighting] = {}
        self._start_context()

    def _start_context(self) -> None:
        self._messages = Messages(self._load)
        self._guess = (0, tokens_of(self.summary) if self.summary else 0)  # entries, tokens

    @property
    def guessed_tokens(self) -> int:
        """Of the summary and the context."""
        counted, tokens = self._guess
        self._guess = len(self.context), tokens + sum(map(tokens_of, self.context[counted:]))
        return self._guess[1]

    def follow_head(self) -> bool:
        """Catch up with an undo, which another process may have made. True if it had moved."""
        if self.conversation.head == (self._ids[-1] if self._ids else None):
            return False
        known = dict(zip(self._ids, self.entries, strict=True))
        stored = self.conversation.branch()
        self.entries = [known.get(id) or decode(body) for id, _, body in stored]
        self.turns = [turn for _, turn, _ in stored]
        self._ids = [id for id, _, _ in stored]
        self._start_over()
        for turn, entry in zip(self.turns, self.entries, strict=True):
            self._take_in(turn, entry)
        self.restore_memory()
        return True

    def hold(self, images: Iterable[Image]) -> tuple[StoredImage, ...]:
        """For an entry that is about to be appended."""
        held = {StoredImage(each.media_type, digest(each.data)): each.data for each in images}
        self._images |= {each.hash: data for each, data in held.items()}
        return tuple(held)

    def append(self, turn: int, entry: Entry) -> None:
        if self._is_stored:
            contents = {each.hash: self._images[each.hash] for each in images_of(entry)}
            self._ids.append(self.conversation.append(turn, encode(entry), contents))
        self.entries.append(entry)
        self.turns.append(turn)
        self._take_in(turn, entry)
        if isinstance(entry, Summary):
            self.restore_memory()

    def _take_in(self, turn: int, entry: Entry) -> None:
        if not isinstance(entry, Summary):
            self.context.append(entry)
            if isinstance(entry, Note):
                self.told |= entry.facts
            return
        cut = max(0, len(self.context) - entry.kept)
        gone, self.context = self.context[:cut], self.context[cut:]
        self.summary, self.summary_turn, self.older = entry, turn, len(self.context)
        self._start_context()
        notes = [each for each in self.context if isinstance(each, Note)]
        self.told = {topic: fact for note in notes for topic, fact in note.facts.items()}
        for each in gone:
            if isinstance(each, Result):
                self._summed_up |= {seen.path: seen.unread() for seen in each.sightings}
            for image in images_of(each) if self._is_stored else ():
                self._images.pop(image.hash, None)

    def restore_memory(self) -> None:
        if self._memory:
            self._memory.restore(self._sightings())

    def _sightings(self) -> Iterator[Sighting]:
        """Oldest first."""
        yield from self._summed_up.values()
        for at, entry in enumerate(self.context):
            if isinstance(entry, Result):
                # An edit only passes on the standing of the read before it.
                inherits = at < self.older and entry.tool in ("edit", "multi_edit")
                yield from (seen.unread() if inherits else seen for seen in entry.sightings)

    def messages(self, end: int | None = None, *, with_images: bool = True) -> list[Message]:
        """As the model is sent them, up to `end` in the context."""
        first = [self.summary] if self.summary else []
        if end is not None or not with_images:
            load = self._load if with_images else None
            return Messages(load).with_more([*first, *self.context[:end]])
        return self._messages.with_more([*first, *self.context][self._messages.entries_taken :])

    def _load(self, image: StoredImage) -> Image:
        if image.hash not in self._images:
            self._images[image.hash] = blobs.get(self.conversation.store, image.hash)
        return Image(image.media_type, self._images[image.hash])


def images_of(entry: Entry) -> tuple[StoredImage, ...]:
    return entry.images if isinstance(entry, Prompt | Result) else ()


class Messages:
    """Entries as the model is sent them. Every call gets a result, however its turn ended."""

    def __init__(self, load: Callable[[StoredImage], Image] | None = None) -> None:
        self.entries_taken = 0
        self._load = load
        self._settled: list[Message] = []
        self._unanswered: list[str] = []

    def with_more(self, entries: Iterable[Entry]) -> list[Message]:
        for entry in entries:
            self._take(entry)
            self.entries_taken += 1
        return self._settled + self._stand_ins()

    def _stand_ins(self) -> list[Message]:
        return [ToolMessage(call_id, _NO_RESULT) for call_id in self._unanswered]

    def _take(self, entry: Entry) -> None:
        stored = images_of(entry)
        images = tuple(map(self._load, stored)) if self._load else ()
        missing = _NO_IMAGE if stored and not images else ""
        if isinstance(entry, Result) and entry.call_id is not None:
            if entry.call_id in self._unanswered:
                self._unanswered = [each for each in self._unanswered if each != entry.call_id]
                self._settled.append(ToolMessage(entry.call_id, entry.text + missing, images))
            return
        self._settled += self._stand_ins()
        self._unanswered = []
        if not isinstance(entry, Reply):
            self._settled += [UserMessage(text_of(entry) + missing, images)] if entry.text else []
        elif entry.message.text or entry.message.calls:
            self._settled.append(entry.message)
            self._unanswered = [call.id for call in entry.message.calls]


def tokens_in(*texts: str) -> int:
    """A guess for one message, which runs high."""
    size = sum(len(text) if text.isascii() else len(text.encode()) for text in texts)
    return size // BYTES_PER_TOKEN + MESSAGE_TOKENS


def tokens_of(entry: Entry) -> int:
    if not isinstance(entry, Reply):
        return tokens_in(text_of(entry)) + _IMAGE_TOKENS * len(images_of(entry))
    message = entry.message
    reasoning = message.reasoning if message.calls else ""  # only then is it sent back
    return tokens_in(message.text, reasoning, *(c.name + c.arguments for c in message.calls))


def text_of(entry: Prompt | Note | Result | Summary) -> str:
    match entry:
        case Prompt():
            return entry.expansion or entry.text
        case Note():
            return f"[tui-agent] {entry.text}"
        case Result(call_id=None):
            did = "ran" if entry.tool == "shell" else "attached"
            return f"[tui-agent] The user {did}: {entry.summary}\n{entry.text}"
        case Summary():
            parts = [f"[tui-agent] A summary of the conversation so far:\n{entry.text}"]
            if entry.prompts:
                parts += ["What the user wrote, word for word, oldest first:"]
                parts += [f"<user>\n{each}\n</user>" for each in entry.prompts]
            if entry.files:
                parts += [f"Files changed so far: {', '.join(entry.files)}"]
            return "\n\n".join(parts)
        case _:
            return entry.text
