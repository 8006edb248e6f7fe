"""The messages that wait, each with when it will be delivered, and those set aside."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from textual.binding import BindingType
from textual.message import Message

from tui_agent.agent.queue import QueuedMessage
from tui_agent.printable import counted
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.rows import PLAIN, Row
from tui_agent.ui.keys import QUEUE_KEYS

_MOST_SHOWN = 4
Intent = Literal["edit", "drop", "hold"]


class QueueView(LineView):
    BINDINGS: ClassVar[list[BindingType]] = list(QUEUE_KEYS)
    CURSOR_NEEDS_FOCUS = True
    FOLLOWS_END = True

    @dataclass
    class Chosen(Message):
        intent: Intent
        message: QueuedMessage | str  # as typed, if it is set aside

    _waiting: Sequence[QueuedMessage | str] = ()

    def show(self, queued: Sequence[QueuedMessage], aside: Sequence[str]) -> None:
        waiting: Sequence[QueuedMessage | str] = (*aside, *queued)
        if waiting == self._waiting:
            return
        self._waiting = waiting
        self.display = bool(waiting)
        self.styles.height = 1 + min(len(waiting), _MOST_SHOWN)
        counts = [f"{len(aside):,} set aside"] * bool(aside)
        counts += [f"{counted(len(queued), 'message')} queued"] * bool(queued)
        self.set_title(", ".join(counts), "↑ edit  Tab choose")
        self.invalidate()

    def item_count(self) -> int:
        return len(self._waiting)

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        message, muted = self._waiting[item], self.palette.muted
        if isinstance(message, str):
            text = " ".join(message[: 4 * width].split())
            return [Row([(text, PLAIN)], [("set aside: ", muted)], [("not sent", muted)])]
        text = "!" * message.is_command + " ".join(message.text[: 4 * width].split())
        fate = "held until the turn ends" if message.held else "goes at the next gap"
        return [Row([(text, PLAIN)], [("queued: ", muted)], [(fate, muted)])]

    def on_focus(self) -> None:
        self.move_cursor(len(self._waiting) - 1)

    def _choose(self, intent: Intent) -> None:
        if (item := self.cursor) is not None:
            self.post_message(self.Chosen(intent, self._waiting[item]))

    def action_activate(self) -> None:
        self._choose("edit")

    def action_drop(self) -> None:
        self._choose("drop")

    def action_hold(self) -> None:
        self._choose("hold")
