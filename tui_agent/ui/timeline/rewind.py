"""Picking a checkpoint, on any branch, and what to take back to it."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType

from tui_agent.history import Checkpoint
from tui_agent.printable import counted
from tui_agent.session.take_back import TakeBack, rewind
from tui_agent.ui.canvas.rows import Row
from tui_agent.ui.dialogs.frame import CANCEL, Dialog, RowList, Words
from tui_agent.ui.diff.lines import count_spans, line_counts_text
from tui_agent.ui.keys import key
from tui_agent.ui.timeline.picture import Picture, TimelineEntry, one_line

REWIND_KEYS = (
    key(
        "enter",
        "rewind.both",
        "Rewind",
        "Rewind the files and the conversation.",
        action="rewind(True, True)",
        show=True,
    ),
    key(
        "f",
        "rewind.files",
        "Files only",
        "Rewind the files, and keep the conversation.",
        action="rewind(True, False)",
        show=True,
    ),
    key(
        "c",
        "rewind.conversation",
        "Conversation only",
        "Rewind the conversation, and keep the files.",
        action="rewind(False, True)",
        show=True,
    ),
    key(
        "space",
        "rewind.toggle_prompt",
        "Prompt",
        "Choose whether that prompt goes back in the input.",
        show=True,
    ),
    CANCEL,
)


class _Point(NamedTuple):
    checkpoint: Checkpoint
    place: str
    turn: TimelineEntry


def _points(picture: Picture) -> Iterator[_Point]:
    """Newest first. The end of a turn on the head's branch is the start of the next, or now."""
    for number in reversed([*picture.entries]):
        entry = picture.entries[number][-1]
        start, *messages = entry.turn.checkpoints
        if picture.is_undone(entry.turn):
            yield _Point(entry.turn.end, "end of", entry)
        yield from (_Point(message, "during", entry) for message in reversed(messages))
        yield _Point(start, "before", entry)


class RewindDialog(Dialog[TakeBack]):
    BINDINGS: ClassVar[list[BindingType]] = list(REWIND_KEYS)
    DEFAULT_CSS = """
    RewindDialog > .frame { height: auto; max-width: 100; }
    RewindDialog RowList { margin: 1 0; }
    """

    def __init__(self, picture: Picture) -> None:
        super().__init__("Rewind")
        self._picture = picture
        self._points = list(_points(picture))
        self._digits = len(str(max(picture.entries)))
        self._restores_prompt = True
        self._list = RowList(
            self._row, activated=lambda: self.action_rewind(True, True), tallest=15
        )
        self._prompt_option = Words()

    def compose_body(self) -> ComposeResult:
        yield Words("Go back to which point? You will see the plan first, and nothing is lost.")
        yield self._list
        yield self._prompt_option

    def on_mount(self) -> None:
        turns = (point.checkpoint.turn_id for point in self._points)
        at_head = (item for item, turn in enumerate(turns) if turn == self._picture.head)
        self._list.fill(len(self._points), next(at_head, 0))
        self._show_prompt_option()

    def _row(self, item: int, width: int) -> Row:
        (checkpoint, place, entry), palette = self._points[item], self._list.palette
        undone = self._picture.is_undone(entry.turn)
        gutter = [
            ("○ ", palette.muted) if undone else ("● ", palette.accent),
            (f"{place} ", palette.muted),
            (f"{entry.number:>{self._digits}}  ", palette.strong),
        ]
        notes = ["undone"] * undone
        if entry.effects and checkpoint is entry.turn.checkpoints[0]:
            notes += counted(len(entry.paths), "file"), line_counts_text(entry.added, entry.removed)
        text = one_line(checkpoint.prompt) or entry.text
        right = count_spans("  ".join(filter(None, notes)), palette)
        return Row([(text, palette.muted if undone else palette.text)], gutter, right)

    def _show_prompt_option(self) -> None:
        tick = "x" if self._restores_prompt else " "
        self._prompt_option.say(f"[{tick}] Put that prompt back in the input")

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._prompt_option:
            self.action_toggle_prompt()

    def action_toggle_prompt(self) -> None:
        self._restores_prompt = not self._restores_prompt
        self._show_prompt_option()

    def action_rewind(self, files: bool, conversation: bool) -> None:
        checkpoint = self._points[self._list.item].checkpoint
        restore = self._restores_prompt and conversation
        self.answer(
            rewind(checkpoint, files=files, conversation=conversation, restore_prompt=restore)
        )
