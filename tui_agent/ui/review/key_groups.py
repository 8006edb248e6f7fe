"""Every key of the review screens, by title, for the help screen and the docs."""

from collections.abc import Sequence

from textual.binding import Binding

from tui_agent.ui.review.clash_dialog import CLASH_KEYS
from tui_agent.ui.review.conflict_dialog import CONFLICT_KEYS
from tui_agent.ui.review.panes import PANE_KEYS
from tui_agent.ui.review.preview_dialog import PREVIEW_KEYS
from tui_agent.ui.review.rewind_dialog import REWIND_KEYS
from tui_agent.ui.review.timeline_keys import BACK_TO_TIMELINE, TIMELINE_KEYS
from tui_agent.ui.views.diff_keys import DIFF_KEYS
from tui_agent.ui.views.keys import VIEW_KEYS
from tui_agent.ui.views.transcript import Transcript

KEY_GROUPS: dict[str, Sequence[Binding]] = {
    "Any pane": (*VIEW_KEYS, *PANE_KEYS),
    "Transcript": [each for each in Transcript.BINDINGS if isinstance(each, Binding)],
    "Timeline": TIMELINE_KEYS,
    "Diff": [*(each for each in DIFF_KEYS if each not in VIEW_KEYS), BACK_TO_TIMELINE],
    "Plan preview": PREVIEW_KEYS,
    "Conflict": CONFLICT_KEYS,
    "Conflict, hunk by hunk": CLASH_KEYS,
    "Rewind": REWIND_KEYS,
}
