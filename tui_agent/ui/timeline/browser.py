"""The timeline and the diff beside it, joined to the history."""

from collections.abc import Collection

from textual.message import Message
from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.printable import printable
from tui_agent.session.take_back import TakeBack, redo
from tui_agent.ui.editor import open_in_editor
from tui_agent.ui.panes import Panes
from tui_agent.ui.timeline import diff_pane, requests
from tui_agent.ui.timeline.diff_pane import DiffPane
from tui_agent.ui.timeline.entries import Entry
from tui_agent.ui.timeline.picture import EVERYTHING, Feed, Host, Picture
from tui_agent.ui.timeline.requests import Refusal
from tui_agent.ui.timeline.take_backs import TakeBacks
from tui_agent.ui.timeline.view import TimelineView


class Browser:
    """Every method that is not a coroutine returns at once."""

    def __init__(self, panes: Panes, host: Host) -> None:
        self._panes, self._host = panes, host
        self._timeline, self._diff = TimelineView(), DiffPane()
        self._feed = Feed(host, self._show)
        self._take_backs = TakeBacks(panes, host, self._take_back_ended)

    async def mount(self) -> None:
        panes = self._panes
        await panes.add_review_panes(self._timeline, self._diff)
        panes.message_signal.subscribe(panes, self._heard, immediate=True)
        panes.watch(panes.screen, "focused", self._focus_moved, init=False)
        self._feed.start(panes)

    def reload(self) -> None:
        self._feed.turn_changed(None)

    def turn_changed(self, turn: int) -> None:
        self._feed.turn_changed(turn)

    def files_touched(self, paths: Collection[str]) -> None:
        """Safe from any thread. A folder stands for all under it, and "" for the workspace."""
        self._feed.files_touched(paths)

    @property
    def is_open(self) -> bool:
        return self._panes.reviewing

    def open(self) -> None:
        self._begin()
        self._panes.go_to(self._timeline)

    def show_net_diff(self) -> None:
        if not self.is_open:
            self._begin()
        self._panes.go_to(self._diff)
        self._diff.show_subject(diff_pane.of_conversation(self._host.undo))

    def close(self) -> None:
        self._host.focus_input()
        self._end()

    def take_back(self, wish: TakeBack) -> None:
        self._take_backs.start(wish)

    def rewind(self) -> None:
        self._take_backs.pick_and_rewind()

    async def finish_taking_back(self) -> None:
        await self._take_backs.finish()

    def _begin(self) -> None:
        self._panes.set_reviewing(True)
        self._timeline.go_to_head()
        self.files_touched([EVERYTHING])  # not every file system has a watcher

    def _end(self) -> None:
        if self.is_open:
            self._panes.set_reviewing(False)
            self._timeline.rest()
            self._diff.show_subject(None)

    def _focus_moved(self, focused: Widget | None) -> None:
        if focused is self._timeline:
            if not self.is_open:
                self._begin()
            self._follow_cursor()
        elif focused and self._panes not in focused.ancestors:
            self._end()

    def _show(self, picture: Picture) -> None:
        self._timeline.show(picture)
        self._panes.set_has_turns(bool(picture.entries))

    def _take_back_ended(self, told: str) -> None:
        self.reload()
        if not self._panes.transcript.display:
            self._toast(told)

    def _toast(self, text: str) -> None:
        self._panes.notify(printable(text), markup=False)

    def _follow_cursor(self) -> None:
        """The diff never changes under someone who is reading it."""
        timeline, store = self._timeline, self._host.undo.conversation.store
        if self._panes.screen.focused is not timeline:
            return
        entry, marked = timeline.entry, timeline.marked_turn
        if entry and marked and marked != entry.turn.id:
            self._diff.show_subject(
                diff_pane.of_turns(store, timeline.picture, marked, entry.turn.id)
            )
        else:
            self._diff.show_subject(diff_pane.of_entry(store, entry) if entry else None)

    def _heard(self, message: Message) -> None:
        try:
            match message:
                case TimelineView.Selected():
                    self._follow_cursor()
                case TimelineView.Asked(intent, entry):
                    self._act(intent, entry)
                case TimelineView.Refused(reason):
                    self._toast(reason)
                case DiffPane.RevertHunk(diff, hunk):
                    entry = self._diff.subject.entry if self._diff.subject else None
                    self._take_backs.start(requests.revert_hunk(entry, diff, hunk))
                case DiffPane.OpenInEditor(path, line):
                    self._edit(path, line)
                case DiffPane.Left():
                    self._panes.go_to(self._timeline)
                case Panes.Left():
                    self.close()
        except TuiAgentError as error:
            self._toast(str(error))

    def _act(self, intent: str, entry: Entry | None) -> None:
        picture = self._timeline.picture
        if entry is None:
            raise Refusal("No turn is selected.")
        match intent:
            case "diff":
                self._follow_cursor()
                self._panes.go_to(self._diff)
            case "net_diff":
                self.show_net_diff()
            case "undo":
                self._take_backs.start(requests.undo_at(entry, picture))
            case "redo":
                self._take_backs.start(redo())
            case "revert":
                self._take_backs.start(requests.revert_entry(entry))
            case "rewind":
                self._take_backs.start(requests.rewind_to(entry, picture))
            case "transcript":
                self._reveal(entry)
            case "edit":
                if len(entry.paths) != 1:
                    raise Refusal("Move to one file to edit it.")
                self._edit(min(entry.paths))

    def _reveal(self, entry: Entry) -> None:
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
