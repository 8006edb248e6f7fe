"""Turning the agent's events into transcript blocks, live or replayed."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tui_agent.agent import events
from tui_agent.history import FileEffect, Store, diffs_of, tally
from tui_agent.ui.transcript.blocks import (
    Block,
    NoticeBlock,
    ReasoningBlock,
    ReplyBlock,
    StreamedBlock,
    ToolBlock,
    UserBlock,
)

_WORTH_TIMING = 1.0  # seconds
_COMMAND_LINES = 4
_OWN_COMMAND_LINES = 40


class Asking(events.Event, frozen=True):
    """A call has begun, or has ceased, to wait for the user's answer."""

    call: int
    waits: bool


@dataclass(slots=True)
class _Running:
    block: ToolBlock
    started: float  # moved on by each wait, so that only the call's own time counts
    waiting_since: float | None = None
    nested_effects: list[FileEffect] = field(default_factory=list)


class BlockBuilder:
    def __init__(
        self, store: Store, add: Callable[[Block], None], changed: Callable[[Block], None]
    ) -> None:
        self._store, self._add, self._changed = store, add, changed
        self._streamed: list[StreamedBlock] = []  # of the reply in progress
        self._running: dict[int, _Running] = {}

    def take(self, event: events.Event) -> None:
        match event:
            case events.TextStreamed():
                self._stream(ReplyBlock, event.turn, event.text)
            case events.ReasoningStreamed():
                self._stream(ReasoningBlock, event.turn, event.text)
            case events.MessageDelivered():
                note = "delivered mid-turn" if event.mid_turn else ""
                self._add(UserBlock(event.text, note, turn=event.turn))
            case events.RequestSent() | events.ReplyFinished():
                self._streamed = []
            case events.Retrying():
                self._void_reply()
                retry = f"Retry {event.attempt} of {event.attempts} in {event.seconds:g} s."
                self._add(NoticeBlock(f"{event.reason} {retry}", "warning", turn=event.turn))
            case events.CallStarted():
                self._start(event)
            case events.CallOutput() if event.call in self._running:
                self._running[event.call].block.append_output(event.text)
            case Asking() if event.call in self._running:
                self._wait(self._running[event.call], event.waits)
            case events.CallFinished():
                self._finish(event)
            case events.Compacted():
                text = "Earlier messages were summarized for the model. Undo still reaches them."
                self._add(NoticeBlock(text, turn=event.turn))
            case events.Notice():
                self._add(NoticeBlock(event.text, event.level))
            case events.TurnEnded():
                self._end(event)

    def tick(self) -> None:
        for call in self._running.values():
            if call.waiting_since is None:
                seconds = time.monotonic() - call.started
                call.block.detail = f"{seconds:.1f} s" if seconds > _WORTH_TIMING else ""
            self._changed(call.block.outermost)

    def _stream(self, kind: type[StreamedBlock], turn: int, text: str) -> None:
        if self._streamed and type(self._streamed[-1]) is kind:
            self._streamed[-1].append(text)
            self._changed(self._streamed[-1])
        else:
            self._streamed.append(kind(text, turn=turn))
            self._add(self._streamed[-1])

    def _void_reply(self) -> None:
        for block in self._streamed:
            block.text = ""
            self._changed(block)
        self._streamed = []

    def _start(self, event: events.CallStarted) -> None:
        block = ToolBlock(event.tool, event.summary, turn=event.turn, call=event.call)
        block.is_attachment = event.by_user and event.tool == "read"
        if event.tool == "shell":
            block.tail = _OWN_COMMAND_LINES if event.by_user else _COMMAND_LINES
        self._running[event.call] = _Running(block, time.monotonic())
        if parent := self._running.get(event.parent or 0):
            block.parent = parent.block
            parent.block.children.append(block)
        else:
            self._add(block)

    def _wait(self, call: _Running, waits: bool) -> None:
        now = time.monotonic()
        if call.waiting_since is not None:
            call.started += now - call.waiting_since
        call.waiting_since = now if waits else None
        call.block.detail = "waiting for you" if waits else ""

    def _finish(self, event: events.CallFinished) -> None:
        call = self._running.pop(event.call)
        block = call.block
        block.state = "ok" if event.ok else "failed"
        block.set_output(event.text.removesuffix("[Exit code 0]"))
        if event.file_effects:
            files = [each for each in event.file_effects if each.before_hash or each.after_hash]
            block.diffs = diffs_of(self._store, files or event.file_effects)
        if effects := [*call.nested_effects, *event.file_effects]:
            block.detail = tally(effects)
        if block.parent and (parent := self._running.get(block.parent.call or 0)):
            parent.nested_effects += effects
        self._changed(block.outermost)
        if gaps := event.not_covered:
            more = f"; and {len(gaps) - 3:,} more" if len(gaps) > 3 else ""
            self._add(
                NoticeBlock(f"Not covered by undo: {'; '.join(gaps[:3])}{more}.", turn=event.turn)
            )

    def _end(self, event: events.TurnEnded) -> None:
        for call in self._running.values():
            call.block.state = "failed"
            self._changed(call.block.outermost)
        self._running.clear()
        if event.outcome == "interrupted":
            self._add(NoticeBlock("Interrupted.", "warning", turn=event.turn))
        elif event.outcome == "failed":
            self._void_reply()
        self._streamed = []


def blocks_of(store: Store, replayed: Iterable[events.Event]) -> list[Block]:
    blocks: list[Block] = []
    builder = BlockBuilder(store, blocks.append, lambda _: None)
    for event in replayed:
        builder.take(event)
    return blocks
