"""The loop: deliver what waits, ask the model, run its calls, and again."""

import contextlib
import dataclasses
import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from tui_agent.agent import context, events
from tui_agent.agent.asking import Asker
from tui_agent.agent.branch import Branch, Note, Prompt, Reply
from tui_agent.agent.calls import CallRunner, Toolkit
from tui_agent.agent.prompt import Briefing, taken_back_note
from tui_agent.agent.queue import MessageQueue, QueuedMessage
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL
from tui_agent.errors import TuiAgentError
from tui_agent.history import Conversation, StoreError, headline
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.types import Finished, ToolCall
from tui_agent.printable import counted, some_of
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.task import TaskTool

MOST_REPEATS = 8
MOST_SETBACKS = 3  # unusable replies in a row that are asked for again
MOST_SENDINGS_BACK = 8  # by a Stop hook, in one turn
_MOST_ATTACHMENTS = 20
_MENTION = re.compile(r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))')
_FILE_NAME = re.compile(r"[\w./~-]*\.[a-z]\w{0,3}|[.~]*/[\w./-]+")  # not @ann or @pytest.fixture
_GOING_IN_CIRCLES = (
    f"Stopped: the model made the same calls, to the same end, {MOST_REPEATS} times in a row. "
    "Tell it what to do, or use /retry."
)
_CUT_OFF = (
    "Your last reply reached the output limit, and any unfinished call was dropped. Go on from "
    "there, in smaller steps: write a long file in parts."
)
_SUBAGENT = (
    "You are a subagent, and others may be working beside you. Only your last reply is passed on, "
    "so put all that matters in it."
)
_SEEN_OF_A_SUBAGENT = (
    *(events.CallStarted, events.CallOutput, events.CallFinished),
    *(events.UsageCounted, events.Notice),
)


@dataclass(frozen=True, slots=True)
class RunResult:
    text: str  # the model's last reply
    turns: tuple[int, ...]
    interrupted: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """What one stretch of work goes by."""

    queue: MessageQueue
    asker: Asker | None
    interrupt: Interrupt
    max_rounds: int | None = None  # of requests, in one turn


class Agent:
    """One conversation at work. It opens nothing, so there can be many."""

    def __init__(
        self,
        conversation: Conversation,
        kit: Toolkit,
        emit: events.Listener,
        parent: int | None = None,
    ) -> None:
        self._kit, self._emit, self._parent = kit, emit, parent
        self._memory = kit.registry.memory(kit.store.workspace)
        self.branch = Branch(conversation, self._memory, stored=parent is None)
        self._briefing = self._new_briefing()
        self._turn = 0  # set once its first message is on the record
        self._text = ""  # of the latest reply
        self._has_replied = False

    def _new_briefing(self) -> Briefing:
        recorder = None if self._parent else self._kit.recorder
        return Briefing(self.branch, self._memory, recorder, self._kit.policy.describe)

    def follow_head(self) -> bool:
        """Catch up with undos. True if the conversation has moved."""
        if moved := self.branch.follow_head():
            self._briefing = self._new_briefing()
        return moved

    def unanswered_turn(self) -> int | None:
        """The newest, if it failed or was interrupted before the model's last word."""
        conversation = self.branch.conversation
        said = (each for each in reversed(self.branch.entries) if isinstance(each, Prompt | Reply))
        last, turn = next(said, None), conversation.head_turn
        if isinstance(last, Reply) and not (last.message.calls or last.cut_off or last.unusable):
            return None
        return turn if last and turn == conversation.newest_turn else None

    def answer(self, run: Run, resuming: int = 0) -> RunResult:
        """Take turns until the queue is empty."""
        self._run, self._text, turns = run, "", []
        try:
            while resuming or len(run.queue):
                try:
                    self._take_turn(resuming)
                finally:
                    turns += [self._turn] if self._turn else []
                resuming = 0
        except Interrupted:
            pass
        return RunResult(self._text, tuple(turns), run.interrupt.is_set)

    def delegate(self, prompt: str, call: int) -> str:
        """A subagent's last reply. Its calls belong to this turn, under `call`."""
        registry = ToolRegistry(self._kit.store)
        registry.tools.update(self._kit.registry.tools)
        del registry.tools[TaskTool.name]
        kit = dataclasses.replace(self._kit, registry=registry)

        def emit(event: events.Event) -> None:
            if isinstance(event, _SEEN_OF_A_SUBAGENT):
                self._emit(event)

        asker = dataclasses.replace(self._asker, tools=kit.specs, emit=emit)
        subagent = Agent(self.branch.conversation, kit, emit, parent=call)
        subagent._run = dataclasses.replace(self._run, queue=MessageQueue(), asker=asker)
        subagent._turn = self._turn
        subagent._note(Note(_SUBAGENT))
        subagent.branch.append(self._turn, Prompt(kit.secrecy.clean(prompt)))
        subagent._converse()
        return subagent._text

    @property
    def _asker(self) -> Asker:
        if self._run.asker is None:
            raise TuiAgentError(HOW_TO_SET_A_MODEL)
        return self._run.asker

    @property
    def _calls(self) -> CallRunner:
        interrupt = self._run.interrupt
        return CallRunner(self._kit, self.branch, self._turn, interrupt, self._emit, self._parent)

    def _take_turn(self, resuming: int) -> None:
        self._turn, self._text, self._has_replied = resuming, "", bool(resuming)
        if resuming:
            self._emit(events.TurnStarted(resuming))
        try:
            if self._deliver() or resuming:
                self._converse()
        except (Interrupted, KeyboardInterrupt):
            self._end(events.TurnEnded(self._turn, "interrupted"))
            raise
        except Exception as error:
            self._end(events.TurnEnded(self._turn, "failed", self._kit.secrecy.clean(str(error))))
            raise
        self._end(events.TurnEnded(self._turn, "done"))

    def _end(self, event: events.TurnEnded) -> None:
        if self._turn:
            with contextlib.suppress(StoreError):  # only its time is lost
                self.branch.conversation.end_turn(self._turn)
            self._emit(event)

    def _converse(self) -> None:
        rounds: deque[object] = deque(maxlen=MOST_REPEATS)
        setbacks = sendings_back = 0
        for _ in self._rounds():
            finished = self._ask()
            if calls := finished.message.calls:
                setbacks = 0
                rounds.append(self._run_calls(calls))
                if self._deliver():
                    rounds.clear()
                elif rounds.count(rounds[-1]) == MOST_REPEATS:
                    raise TuiAgentError(_GOING_IN_CIRCLES)
            elif setback := _setback(finished):
                if (setbacks := setbacks + 1) > MOST_SETBACKS:
                    raise TuiAgentError(f"Stopped after {setbacks} replies in a row. {setback}")
                self._emit(events.Notice(f"{setback} It is asked to go on.", "warning"))
            elif self._is_sent_back(sendings_back):
                sendings_back += 1
            else:
                return

    def _rounds(self) -> Iterator[int]:
        most = self._run.max_rounds
        yield from range(most or 2**62)
        limit = counted(most or 0, "round")
        raise TuiAgentError(f"Stopped with the work unfinished, at the limit of {limit}.")

    def _ask(self) -> Finished:
        asker, briefing, is_first = self._asker, self._briefing, not self._has_replied
        self._note(briefing.instructions())
        self._note(briefing.changes(turn_start=is_first))
        last = next((e for e in reversed(self.branch.context) if isinstance(e, Reply)), None)
        if last and (last.cut_off or last.unusable):
            self._note(Note(_CUT_OFF if last.cut_off else f"{last.unusable} Go on with the task."))
        asker.make_room(self.branch, self._turn, self._run.interrupt)
        self._note(briefing.setting(turn_start=False))
        finished = asker.reply(self.branch, self._turn, self._run.interrupt)
        text = self._kit.secrecy.clean(finished.message.text)
        goes_on = self._has_replied and last and last.cut_off and not last.message.calls
        self._has_replied, self._text = True, self._text + text if goes_on else text
        self._emit(events.ContextMeasured(asker.tokens(self.branch), self._window))
        return finished

    def _run_calls(self, calls: tuple[ToolCall, ...]) -> object:
        """What was asked and answered, by which to tell one round from another."""
        answers = []
        for result in self._calls.run_all(calls, self._output_limit(len(calls))):
            self.branch.append(self._turn, result)
            answers.append(result.text)
        return [(call.name, call.arguments) for call in calls], answers

    @property
    def _window(self) -> int | None:
        return self._run.asker.window(self._run.interrupt) if self._run.asker else None

    def _output_limit(self, calls: int = 1) -> int:
        return context.output_limit(self._window, calls)

    def _is_sent_back(self, times_before: int) -> bool:
        if self._parent:
            return False
        facts = {"stop_hook_active": bool(times_before), "last_assistant_message": self._text}
        if not (objections := "\n".join(self._calls.fire("Stop", None, **facts).objections)):
            return False
        if times_before == MOST_SENDINGS_BACK:
            raise TuiAgentError(
                f"Stopped: a hook still objects after {times_before} more tries.\n{objections}"
            )
        self._note(Note(f"A hook of the user's says that the work is not done:\n{objections}"))
        self._emit(events.Notice("A hook has sent the model back to work."))
        self._deliver()
        return True

    def _deliver(self) -> bool:
        """Move each waiting message into the conversation. True if any was a prompt."""
        prompted = False
        while True:
            self._run.interrupt.check()
            message = self._run.queue.deliver_next(self._record, held_too=not self._has_replied)
            if message is None:
                return prompted
            if message.is_command:
                result = self._calls.run_command_of_user(message.text, self._output_limit())
                self.branch.append(self._turn, result)
            elif not self._screens_prompts or self._screen(message):
                prompted = True
                paths = self._mentioned_files(message.text)
                for path in paths:
                    attached = self._calls.attach(path, self._output_limit(len(paths)))
                    self.branch.append(self._turn, attached)
            elif not (prompted or self._has_replied):
                raise TuiAgentError("The message was not sent.")

    @property
    def _screens_prompts(self) -> bool:
        return "UserPromptSubmit" in self._kit.hooks.configured

    def _record(self, message: QueuedMessage) -> None:
        conversation, starting = self.branch.conversation, not self._turn
        typed = self._kit.secrecy.clean(message.as_typed)
        is_ready = not (message.is_command or self._screens_prompts)
        taken_back = taken_back_note(conversation) if starting else None
        setting = self._briefing.setting(turn_start=starting) if is_ready else None
        try:
            with conversation.store.write():
                if starting:
                    self._turn = conversation.begin_turn(typed)
                else:
                    conversation.add_checkpoint(self._turn, typed)
                self._note(setting)
                self._note(Note(taken_back) if taken_back else None)
                delivered = self._append_prompt(message) if is_ready else None
        except BaseException:
            self._turn = 0 if starting else self._turn
            raise
        if starting:
            self._emit(events.TurnStarted(self._turn))
        if delivered:
            self._emit(delivered)

    def _append_prompt(self, message: QueuedMessage) -> events.MessageDelivered:
        text, expansion = map(self._kit.secrecy.clean, (message.text, message.expansion))
        images = self.branch.hold(message.images)
        self.branch.append(self._turn, Prompt(text, self._has_replied, images, expansion))
        return events.MessageDelivered(self._turn, text, self._has_replied)

    def _screen(self, message: QueuedMessage) -> bool:
        """Let the user's hooks see a prompt before the model does. False if they keep it back."""
        # What a hook writes is undone with its turn, which for that must have a message.
        self._note(self._briefing.setting(turn_start=True) or Note(""), even_if_empty=True)
        verdict = self._calls.fire("UserPromptSubmit", prompt=message.expansion or message.text)
        if verdict.objections:
            reasons = self._kit.secrecy.clean("\n".join(verdict.objections))
            which = headline(self._kit.secrecy.clean(message.text))
            self._emit(events.Notice(f"A hook kept back “{which}”: {reasons}", "warning"))
            return False
        self._emit(self._append_prompt(message))
        self._note(Note("\n".join(verdict.context)))
        return True

    def _mentioned_files(self, text: str) -> list[str]:
        folder, found = self._kit.store.workspace.working_dir, dict[str, None]()
        missing: dict[str, None] = {}
        for mention in _MENTION.finditer(text):
            name = mention[1] or mention[2]
            for path in (name, name.rstrip(".,;:!?)")):
                if os.path.isfile(os.path.join(folder, os.path.expanduser(path))):
                    found[path] = None
                    break
            else:
                top, slash, _ = path.partition("/")
                is_in_a_folder = slash and os.path.isdir(os.path.join(folder, top))
                is_folder = os.path.isdir(os.path.join(folder, os.path.expanduser(path)))
                if (is_in_a_folder or _FILE_NAME.fullmatch(path)) and not is_folder:
                    missing[path] = None
            if len(found) == _MOST_ATTACHMENTS:
                break
        if missing:
            names = self._kit.secrecy.clean(some_of(list(missing), 5))
            self._emit(events.Notice(f"Not attached, as there is no such file: {names}", "warning"))
        return list(found)

    def _note(self, note: Note | None, *, even_if_empty: bool = False) -> None:
        if note and (note.text or even_if_empty):
            clean = self._kit.secrecy.clean
            facts = {topic: clean(fact) for topic, fact in note.facts.items()}
            self.branch.append(self._turn, Note(clean(note.text), facts))


def _setback(finished: Finished) -> str:
    """Why a reply with no calls is not the model's last word, if it is not."""
    if finished.cut_off:
        return "The model's reply reached its output limit, which max_output_tokens sets."
    if finished.malformed:
        return f"The model's reply could not be used: {finished.malformed.rstrip('.')}."
    return "" if finished.message.text.strip() else "The model's reply was empty."
