"""Getting one reply from the model: room made first, failures retried, partial text kept."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tui_agent.agent import context, events
from tui_agent.agent.branch import Branch, Reply
from tui_agent.agent.secrecy import CleanStream, Secrecy
from tui_agent.agent.settings import Settings
from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.types import (
    AssistantMessage,
    ContextOverflow,
    Delta,
    Finished,
    Model,
    ModelError,
    ReasoningDelta,
    Request,
    TextDelta,
    ToolSpec,
)

_Value = TypeVar("_Value")
_FITS_ANY_MODEL = 3000  # tokens; below this, the server is not yet asked for its window
_LONGEST_WAIT = 120


@dataclass(kw_only=True)
class Asker:
    model: Model
    settings: Settings
    system: Callable[[], str]
    tools: Callable[[], Sequence[ToolSpec]]
    secrecy: Secrecy
    emit: events.Listener
    on_compacted: Callable[[], None]
    _learnt_window: int | None = None
    _overhead: tuple[int, int] = (-1, 0)  # the number of tools, and the tokens with that many

    @property
    def window(self) -> int | None:
        return self._learnt_window or self.settings.context_window or self.model.context_window()

    def tokens(self, branch: Branch) -> int:
        tools = self.tools()
        if self._overhead[0] != len(tools):
            self._overhead = len(tools), context.overhead_tokens(self.system(), tools)
        return context.tokens_in_use(branch, self._overhead[1])

    def reply(self, branch: Branch, turn: int, interrupt: Interrupt) -> Finished:
        """Appends the reply to `branch`, as far as it got if interrupted. The calls returned
        are as the model wrote them, so that hiding the key never changes what they do."""

        def ask() -> Finished:
            return self._retrying(lambda: self._stream(branch, turn, interrupt), turn, interrupt)

        tokens = self.tokens(branch)
        if tokens > _FITS_ANY_MODEL and (window := self.window) and tokens > window * context.FULL:
            self.compact(branch, turn, interrupt, context.share_to_keep(branch, window))
        try:
            finished = ask()
        except ContextOverflow as overflow:
            self._learnt_window = overflow.window or min(tokens, self.window or tokens)
            if not self.compact(branch, turn, interrupt):
                self._learnt_window = overflow.window  # one long message says nothing of it
                raise
            finished = ask()
        usage, message = finished.usage, self.secrecy.clean_message(finished.message)
        counted = usage.input_tokens + usage.output_tokens if usage else 0
        branch.append(turn, Reply(message, counted, finished.cut_off))
        self.emit(events.ReplyFinished(turn, message.text))
        return finished

    def compact(
        self, branch: Branch, turn: int, interrupt: Interrupt, keep: float = context.KEPT
    ) -> bool:
        started = False

        def ask(request: Request) -> str:
            nonlocal started
            if not started:
                started = True
                self.emit(events.CompactionStarted(turn))
            *_, last = self._retrying(
                lambda: list(self._deltas(request, interrupt)), turn, interrupt
            )
            if not (isinstance(last, Finished) and last.message.text.strip()):
                raise TuiAgentError("The model gave an empty summary, so nothing was compacted.")
            return self.secrecy.clean(last.message.text.strip())

        summary = context.summarize(branch, self.window or 2 * self.tokens(branch), keep, ask)
        if summary:
            branch.append(turn, summary)
            self.on_compacted()
            self.emit(events.Compacted(turn, summary.text))
        return summary is not None

    def _deltas(self, request: Request, interrupt: Interrupt) -> Iterator[Delta]:
        with contextlib.closing(self.model.stream(request, interrupt)) as deltas:
            yield from deltas

    def _stream(self, branch: Branch, turn: int, interrupt: Interrupt) -> Finished:
        request = Request(self.system(), branch.messages(), self.tools())
        shown: list[str] = []

        def show(piece: str) -> None:
            shown.append(piece)
            self.emit(events.TextStreamed(turn, piece))

        text = CleanStream(self.secrecy, show)
        reasoning = CleanStream(
            self.secrecy, lambda piece: self.emit(events.ReasoningStreamed(turn, piece))
        )
        self.emit(events.RequestSent(turn))
        try:
            for delta in self._deltas(request, interrupt):
                match delta:
                    case TextDelta():
                        reasoning.flush()
                        text.write(delta.text)
                    case ReasoningDelta():
                        reasoning.write(delta.text)
                    case Finished():
                        reasoning.flush()
                        text.flush()
                        return delta
        except (Interrupted, KeyboardInterrupt):
            text.flush()
            if shown:
                branch.append(turn, Reply(AssistantMessage("".join(shown))))
            raise
        raise ModelError("The reply ended before it was finished.", retryable=True)

    def _retrying(self, attempt: Callable[[], _Value], turn: int, interrupt: Interrupt) -> _Value:
        waits = self.settings.retry_seconds
        for number, wait in enumerate(waits, 1):
            try:
                return attempt()
            except ModelError as error:
                if not error.retryable:
                    raise
                seconds = (
                    wait if error.retry_after is None else min(error.retry_after, _LONGEST_WAIT)
                )
                self.emit(events.Retrying(turn, str(error), number, len(waits), seconds))
            interrupt.sleep(seconds)
        return attempt()
