"""The input. It is always there, and nothing that the agent does takes its keys."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widgets import TextArea

from tui_agent.agent.queue import as_text, has_sign
from tui_agent.errors import TuiAgentError
from tui_agent.printable import counted, printable
from tui_agent.ui.clipboard import image_mentions, pasted_image
from tui_agent.ui.editor import edit_bytes
from tui_agent.ui.input.completions import Completions
from tui_agent.ui.keys import INPUT_KEYS

_MOST_ROWS = 8
_HEAD_START_SECONDS = 0.008  # half of a display's frame
_MOST_LINES, _MOST_CHARS = 12, 1500  # of a paste that is not folded
_LABEL = re.compile(r"\[paste \d+: [\d,]+ lines?\]")


class Pastes:
    def __init__(self) -> None:
        self._by_label: dict[str, str] = {}

    def fold(self, text: str) -> str:
        """What the input shows for `text`. Escape sequences are folded too: it cannot draw them."""
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = text.count("\n") + (not text.endswith("\n"))
        if lines <= _MOST_LINES and len(text) <= _MOST_CHARS and printable(text) == text:
            return text
        label = f"[paste {len(self._by_label) + 1}: {counted(lines, 'line')}]"
        self._by_label[label] = text
        return label

    def fold_typed(self, message: str) -> str:
        """The same for a message that comes back, which stays a command if it was one."""
        sign = message[:1] if has_sign(message) else ""
        return sign + self.fold(message[len(sign) :])

    def unfold(self, shown: str) -> str:
        """What a label hides was not typed, and so never makes a command."""
        whole = _LABEL.sub(lambda label: self._by_label.get(label[0], label[0]), shown)
        return as_text(whole) if _LABEL.match(shown) else whole


class Composer(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = list(INPUT_KEYS)

    _is_styled = False

    @dataclass
    class Paged(Message):
        pages: int

    class Escaped(Message):
        pass

    class SearchWanted(Message):
        pass

    class QueueWanted(Message):
        """Up was pressed in an empty input while messages wait."""

    class AsideChanged(Message):
        pass

    def __init__(self, completions: Completions, submit: Callable[[str, bool], None]) -> None:
        super().__init__(
            highlight_cursor_line=False,
            placeholder=Content("Ask for a change.  / commands   @ files   ! shell"),
        )
        self.cursor_blink = False  # an idle screen then costs nothing
        self.match_cursor_bracket = False
        self.earlier_prompts: list[str] = []
        self.aside: list[str] = []  # unsent, and unable to share the input with what is there
        self._completions, self._submit = completions, submit
        self._pastes = Pastes()
        self._agent_is_busy = False
        self.has_queued = False
        self.holds_returned_text = False
        self._recalled: int | None = None
        self._before_recall = ""
        self._put_there = ""  # by us, not typed, and so not worth suggestions
        self._rows = 1

    def notify_style_update(self) -> None:
        self._is_styled = False
        super().notify_style_update()

    def render_lines(self, crop: Region) -> list[Strip]:
        # TextArea works its colours out again for every paint, which is a third of a key's cost.
        if self._is_styled:
            return ScrollView.render_lines(self, crop)
        self._is_styled = True
        return super().render_lines(crop)

    @property
    def message(self) -> str:
        return self._pastes.unfold(self.text)

    def set_busy(self, busy: bool) -> None:
        if busy != self._agent_is_busy:
            self._agent_is_busy = busy
            self.refresh_bindings()

    def fill(self, message: str) -> None:
        """Put it in front of the draft, or, if either is a command, in the draft's place."""
        if message and (has_sign(message) or has_sign(self.text)):
            self._set_aside([self.message])
            self._show("")
        self._prepend([message])

    def give_back(self, unsent: Sequence[str]) -> None:
        """The draft stays, as it may be under the user's fingers. A command joins nothing."""
        if len(unsent) == 1 and not self.text:
            self._prepend(unsent)
        elif has_sign(self.text):
            self._set_aside(unsent)
        else:
            self._set_aside([each for each in unsent if has_sign(each)])
            self._prepend([each for each in unsent if not has_sign(each)])

    def _set_aside(self, unsent: Sequence[str]) -> None:
        self.aside += filter(str.strip, unsent)
        self.post_message(self.AsideChanged())

    def _prepend(self, messages: Sequence[str]) -> None:
        parts = [*map(self._pastes.fold_typed, messages), self.text]
        self._show("\n\n".join(filter(None, parts)))
        self.holds_returned_text = any(messages)

    def discard(self) -> None:
        """Clear it. Up brings it back."""
        self.offer_on_up(self.message)
        self._show("")

    def offer_on_up(self, message: str) -> None:
        self._recalled = None
        if message.strip() and self.earlier_prompts[-1:] != [message]:
            self.earlier_prompts.append(message)

    def _show(self, text: str) -> None:
        self.replace(text, (0, 0), self.document.end, maintain_selection_offset=False)
        self._put_there, self.holds_returned_text = text, False

    async def on_key(self, event: events.Key) -> None:
        if event.is_printable:
            return
        character = event.character or ""
        if not character.isascii() and printable(character) == character:
            self._type(character)  # such as a wide space, or the joiner inside an emoji
        elif (active := self.screen.active_bindings.get(event.key)) and active.node is self:
            # Left to bubble, a bound key would act after the letters typed behind it.
            await self.run_action(active.binding.action)
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        if not event.text:  # what some terminals make of an image
            self.action_paste_image()
        elif not self.text.startswith("!") and (mentions := image_mentions(event.text)):
            self._mention(mentions)
        else:
            shown = self._pastes.fold(event.text)
            self._type(as_text(shown) if min(self.selection) == (0, 0) else shown)

    def action_paste_image(self) -> None:
        async def paste() -> None:
            try:
                if mention := await asyncio.to_thread(pasted_image):
                    self._mention(mention)
                else:
                    self.notify("The clipboard has no image. For text, use the terminal's paste.")
            except TuiAgentError as error:
                self.notify(printable(str(error)), severity="warning", markup=False)

        self.run_worker(paste())

    def _mention(self, mentions: str) -> None:
        apart = " " if self._before_cursor()[-1:].strip() else ""
        self._type(apart + self._pastes.fold(mentions))

    def _type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._fit()
        self._suggest()

    def on_text_area_selection_changed(self, event: TextArea.SelectionChanged) -> None:
        event.stop()

    def on_resize(self) -> None:
        self.call_next(self._fit)

    def _fit(self) -> None:
        if (rows := min(_MOST_ROWS, self.wrapped_document.height)) != self._rows:
            self.styles.height = self._rows = rows

    def _before_cursor(self) -> str:
        row, column = self.cursor_location
        return "\n" * bool(row) + self.document[row][:column]

    def _suggest(self) -> None:
        typed = self.text != self._put_there
        self._completions.suggest(self._before_cursor() if typed else "")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "complete":
            return self._completions.is_open
        return self._agent_is_busy or action not in ("interrupt", "send_later")

    def action_send(self, held: bool = False) -> None:
        self._suggest()  # the last letters may not have been announced yet
        if self._completions.takes_enter:
            self.action_complete()
        elif self._before_cursor().endswith("\\"):  # as in a shell, and in other agents
            self.action_delete_left()
            self.action_new_line()
        elif (message := self.message).strip():
            self.offer_on_up(message)
            self._hold_painting()
            self._show("")
            self._submit(message, held)

    def _hold_painting(self) -> None:
        """Painting takes the interpreter from the thread that acts on the message."""
        batch = contextlib.ExitStack()
        batch.callback(self.screen.check_idle)  # which paints what has waited
        batch.enter_context(self.app.batch_update())
        asyncio.get_running_loop().call_later(_HEAD_START_SECONDS, batch.close)

    def action_send_later(self) -> None:
        self.action_send(held=True)

    def action_new_line(self) -> None:
        self._type("\n")

    def action_complete(self) -> None:
        if completion := self._completions.accept(self._before_cursor()):
            row, column = self.cursor_location
            typed, text = completion
            self.replace(
                text, (row, column - typed), (row, column), maintain_selection_offset=False
            )

    def action_interrupt(self) -> None:
        self.action_escape()

    def action_escape(self) -> None:
        if self._completions.is_open:
            self._put_there = self.text  # so they stay closed until it changes
            self._suggest()
        else:
            self.post_message(self.Escaped())

    def action_search(self) -> None:
        self.post_message(self.SearchWanted())

    def action_page(self, pages: int) -> None:
        self.post_message(self.Paged(pages))

    def action_up(self) -> None:
        if self._completions.is_open:
            self._completions.step(-1)
        elif not self.navigator.is_first_wrapped_line(self.cursor_location):
            self.action_cursor_up()
        elif self.has_queued and not self.text:
            self.post_message(self.QueueWanted())
        else:
            self._recall(-1)

    def action_down(self) -> None:
        if self._completions.is_open:
            self._completions.step(1)
        elif not self.navigator.is_last_wrapped_line(self.cursor_location):
            self.action_cursor_down()
        else:
            self._recall(1)

    def _recall(self, step: int) -> None:
        count = len(self.earlier_prompts)
        if self._recalled is None:
            self._before_recall = self.text
        index = (count if self._recalled is None else self._recalled) + step
        if 0 <= index < count:
            self._recalled = index
            self._show(self._pastes.fold_typed(self.earlier_prompts[index]))
        elif index == count:
            self._recalled = None
            self._show(self._before_recall)

    def action_open_editor(self) -> None:
        from tui_agent.text.decoding import decode

        try:
            written = edit_bytes(self.app, self.message.encode(errors="replace"), "message.md")
        except (TuiAgentError, OSError) as error:
            self.notify(str(error), severity="error", markup=False)
        else:
            text = decode(written).rstrip()
            keeps_its_sign = text[:1] == self.text[:1]
            self._show(self._pastes.fold_typed(text if keeps_its_sign else as_text(text)))
