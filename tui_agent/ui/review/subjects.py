"""What the diff pane can be about: one entry, a run of turns, or the whole conversation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tui_agent.history import timeline
from tui_agent.history.diffs import diffs_between, diffs_of
from tui_agent.history.file_diff import FileDiff
from tui_agent.history.store import Store
from tui_agent.history.undo import UndoManager
from tui_agent.ui.review.entries import Entry, Key, Sort
from tui_agent.ui.review.feed import Picture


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
