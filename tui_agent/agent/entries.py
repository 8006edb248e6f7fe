"""The bodies of stored messages. They are part of the history's format: add fields only with
defaults, and never rename one."""

import msgspec
from msgspec import Struct

from tui_agent.history.store import StoreError
from tui_agent.model.types import AssistantMessage
from tui_agent.tools.registry import Sighting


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
