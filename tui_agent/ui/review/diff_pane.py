"""The diff view beside the timeline."""

from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message

from tui_agent.ui.review.lazy_diffs import LazyDiffs
from tui_agent.ui.review.subjects import Subject
from tui_agent.ui.review.timeline_keys import BACK_TO_TIMELINE
from tui_agent.ui.views.diff_view import DiffView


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
