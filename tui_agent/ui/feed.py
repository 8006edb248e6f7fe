"""Showing the agent's events: in the transcript, the status line and the timeline."""

import time

from tui_agent.agent import events
from tui_agent.history import UsageTotal
from tui_agent.printable import counted
from tui_agent.session.commands import dollars
from tui_agent.session.session import Busy, QueueReturned, Session, SettingsChanged
from tui_agent.ui.browser import Browser
from tui_agent.ui.main_screen import MainScreen
from tui_agent.ui.transcript.blocks import Block, NoticeBlock
from tui_agent.ui.transcript.builder import BlockBuilder

_TICK_SECONDS = 0.2
_MOVED = "An undo or redo from outside this screen has moved the conversation."
_ACTIVITIES: dict[type[events.Event], str] = {
    events.RequestSent: "thinking",
    events.ReasoningStreamed: "thinking",
    events.TextStreamed: "writing",
    events.Retrying: "waiting to retry",
    events.CompactionStarted: "compacting",
}


class Replayed(events.Event, frozen=True):
    """The whole transcript as it now is, in order with the agent's own events."""

    blocks: list[Block]


class Spent(events.Event, frozen=True):
    """The sums as they now are."""

    in_all: UsageTotal
    in_turn: UsageTotal


class Feed:
    def __init__(self, screen: MainScreen, session: Session, browser: Browser) -> None:
        self.busy = False
        self._screen, self._session, self._browser = screen, session, browser
        self._changed: dict[Block, None] = {}
        self._builder = BlockBuilder(session.store, screen.transcript.add, self._changed.setdefault)
        self._ticker = screen.set_interval(_TICK_SECONDS, self._tick, pause=True)
        self._last_drawn = 0.0
        self._outcome = "done"  # of the latest turn
        self._has_replied = False  # in it: a `!command` alone proposes no plan

    def draw(self, batch: list[events.Event]) -> None:
        for event in batch:
            self._builder.take(event)
            self._follow(event)
        self._screen.composer.set_busy(self.busy)
        self._refresh()

    def _tick(self) -> None:
        if time.monotonic() - self._last_drawn > _TICK_SECONDS / 2:  # else the stream turns it
            self._refresh()

    def _refresh(self) -> None:
        self._last_drawn = time.monotonic()
        self._builder.tick()
        for block in self._changed:
            self._screen.transcript.changed(block)
        self._changed.clear()
        self._screen.status.tick()

    def _follow(self, event: events.Event) -> None:
        status = self._screen.status
        if activity := _ACTIVITIES.get(type(event)):
            status.set(activity=activity)
        match event:
            case Busy(busy):
                self._set_busy(busy)
            case Replayed(blocks):
                self._changed.clear()
                self._screen.transcript.replace_all(blocks or [self._screen.welcome])
                self._screen.offer_plan(False)
                self._browser.reload()
            case events.ConversationMoved():
                self._screen.say(_MOVED, "warning")
            case QueueReturned(messages) if messages:
                self._screen.composer.give_back([each.as_typed for each in messages])
            case SettingsChanged():
                settings = self._session.settings
                window = status.status.window if settings.model == status.status.model else None
                status.set(window=window)
                self._screen.show_settings(settings)
            case Spent(in_all, in_turn):
                status.set(
                    spent_tokens=in_all.input_tokens + in_all.output_tokens,
                    cached_share=in_all.cached_tokens / (in_all.input_tokens or 1),
                    cost=dollars(in_all.cost) if in_all.cost else "",
                    turn_cost=dollars(in_turn.cost) if in_turn.cost else "",
                )
            case events.CallStreamed():
                lines = f", {counted(event.lines, 'line')}" if event.lines else ""
                status.set(activity=f"preparing {event.tool} {event.path}".rstrip() + lines)
            case events.CallStarted():
                status.set(activity=f"running {event.tool}")
            case events.TurnEnded():
                self._outcome = event.outcome
                self._screen.offer_plan(event.outcome == "done" and self._has_replied)
                self._browser.turn_changed(event.turn)
            case events.ReplyFinished():
                self._has_replied = True
            case events.TurnStarted():
                self._has_replied = False
                self._screen.offer_plan(False)
                self._browser.turn_changed(event.turn)
            case events.CallFinished():
                self._browser.turn_changed(event.turn)
            case events.ContextMeasured():
                status.set(tokens=event.tokens, window=event.window or status.status.window)
            case events.CoverageChanged():
                if event.problem:
                    text = f"Commands cannot be undone here, as {event.problem}. File edits can."
                    self._screen.transcript.add(NoticeBlock(text, "warning"))
                facts = {"uncovered": event.problem, "files_left_out": event.files_left_out}
                status.set(baseline=event.progress, **facts)
                if event.progress is None:  # only now can a save made meanwhile be recorded
                    self._browser.reload()

    def _set_busy(self, busy: bool) -> None:
        self.busy = busy
        running = self._session.jobs.running
        activity = "working" if busy else ""
        self._screen.status.set(activity=activity, since=time.monotonic(), jobs=running)
        if busy:
            self._outcome = "done"
            self._ticker.resume()
            self._screen.window.set_state("working")
        else:
            self._ticker.pause()
            self._screen.window.work_ended(self._outcome)
