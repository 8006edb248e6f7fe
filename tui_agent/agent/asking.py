"""Getting one reply from the model: room made, failures retried, partial text kept."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from tui_agent.agent import context, events
from tui_agent.agent.branch import Branch, Reply
from tui_agent.agent.secrecy import CleanStream, Secrecy
from tui_agent.agent.settings import Settings
from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import (
    AssistantMessage,
    CallDelta,
    ContextOverflow,
    Delta,
    Finished,
    ImagesRefused,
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
_MOST_OVERHEAD = 0.7  # of the window; beyond it, every few results would need another summary
_PATH = re.compile(r'"(?:file_)?path"\s*:\s*"([^"]*)"')


class _CallProgress:
    """How far the call that the model is writing has got."""

    _index, _start, tool, path, lines = -1, "", "", "", 0

    def follow(self, delta: CallDelta) -> bool:
        """True if there is news."""
        before = (self._index, self.path, self.lines)
        if delta.index != self._index:
            self._index, self._start, self.tool, self.path, self.lines = delta.index, "", "", "", 0
        self.tool = delta.name or self.tool
        self.lines += delta.arguments.count("\\n")
        if not self.path and len(self._start) < 2000:
            self._start += delta.arguments
            self.path = found[1] if (found := _PATH.search(self._start)) else ""
        return before != (self._index, self.path, self.lines)


@dataclass(kw_only=True)
class Asker:
    model: Model
    settings: Settings
    system: Callable[[], str]
    tools: Callable[[], Sequence[ToolSpec]]
    secrecy: Secrecy
    emit: events.Listener
    _shows_images: bool = True
    _learnt_window: int | None = None
    _overhead: tuple[Sequence[ToolSpec], int] = ((), 0)  # the tools, and the tokens with them

    def window(self, interrupt: Interrupt) -> int | None:
        if known := self._learnt_window or self.settings.context_window:
            return known
        model = self.model  # one of the user's own takes no interrupt
        if isinstance(model, RemoteModel):
            return model.context_window(interrupt)
        return model.context_window()

    def tokens(self, branch: Branch) -> int:
        tools = self.tools()
        if self._overhead[0] != tools:
            self._overhead = tools, context.overhead_tokens(self.system(), tools)
        return context.tokens_in_use(branch, self._overhead[1])

    def make_room(self, branch: Branch, turn: int, interrupt: Interrupt) -> None:
        tokens = self.tokens(branch)
        if (
            tokens > _FITS_ANY_MODEL
            and (window := self.window(interrupt))
            and tokens > window * context.FULL
        ):
            self._require_room(window)
            self.compact(branch, turn, interrupt, context.share_to_keep(branch, window))

    def reply(self, branch: Branch, turn: int, interrupt: Interrupt) -> Finished:
        """Appends the reply to `branch`, as far as it got if interrupted. The calls returned
        are as the model wrote them, so that hiding the key never changes what they do."""

        def ask() -> Finished:
            try:
                return self._retrying(
                    lambda: self._stream(branch, turn, interrupt), turn, interrupt
                )
            except ImagesRefused:
                if not self._shows_images:
                    raise
            self._shows_images = False
            text = f"{self.model.name} takes no images, so it is only told that they are there."
            self.emit(events.Notice(text, "warning"))
            return ask()

        try:
            finished = ask()
        except ContextOverflow as overflow:
            tokens = self.tokens(branch)
            self._learnt_window = overflow.window or min(tokens, self.window(interrupt) or tokens)
            if overflow.window:
                self._require_room(overflow.window)
            if not self.compact(branch, turn, interrupt):
                self._learnt_window = overflow.window  # one long message says nothing of it
                raise
            finished = ask()
        usage, message = finished.usage, self.secrecy.clean_message(finished.message)
        counted = usage.input_tokens + usage.output_tokens if usage else 0
        unusable = finished.malformed and f"Your last reply was of no use: {finished.malformed}"
        if not (unusable or message.text.strip() or message.calls):
            unusable = "Your last reply was empty."
        branch.append(turn, Reply(message, counted, finished.cut_off, unusable))
        self.emit(events.ReplyFinished(turn, message.text))
        return finished

    def _require_room(self, window: int) -> None:
        if (overhead := self._overhead[1]) > window * _MOST_OVERHEAD:
            raise TuiAgentError(
                f"The instructions and tools take about {overhead:,} of the model's {window:,} "
                "tokens, which leaves no room to work. Shorten AGENTS.md, drop an MCP server, or "
                "give the model a larger context."
            )

    def _request(self, branch: Branch, end: int | None = None) -> Request:
        messages = branch.messages(end, with_images=self._shows_images)
        return Request(self.system(), messages, self.tools(), cache_key=branch.conversation.key)

    def compact(
        self,
        branch: Branch,
        turn: int,
        interrupt: Interrupt,
        keep: float = context.KEPT,
        focus: str = "",
    ) -> bool:
        started = False

        def ask(request: Request) -> str | None:
            nonlocal started
            if not started:
                started = True
                self.emit(events.CompactionStarted(turn))
            try:
                *_, last = self._retrying(
                    lambda: list(self._deltas(request, branch, turn, interrupt)), turn, interrupt
                )
            except ContextOverflow:
                if not request.tools:
                    raise
                return None  # it goes piece by piece instead
            if not isinstance(last, Finished) or last.cut_off or last.malformed:
                return None
            return self.secrecy.clean(last.message.text.strip()) or None

        window = self.window(interrupt) or 2 * self.tokens(branch)
        summary = context.summarize(
            branch, window, keep, partial(self._request, branch), ask, self.secrecy.clean(focus)
        )
        if summary:
            branch.append(turn, summary)
            self.emit(events.Compacted(turn, summary.text))
        return summary is not None

    def _deltas(
        self, request: Request, branch: Branch, turn: int, interrupt: Interrupt
    ) -> Iterator[Delta]:
        with contextlib.closing(self.model.stream(request, interrupt)) as deltas:
            for delta in deltas:
                if isinstance(delta, Finished) and (usage := delta.usage):
                    counts = (usage.input_tokens, usage.cached_tokens, usage.output_tokens)
                    branch.conversation.add_usage(turn, *counts, usage.cost)
                    self.emit(events.UsageCounted(turn, *counts, usage.cost))
                yield delta

    def _stream(self, branch: Branch, turn: int, interrupt: Interrupt) -> Finished:
        request = self._request(branch)
        progress = _CallProgress()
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
            for delta in self._deltas(request, branch, turn, interrupt):
                match delta:
                    case TextDelta():
                        reasoning.flush()
                        text.write(delta.text)
                    case ReasoningDelta():
                        reasoning.write(delta.text)
                    case CallDelta() if progress.follow(delta):
                        path = self.secrecy.clean(progress.path)
                        self.emit(events.CallStreamed(turn, progress.tool, path, progress.lines))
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
