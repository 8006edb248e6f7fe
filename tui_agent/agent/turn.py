"""The loop: deliver what waits, ask the model, run its calls, and again."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from tui_agent.agent import context, events
from tui_agent.agent.asking import Asker
from tui_agent.agent.branch import Branch, Note, Prompt, Reply
from tui_agent.agent.calls import CallRunner
from tui_agent.agent.changes import ChangeNotes, taken_back_note
from tui_agent.agent.queue import MessageQueue, QueuedMessage
from tui_agent.agent.secrecy import Secrecy
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL
from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.types import ToolCall

MOST_REPEATS = 8
_GOING_IN_CIRCLES = (
    f"Stopped: the model made the same calls, to the same end, {MOST_REPEATS} times in a row. "
    "Tell it what to do, or use /retry."
)
_CUT_OFF = "Your last reply reached the output limit, and any unfinished call was dropped."


@dataclass(kw_only=True)
class TurnLoop:
    """One turn. `number` is set once its first message is on the record."""

    branch: Branch
    queue: MessageQueue
    asker: Asker | None
    calls: CallRunner
    changes: ChangeNotes
    secrecy: Secrecy
    emit: events.Listener
    interrupt: Interrupt
    number: int = 0
    text: str = ""  # of the latest reply
    _has_replied: bool = False

    def run(self, *, resuming: int = 0) -> None:
        self.number = resuming
        if resuming:
            self.emit(events.TurnStarted(resuming))
        try:
            if self._deliver() or resuming:
                self._converse()
        except (Interrupted, KeyboardInterrupt):
            self._end(events.TurnEnded(self.number, "interrupted"))
            raise
        except Exception as error:
            self._end(events.TurnEnded(self.number, "failed", self.secrecy.clean(str(error))))
            raise
        self._end(events.TurnEnded(self.number, "done"))

    def _converse(self) -> None:
        if self.asker is None:
            raise TuiAgentError(HOW_TO_SET_A_MODEL)
        rounds: deque[object] = deque(maxlen=MOST_REPEATS)
        while calls := self._ask(self.asker):
            limit = context.output_limit(self.asker.window, len(calls))
            answers = []
            for result in self.calls.run_all(self.number, calls, self.interrupt, limit):
                self.branch.append(self.number, result)
                answers.append(result.text)
            rounds.append(([(call.name, call.arguments) for call in calls], answers))
            if self._deliver():
                rounds.clear()
            elif rounds.count(rounds[-1]) == MOST_REPEATS:
                raise TuiAgentError(_GOING_IN_CIRCLES)

    def _ask(self, asker: Asker) -> Sequence[ToolCall]:
        self._note(self.changes.note(turn_start=not self._has_replied))
        last = next((e for e in reversed(self.branch.entries) if isinstance(e, Reply)), None)
        self._note(_CUT_OFF if last and last.cut_off else None)
        finished = asker.reply(self.branch, self.number, self.interrupt)
        self._has_replied, self.text = True, self.secrecy.clean(finished.message.text)
        if finished.cut_off:
            self.emit(events.Notice("The reply reached the model's output limit.", "warning"))
        elif not (self.text or finished.message.calls):
            self.emit(events.Notice("The model's reply was empty.", "warning"))
        self.emit(events.ContextMeasured(asker.tokens(self.branch), asker.window))
        return finished.message.calls

    def _deliver(self) -> bool:
        """Move each waiting message into the conversation. True if any was a prompt."""
        prompted = False
        while True:
            self.interrupt.check()
            message = self.queue.deliver_next(self._record, held_too=not self._has_replied)
            if message is None:
                return prompted
            if message.is_command:
                limit = context.output_limit(self.asker.window if self.asker else None)
                result = self.calls.run_for_user(self.number, message.text, self.interrupt, limit)
                self.branch.append(self.number, result)
            else:
                prompted = True

    def _record(self, message: QueuedMessage) -> None:
        conversation = self.branch.conversation
        typed, text = map(self.secrecy.clean, (message.as_typed, message.text))
        starting = not self.number
        note = taken_back_note(conversation) if starting else None
        with conversation.store.write():
            number = self.number or conversation.begin_turn(typed)
            if not starting:
                conversation.add_checkpoint(number, typed)
            if note:
                self.branch.append(number, Note(self.secrecy.clean(note)))
            if not message.is_command:
                self.branch.append(number, Prompt(text, self._has_replied))
        self.number = number
        if starting:
            self.emit(events.TurnStarted(number))
        if not message.is_command:
            self.emit(events.MessageDelivered(number, text, self._has_replied))

    def _note(self, text: str | None) -> None:
        if text:
            self.branch.append(self.number, Note(self.secrecy.clean(text)))

    def _end(self, event: events.TurnEnded) -> None:
        if self.number:
            self.emit(event)
