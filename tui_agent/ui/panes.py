"""Where the transcript, the timeline and the diff go, at any size.

This is on the first paint, so it imports nothing of the history.
"""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.message import Message
from textual.widget import Widget

from tui_agent.ui.keys import PANE_KEYS
from tui_agent.ui.transcript.view import Transcript

WIDE_FROM = 110  # columns


class Panes(Widget):
    BLANK = True  # its children cover it, and Textual would still style it for every frame
    BINDINGS: ClassVar[list[BindingType]] = list(PANE_KEYS)
    DEFAULT_CSS = """
    Panes {
        width: 1fr;
        height: 1fr;
        & > #diff { height: 2fr; }
        & > #timeline { dock: top; height: 45%; }
        &.-wide > #timeline {
            dock: right;
            width: 20%;
            min-width: 34;
            max-width: 40;
            height: 100%;
            border-left: solid $border-blurred;
        }
        &.-wide.-reviewing > #timeline { width: 32%; min-width: 40; max-width: 64; }
        &.-timeline-alone > #timeline { height: 100%; }
    }
    """

    class Left(Message):
        """The user wants the input back."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self.transcript = transcript
        self._review_panes: tuple[Widget, Widget] | None = None
        self._has_turns = False
        self._reviewing = False
        self._enlarged: Widget | None = None
        self._covering: Widget | None = None

    def compose(self) -> ComposeResult:
        yield self.transcript

    async def add_review_panes(self, timeline: Widget, diff: Widget) -> None:
        timeline.id, diff.id = "timeline", "diff"
        self._review_panes = timeline, diff
        self._arrange_panes()
        await self.mount(timeline, diff)

    @property
    def is_wide(self) -> bool:
        return self.size.width >= WIDE_FROM

    @property
    def reviewing(self) -> bool:
        return self._reviewing

    def set_reviewing(self, reviewing: bool) -> None:
        self._reviewing, self._enlarged = reviewing, None
        self._arrange_panes()
        self.refresh_bindings()

    @property
    def covered(self) -> bool:
        return self._covering is not None

    def cover(self, widget: Widget | None) -> None:
        """Show this child alone. None brings back what was there."""
        if self._covering:
            self._covering.display = False
        self._covering = widget
        self._arrange_panes()
        self.refresh_bindings()

    def set_has_turns(self, has_turns: bool) -> None:
        self._has_turns = has_turns
        self._arrange_panes()

    def go_to(self, pane: Widget) -> None:
        """Focus a pane, uncovering it first if need be."""
        if not pane.display:
            self._enlarged = None
            self._arrange_panes()
        self.screen.set_focus(pane, scroll_visible=False)

    def on_resize(self, _: events.Resize) -> None:
        self._arrange_panes()

    def _arrange_panes(self) -> None:
        if self._review_panes is None:
            return
        timeline, diff = self._review_panes
        shown: list[Widget] = [self.transcript]
        if alone := self._covering or self._enlarged:
            shown = [alone]
        elif self._reviewing:
            shown = [timeline, diff, *shown * self.is_wide]
        elif self.is_wide and self._has_turns:
            shown.append(timeline)
        self.set_class(self.is_wide and not alone, "-wide")
        self.set_class(self._reviewing, "-reviewing")
        self.set_class(self._enlarged is timeline, "-timeline-alone")
        for pane in (self.transcript, timeline, diff, *shown):
            pane.display = pane in shown
        if self.transcript.has_focus and self.transcript not in shown:
            self.screen.set_focus(shown[0], scroll_visible=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return (self._reviewing and not self.covered) or action != "enlarge"

    def action_enlarge(self) -> None:
        self._enlarged = None if self._enlarged else self.screen.focused
        self._arrange_panes()

    def action_leave(self) -> None:
        self.post_message(self.Left())
