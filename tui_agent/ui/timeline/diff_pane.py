"""The diff beside the timeline: of one entry, a run of turns, or the whole conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message

from tui_agent.history.log import timeline
from tui_agent.history.log.diffs import diffs_between, diffs_of
from tui_agent.history.store.database import Store
from tui_agent.history.undo.manager import UndoManager
from tui_agent.text.versions import FileDiff
from tui_agent.ui.diff.view import DiffView, LazyDiffs
from tui_agent.ui.keys import BACK_TO_TIMELINE
from tui_agent.ui.timeline.entries import Entry, Key, Sort
from tui_agent.ui.timeline.picture import Picture


@dataclass(frozen=True)
class Subject:
    """Equal subjects have the same diff."""

    title: str
    load: Callable[[], Sequence[FileDiff]] = field(compare=False)
    entry: Entry | None = field(default=None, compare=False)
    version: tuple[Key, int] | None = None


def of_entry(store: Store, entry: Entry) -> Subject:
    title = f"turn {entry.turn.id}"
    if entry.operation:
        title = entry.operation.title
    elif entry.call and entry.sort is not Sort.TURN:
        title += f", {entry.call.tool}"
    version = entry.key, len(entry.effects)
    return Subject(title, lambda: diffs_of(store, entry.effects), entry, version)


def of_turns(store: Store, picture: Picture, one: int, other: int) -> Subject:
    """From before the earlier turn to the end of the later."""
    first, last = sorted((one, other))

    def load() -> Sequence[FileDiff]:
        turns = [picture.turn(number) for number in picture.entries if first <= number <= last]
        return diffs_between(store, turns, turns[0].checkpoints[0], turns[-1].end)

    return Subject(f"turns {first} to {last}", load)


def of_conversation(undo: UndoManager) -> Subject:
    store = undo.conversation.store
    return Subject("all turns", lambda: diffs_of(store, timeline.all_effects(undo.turns())))


class DiffPane(DiffView):
    BINDINGS: ClassVar[list[BindingType]] = [BACK_TO_TIMELINE]

    class Left(Message):
        """The user wants the timeline back."""

    subject: Subject | None = None

    def show_subject(self, subject: Subject | None) -> None:
        """Showing the same one again keeps the reader's place."""
        if subject is None:
            self.clear()
        elif subject != self.subject:
            self.show(subject.title, LazyDiffs(subject.load))
        self.subject = subject

    def action_timeline(self) -> None:
        self.post_message(self.Left())
