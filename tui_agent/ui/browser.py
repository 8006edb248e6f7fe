"""The timeline, the diff beside it and the review, joined to the history."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message
from textual.widget import Widget
from textual.widgets import TextArea

from tui_agent.errors import TuiAgentError
from tui_agent.history import Conversation, Store, diffs_between, diffs_of
from tui_agent.printable import printable
from tui_agent.session.review import Refusal
from tui_agent.session.scopes import Scopes
from tui_agent.session.take_back import TakeBack, redo
from tui_agent.text.versions import FileDiff
from tui_agent.ui.diff.view import DiffView, LazyDiffs
from tui_agent.ui.editor import open_in_editor
from tui_agent.ui.keys import BACK_TO_TIMELINE
from tui_agent.ui.panes import Panes
from tui_agent.ui.review.bisect import BisectPanel
from tui_agent.ui.review.pane import ReviewPane
from tui_agent.ui.timeline.picture import (
    EVERYTHING,
    Host,
    Key,
    Picture,
    PictureReader,
    Sort,
    TimelineEntry,
)
from tui_agent.ui.timeline.take_backs import (
    TakeBacks,
    revert_entry,
    revert_hunk,
    rewind_to,
    undo_at,
)
from tui_agent.ui.timeline.view import TimelineView


@dataclass(frozen=True)
class _Subject:
    """What the diff beside the timeline is of. Equal subjects have the same diff."""

    title: str
    scope: str  # the name under which the review shows it
    load: Callable[[], Sequence[FileDiff]] = field(compare=False)
    entry: TimelineEntry | None = field(default=None, compare=False)
    version: tuple[Key, int] | None = None

    @classmethod
    def of_entry(cls, store: Store, entry: TimelineEntry) -> "_Subject":
        title = f"turn {entry.turn.id}"
        if entry.operation:
            title = entry.operation.title
        elif entry.call and entry.sort is not Sort.TURN:
            title += f", {entry.call.tool}"
        version = entry.key, len(entry.effects)
        return cls(
            title, str(entry.turn.id), lambda: diffs_of(store, entry.effects), entry, version
        )

    @classmethod
    def of_turns(cls, conversation: Conversation, picture: Picture, *ends: int) -> "_Subject":
        """From before the earlier to the end of the later, or one attempt against the other."""
        first, last = sorted(ends)
        if first not in picture.line_to(last):
            left, right = (last, first) if first in picture.branch else (first, last)
            name, scopes = f"{left}..{right}", Scopes(conversation, None, {})
            return cls(f"attempt {left} against {right}", name, lambda: scopes.named(name).diffs)
        turns = [picture.turn(number) for number in picture.entries if first <= number <= last]
        return cls(
            f"turns {first} to {last}",
            f"{turns[0].parent or 0}..{last}",
            lambda: diffs_between(
                conversation.store, turns, turns[0].checkpoints[0], turns[-1].end
            ),
        )


class _DiffPane(DiffView):
    BINDINGS: ClassVar[list[BindingType]] = [BACK_TO_TIMELINE]

    class Left(Message):
        """The user wants the timeline back."""

    subject: _Subject | None = None

    def show_subject(self, subject: _Subject | None) -> None:
        """Showing the same one again keeps the reader's place."""
        if subject is None:
            self.clear()
        elif subject != self.subject:
            self.show(subject.title, LazyDiffs(subject.load))
        self.subject, self.read_only = subject, not (subject and subject.entry)

    def action_timeline(self) -> None:
        self.post_message(self.Left())


class Browser:
    """Every method that is not a coroutine returns at once."""

    def __init__(self, panes: Panes, host: Host) -> None:
        self._panes, self._host = panes, host
        self._timeline, self._diff = TimelineView(), _DiffPane()
        self._reader = PictureReader(host, self._show)
        self._take_backs = TakeBacks(panes, host, self._take_back_ended)
        self._review = ReviewPane(host, self.take_back, self._close_all)
        self.bisect_panel = BisectPanel(host, self.take_back)

    async def mount(self) -> None:
        panes = self._panes
        await panes.add_review_panes(self._timeline, self._diff)
        await panes.mount(self._review)
        await panes.screen.mount(self.bisect_panel, after=panes)
        panes.message_signal.subscribe(panes, self._heard, immediate=True)
        panes.watch(panes.screen, "focused", self._focus_moved, init=False)
        self._reader.start(panes)

    def reload(self) -> None:
        self.turn_changed(None)
        self.bisect_panel.close_if_taken_back()

    def turn_changed(self, turn: int | None) -> None:
        self._reader.turn_changed(turn)
        self._review.reload()

    def files_touched(self, paths: Collection[str]) -> None:
        """Safe from any thread. A folder stands for all under it, and "" for the workspace."""
        self._reader.files_touched(paths)
        self._review.reload()

    @property
    def is_open(self) -> bool:
        return self._panes.reviewing or self._panes.covered

    def open(self) -> None:
        self._uncover()
        self._begin()
        self._panes.go_to(self._timeline)

    def review(self, scope: str, path: str = "") -> None:
        async def show() -> None:
            try:
                await self._review.open(scope.strip(), path)
            except (TuiAgentError, OSError) as error:
                self._host.say(str(error), "warning")
            else:
                self._panes.cover(self._review)
                self.bisect_panel.set_brief(True)
                focused = self._panes.screen.focused
                if not (isinstance(focused, TextArea) and focused.text):  # or typing has begun
                    self._panes.go_to(self._review.view)

        self._panes.run_worker(show(), description="Open the review")

    def bisect(self, command: str) -> None:
        self.bisect_panel.start(command)

    def close(self) -> None:
        """A review that was opened from the timeline goes back there."""
        if self._panes.covered and self._panes.reviewing:
            self._uncover()
            self._panes.go_to(self._timeline)
        else:
            self._close_all()

    def _close_all(self) -> None:
        self._uncover()
        self._host.focus_input()
        self._end()

    def _uncover(self) -> None:
        if self._panes.covered:
            self._panes.cover(None)
            self._review.close()
            self._left_a_pane()

    def _left_a_pane(self) -> None:
        self.bisect_panel.set_brief(self.is_open)
        self._panes.app.clear_notifications()

    def take_back(self, wish: TakeBack) -> None:
        self._take_backs.start(wish)

    def rewind(self) -> None:
        self._take_backs.pick_and_rewind()

    async def finish_taking_back(self) -> None:
        await self._take_backs.finish()

    def _begin(self) -> None:
        self._panes.set_reviewing(True)
        self.bisect_panel.set_brief(True)
        self._timeline.go_to_head()
        self.files_touched([EVERYTHING])  # not every file system has a watcher

    def _end(self) -> None:
        if self._panes.reviewing:
            self._panes.set_reviewing(False)
            self._timeline.rest()
            self._diff.show_subject(None)
            self._left_a_pane()

    def _focus_moved(self, focused: Widget | None) -> None:
        if focused is self._timeline:
            if not self._panes.reviewing:
                self._begin()
            self._follow_cursor()
        elif focused and self._panes not in focused.ancestors:
            self._end()

    def _show(self, picture: Picture) -> None:
        self._timeline.show(picture)
        self._panes.set_has_turns(bool(picture.entries))

    def _take_back_ended(self, told: str) -> None:
        self._review.taken_back()
        self.reload()
        if not (self._panes.transcript.display or self._panes.covered):
            self._toast(told)

    def _toast(self, text: str) -> None:
        self._panes.notify(printable(text), markup=False)

    def _follow_cursor(self) -> None:
        """The diff never changes under someone who is reading it."""
        timeline, conversation = self._timeline, self._host.undo.conversation
        if self._panes.screen.focused is not timeline:
            return
        entry, marked = timeline.entry, timeline.marked_turn
        if entry and marked and marked != entry.turn.id:
            self._diff.show_subject(
                _Subject.of_turns(conversation, timeline.picture, marked, entry.turn.id)
            )
        else:
            self._diff.show_subject(_Subject.of_entry(conversation.store, entry) if entry else None)

    def _heard(self, message: Message) -> None:
        try:
            match message:
                case TimelineView.Selected():
                    self._follow_cursor()
                case TimelineView.Asked(intent, entry):
                    self._act(intent, entry)
                case TimelineView.Refused(reason):
                    self._toast(reason)
                case DiffView.RevertHunk(diff, hunk):
                    if self._diff.subject and (entry := self._diff.subject.entry):
                        self._take_backs.start(revert_hunk(entry, diff, hunk))
                case DiffView.OpenInEditor(path, line):
                    self._edit(path, line)
                case _DiffPane.Left():
                    self._panes.go_to(self._timeline)
                case Panes.Left():
                    self.close()
        except TuiAgentError as error:
            self._toast(str(error))

    def _act(self, intent: str, entry: TimelineEntry | None) -> None:
        picture = self._timeline.picture
        if entry is None:
            raise Refusal("No turn is selected.")
        match intent:
            case "diff" | "net_diff":
                self._follow_cursor()
                if (subject := self._diff.subject) and (intent != "diff" or not subject.entry):
                    self.review(subject.scope, min(entry.paths) if entry.sort is Sort.FILE else "")
                else:
                    self._panes.go_to(self._diff)
            case "undo":
                self._take_backs.start(undo_at(entry, picture))
            case "redo":
                self._take_backs.start(redo())
            case "revert":
                self._take_backs.start(revert_entry(entry))
            case "rewind":
                self._take_backs.start(rewind_to(entry, picture))
            case "transcript":
                self._reveal(entry)
            case "edit":
                if len(entry.paths) != 1:
                    raise Refusal("Move to one file to edit it.")
                self._edit(min(entry.paths))

    def _reveal(self, entry: TimelineEntry) -> None:
        transcript = self._panes.transcript
        if not transcript.reveal(entry.turn.id, entry.call.id if entry.call else None):
            raise Refusal(f"Turn {entry.turn.id} is not in the transcript. Rewind to return to it.")
        if not self._panes.is_wide:
            self._end()
        self._panes.go_to(transcript)

    def _edit(self, path: str, line: int | None = None) -> None:
        root = self._host.undo.conversation.store.workspace.root
        open_in_editor(self._panes.app, root / path, line)
        self.files_touched([path])
